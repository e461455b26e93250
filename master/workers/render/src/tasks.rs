//! What a worker can be asked to do. A new kind of task is one more arm in [`run`].

use std::sync::Arc;

use pinch_catalog::REGISTRY;
use pinch_config::{Config, key};
use pinch_roots::Roots;
use pinch_runtime::{Cx, Detached, args};
use pinch_value::{Map, Value};

/// Whether any pillar environment has a top file. If none has, every pillar is empty and no worker
/// need be asked.
pub fn has_pillar(config: &Config) -> bool {
    let roots = Roots::pillar(config);
    let top = config.state_top();
    let top = top.strip_prefix("salt://").unwrap_or(top);
    roots.environments().iter().any(|saltenv| roots.find(saltenv, top).is_some())
}

pub(crate) fn run(config: &Config, task: &str, args: Map) -> Result<Value, String> {
    match task {
        "pillar" => pillar(config, args),
        _ => Err(format!("there is no render task {task:?}")),
    }
}

/// Takes `id`, `grains` and `pillarenv`.
fn pillar(config: &Config, mut args: Map) -> Result<Value, String> {
    let mut grains = args.remove("grains").and_then(Value::into_map).unwrap_or_default();
    let id = args.str("id").ok_or("the pillar task needs an id")?;
    // A device writes its own grains, and trees pick secrets by `grains.id`.
    grains.insert("id", id);
    let pillarenv = args.str("pillarenv").or(config.pillarenv());
    let cx = context(config, id, grains);
    cx.call("pillar.compile", args![pillarenv]).map_err(|error| error.message)
}

/// Each task has a context of its own, so nothing of one device is left for the next.
fn context(config: &Config, id: &str, grains: Map) -> Cx {
    let mut config = config.clone();
    config.set(key::id, id);
    config.set(key::file_client, "local");
    Cx::new(config, Arc::new(grains), REGISTRY, Arc::new(Detached), None)
}
