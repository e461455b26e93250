//! The `file` execution functions.

pub mod change;
pub mod contents;
pub mod edit;
pub mod find;
pub mod inspect;
