//! Reading and writing deep in a dict, by a path such as `a:b:c`.

use crate::builtins::{Args, Table};
use crate::error::Result;
use crate::object::{Dict, Object, Order};
use crate::{budget, untrusted};

pub const ALL: Table = &[
    ("traverse", |it, args| {
        let (key, default) = (args.need("key")?, args.take("default"));
        Ok(traverse(it, &key, &args.text_or("delimiter", ":")?)?
            .or(default)
            .unwrap_or(Object::None))
    }),
    ("set_dict_key_value", |it, args| change(it, args, |_, value, _| Ok(value))),
    ("update_dict_key_value", |it, args| {
        change(it, args, |old, value, order| {
            let old = old.unwrap_or_else(|| Dict::new(order).into());
            old.dict()?.update(&value).map(|()| old)
        })
    }),
    ("append_dict_key_value", |it, args| {
        change(it, args, |old, value, _| extended(old, vec![value]))
    }),
    ("extend_dict_key_value", |it, args| {
        change(it, args, |old, value, _| extended(old, value.items()?))
    }),
    ("to_entries", to_entries),
    ("from_entries", from_entries),
];

/// The shared value at a path, by the rules of [`pinch_value::traverse`]. A path may also be a list.
pub fn traverse(root: &Object, path: &Object, delimiter: &str) -> Result<Option<Object>> {
    root.check_defined()?;
    let steps = match path {
        Object::Str(_) => steps(path.text()?, delimiter)?,
        _ => path.one_or_many()?,
    };
    let mut value = root.clone();
    for step in steps {
        match step_into(&value, &step)? {
            Some(inner) => value = inner,
            None => return Ok(None),
        }
    }
    Ok(Some(value))
}

fn steps(path: &str, delimiter: &str) -> Result<Vec<Object>> {
    let steps = path.split(delimiter).map(|step| budget::spend(1).map(|()| step.into()));
    steps.collect::<Result<Vec<_>>>().inspect(|steps| untrusted::follow_parts(path, steps))
}

fn step_into(value: &Object, step: &Object) -> Result<Option<Object>> {
    let typed = match step {
        Object::Str(word) if matches!(&**word, "True" | "true") => true.into(),
        Object::Str(word) if matches!(&**word, "False" | "false") => false.into(),
        Object::Str(word) => word.parse().map_or_else(|_| step.clone(), Object::Int),
        _ => step.clone(),
    };
    let entry = |value: &Object| match value {
        Object::Dict(dict) => {
            dict.get(step)?.map_or_else(|| dict.get(&typed), |found| Ok(Some(found)))
        }
        _ => Ok(None),
    };
    let Object::List(_) = value else { return entry(value) };
    for item in value.items()? {
        if let Some(found) = entry(&item)? {
            return Ok(Some(found));
        }
    }
    Ok(if let Object::Int(_) = typed {
        Some(value.item(&typed)?).filter(Object::is_defined)
    } else {
        None
    })
}

/// What an entry becomes, given what it was, the filter's value, and the order of a new dict.
type Change = fn(Option<Object>, Object, Order) -> Result<Object>;

/// Changes the entry at a path in place, making the dicts on the way to it.
fn change(subject: &Object, args: &mut Args, change: Change) -> Result<Object> {
    let (path, value) = (args.text("keys")?, args.need("value")?);
    let mut steps = steps(&path, &args.text_or("delimiter", ":")?)?;
    let order = if args.flag("ordered_dict", false)? { Order::Kept } else { Order::Plain };
    let (last, mut parent) = (steps.pop().unwrap_or(Object::None), subject.clone());
    for step in steps {
        let inner = parent.dict()?.get(&step)?.filter(|inner| matches!(inner, Object::Dict(_)));
        let inner = inner.unwrap_or_else(|| Dict::new(order).into());
        parent.dict()?.set(&step, inner.clone())?;
        parent = inner;
    }
    let old = parent.dict()?.get(&last)?.filter(|old| !matches!(old, Object::None));
    parent.dict()?.set(&last, change(old, value, order)?)?;
    Ok(subject.clone())
}

fn extended(old: Option<Object>, mut more: Vec<Object>) -> Result<Object> {
    let list = old.unwrap_or_else(|| Vec::new().into());
    list.list()?.borrow_mut().append(&mut more);
    Ok(list)
}

fn to_entries(subject: &Object, _: &mut Args) -> Result<Object> {
    let pairs = match subject {
        Object::List(_) => (0..).map(Object::Int).zip(subject.items()?).collect(),
        _ => subject.dict()?.pairs(),
    };
    let entry = |(key, value)| Dict::of(&[("key", key), ("value", value)]).into();
    Ok(pairs.into_iter().map(entry).collect::<Vec<Object>>().into())
}

fn from_entries(subject: &Object, _: &mut Args) -> Result<Object> {
    let dict = Dict::new(Order::Plain);
    for entry in subject.items()? {
        let entry = entry.dict()?;
        let field = |names: &[&str]| names.iter().find_map(|name| entry.named(name));
        if let Some(key) = field(&["key", "Key", "name", "Name"]) {
            dict.set(&key, field(&["value", "Value"]).unwrap_or(Object::None))?;
        }
    }
    Ok(dict.into())
}
