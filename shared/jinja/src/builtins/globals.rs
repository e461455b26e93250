//! The functions that every template has.

use std::rc::Rc;

use super::{Args, Table};
use crate::error::{Result, fault, refuse};
use crate::eval::{Callable, Loop};
use crate::limits::RANGE_ITEMS;
use crate::object::{Dict, Object, Order};

pub const ALL: Table = &[
    ("range", range),
    ("dict", |_, args| Ok(dict(args, Order::Plain)?.into())),
    ("odict", |_, args| Ok(dict(args, Order::Kept)?.into())),
    ("namespace", |_, args| Ok(Object::Namespace(Rc::new(dict(args, Order::Plain)?)))),
    ("cycler", |_, args| Ok(Object::Cycler(Rc::new(Loop::over(args.rest()))))),
    ("joiner", joiner),
    ("raise", |_, args| Err(fault!("{}", args.need("msg")?.to_text()?))),
];

fn range(_: &Object, args: &mut Args) -> Result<Object> {
    let (start, stop, step) = match &args.rest()[..] {
        [stop] => (0, stop.int()?, 1),
        [start, stop] => (start.int()?, stop.int()?, 1),
        [start, stop, step] if step.int()? != 0 => (start.int()?, stop.int()?, step.int()?),
        _ => refuse!(
            "expected (stop), (start, stop) or (start, stop, step), with a step that is not 0"
        ),
    };
    let numbers = std::iter::successors(Some(start), |number| number.checked_add(step))
        .take_while(|number| if step > 0 { *number < stop } else { *number > stop });
    let items: Vec<_> = numbers.take(RANGE_ITEMS + 1).map(Object::Int).collect();
    if items.len() > RANGE_ITEMS {
        refuse!("more than {RANGE_ITEMS} items");
    }
    Ok(items.into())
}

fn dict(args: &mut Args, order: Order) -> Result<Dict> {
    let dict = Dict::new(order);
    super::methods::update(&dict, args)?;
    Ok(dict)
}

/// A function that gives nothing the first time, and the separator from then on.
fn joiner(_: &Object, args: &mut Args) -> Result<Object> {
    let waiting = vec![Object::Str(args.text_or("sep", ", ")?), "".into()];
    let next = |waiting: &Object, _: &mut Args| {
        let mut waiting = waiting.list()?.borrow_mut();
        Ok(if waiting.len() > 1 { waiting.remove(1) } else { waiting[0].clone() })
    };
    Ok(Callable::Builtin("joiner", next, waiting.into()).into())
}
