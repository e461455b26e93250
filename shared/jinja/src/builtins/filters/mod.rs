//! Filters: Jinja's and Salt's. Where Python would give a generator or a set, these give a list.

mod addresses;
mod combining;
mod encoding;
mod files;
mod markup;
mod nested;
mod numbers;
mod pretty;
pub mod regex;
mod sequences;
mod serial;
mod text;
pub mod unique;

pub use nested::traverse;

use super::{Args, Table};
use crate::error::Result;
use crate::object::Object;

pub const ALL: &[Table] = &[
    GENERAL,
    serial::ALL,
    sequences::ALL,
    text::ALL,
    numbers::ALL,
    nested::ALL,
    unique::ALL,
    regex::ALL,
    encoding::ALL,
    files::ALL,
    markup::ALL,
    combining::ALL,
    addresses::ALL,
];

const GENERAL: Table = &[
    ("default", default),
    ("d", default),
    ("safe", |it, _| Ok(Object::Str(it.to_text()?))),
    ("skip", |_, _| Ok("".into())),
    ("is_list", |it, _| Ok(matches!(it, Object::List(_)).into())),
    ("is_iter", |it, _| Ok((it.is_collection() || matches!(it, Object::Bytes(_))).into())),
    ("sequence", |it, _| Ok(if it.is_collection() { it.clone() } else { vec![it.clone()].into() })),
    ("to_bool", to_bool),
    ("attr", |it, args| {
        let name = args.text("name")?;
        let absent = || Object::undefined(format_args!("{} has no attribute '{name}'", it.kind()));
        it.settle(&name)?;
        it.check_defined().map(|()| it.member(&name).unwrap_or_else(absent))
    }),
    ("method_call", |it, args| {
        let (name, args) = (args.text("f_name")?, std::mem::take(args));
        let found = super::find(super::methods::of(it), &name);
        found.map_or(Ok(Object::None), |(name, body)| super::run(name, body, it, args))
    }),
];

fn default(subject: &Object, args: &mut Args) -> Result<Object> {
    let (fallback, if_false) = (args.take("default_value"), args.flag("boolean", false)?);
    let kept = subject.is_defined() && (!if_false || subject.truthy()?);
    Ok(if kept { subject.clone() } else { fallback.unwrap_or_else(|| "".into()) })
}

fn to_bool(subject: &Object, _: &mut Args) -> Result<Object> {
    Ok(Object::Bool(match subject {
        Object::Str(text) => {
            ["yes", "1", "true"].iter().any(|word| word.eq_ignore_ascii_case(text))
        }
        Object::List(_) | Object::Dict(_) => subject.truthy()?,
        _ => subject.as_int().is_some_and(|number| number > 0),
    }))
}
