//! Picking from, ordering and reshaping lists.

use crate::budget;
use crate::builtins::{self, Args, Table, random};
use crate::error::{Result, fault, refuse};
use crate::object::{List, Object, Operator, sorted_by_key};

pub const ALL: Table = &[
    ("length", |it, _| Ok(it.length()?.into())),
    ("count", |it, _| Ok(it.length()?.into())),
    ("list", |it, _| Ok(it.items()?.into())),
    ("first", |it, _| end(it, 0)),
    ("last", |it, _| end(it, -1)),
    ("reverse", |it, _| match it {
        Object::Str(_) => it.slice([None, None, Some(-1)]),
        _ => Object::from(it.items()?).slice([None, None, Some(-1)]),
    }),
    ("items", |it, _| Ok(if it.is_defined() { it.dict()?.tuples() } else { Vec::new() }.into())),
    ("join", |it, args| {
        let separator = args.take("d").map_or(Ok("".into()), |separator| separator.to_text())?;
        builtins::methods::text::join(&separator, &attributes(it, args)?, Object::to_text)
    }),
    ("map", map),
    ("select", |it, args| select(it, None, args, true)),
    ("reject", |it, args| select(it, None, args, false)),
    ("selectattr", |it, args| select(it, Some(args.need("attr")?), args, true)),
    ("rejectattr", |it, args| select(it, Some(args.need("attr")?), args, false)),
    ("sort", sort),
    ("sorted_ignorecase", |it, _| {
        Ok(sorted_by_key(it.items()?, false, &mut |item| folded(item, false))?.into())
    }),
    ("dictsort", dictsort),
    ("groupby", groupby),
    ("min", |it, _| extreme(it, false)),
    ("max", |it, _| extreme(it, true)),
    ("sum", |it, args| sum(&attributes(it, args)?, args.take("start").unwrap_or(Object::Int(0)))),
    ("avg", |it, _| match it.is_collection() {
        true => Operator::Divide.apply(&sum(it, Object::Int(0))?, &it.length()?.into()),
        false => builtins::filter("float", it, Args::default()),
    }),
    ("batch", batch),
    ("slice", slice),
    ("flatten", |it, args| {
        let (levels, keep_nulls) = (args.limit("levels")?, args.flag("preserve_nulls", false)?);
        let mut flat = Vec::new();
        flatten(it, levels, keep_nulls, 0, &mut flat).map(|()| flat.into())
    }),
    ("exactly_n_true", |it, args| has_true(it, args.size("amount", Some(1))?)),
    ("exactly_one_true", |it, _| has_true(it, 1)),
    ("substring_in_list", |it, args| {
        let found = args.need("list_to_search")?.select(&mut |item| item.contains(it))?;
        Ok((!found.is_empty()).into())
    }),
    ("random", |it, _| Ok(random::sample(it.items()?, 1)?.remove(0))),
    ("random_sample", |it, args| Ok(random::sample(it.items()?, args.size("size", None)?)?.into())),
    ("random_shuffle", |it, _| Ok(random::sample(it.items()?, it.length()?)?.into())),
];

fn end(subject: &Object, index: i64) -> Result<Object> {
    let sequence = match subject {
        Object::List(_) | Object::Tuple(_) | Object::Str(_) => subject.clone(),
        _ => subject.items()?.into(),
    };
    sequence.item(&Object::Int(index))
}

/// Follows `a.b.0` into an item. Without a path it is the item itself.
fn follow(item: &Object, path: Option<&Object>) -> Result<Object> {
    match path {
        None => Ok(item.clone()),
        Some(Object::Str(path)) => path.split('.').try_fold(item.clone(), |item, step| {
            item.item(
                &step.parse::<u32>().map_or_else(|_| step.into(), |it| Object::Int(it.into())),
            )
        }),
        Some(key) => item.item(key),
    }
}

/// As [`follow`], with a value for an item that lacks the path.
fn follow_or(item: &Object, path: &Object, default: Option<&Object>) -> Result<Object> {
    match (follow(item, Some(path)), default) {
        (Ok(found), _) if found.is_defined() => Ok(found),
        (_, Some(default)) => budget::spend(1).map(|()| default.clone()),
        (missing, None) => missing,
    }
}

fn attributes(subject: &Object, args: &mut Args) -> Result<Object> {
    let path = args.given("attribute");
    subject.map(&mut |item| follow(&item, path.as_ref()))
}

fn folded(key: &Object, case_sensitive: bool) -> Result<Object> {
    match key {
        Object::Str(_) if !case_sensitive => Ok(key.text()?.to_lowercase().into()),
        _ => Ok(key.clone()),
    }
}

/// The subject of `map` and `select`, which take anything false as an empty list.
fn or_empty(subject: &Object) -> Result<Object> {
    Ok(if subject.truthy()? { subject.clone() } else { Vec::new().into() })
}

fn map(subject: &Object, args: &mut Args) -> Result<Object> {
    let Some(name) = args.take("") else {
        let (path, default) = (args.need("attribute")?, args.given("default"));
        return or_empty(subject)?.map(&mut |item| follow_or(&item, &path, default.as_ref()));
    };
    let (name, args) = (name.text()?, std::mem::take(args));
    let (body, _level) = (builtins::find_filter(name)?, budget::Level::enter()?);
    or_empty(subject)?.map(&mut |item| builtins::run(name, body, &item, args.clone()))
}

