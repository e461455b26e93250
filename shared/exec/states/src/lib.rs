//! State runs: rendering, running and the state functions.

mod builtin;
mod cp;
mod functions;
pub mod limits;
pub mod pillar;
pub mod render;
mod run;
pub mod undo;

pub use functions::keep_lock;
pub use functions::lint::RETURNERS;
use pinch_runtime::Module;
pub use run::lock::announce_joining;
pub use run::{PAUSE, conclude_pause, paused_module, resume, take_paused};

pub const MODULES: &[Module] = &[
    Module::Functions(cp::FUNCTIONS),
    Module::Functions(functions::apply::FUNCTIONS),
    Module::Functions(functions::disable::FUNCTIONS),
    Module::Functions(functions::fetch::FUNCTIONS),
    Module::Functions(functions::lint::FUNCTIONS),
    Module::Functions(functions::show::FUNCTIONS),
    Module::Functions(pillar::FUNCTIONS),
    Module::Functions(render::defaults::FUNCTIONS),
    Module::Functions(render::logging::FUNCTIONS),
    Module::Functions(render::slsutil::FUNCTIONS),
    Module::Functions(undo::functions::FUNCTIONS),
    Module::States(builtin::cmd::STATES),
    Module::States(builtin::environ::STATES),
    Module::States(builtin::event::STATES),
    Module::States(builtin::grains::STATES),
    Module::States(builtin::module::STATES),
    Module::States(builtin::saltutil::STATES),
    Module::States(builtin::test::STATES),
];
