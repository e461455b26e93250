//! Every built-in function and state, in one registry.

use pinch_runtime::Registry;

pub const REGISTRY: Registry = Registry(&[
    pinch_modules::MODULES,
    #[cfg(feature = "extras")]
    pinch_modules::EXTRAS,
    #[cfg(feature = "extras")]
    pinch_files::MODULES,
    #[cfg(feature = "states")]
    pinch_states::MODULES,
    #[cfg(feature = "states")]
    pinch_system::MODULES,
    #[cfg(feature = "states")]
    pinch_custom::MODULES,
]);
