//! The `state.*` execution functions.

pub mod apply;
pub mod lint;
mod options;
mod session;
pub mod show;
mod tree;

pub(crate) use options::Options;
pub(crate) use session::{Session, opts};
