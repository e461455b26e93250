//! Salt's YAML dialect: YAML 1.1 as libyaml reads and writes it, with Salt's changes.
//!
//! A leading zero does not make a number octal, a timestamp stays a string and a repeated key is an
//! error. No input panics, and none takes more than a bounded amount of memory beyond its size.

mod args;
mod dump;
mod error;
mod events;
pub mod limits;
mod lines;
mod load;
mod quote;
mod scalar;
mod shape;
mod surrogates;

pub use args::{parse_arg, parse_args, split_keyword};
pub use dump::{Flow, Place, Style, dump, dump_scalar, is_simple_key};
pub use error::Error;
pub use lines::Lines;
pub use load::{load, load_with_lines};
pub use quote::double_quoted;
pub use shape::{Filled, Mismatch, ends_alike, match_shape};
