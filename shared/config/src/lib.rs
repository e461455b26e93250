//! The `master` and `minion` configuration files.

mod config;

pub use config::Config;
