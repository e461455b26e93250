//! Tests: what follows `is`.

use super::methods::text::is_cased_as;
use super::{Args, filters};
use crate::error::Result;
use crate::object::{Object, Operator};
use crate::syntax::tree::Comparison;

pub type Predicate = fn(&Object, &mut Args) -> Result<bool>;

const EQUAL: Predicate = |it, args| compare(it, Comparison::Equal, args);
const NOT_EQUAL: Predicate = |it, args| compare(it, Comparison::NotEqual, args);
const LESS: Predicate = |it, args| compare(it, Comparison::Less, args);
const AT_MOST: Predicate = |it, args| compare(it, Comparison::LessOrEqual, args);
const GREATER: Predicate = |it, args| compare(it, Comparison::Greater, args);
const AT_LEAST: Predicate = |it, args| compare(it, Comparison::GreaterOrEqual, args);

pub const ALL: &[(&str, Predicate)] = &[
    ("defined", |it, _| Ok(it.is_defined())),
    ("undefined", |it, _| Ok(!it.is_defined())),
    ("none", |it, _| Ok(matches!(it, Object::None))),
    ("string", |it, _| Ok(matches!(it, Object::Str(_)))),
    ("mapping", |it, _| Ok(matches!(it, Object::Dict(_)))),
    ("list", |it, _| Ok(matches!(it, Object::List(_)))),
    ("boolean", |it, _| Ok(matches!(it, Object::Bool(_)))),
    ("true", |it, _| Ok(matches!(it, Object::Bool(true)))),
    ("false", |it, _| Ok(matches!(it, Object::Bool(false)))),
    ("integer", |it, _| Ok(matches!(it, Object::Int(_)))),
    ("float", |it, _| Ok(matches!(it, Object::Float(_)))),
    ("number", |it, _| Ok(it.as_float().is_some())),
    ("callable", |it, _| Ok(matches!(it, Object::Callable(_) | Object::Loop(_)))),
    ("sequence", |it, _| Ok(is_sequence(it))),
    ("iterable", |it, _| it.check_defined().map(|()| is_sequence(it))),
    ("odd", |it, _| leaves(it, &Object::Int(2), 1)),
    ("even", |it, _| leaves(it, &Object::Int(2), 0)),
    ("divisibleby", |it, args| leaves(it, &args.need("num")?, 0)),
    ("lower", |it, _| Ok(is_cased_as(&it.to_text()?, char::is_lowercase))),
    ("upper", |it, _| Ok(is_cased_as(&it.to_text()?, char::is_uppercase))),
    ("sameas", |it, args| Ok(it.is_same(&args.need("other")?))),
    ("in", |it, args| args.need("seq")?.contains(it)),
    ("match", |it, args| Ok(filters::regex::first_match(it, args, true)?.is_some())),
    ("filter", |it, _| {
        Ok(super::find_filter(it.text()?).is_ok() || super::device_filter(it.text()?).is_some())
    }),
    ("test", |it, _| Ok(super::find_test(it.text()?).is_ok())),
    ("equalto", EQUAL),
    ("eq", EQUAL),
    ("==", EQUAL),
    ("ne", NOT_EQUAL),
    ("!=", NOT_EQUAL),
    ("lessthan", LESS),
    ("lt", LESS),
    ("<", LESS),
    ("le", AT_MOST),
    ("<=", AT_MOST),
    ("greaterthan", GREATER),
    ("gt", GREATER),
    (">", GREATER),
    ("ge", AT_LEAST),
    (">=", AT_LEAST),
];

fn compare(subject: &Object, comparison: Comparison, args: &mut Args) -> Result<bool> {
    comparison.holds(subject, &args.need("other")?)
}

fn is_sequence(subject: &Object) -> bool {
    subject.is_collection() || matches!(subject, Object::Str(_) | Object::Bytes(_) | Object::Blank)
}

fn leaves(subject: &Object, divisor: &Object, remainder: i64) -> Result<bool> {
    Operator::Modulo.apply(subject, divisor)?.equals(&Object::Int(remainder))
}
