//! The `system.reboot` state, which pauses its run until the next boot.

use pinch_runtime::{Args, Cx, Output, Report, Result, Step, states};
use pinch_value::{Map, Value, map};

use super::{Departure, Way};

/// Debian's packages make it when they need a reboot.
const PENDING_FILE: &str = "run/reboot-required";

/// With one of these, only a change in what is watched reboots.
const WATCHES: [&str; 3] = ["watch", "watch_any", "listen"];

fn pause(step: &Step<'_>, only_if_pending: bool) -> Result<Report> {
    if only_if_pending && !step.config().root_dir().join(PENDING_FILE).exists() {
        return Ok(Report::unchanged("No reboot is pending"));
    }
    if step.test {
        return Ok(Report::pending("The device would be rebooted", map! { "reboot" => true }));
    }
    let departure = Departure { way: Way::Reboot, minutes: 0, sequel: Some(Map::new()) };
    let changes = map! { "old_boot_id" => departure.check(step)? };
    let mut report = Report::changed("The device is about to reboot", changes);
    report.extra.insert(pinch_states::PAUSE, true);
    Ok(report)
}

/// `rebooted` is the step's changes, or why it has failed.
pub(super) fn resume(
    cx: &Cx,
    mut run: Value,
    rebooted: Result<Map, String>,
    out: &mut dyn Output,
) -> Result<()> {
    // A state with more to do after the boot has a handler for it.
    let handler = format!("{}.mod_booted", pinch_states::paused_module(&run).unwrap_or_default());
    let step = Step { cx, id: "", sls: "", saltenv: "base", test: false, low: &Map::new() };
    let report = match rebooted {
        Err(why) => Report::failed(why),
        Ok(_) if cx.registry().state(&handler).is_some() => step
            .run_state(&handler, Args::default())
            .unwrap_or_else(|it| Report::failed(it.into_message())),
        Ok(changes) => Report::changed("The device has rebooted", changes),
    };
    pinch_states::conclude_pause(&mut run, report);
    pinch_states::resume(cx, &run, out)
}

states! {
    /// Reboots, and goes on with the run after the boot. With `watch` or `listen`, it reboots only
    /// when one of those states has changed; with `only_on_pending_reboot`, only if
    /// `/run/reboot-required` exists.
    "system.reboot" fn reboot(step, only_on_pending_reboot: bool = false) {
        if WATCHES.iter().any(|requisite| step.low.contains(requisite)) {
            return Ok(Report::unchanged("No change calls for a reboot"));
        }
        pause(step, only_on_pending_reboot)
    }

    /// Reboots because a watched state has changed.
    "system.mod_watch" fn mod_watch(step, only_on_pending_reboot: bool = false) {
        pause(step, only_on_pending_reboot)
    }
}
