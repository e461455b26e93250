//! Functions and states for packages, services, accounts and the system.

use pinch_runtime::Module;

pub const MODULES: &[Module] = &[];
