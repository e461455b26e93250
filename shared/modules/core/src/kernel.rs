//! Reads the text files of `/proc`.

use pinch_runtime::{Doing, Result};

/// Names in these files are any bytes; those that are not UTF-8 are replaced.
pub fn read(path: &str) -> Result<String> {
    Ok(String::from_utf8_lossy(&std::fs::read(path).doing("read", path)?).into())
}

/// The `name: value` lines of a file such as `cpuinfo`.
pub fn fields(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.split_once(':')).map(|(name, it)| (name.trim(), it.trim()))
}

pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    fields(text).find_map(|(found, value)| (found == name).then_some(value))
}
