//! The log from which a state run is undone.
//!
//! Before a step changes anything, what would put it back is synced to a [`Log`]. When the run has
//! ended, or its process has, [`Log::settle`] keeps the changes or undoes them. Each step of that is
//! logged too and is safe to repeat, so after power loss it is simply called again.
//!
//! All of it goes through [`Disk`] and [`Device`], so that the simulator can cut the power.

mod disk;
mod keep;
pub mod limits;
mod log;
mod real;
mod record;
pub mod recording;
mod restore;
mod trial;

use std::time::Duration;

pub use disk::{Access, Disk, Entry, Kind};
pub use log::{Log, Shelf};
pub use real::RealDisk;
pub use record::{Call, Terms, When};
pub use restore::Account;
pub use trial::Device;

/// The functions that can be run with `auto_revert`, without their `state.`.
const STATE_RUNS: &str =
    "apply highstate sls sls_id top single high low template template_str test";

/// Says why a job cannot have `auto_revert`, if it cannot.
pub fn check(function: &str, time: Duration) -> Result<(), String> {
    let is_run = |name| STATE_RUNS.split(' ').any(|run| run == name);
    if !function.strip_prefix("state.").is_some_and(is_run) {
        return Err(format!("auto_revert is for a state run, such as state.apply; not {function}"));
    }
    if time < Duration::from_secs(1) {
        return Err("auto_revert must be at least a second, for a device to connect in".into());
    }
    Ok(())
}
