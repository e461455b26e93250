//! What a worker can be asked to do. A new kind of task is one more arm in [`run`].

use std::sync::Arc;

use pinch_archive::Archive;
use pinch_config::{Config, key};
use pinch_roots::Digest;
use pinch_runtime::{Cx, Detached};
use pinch_sls::render::Distrust;
use pinch_value::{Map, Value};

use crate::{REGISTRY, pillar, returners, runners, sources};

pub(crate) fn run(config: &Config, task: &str, args: Map) -> Result<Value, String> {
    match task {
        "pillar" => pillar_of(config, args),
        returners::TASK => {
            returners::deliver(&|| context(pinch_git::with_file_roots(config), Map::new()), &args)
        }
        sources::TASK => sources::update(&context(config.clone(), Map::new()), &args),
        _ => Err(format!("there is no render task {task:?}")),
    }
}

/// Takes `id`, `grains`, `labels`, `pillarenv`, `explain`, a frozen `tree`, and the `credential` by
/// which it may call runners. With `pick`, a list of keys, it gives only those.
fn pillar_of(config: &Config, mut args: Map) -> Result<Value, String> {
    runners::act_by(args.str("credential").unwrap_or_default());
    let mut grains = args.remove("grains").and_then(Value::into_map).unwrap_or_default();
    let labels = args.remove("labels").and_then(Value::into_map).unwrap_or_default();
    let id = args.str("id").ok_or("the pillar task needs an id")?;
    // A device writes its own grains, and trees pick secrets by `grains.id`.
    grains.insert("id", id);
    let pillarenv = args.str("pillarenv").or(config.pillarenv());
    let _distrust = Distrust::of(&grains).and(pillarenv.unwrap_or_default());
    let mut config = pinch_git::with_file_roots(config);
    if let Some(tree) = args.get("tree").and_then(Digest::from_value) {
        if !config.ext_pillar().is_empty() {
            pillar::sync_modules(&context(config.clone(), Map::new()));
        }
        Archive::new(&config).open(tree)?.configure(&mut config, pillarenv)?;
    }
    config.set(key::id, id);
    if args.get("explain").is_some_and(Value::truthy) {
        config.set(key::pillar_safe_render_error, false);
    }
    let has_outside_sources = !config.ext_pillar().is_empty();
    pinch_jinja::outside::take();
    let mut pillar = pillar::compile(&context(config, grains), pillarenv, &labels);
    if let Some(names) = args.get("pick").and_then(Value::as_list) {
        // Keys that are numbers stay, since a name may be read as one.
        pillar.retain(|key, _| {
            key.as_str().is_none_or(|text| text == "_errors" || names.contains(key))
        });
        let varies = pinch_jinja::outside::take() || has_outside_sources;
        pillar.extend(varies.then_some((crate::VARIES_KEY, true)));
    }
    Ok(pillar.into())
}

/// Each task has a context of its own, so nothing of one device is left for the next.
pub(crate) fn context(mut config: Config, grains: Map) -> Cx {
    config.set(key::file_client, "local");
    Cx::new(config, Arc::new(grains), REGISTRY, Arc::new(Detached), None)
}
