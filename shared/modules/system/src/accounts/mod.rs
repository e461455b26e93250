//! Users, groups and passwords. They are read through the C library and changed with the shadow
//! suite's tools, which keep its locks and its four files in step.

mod account;
pub mod group;
pub mod shadow;
pub mod user;
pub mod user_states;

use std::path::Path;

use pinch_runtime::{Error, FromArg, Result};
use pinch_value::Value;

use crate::{check, machine};

/// A user's or a group's name, which must stay one field of one line.
pub fn check_name(name: &str) -> Result<&str> {
    check::word_without("name", name, ":,/")
}

/// The names in `/etc/passwd` or a file like it.
fn names_in(file: &str) -> Result<Vec<String>> {
    let text = machine::read(Path::new(file))?;
    let entries = text.lines().filter(|line| !line.starts_with(['#', '+', '-']));
    Ok(machine::sorted(entries.filter_map(|line| Some(line.split_once(':')?.0.into())).collect()))
}

/// Names, as a list or with commas between. They are sorted.
#[derive(Default)]
pub struct Names(Vec<String>);

impl FromArg for Names {
    const EXPECTED: &'static str = "a list of names";

    fn from_arg(value: Value) -> Option<Self> {
        let names = match value {
            Value::List(_) => Vec::from_arg(value)?,
            other => machine::items(&String::from_arg(other)?),
        };
        Some(Self(machine::sorted(names)))
    }
}

impl Names {
    fn checked(self) -> Result<Vec<String>> {
        self.0.iter().try_for_each(|name| check_name(name).map(drop))?;
        Ok(self.0)
    }
}

fn no_such(kind: &str, name: &str) -> Error {
    Error::failed(format_args!("{kind} '{name}' does not exist"))
}

/// Salt's comment for a test run.
fn planned(kind: &str, changes: &pinch_value::Map) -> String {
    let lines: String = changes.iter().map(|(key, value)| format!("{key}: {value}\n")).collect();
    format!("The following {kind} attributes are set to be changed:\n{lines}")
}
