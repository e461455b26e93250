//! Syncs users' own modules in the middle of a run.

use pinch_runtime::{Args, Extra, Report, Result, Step, states};
use pinch_value::{Map, Value, map};

states! {
    /// Calls the function `saltutil.sync_all`, with its arguments.
    "saltutil.sync_all" fn all(step, kwargs: Extra) {
        sync(step, "all", kwargs.0)
    }

    /// As `saltutil.sync_all`, for `_modules`.
    "saltutil.sync_modules" fn modules(step, kwargs: Extra) {
        sync(step, "modules", kwargs.0)
    }

    /// As `saltutil.sync_all`, for `_states`.
    "saltutil.sync_states" fn states(step, kwargs: Extra) {
        sync(step, "states", kwargs.0)
    }

    /// As `saltutil.sync_all`, for `_grains`.
    "saltutil.sync_grains" fn grains(step, kwargs: Extra) {
        sync(step, "grains", kwargs.0)
    }

    /// As `saltutil.sync_all`, for `_beacons`.
    "saltutil.sync_beacons" fn beacons(step, kwargs: Extra) {
        sync(step, "beacons", kwargs.0)
    }
}

fn sync(step: &Step<'_>, kind: &str, mut named: Map) -> Result<Report> {
    let function = format!("saltutil.sync_{kind}");
    if step.test {
        return Ok(Report::pending(format!("{function} would have been run"), Map::new()));
    }
    named.remove("name");
    let by_kind = match step.call(&function, Args { positional: Vec::new(), named })? {
        Value::Map(by_kind) => by_kind,
        synced => map! { kind => synced },
    };
    let changes: Map = by_kind.into_iter().filter(|(_, synced)| synced.truthy()).collect();
    Ok(match changes.is_empty() {
        true => Report::unchanged("No updates to sync"),
        false => Report::changed("Sync performed", changes),
    })
}
