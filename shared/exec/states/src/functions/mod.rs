//! The `state.*` execution functions.

pub mod apply;
pub mod disable;
pub mod fetch;
pub mod lint;
mod options;
mod session;
pub mod show;
mod tree;

pub(crate) use options::Options;
pub use session::keep_lock;
pub(crate) use session::{Refusal, Session, opts};
