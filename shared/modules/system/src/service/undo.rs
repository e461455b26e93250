//! Logs how to put a service back, for a run that may be undone. Each inverse is a state, and so is
//! safe to repeat.

use pinch_runtime::Result;
use pinch_undo::{When, recording};
use pinch_value::{Map, map};

use super::{Action, Boot, Init, Status};

fn log(what: &str, when: When, state: &str, args: Map) -> Result<()> {
    Ok(recording::inverse(what, when, map! { "state" => state, "args" => args })?)
}

/// A service that did not run is stopped while its script or unit is still there. One that ran is
/// started, restarted or reloaded once its old files are back.
pub(super) fn before_control(
    name: &str,
    sig: Option<&str>,
    status: &Status,
    action: Action,
) -> Result<()> {
    let (what, mut args) = (format!("service {name}"), map! { "name" => name, "sig" => sig });
    // A script that has no status is taken to have run, unless it is being started.
    let may_run = status.in_between || status.unknown && action != Action::Start;
    if !status.running && !may_run {
        return log(&what, When::InTurn, "service.dead", args);
    }
    args.insert("reload", matches!(action, Action::Reload | Action::ForceReload));
    args.insert("force", action == Action::ForceReload);
    log(&what, When::Afterwards, "service.mod_watch", args)
}

pub(super) fn before_set_enabled(init: &dyn Init, name: &str) -> Result<()> {
    let what = format!("service {name} at boot");
    if !recording::wants(&what) {
        return Ok(());
    }
    let was_enabled = init.at_boot(name)? != Boot::Disabled;
    let state = if was_enabled { "service.enabled" } else { "service.disabled" };
    log(&what, When::InTurn, state, map! { "name" => name })
}

pub(super) fn before_set_masked(name: &str, is_masked: bool, runtime: bool) -> Result<()> {
    let what = format!("{}mask of service {name}", if runtime { "runtime " } else { "" });
    let state = if is_masked { "service.masked" } else { "service.unmasked" };
    log(&what, When::InTurn, state, map! { "name" => name, "runtime" => runtime })
}
