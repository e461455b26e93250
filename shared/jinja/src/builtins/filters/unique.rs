//! Lists as sets. The order of first appearance is kept.

use std::collections::HashSet;

use crate::builtins::{Args, Table};
use crate::error::Result;
use crate::object::{Dict, Object, Order};

pub const ALL: Table = &[
    ("unique", |it, _| unique(it.items()?)),
    ("union", |it, args| unique([it.items()?, args.need("lst2")?.items()?].concat())),
    ("intersect", |it, args| unique(matching(it, &args.need("lst2")?, true)?)),
    ("difference", |it, args| unique(without(it, &args.need("lst2")?)?)),
    ("symmetric_difference", |it, args| {
        let other = args.need("lst2")?;
        unique([without(it, &other)?, without(&other, it)?].concat())
    }),
    ("compare_lists", compare_lists),
    ("compare_dicts", compare_dicts),
];

fn unique(items: Vec<Object>) -> Result<Object> {
    let mut seen = HashSet::new();
    Ok(Object::from(items).select(&mut |item| Ok(seen.insert(item.fingerprint()?)))?.into())
}

fn matching(subject: &Object, other: &Object, wanted: bool) -> Result<Vec<Object>> {
    let theirs = other.items()?.iter().map(Object::fingerprint).collect::<Result<HashSet<_>>>()?;
    subject.select(&mut |item| Ok(theirs.contains(&item.fingerprint()?) == wanted))
}

/// The items of `subject` that `other` lacks.
pub fn without(subject: &Object, other: &Object) -> Result<Vec<Object>> {
    matching(subject, other, false)
}

fn compare_lists(old: &Object, args: &mut Args) -> Result<Object> {
    let (new, changes) = (args.need("new")?, Dict::new(Order::Plain));
    for (side, items) in [("new", without(&new, old)?), ("old", without(old, &new)?)] {
        if !items.is_empty() {
            changes.put(side.into(), items.into());
        }
    }
    Ok(changes.into())
}

fn compare_dicts(old: &Object, args: &mut Args) -> Result<Object> {
    let (new, changes) = (args.need("new")?, Dict::new(Order::Plain));
    for key in [old.items()?, new.items()?].concat() {
        match (old.dict()?.get(&key)?, new.dict()?.get(&key)?) {
            (Some(before), Some(after)) if before.equals(&after)? => {}
            (before, after) => {
                let [before, after] = [before, after].map(|side| side.unwrap_or_else(|| "".into()));
                changes.set(&key, Dict::of(&[("old", before), ("new", after)]).into())?;
            }
        }
    }
    Ok(changes.into())
}
