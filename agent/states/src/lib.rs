//! State runs: rendering, running and the state functions.

mod pillar;
pub mod render;

use pinch_runtime::Module;

pub const MODULES: &[Module] = &[Module::Functions(pillar::FUNCTIONS)];
