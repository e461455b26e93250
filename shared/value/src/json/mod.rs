//! JSON, read whole and written as a stream.
//!
//! Bytes that are not UTF-8 are written as Python's `surrogateescape` writes them, `\udc80` to
//! `\udcff`, and read back as those bytes. JSON has no NaN or infinity, so they are written as the
//! strings `"NaN"`, `"Infinity"` and `"-Infinity"`.

mod escape;
mod parse;
mod write;

pub use parse::{Error, parse};
pub use write::{Style, Writer, to_string};
