//! Functions and states for files, archives and boot settings.

use pinch_runtime::Module;

pub const MODULES: &[Module] = &[];
