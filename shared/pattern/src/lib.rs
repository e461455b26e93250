//! Globs and regular expressions with Python's meaning.

mod glob;

pub use glob::{glob, has_wildcards};
