//! Values, and the token streams that carry them.
//!
//! A [`Value`] is held whole; a stream of [`Token`]s is the same data in bounded pieces, which is
//! how returns travel and are printed. [`pack`] gives a stream its stored and wire form.

pub mod json;
pub mod limits;
mod map;
pub mod pack;
mod python;
mod rejoin;
mod sort;
mod suggest;
mod text;
mod token;
mod tree;
mod value;

pub use map::Map;
pub use python::{Repr, float_repr};
pub use rejoin::Rejoin;
pub use sort::Sort;
pub use suggest::{did_you_mean, nearest};
pub use text::{NotText, file_text};
pub use token::{Builder, Grammar, Sink, Token};
pub use tree::{merge, traverse, weight};
pub use value::Value;
