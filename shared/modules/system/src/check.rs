//! Keeps a user's text in its place: an operand stays an operand, and a field stays one field.
//!
//! Errors say which argument is wrong and quote only names, since other values may be secrets.

use pinch_runtime::{Error, Result};

/// A name handed to a tool or written as one field: no option, no white space.
pub fn word<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    let splits = |c: char| c.is_whitespace() || c.is_control();
    if text.is_empty() || text.starts_with('-') || text.contains(splits) {
        return Err(Error::invalid(format!(
            "{what} {text:?} must not be empty, start with '-' or hold white space"
        )));
    }
    Ok(text)
}

/// Text written on one line of a file.
pub fn line<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    if text.contains(|c: char| c.is_control() && c != '\t') {
        return Err(Error::invalid(format!("{what} must be one line of text")));
    }
    Ok(text)
}

/// A word that also holds none of `separators`.
pub fn word_without<'a>(what: &str, text: &'a str, separators: &str) -> Result<&'a str> {
    match word(what, text)?.chars().find(|c| separators.contains(*c)) {
        Some(found) => Err(Error::invalid(format!("{what} {text:?} must not hold '{found}'"))),
        None => Ok(text),
    }
}

/// An absolute path on one line.
pub fn absolute<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    if !line(what, text)?.starts_with('/') {
        return Err(Error::invalid(format!("{what} {text:?} must be an absolute path")));
    }
    Ok(text)
}
