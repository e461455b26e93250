//! The `master` and `minion` configuration files.
//!
//! [`Config::load`] reads them and writes nothing. Every key that pinch acts on is a row of
//! [`KEYS`], which gives its type, its default and its line in the manual.

mod config;
mod error;
mod files;
mod foreign;
mod id;
mod keys;
mod kind;
pub mod limits;
mod load;
mod machine;
mod units;

pub use config::Config;
pub use error::Error;
pub use files::read_text;
pub use keys::{KEYS, Key, Role, Roles};
pub use kind::Kind;
pub use load::Loaded;
pub use machine::Machine;
pub use units::{parse_duration, parse_size};
