//! Python's `zip` and `itertools`.

use crate::budget;
use crate::builtins::{Args, Table};
use crate::error::Result;
use crate::object::Object;

pub const ALL: Table = &[
    ("zip", |it, args| zip(&columns(it, args)?, None)),
    ("zip_longest", |it, args| {
        zip(&columns(it, args)?, Some(args.take_named("fillvalue").unwrap_or(Object::None)))
    }),
    ("compress", |it, args| {
        let mut selectors = args.need("selectors")?.items()?.into_iter();
        Ok(it.select(&mut |_| selectors.next().map_or(Ok(false), |keep| keep.truthy()))?.into())
    }),
    ("product", |it, args| {
        let columns = columns(it, args)?;
        let length = columns.len().saturating_mul(args.size("repeat", Some(1))?);
        choices(&columns, length, |_, _| true)
    }),
    ("permutations", |it, args| {
        let length = args.size("r", Some(it.length()? as i64))?;
        choices(&[it.items()?], length, |chosen, next| !chosen.contains(&next))
    }),
    ("combinations", |it, args| {
        choices(&[it.items()?], args.size("r", None)?, |chosen, next| chosen.last() < Some(&next))
    }),
    ("combinations_with_replacement", |it, args| {
        choices(&[it.items()?], args.size("r", None)?, |chosen, next| chosen.last() <= Some(&next))
    }),
];

fn columns(subject: &Object, args: &mut Args) -> Result<Vec<Vec<Object>>> {
    [subject.clone()].iter().chain(&args.rest()).map(Object::items).collect()
}

/// As long as the shortest column or, with a filler, as the longest.
fn zip(columns: &[Vec<Object>], filler: Option<Object>) -> Result<Object> {
    let lengths = columns.iter().map(Vec::len);
    let length = if filler.is_some() { lengths.max() } else { lengths.min() }.unwrap_or(0);
    budget::spend(length.saturating_mul(columns.len()))?;
    let row = |index| {
        let cells = columns.iter().filter_map(|column| column.get(index).or(filler.as_ref()));
        Object::tuple(cells.cloned().collect())
    };
    Ok((0..length).map(row).collect::<Vec<_>>().into())
}

/// Every tuple of `length` items, taken from each column in turn, whose indexes `allows` accepts.
fn choices(
    columns: &[Vec<Object>],
    length: usize,
    allows: fn(&[usize], usize) -> bool,
) -> Result<Object> {
    let column = |place: usize| &columns[place % columns.len()];
    let mut rows = vec![Vec::new()];
    for place in 0..length {
        let mut longer = Vec::new();
        budget::spend(1)?;
        for chosen in &rows {
            for next in 0..column(place).len() {
                budget::spend(1 + place)?;
                longer.extend(allows(chosen, next).then(|| [chosen, &[next][..]].concat()));
            }
        }
        rows = longer;
    }
    let tuple = |row: &Vec<usize>| {
        Object::tuple(
            row.iter().enumerate().map(|(place, index)| column(place)[*index].clone()).collect(),
        )
    };
    Ok(rows.iter().map(tuple).collect::<Vec<_>>().into())
}
