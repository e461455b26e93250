//! Orchestration, and the other runners that run in the master's worker processes.
//!
//! They are plain blocking code with a [`Cx`](pinch_runtime::Cx), as functions on a device are. To
//! start a job or to read the master's state they use its control socket, as `pinch` does, so the
//! daemon has no second API.

mod call;
mod runners;
mod worker;

pub use call::Call;
use pinch_runtime::{Module, Registry};
pub use worker::{read_answer, worker_main};

/// Makes `pinch-master` a worker.
pub const WORKER_FLAG: &str = "--runner-worker";

/// The task that gives the help of every runner. Any other task is a runner's name.
pub const HELP_TASK: &str = "the list of runners";

/// The built-in runners of this crate.
pub const RUNNERS: Registry = Registry(&[&[Module::Functions(runners::salt::FUNCTIONS)]]);

/// What the master has beside a device's functions and states.
pub const MODULES: &[Module] = &[Module::Functions(call::FUNCTIONS)];

/// What orchestrations, their templates and `salt.cmd` can call.
const REGISTRY: Registry = {
    const CATALOG: &[&[Module]] = pinch_catalog::REGISTRY.0;
    const ALL: [&[Module]; CATALOG.len() + 1] = {
        let mut all = [MODULES; _];
        all.split_at_mut(1).1.copy_from_slice(CATALOG);
        all
    };
    Registry(&ALL)
};

pub fn is_orchestration(runner: &str) -> bool {
    matches!(runner, "state.orchestrate" | "state.orch" | "state.sls")
}
