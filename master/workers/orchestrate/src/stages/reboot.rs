//! `salt.wait_for_reboot`, and the boot ids that it compares with.
//!
//! A stage notes its targets' boot ids before it sends them anything. So a device that reboots is
//! known to have, however soon it is back and even if the stage never heard from it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use pinch_runtime::{Cx, Report, Result, args, states};
use pinch_value::{Map, Value, map};

use super::{listed, names};
use crate::call;
use crate::limits::REBOOT_POLL;

const GRAIN: &str = "boot_id";

/// For each device, the boot that it is to leave; null if it has never told the master of one.
#[derive(Default)]
struct Boots(BTreeMap<String, Value>);

states! {
    /// Waits until each target is connected and has booted since the last `system.reboot` stage or
    /// `salt.wait_for_reboot` on it, or else since the first stage on it. It may be back already.
    "salt.wait_for_reboot" fn wait_for_reboot(
        step, tgt: Value, tgt_type: String = "glob".into(),
        timeout: Duration = Duration::from_secs(600),
    ) {
        if step.test {
            return Ok(Report::pending(format!("Orchestration would wait for {tgt} to reboot"), Map::new()));
        }
        let matched = note_boots(step, &tgt, &tgt_type, "")?;
        let mut awaited: BTreeSet<_> = matched.keys().map(Value::to_string).collect();
        awaited.extend(names(&tgt).into_iter().filter(|_| tgt_type == "list"));
        if awaited.is_empty() {
            return Ok(Report::failed("No minions matched the target"));
        }
        wait(step, awaited, timeout)
    }
}

/// Each matching device's boot id, as the master last heard it.
fn boot_ids(cx: &Cx, tgt: &Value, tgt_type: &str) -> Result<Map> {
    let grains = call::ask_daemon(cx, "cache.grains", args![tgt, tgt_type; keys = GRAIN])?.value;
    let grains = grains.into_map().unwrap_or_default();
    Ok(grains.into_iter().map(|(id, grains)| (id, Value::from(grains.get(GRAIN)))).collect())
}

/// To be called before `function` is sent to a target. Gives the devices that match, as keys.
pub(super) fn note_boots(cx: &Cx, tgt: &Value, tgt_type: &str, function: &str) -> Result<Map> {
    let current = boot_ids(cx, tgt, tgt_type)?;
    cx.with(|boots: &mut Boots| {
        for (id, boot) in &current {
            let noted = boots.0.entry(id.to_string()).or_insert_with(|| boot.clone());
            if function == "system.reboot" {
                noted.clone_from(boot);
            }
        }
    });
    Ok(current)
}

fn wait(cx: &Cx, mut awaited: BTreeSet<String>, timeout: Duration) -> Result<Report> {
    let (began, mut rebooted) = (Instant::now(), Map::new());
    let up = loop {
        let ids: Value = awaited.iter().collect();
        let up = call::ask_daemon(cx, "manage.up", args![&ids, "list"])?.value;
        let (up, current) = (BTreeSet::from_iter(names(&up)), boot_ids(cx, &ids, "list")?);
        cx.with(|boots: &mut Boots| {
            for id in &up {
                let new = current.get(id).unwrap_or(&Value::Null);
                let Some(old) = boots.0.get_mut(id).filter(|old| **old != *new && !new.is_null())
                else {
                    continue;
                };
                rebooted.insert(
                    id,
                    map! { "old" => std::mem::replace(old, new.clone()), "new" => new },
                );
                awaited.remove(id);
            }
        });
        if awaited.is_empty() || began.elapsed() >= timeout {
            break up;
        }
        std::thread::sleep(REBOOT_POLL.min(timeout.saturating_sub(began.elapsed())));
    };
    let mut comment = String::from(if awaited.is_empty() {
        "All minions have rebooted."
    } else {
        "Timeout value reached."
    });
    let (same, away): (Vec<_>, Vec<_>) = awaited.iter().partition(|id| up.contains(*id));
    for (title, ids) in [("Not back", away), ("Up, and not rebooted", same)] {
        comment.extend((!ids.is_empty()).then(|| format!("\n{title}: {}", listed(ids))));
    }
    rebooted.sort();
    Ok(Report::new(Some(awaited.is_empty()), comment, rebooted))
}
