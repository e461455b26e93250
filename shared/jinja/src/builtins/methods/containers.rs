//! The methods of lists, tuples and dicts. Where Python gives a view, these give a list.

use crate::budget;
use crate::builtins::{Args, Table};
use crate::error::{Result, fault};
use crate::object::{Dict, Object, from_either_end, sorted_by_key};

pub const SEQUENCE: Table = &[
    ("index", |it, args| Ok(index_of(it, &args.need("value")?)?.into())),
    ("count", |it, args| {
        let wanted = args.need("value")?;
        Ok(it.select(&mut |item| item.equals(&wanted))?.len().into())
    }),
];

pub const LIST: Table = &[
    ("append", |it, args| {
        let item = args.need("object")?;
        it.list()?.push(item);
        Ok(Object::None)
    }),
    ("extend", |it, args| {
        let list = it.list()?;
        args.need("iterable")?.items()?.into_iter().for_each(|item| list.push(item));
        Ok(Object::None)
    }),
    ("insert", insert),
    ("pop", pop),
    ("remove", |it, args| {
        let index = index_of(it, &args.need("value")?)?;
        shift(it, &mut |items| drop(items.remove(index)))
    }),
    ("reverse", |it, _| shift(it, &mut |items| items.reverse())),
    ("clear", |it, _| shift(it, &mut Vec::clear)),
    ("copy", |it, _| Ok(it.items()?.into())),
    ("sort", |it, args| {
        let reverse = args.flag("reverse", false)?;
        let mut sorted = sorted_by_key(it.items()?, reverse, &mut |item| Ok(item.clone()))?;
        shift(it, &mut |items| std::mem::swap(items, &mut sorted))
    }),
];

pub const DICT: Table = &[
    ("get", |it, args| {
        let (key, default) = (args.need("key")?, args.take("default"));
        Ok(it.dict()?.get(&key)?.or(default).unwrap_or(Object::None))
    }),
    ("items", |it, _| Ok(it.dict()?.tuples().into())),
    ("keys", |it, _| Ok(it.items()?.into())),
    ("values", |it, _| Ok(it.dict()?.borrow().values().cloned().collect::<Vec<_>>().into())),
    ("update", |it, args| update(it.dict()?, args).map(|()| Object::None)),
    ("pop", |it, args| {
        let (key, default) = (args.need("key")?, args.take("default"));
        let found = it.dict()?.remove(&key)?.or(default);
        found.ok_or_else(|| fault!("the dict has no key {}", key.repr().unwrap_or_default()))
    }),
    ("popitem", |it, _| {
        let key = it.dict()?.last_key().ok_or_else(|| fault!("the dict is empty"))?;
        let value = it.dict()?.remove(&key)?;
        Ok(Object::tuple([key].into_iter().chain(value).collect()))
    }),
    ("setdefault", |it, args| {
        let (key, default) = (args.need("key")?, args.take("default"));
        let value = it.dict()?.get(&key)?.or(default).unwrap_or(Object::None);
        it.dict()?.set(&key, value.clone()).map(|()| value)
    }),
    ("copy", |it, _| {
        let copy = Dict::new(it.dict()?.order);
        copy.update(it).map(|()| copy.into())
    }),
    ("clear", |it, _| it.dict().map(Dict::clear).map(|()| Object::None)),
    ("fromkeys", |it, args| {
        let (keys, value) = (args.need("iterable")?, args.take("value").unwrap_or(Object::None));
        let dict = Dict::new(it.dict()?.order);
        keys.items()?.iter().try_for_each(|key| dict.set(key, value.clone()))?;
        Ok(dict.into())
    }),
];

/// `dict.update(other, **more)`.
pub fn update(dict: &Dict, args: &mut Args) -> Result<()> {
    // No name can be written like this one, so every keyword is an entry.
    if let Some(other) = args.take("") {
        dict.update(&other)?;
    }
    args.update(dict);
    Ok(())
}

fn index_of(subject: &Object, item: &Object) -> Result<usize> {
    let found = subject.position(item)?;
    found.ok_or_else(|| fault!("{} is not in the list", item.repr().unwrap_or_default()))
}

/// Makes a change that may move every item, and pays for that.
fn shift(subject: &Object, change: &mut dyn FnMut(&mut Vec<Object>)) -> Result<Object> {
    budget::charge_text(subject.length()?);
    change(&mut subject.list()?.borrow_mut());
    Ok(Object::None)
}

fn insert(subject: &Object, args: &mut Args) -> Result<Object> {
    let (index, item) = (args.need("index")?.int()?, args.need("object")?);
    let length = subject.length()?;
    let index = from_either_end(index, length).unwrap_or(if index < 0 { 0 } else { length });
    shift(subject, &mut |items| items.insert(index, item.clone()))
}

fn pop(subject: &Object, args: &mut Args) -> Result<Object> {
    let (index, length) = (args.int_or("index", -1)?, subject.length()?);
    let index =
        from_either_end(index, length).ok_or_else(|| fault!("the list has no item {index}"))?;
    budget::charge_text(length - index);
    Ok(subject.list()?.borrow_mut().remove(index))
}
