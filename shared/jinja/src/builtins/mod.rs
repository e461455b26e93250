//! Filters, tests, methods and global functions: each a row in a table.

mod args;
mod filters;
mod globals;
mod merging;
mod methods;
mod predicates;
mod random;

pub use args::Args;
pub use filters::traverse;
use pinch_value::did_you_mean;

use crate::error::{Fault, Result, fault};
use crate::eval::Callable;
use crate::object::Object;
use crate::untrusted;

/// Takes its subject, and from `Args` each of its parameters in order.
pub type Builtin = fn(&Object, &mut Args) -> Result<Object>;

type Table = &'static [(&'static str, Builtin)];

/// Filters that are an execution function under another name.
const DEVICE_FILTERS: [(&str, &str); 4] = [
    ("which", "cmd.which"),
    ("file_hashsum", "file.get_hash"),
    ("get_uid", "file.user_to_uid"),
    ("http_query", "http.query"),
];

fn rows(tables: &'static [Table]) -> impl Iterator<Item = &'static (&'static str, Builtin)> {
    tables.iter().copied().flatten()
}

fn find(tables: &'static [Table], name: &str) -> Option<(&'static str, Builtin)> {
    rows(tables).find(|(known, _)| *known == name).copied()
}

/// Runs a builtin, and refuses any argument that it did not take.
pub fn run(name: &str, body: Builtin, subject: &Object, args: Args) -> Result<Object> {
    // The loaders look after a device's text themselves.
    if !untrusted::is_on() || name.starts_with("load_") {
        return run_plain(name, body, subject, args);
    }
    followed(subject, args, &|subject, args| run_plain(name, body, subject, args))
}

/// Does `work`, and follows a device's text from its subject and arguments into its result.
pub fn followed(
    subject: &Object,
    args: Args,
    work: &dyn Fn(&Object, Args) -> Result<Object>,
) -> Result<Object> {
    let result = work(subject, args.clone())?;
    let inputs: Vec<_> = [subject].into_iter().chain(args.values()).collect();
    untrusted::follow(&inputs, &result, &|it| work(&it[0], args.with_values(&it[1..])))?;
    Ok(result)
}

/// As [`run`], for what makes no new text.
pub fn run_plain(name: &str, body: Builtin, subject: &Object, mut args: Args) -> Result<Object> {
    let result = body(subject, &mut args).and_then(|value| args.finish().map(|()| value));
    result.map_err(|fault| if name == "raise" { fault } else { in_call(name, fault) })
}

fn in_call(name: &str, mut fault: Fault) -> Fault {
    if fault.0.file.is_empty() {
        fault.0.message = format!("{name}: {}", fault.0.message);
    }
    fault
}

pub fn find_filter(name: &str) -> Result<Builtin> {
    let known = || rows(filters::ALL).map(|(known, _)| *known);
    let found = find(filters::ALL, name).map(|(_, body)| body);
    found.ok_or_else(|| fault!("no filter is named '{name}'{}", did_you_mean(name, known())))
}

pub fn filter(name: &str, subject: &Object, args: Args) -> Result<Object> {
    run(name, find_filter(name)?, subject, args)
}

pub fn device_filter(name: &str) -> Option<&'static str> {
    DEVICE_FILTERS.iter().find(|(filter, _)| *filter == name).map(|(_, function)| *function)
}

pub fn find_test(name: &str) -> Result<predicates::Predicate> {
    let known = || predicates::ALL.iter().map(|(known, _)| *known);
    let found = predicates::ALL.iter().find(|(known, _)| *known == name).map(|(_, body)| *body);
    found.ok_or_else(|| fault!("no test is named '{name}'{}", did_you_mean(name, known())))
}

pub fn test(name: &str, subject: &Object, mut args: Args) -> Result<bool> {
    let result = find_test(name)?(subject, &mut args);
    result.and_then(|holds| args.finish().map(|()| holds)).map_err(|fault| in_call(name, fault))
}

/// A method, bound to its subject.
pub fn method(subject: &Object, name: &str) -> Option<Object> {
    let (name, body) = find(methods::of(subject), name)?;
    Some(Callable::Builtin(name, body, subject.clone()).into())
}

pub fn global(name: &str) -> Option<Object> {
    let (name, body) = find(&[globals::ALL], name)?;
    Some(Callable::Builtin(name, body, Object::None).into())
}

/// The template's own version of an execution function that changes its argument.
pub fn merging_function(name: &str) -> Option<Builtin> {
    find(&[merging::ALL], name).map(|(_, body)| body)
}
