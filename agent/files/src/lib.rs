//! Functions and states for files, archives and boot settings.

pub mod diff;
mod disk;
pub mod limits;
pub mod text;

use pinch_runtime::Module;

pub const MODULES: &[Module] = &[];
