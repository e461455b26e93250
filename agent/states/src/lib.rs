//! State runs: rendering, running and the state functions.

use pinch_runtime::Module;

pub const MODULES: &[Module] = &[];
