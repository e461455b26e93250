//! Functions and states for packages, services, accounts and the system.
//!
//! A state looks first, by reading the system's own files where it can, and runs a tool only to
//! change something. So a run with nothing to do starts few processes and writes nothing.

mod accounts;
mod alternatives;
pub mod check;
mod cron;
mod debconf;
mod gem;
mod git;
mod hosts;
mod kmod;
pub mod limits;
pub mod links;
mod locale;
pub mod machine;
mod mount;
mod nfs_export;
mod npm;
mod pip;
mod pkg;
mod pkgrepo;
mod service;
pub mod source;
mod ssh;
mod stanza;
mod sysctl;
mod timezone;
pub mod tool;

pub use machine::confine;
use pinch_runtime::Module::{self, Functions, States};

pub const MODULES: &[Module] = &[
    Functions(accounts::group::FUNCTIONS),
    States(accounts::group::STATES),
    Functions(accounts::shadow::FUNCTIONS),
    Functions(accounts::user::FUNCTIONS),
    States(accounts::user_states::STATES),
    Functions(alternatives::FUNCTIONS),
    States(alternatives::STATES),
    Functions(cron::FUNCTIONS),
    States(cron::STATES),
    Functions(debconf::FUNCTIONS),
    States(debconf::STATES),
    States(gem::STATES),
    Functions(git::functions::FUNCTIONS),
    States(git::STATES),
    States(git::config::STATES),
    Functions(hosts::FUNCTIONS),
    States(hosts::STATES),
    Functions(kmod::FUNCTIONS),
    States(kmod::STATES),
    Functions(locale::FUNCTIONS),
    States(locale::STATES),
    Functions(mount::FUNCTIONS),
    States(mount::STATES),
    States(nfs_export::STATES),
    States(npm::STATES),
    Functions(pip::FUNCTIONS),
    States(pip::STATES),
    Functions(pkg::functions::FUNCTIONS),
    States(pkg::states::STATES),
    Functions(pkgrepo::FUNCTIONS),
    States(pkgrepo::STATES),
    Functions(service::functions::FUNCTIONS),
    States(service::states::STATES),
    Functions(ssh::authorized::FUNCTIONS),
    States(ssh::authorized::STATES),
    Functions(ssh::known_hosts::FUNCTIONS),
    States(ssh::known_hosts::STATES),
    Functions(sysctl::FUNCTIONS),
    States(sysctl::STATES),
    Functions(timezone::FUNCTIONS),
    States(timezone::STATES),
];
