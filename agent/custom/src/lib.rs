//! Users' own modules, each in its own process.

use pinch_runtime::Module;

pub const MODULES: &[Module] = &[];
