//! Every built-in function and state, in one registry.

use pinch_config::Config;
use pinch_runtime::{Module, Registry};

/// `pinch_proxy` must stay first: it is for proxied devices alone, and [`REGISTRY`] leaves it out
/// by its place.
const ALL: &[&[Module]] = &[
    #[cfg(feature = "states")]
    pinch_proxy::MODULES,
    pinch_modules::MODULES,
    pinch_lifecycle::MODULES,
    #[cfg(feature = "extras")]
    pinch_modules::EXTRAS,
    #[cfg(feature = "extras")]
    pinch_files::MODULES,
    #[cfg(feature = "states")]
    pinch_automation::MODULES,
    #[cfg(feature = "states")]
    pinch_states::MODULES,
    #[cfg(feature = "states")]
    pinch_system::MODULES,
    #[cfg(feature = "states")]
    pinch_edge::MODULES,
    #[cfg(feature = "states")]
    pinch_custom::MODULES,
];

pub const REGISTRY: Registry = Registry(ALL.split_at(cfg!(feature = "states") as usize).1);

/// What the jobs of the device with this config can call.
pub fn registry(config: &Config) -> Registry {
    if config.is_proxied() { Registry(ALL) } else { REGISTRY }
}
