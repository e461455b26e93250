//! The `master` and `minion` configuration files.
//!
//! [`Config::load`] reads them and writes nothing. Every key that pinch acts on is a row of
//! `keys.rs`, which gives its type, its default, its accessor and its line in the manual.

mod config;
mod declare;
mod error;
mod files;
mod foreign;
mod id;
mod keys;
mod kind;
pub mod limits;
mod load;
mod machine;
mod role;
mod units;

pub use config::Config;
pub use declare::{Key, Name};
pub use error::{Error, ErrorKind, Invalid};
pub use files::{agent_files, read_text};
pub use id::Choice;
pub use keys::{HELP, KEYS, key};
pub use kind::Kind;
pub use load::Loaded;
pub use machine::Machine;
pub use role::{Role, Roles};
pub use units::{parse_duration, parse_size};
