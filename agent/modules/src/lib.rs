//! The execution functions that every agent has.

use pinch_runtime::Module;

pub const MODULES: &[Module] = &[];
