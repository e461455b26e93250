//! Globs and regular expressions with Python's meaning.
//!
//! [`Regex`] is a backtracking engine, as Python's is, since users' patterns have backreferences
//! and lookaround. It never recurses on the length of the text, and it counts its steps, so a
//! catastrophic pattern is an error and not a hang.

mod class;
mod escapes;
mod glob;
pub mod limits;
mod machine;
mod parse;
mod program;
mod regex;
mod template;

pub use glob::{glob, has_wildcards};
pub use regex::{Error, Flags, Match, Matches, Regex, escape};
