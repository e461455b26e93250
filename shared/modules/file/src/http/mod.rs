//! The `http` functions and states.

pub mod query;
pub mod states;
