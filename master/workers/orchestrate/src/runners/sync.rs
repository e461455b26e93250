//! Syncs users' own code to the master. Calls under way keep the code that they began with.

use pinch_custom::{Kind, reported};
use pinch_runtime::{Cx, Result, functions};
use pinch_value::{Map, Value};

/// Orchestrations and `salt.cmd` can use modules and states.
const ON_MASTER: [Kind; 6] =
    [Kind::Runners, Kind::Modules, Kind::States, Kind::Utils, Kind::Pillar, Kind::Returners];

functions! {
    /// Syncs `_runners`, `_modules`, `_states`, `_utils`, `_pillar` and `_returners` to the master
    /// from these environments, with commas between them, and lists the new and changed ones by kind.
    Durable "saltutil.sync_all" fn all(cx, saltenv: String = "base".into()) -> Map {
        let changed = pinch_custom::sync(cx, &ON_MASTER, &environments(&saltenv))?;
        Ok(ON_MASTER.into_iter().map(|kind| (kind.name(), reported(&changed, kind))).collect())
    }

    /// As `saltutil.sync_all`, for `_runners`.
    Durable "saltutil.sync_runners" fn runners(cx, saltenv: String = "base".into()) -> Value {
        sync_one(cx, Kind::Runners, &saltenv)
    }

    /// As `saltutil.sync_all`, for `_modules`.
    Durable "saltutil.sync_modules" fn modules(cx, saltenv: String = "base".into()) -> Value {
        sync_one(cx, Kind::Modules, &saltenv)
    }

    /// As `saltutil.sync_all`, for `_states`.
    Durable "saltutil.sync_states" fn states(cx, saltenv: String = "base".into()) -> Value {
        sync_one(cx, Kind::States, &saltenv)
    }

    /// As `saltutil.sync_all`, for `_pillar`.
    Durable "saltutil.sync_pillar" fn pillar(cx, saltenv: String = "base".into()) -> Value {
        sync_one(cx, Kind::Pillar, &saltenv)
    }

    /// As `saltutil.sync_all`, for `_returners`.
    Durable "saltutil.sync_returners" fn returners(cx, saltenv: String = "base".into()) -> Value {
        sync_one(cx, Kind::Returners, &saltenv)
    }

    /// As `saltutil.sync_all`, for `_utils`.
    Durable "saltutil.sync_utils" fn utils(cx, saltenv: String = "base".into()) -> Value {
        sync_one(cx, Kind::Utils, &saltenv)
    }
}

fn environments(names: &str) -> Vec<String> {
    names.split(',').map(|name| name.trim().into()).collect()
}

fn sync_one(cx: &Cx, kind: Kind, saltenv: &str) -> Result<Value> {
    Ok(reported(&pinch_custom::sync(cx, &[kind], &environments(saltenv))?, kind))
}
