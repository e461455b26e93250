//! Orchestration, and the other runners that run in the master's worker processes.
//!
//! They are plain blocking code with a [`Cx`](pinch_runtime::Cx), as functions on a device are. To
//! start a job or to read the master's state they use its control socket, as `pinch` does, so the
//! daemon has no second API.

mod call;
mod job;
pub mod limits;
mod runners;
mod spool;
mod stages;
mod worker;

pub use call::{Call, check};
use pinch_runtime::{Module, Registry};
pub use worker::{read_answer, worker_main};

/// Makes `pinch-master` a worker.
pub const WORKER_FLAG: &str = "--runner-worker";

/// The task that gives the help of every runner. Any other task is a runner's name.
pub const HELP_TASK: &str = "the list of runners";

/// The task that only collects the master's grains.
pub const GRAINS_TASK: &str = "the master's grains";

/// The built-in runners of this crate.
pub const RUNNERS: Registry = Registry(&[&[
    Module::Functions(runners::fileserver::FUNCTIONS),
    Module::Functions(runners::http::FUNCTIONS),
    Module::Functions(runners::salt::FUNCTIONS),
    Module::Functions(runners::sdb::FUNCTIONS),
    Module::Functions(runners::state::FUNCTIONS),
    Module::Functions(runners::sync::FUNCTIONS),
    Module::Functions(runners::test::FUNCTIONS),
]]);

/// What the master has beside a device's functions and states.
pub const MODULES: &[Module] = &[
    Module::Functions(call::FUNCTIONS),
    Module::States(stages::events::STATES),
    Module::States(stages::fleet::STATES),
    Module::States(stages::reboot::STATES),
    Module::States(stages::runner::STATES),
];

/// What orchestrations, their templates and `salt.cmd` can call.
const REGISTRY: Registry = {
    const CATALOG: &[&[Module]] = pinch_render::REGISTRY.0;
    const ALL: [&[Module]; CATALOG.len() + 1] = {
        let mut all = [MODULES; _];
        all.split_at_mut(1).1.copy_from_slice(CATALOG);
        all
    };
    Registry(&ALL)
};

pub fn is_orchestration(runner: &str) -> bool {
    let mut state_runners = runners::state::FUNCTIONS.iter().map(|it| &it.declaration);
    state_runners.any(|it| it.name == runner && !it.name.ends_with("show_sls"))
}
