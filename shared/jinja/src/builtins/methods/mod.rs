//! Python's methods.

mod containers;
pub mod text;

pub use containers::update;

use super::{Args, Table};
use crate::error::{Result, fault};
use crate::eval::Loop;
use crate::object::Object;

pub fn of(subject: &Object) -> &'static [Table] {
    match subject {
        Object::Str(_) => &[text::STR],
        Object::Bytes(_) => &[text::BYTES],
        Object::List(_) => &[containers::LIST, containers::SEQUENCE],
        Object::Tuple(_) => &[containers::SEQUENCE],
        Object::Dict(_) => &[containers::DICT],
        Object::Loop(_) => &[LOOP],
        Object::Cycler(_) => &[CYCLER],
        _ => &[],
    }
}

const LOOP: Table = &[("cycle", cycle), ("changed", changed)];

const CYCLER: Table = &[
    ("next", next),
    ("reset", |it, _| {
        position(it)?.index.set(0);
        Ok(Object::None)
    }),
];

fn position(subject: &Object) -> Result<&Loop> {
    match subject {
        Object::Loop(state) | Object::Cycler(state) => Ok(state),
        _ => Err(subject.mismatch("a loop")),
    }
}

fn cycle(subject: &Object, args: &mut Args) -> Result<Object> {
    let mut choices = args.rest();
    let index = position(subject)?.index.get().checked_rem(choices.len());
    Ok(choices.swap_remove(index.ok_or_else(|| fault!("there is nothing to cycle through"))?))
}

fn changed(subject: &Object, args: &mut Args) -> Result<Object> {
    let now = Object::tuple(args.rest());
    let before = std::mem::replace(&mut *position(subject)?.seen.borrow_mut(), vec![now.clone()]);
    Ok(before.first().map_or(Ok(true), |before| before.equals(&now).map(|same| !same))?.into())
}

fn next(subject: &Object, _: &mut Args) -> Result<Object> {
    let state = position(subject)?;
    let current = state.current().ok_or_else(|| fault!("there is nothing to cycle through"))?;
    state.index.set((state.index.get() + 1) % state.items.borrow().len());
    Ok(current)
}
