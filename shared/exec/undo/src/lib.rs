//! The log from which a state run is undone.

use std::time::Duration;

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