fn select(subject: &Object, path: Option<Object>, args: &mut Args, wanted: bool) -> Result<Object> {
    let (test, args) = (args.take(""), std::mem::take(args));
    let kept = or_empty(subject)?.select(&mut |item| {
        let value = follow(item, path.as_ref())?;
        let holds = match &test {
            Some(test) => builtins::test(test.text()?, &value, args.clone())?,
            None => value.truthy()?,
        };
        Ok(holds == wanted)
    });
    Ok(kept?.into())
}

fn sort(subject: &Object, args: &mut Args) -> Result<Object> {
    let (reverse, case_sensitive) =
        (args.flag("reverse", false)?, args.flag("case_sensitive", false)?);
    let paths: Option<Object> = args.given("attribute").map(|paths| match &paths {
        Object::Str(paths) => paths.split(',').map(Object::from).collect::<Vec<_>>().into(),
        _ => vec![paths].into(),
    });
    let sorted = sorted_by_key(subject.items()?, reverse, &mut |item| match &paths {
        Some(paths) => paths.map(&mut |path| folded(&follow(item, Some(&path))?, case_sensitive)),
        // In a list, so that equal items need no order: a list of like dicts can be sorted.
        None if item.is_collection() || matches!(item, Object::None) => {
            Ok(vec![item.clone()].into())
        }
        None => folded(item, case_sensitive),
    });
    Ok(sorted?.into())
}

fn dictsort(subject: &Object, args: &mut Args) -> Result<Object> {
    let case_sensitive = args.flag("case_sensitive", false)?;
    let half = match &*args.text_or("by", "key")? {
        "key" => Object::Int(0),
        "value" => Object::Int(1),
        other => refuse!("can sort by 'key' or 'value', not '{other}'"),
    };
    let (pairs, reverse) = (subject.dict()?.tuples(), args.flag("reverse", false)?);
    Ok(sorted_by_key(pairs, reverse, &mut |pair| folded(&pair.item(&half)?, case_sensitive))?
        .into())
}

fn groupby(subject: &Object, args: &mut Args) -> Result<Object> {
    let (path, default) = (args.need("attribute")?, args.given("default"));
    let case_sensitive = args.flag("case_sensitive", false)?;
    let label = |item: &Object| follow_or(item, &path, default.as_ref());
    let mut key = |item: &Object| folded(&label(item)?, case_sensitive);
    let mut groups: Vec<Vec<Object>> = Vec::new();
    for item in sorted_by_key(subject.items()?, false, &mut key)? {
        match groups.last_mut() {
            Some(group) if key(&group[0])?.equals(&key(&item)?)? => group.push(item),
            _ => groups.push(vec![item]),
        }
    }
    let named = groups.into_iter().map(|group| {
        let pair = List::new(vec![label(&group[0])?, group.into()]);
        pair.is_group.set(true);
        Ok(Object::Tuple(pair))
    });
    Ok(named.collect::<Result<Vec<_>>>()?.into())
}

fn extreme(subject: &Object, greatest: bool) -> Result<Object> {
    let mut items = subject.items()?.into_iter();
    let first = items.next().ok_or_else(|| fault!("the list is empty"))?;
    items.try_fold(first, |best, item| {
        let better = if greatest { best.is_less(&item)? } else { item.is_less(&best)? };
        Ok(if better { item } else { best })
    })
}

fn sum(subject: &Object, start: Object) -> Result<Object> {
    subject.items()?.iter().try_fold(start, Operator::add_to)
}

fn parts(args: &mut Args, name: &str) -> Result<(usize, Option<Object>)> {
    let count = args.size(name, None)?;
    if count == 0 {
        refuse!("'{name}' must be 1 or more");
    }
    budget::spend(count)?;
    Ok((count, args.given("fill_with")))
}

fn filled(items: &[Object], length: usize, filler: Option<&Object>) -> Object {
    let mut items = items.to_vec();
    if let Some(filler) = filler {
        items.resize(length, filler.clone());
    }
    items.into()
}

fn batch(subject: &Object, args: &mut Args) -> Result<Object> {
    let (size, filler) = parts(args, "linecount")?;
    let items = subject.items()?;
    Ok(items.chunks(size).map(|row| filled(row, size, filler.as_ref())).collect::<Vec<_>>().into())
}

fn slice(subject: &Object, args: &mut Args) -> Result<Object> {
    let (count, filler) = parts(args, "slices")?;
    let items = subject.items()?;
    let (short, longer) = (items.len() / count, items.len() % count);
    let start = |column: usize| column * short + column.min(longer);
    let column = |index| filled(&items[start(index)..start(index + 1)], short + 1, filler.as_ref());
    Ok((0..count).map(column).collect::<Vec<_>>().into())
}

fn flatten(
    subject: &Object,
    levels: usize,
    keep_nulls: bool,
    depth: usize,
    flat: &mut Vec<Object>,
) -> Result<()> {
    let depth = budget::visit(depth)?;
    for item in subject.items()? {
        match &item {
            Object::None if !keep_nulls => {}
            Object::Str(text) if !keep_nulls && matches!(&**text, "None" | "null") => {}
            _ if item.is_collection() && levels > 0 => {
                flatten(&item, levels - 1, keep_nulls, depth, flat)?
            }
            _ => flat.push(item),
        }
    }
    Ok(())
}

fn has_true(subject: &Object, count: usize) -> Result<Object> {
    Ok((subject.select(&mut Object::truthy)?.len() == count).into())
}
