//! The execution functions that templates call for their effect on a dict. A host is given copies,
//! so it could not have that effect.

use super::filters::unique;
use super::{Args, Table};
use crate::budget;
use crate::error::Result;
use crate::object::{Dict, Object, Order};

pub const ALL: Table = &[
    ("defaults.merge", defaults_merge),
    ("defaults.update", defaults_update),
    ("defaults.deepcopy", |_, args| args.need("source")?.deep_copy(0)),
    ("slsutil.update", slsutil_update),
];

/// Dicts merge key by key and anything else is replaced, but with `merge_lists` a list gains the
/// items that it lacks.
fn merge(base: &Object, update: &Object, merge_lists: bool, depth: usize) -> Result<()> {
    let (base, depth) = (base.dict()?, budget::visit(depth)?);
    for (key, new) in update.dict()?.pairs() {
        match (base.get(&key)?, &new) {
            (Some(old @ Object::Dict(_)), Object::Dict(_)) => {
                merge(&old, &new, merge_lists, depth)?
            }
            (Some(old @ Object::List(_)), Object::List(_)) if merge_lists => {
                let mut items = old.items()?;
                items.extend(unique::without(&new, &old)?);
                base.set(&key, items.into())?;
            }
            _ => base.set(&key, new)?,
        }
    }
    Ok(())
}

/// The arguments that `defaults.merge` and `defaults.update` share: the dict to change, the other
/// one, and whether to merge lists.
fn operands(args: &mut Args, other: &str, merge_lists: bool) -> Result<(Object, Object, bool)> {
    let (dest, other) = (args.need("dest")?, args.need(other)?);
    let (merge_lists, in_place) =
        (args.flag("merge_lists", merge_lists)?, args.flag("in_place", true)?);
    let convert_none = args.flag("convert_none", true)?;
    let or_empty = |value| match value {
        Object::None if convert_none => Dict::new(Order::Plain).into(),
        value => value,
    };
    Ok((if in_place { dest } else { or_empty(dest).deep_copy(0)? }, or_empty(other), merge_lists))
}

fn defaults_merge(_: &Object, args: &mut Args) -> Result<Object> {
    let (dest, source, merge_lists) = operands(args, "src", false)?;
    merge(&dest, &source, merge_lists, 0).map(|()| dest)
}

fn defaults_update(_: &Object, args: &mut Args) -> Result<Object> {
    let (dest, defaults, merge_lists) = operands(args, "defaults", true)?;
    for (name, own) in dest.dict()?.pairs() {
        let merged = defaults.deep_copy(0)?;
        if !matches!(own, Object::None) {
            merge(&merged, &own, merge_lists, 0)?;
        }
        dest.dict()?.set(&name, merged)?;
    }
    Ok(dest)
}

fn slsutil_update(_: &Object, args: &mut Args) -> Result<Object> {
    let (dest, update) = (args.need("dest")?, args.need("upd")?);
    match (args.flag("recursive_update", true)?, args.flag("merge_lists", false)?) {
        (true, merge_lists) => merge(&dest, &update, merge_lists, 0)?,
        (false, _) => dest.dict()?.update(&update)?,
    }
    Ok(dest)
}
