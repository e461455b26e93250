//! State runs: rendering, running and the state functions.

pub mod render;

use pinch_runtime::Module;

pub const MODULES: &[Module] = &[];
