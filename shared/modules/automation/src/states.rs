//! The `schedule` and `beacon` states.

use pinch_runtime::{Extra, Report, Result, Step, states};
use pinch_schedule::unknown_key;
use pinch_value::{Map, Value, map};

use crate::section::{BEACONS, Options, SCHEDULE};
use crate::{beacons, schedule};

states! {
    /// Makes sure that a job is scheduled, with just these keys; see `schedule.add`. No agent needs
    /// to be running, so `offline` only makes sure that the job is saved.
    "schedule.present" fn schedule_present(step, name: String, persist: bool = true, offline: bool = false, kwargs: Extra) {
        let options = Options { test: step.test, persist: persist || offline };
        let mut new = schedule::build(&name, Map::new(), kwargs.0);
        // Salt's state passes over what it does not know.
        new.retain(|key, _| {
            let hint = unknown_key(&key.to_string()).filter(|_| !step.config().state_strict_arguments());
            hint.map(|hint| step.warn(format!("schedule.present ignores the argument '{key}'{hint}"))).is_none()
        });
        let Some(old) = schedule::find(step, &name)? else {
            schedule::store(step, &name, new, options)?;
            return report(step, format!("Adding new job {name} to schedule"), map! { name => "added" });
        };
        let old = schedule::build(&name, old, Map::new());
        let (comment, changes) = schedule::replace_job(step, &name, old, new, options)?;
        report(step, comment, changes)
    }

    /// Makes sure that a job is not scheduled.
    #[ignores = "*"]
    "schedule.absent" fn schedule_absent(step, name: String, persist: bool = true, offline: bool = false) {
        let persist = persist || offline;
        if schedule::find(step, &name)?.is_none() {
            return Ok(Report::unchanged(format!("Job {name} not present in schedule")));
        }
        SCHEDULE.set(step, &name, &Value::Null, Options { test: step.test, persist })?;
        report(step, format!("Removed job {name} from schedule"), map! { name => "removed" })
    }

    /// Makes sure that a beacon runs, with just these settings. `save` makes it outlast a restart.
    "beacon.present" fn beacon_present(step, name: String, save: bool = false, kwargs: Extra) {
        let new: Value = kwargs.0.into_iter().map(|(key, value)| map! { key => value }).collect();
        let old = beacons::find(step, &name)?;
        let is_unsaved = BEACONS.edits(step.config()).passing.contains(&name);
        if old.as_ref() == Some(&new) && !(save && is_unsaved) {
            return Ok(Report::unchanged(format!("Job {name} in correct state")));
        }
        beacons::store(step, &name, &new, Options { test: step.test, persist: save })?;
        let comment = match old {
            Some(_) => format!("Modifying {name} in beacons"),
            None => format!("Adding {name} to beacons"),
        };
        report(step, comment, map! { name => map! { "old" => old, "new" => new } })
    }

    /// Makes sure that a beacon does not run. `save` makes that outlast a restart.
    #[ignores = "*"]
    "beacon.absent" fn beacon_absent(step, name: String, save: bool = false) {
        let is_saved = BEACONS.edits(step.config()).saved.contains(&name);
        if beacons::find(step, &name)?.is_none() && !(save && is_saved) {
            return Ok(Report::unchanged(format!("{name} not configured in beacons")));
        }
        beacons::store(step, &name, &Value::Null, Options { test: step.test, persist: save })?;
        report(step, format!("Removed {name} from beacons"), map! { name => "removed" })
    }
}

fn report(step: &Step<'_>, comment: String, changes: Map) -> Result<Report> {
    Ok(Report::new((!step.test || changes.is_empty()).then_some(true), comment, changes))
}
