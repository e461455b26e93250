//! Renders pillar, reactor and orchestration files in limited worker processes.
//!
//! Data from devices flows into these templates, so they never run in the master's daemon. A
//! [`Pool`] starts the daemon's own program with [`WORKER_FLAG`], which must then call
//! [`worker_main`]. A worker that crashes or passes a limit fails its one task and is replaced.
//!
//! A pool made by [`Pool::of`] has other workers, which [`serve`] tasks of their own.

pub mod limits;
mod message;
mod pool;
mod process;
pub mod reactor;
mod tasks;
mod worker;

pub use pool::Pool;
pub use tasks::has_pillar;
pub use worker::{Tasks, serve, worker_main};

pub const WORKER_FLAG: &str = "--render-worker";
