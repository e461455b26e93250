//! The operator's commands: `pinch`, `pinch-key`, `pinch-run`, `pinch-cp` and `pinch-shell`.
//!
//! They only ask and watch. Targeting, rollouts, keys and runners all run in the master, so ending
//! a command never harms a job. Returns go to stdout and everything else to stderr.

pub mod copy;
mod exit;
mod flags;
mod generate;
pub mod job;
pub mod key;
pub mod limits;
mod remote;
pub mod runner;
pub mod shell;
mod watch;
