//! The everyday execution functions.

mod cmd;
mod config;
mod cp;
mod disk;
mod dns;
mod environ;
mod event;
pub mod grains;
mod kernel;
pub mod limits;
mod matching;
mod mine;
mod network;
mod pillar;
mod platform;
mod ps;
mod publish;
mod random;
mod running;
mod sdb;
mod status;
mod sys;
mod test;
mod waiting;

use pinch_runtime::Module;

/// What even the smallest agent has. Nothing here may need time zones or regular expressions, which
/// would take an eighth of its budget.
pub const MODULES: &[Module] = &[
    Module::Functions(test::FUNCTIONS),
    Module::Functions(cmd::FUNCTIONS),
    Module::Functions(event::FUNCTIONS),
    Module::Functions(grains::FUNCTIONS),
    Module::Functions(grains::edit::FUNCTIONS),
    Module::Functions(running::FUNCTIONS),
    Module::Functions(sys::FUNCTIONS),
    Module::Functions(config::FUNCTIONS),
    Module::Functions(cp::FUNCTIONS),
    Module::Functions(cp::transfer::FUNCTIONS),
    Module::Functions(pillar::FUNCTIONS),
];

/// What the agent without states leaves out.
pub const EXTRAS: &[Module] = &[
    Module::Functions(disk::FUNCTIONS),
    Module::Functions(environ::FUNCTIONS),
    Module::Functions(network::FUNCTIONS),
    Module::Functions(random::FUNCTIONS),
    Module::Functions(status::FUNCTIONS),
    Module::Functions(matching::FUNCTIONS),
    Module::Functions(mine::FUNCTIONS),
    Module::Functions(publish::FUNCTIONS),
    Module::Functions(dns::FUNCTIONS),
    Module::Functions(network::sockets::FUNCTIONS),
    Module::Functions(platform::FUNCTIONS),
    Module::Functions(ps::FUNCTIONS),
    Module::Functions(ps::system::FUNCTIONS),
    Module::Functions(sdb::FUNCTIONS),
    Module::States(ps::STATES),
    Module::States(waiting::STATES),
];
