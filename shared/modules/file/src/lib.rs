//! Functions and states for files, archives, the web, and settings that are kept in files.
//!
//! The `file` functions are always built. The rest needs the `states` feature.

#[cfg(feature = "states")]
mod acl;
#[cfg(feature = "states")]
mod alias;
#[cfg(feature = "states")]
mod archive;
pub mod diff;
mod disk;
mod edit;
mod functions;
pub mod hash;
mod hashutil;
#[cfg(feature = "states")]
mod http;
#[cfg(feature = "states")]
mod ini;
pub mod limits;
#[cfg(feature = "states")]
mod logrotate;
#[cfg(feature = "states")]
mod raspi;
#[cfg(feature = "states")]
mod states;
pub mod text;

use pinch_runtime::Module;

pub const MODULES: &[Module] = &[
    Module::Functions(hashutil::FUNCTIONS),
    Module::Functions(functions::inspect::FUNCTIONS),
    Module::Functions(functions::contents::FUNCTIONS),
    Module::Functions(functions::change::FUNCTIONS),
    Module::Functions(functions::edit::FUNCTIONS),
    Module::Functions(functions::find::FUNCTIONS),
    #[cfg(feature = "states")]
    Module::Functions(states::template::FUNCTIONS),
    #[cfg(feature = "states")]
    Module::Functions(ini::FUNCTIONS),
    #[cfg(feature = "states")]
    Module::Functions(raspi::FUNCTIONS),
    #[cfg(feature = "states")]
    Module::States(states::managed::STATES),
    #[cfg(feature = "states")]
    Module::States(states::directory::STATES),
    #[cfg(feature = "states")]
    Module::States(states::recurse::STATES),
    #[cfg(feature = "states")]
    Module::States(states::paths::STATES),
    #[cfg(feature = "states")]
    Module::States(states::patch::STATES),
    #[cfg(feature = "states")]
    Module::States(states::tidied::STATES),
    #[cfg(feature = "states")]
    Module::States(states::edit::STATES),
    #[cfg(feature = "states")]
    Module::States(states::add::STATES),
    #[cfg(feature = "states")]
    Module::States(states::accumulated::STATES),
    #[cfg(feature = "states")]
    Module::States(states::serialize::STATES),
    #[cfg(feature = "states")]
    Module::States(archive::STATES),
    #[cfg(feature = "states")]
    Module::States(ini::STATES),
    #[cfg(feature = "states")]
    Module::States(raspi::STATES),
    #[cfg(feature = "states")]
    Module::States(states::retention::STATES),
    #[cfg(feature = "states")]
    Module::Functions(archive::command::FUNCTIONS),
    #[cfg(feature = "states")]
    Module::Functions(acl::FUNCTIONS),
    #[cfg(feature = "states")]
    Module::States(acl::STATES),
    #[cfg(feature = "states")]
    Module::Functions(alias::FUNCTIONS),
    #[cfg(feature = "states")]
    Module::States(alias::STATES),
    #[cfg(feature = "states")]
    Module::Functions(logrotate::FUNCTIONS),
    #[cfg(feature = "states")]
    Module::States(logrotate::STATES),
    #[cfg(feature = "states")]
    Module::Functions(http::query::FUNCTIONS),
    #[cfg(feature = "states")]
    Module::States(http::states::STATES),
];
