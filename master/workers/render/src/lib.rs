//! Renders pillar, reactor and orchestration files in limited worker processes.
//!
//! Data from devices flows into these templates, so they never run in the master's daemon. A
//! [`Pool`] starts the daemon's own program with [`WORKER_FLAG`], which must then call
//! [`worker_main`]. A worker that crashes or passes a limit fails its one task and is replaced.
//!
//! A pool made by [`Pool::of`] has other workers, which [`serve`] tasks of their own.

pub mod limits;
pub mod masks;
mod message;
mod modules;
mod pillar;
mod plaintexts;
mod pool;
mod process;
pub mod reactor;
mod reloaded;
pub mod returners;
mod runners;
mod sdb;
mod sources;
mod tasks;
mod worker;

use pinch_runtime::{Module, Registry};

pub use pillar::{has_pillar, labels_pillar};
pub use pinch_custom::Synced;
pub use pool::Pool;
pub use reloaded::Reloaded;
pub use sdb::with_sdb_values;
pub use sources::{Peers, Sources};
pub use worker::{Tasks, hand_over, serve, worker_main};

/// Marks a picked pillar that may come out otherwise next time, though no file or fact has changed.
pub const VARIES_KEY: &str = "_varies";

pub const WORKER_FLAG: &str = "--render-worker";

/// What templates on the master can call: the master's own functions, before a device's.
pub const REGISTRY: Registry = {
    const OWN: &[Module] =
        &[Module::Functions(pillar::FUNCTIONS), Module::Functions(runners::FUNCTIONS)];
    const CATALOG: &[&[Module]] = pinch_catalog::REGISTRY.0;
    const ALL: [&[Module]; CATALOG.len() + 1] = {
        let mut all = [OWN; _];
        all.split_at_mut(1).1.copy_from_slice(CATALOG);
        all
    };
    Registry(&ALL)
};

/// Refuses settings for files and pillar that could only fail later.
pub fn check(config: &pinch_config::Config) -> Result<(), String> {
    pillar::check(config).and_then(|()| pinch_git::Remotes::configured(config).map(drop))
}
