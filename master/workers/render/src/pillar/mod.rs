//! A device's whole pillar: `pillar_roots`, each source of `ext_pillar`, and then `decrypt_pillar`.

mod command;
mod file_tree;
mod git;
mod nodegroups;
mod stack;

use pinch_config::{Config, key};
use pinch_custom::Kind;
use pinch_roots::Roots;
use pinch_runtime::{Args, Cx, Error, functions};
use pinch_sls::pillar::{failure, merge_source, place_of};
use pinch_states::pillar::{OUTSIDE_SOURCES, PillarHost, context_for, gpg};
use pinch_target::LABELS_KEY;
use pinch_value::{Map, Value, traverse};

functions! {
    /// Compiles the pillar of this id from all of the master's sources, and returns it unmasked.
    Volatile "pillar.compile" fn compile_for(cx, pillarenv: Option<String> = None) -> Map {
        Ok(compile(cx, pillarenv.as_deref(), &Map::new()))
    }

    /// What the files of a `stack` know as `__stack__['traverse']`.
    Volatile "stack.traverse" fn traverse_stack(
        _cx, data: Map, key: String, default: Value = Value::Null, delimiter: String = ":".into(),
    ) -> Value {
        Ok(traverse(&data, &key, &delimiter).cloned().unwrap_or(default))
    }
}

/// Why a source gave nothing.
struct Failure {
    /// For the log. It holds no data of the source's.
    clue: String,
    /// For an operator who asks.
    reason: String,
}

impl Failure {
    fn quoting(clue: &str, detail: impl std::fmt::Display) -> Self {
        Self { clue: clue.into(), reason: format!("{clue}: {detail}") }
    }
}

/// A reason that holds no data.
impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { clue: reason.clone(), reason }
    }
}

impl From<pinch_sls::render::Error> for Failure {
    fn from(error: pinch_sls::render::Error) -> Self {
        Self { clue: place_of(&error), reason: error.to_string() }
    }
}

/// Whether any device can have a pillar. If none can, no worker need be asked.
pub fn has_pillar(config: &Config) -> bool {
    let roots = Roots::pillar(config);
    let top = config.state_top();
    let top = top.strip_prefix("salt://").unwrap_or(top);
    let has_top = |saltenv: &String| saltenv == "__env__" || roots.find(saltenv, top).is_some();
    !config.ext_pillar().is_empty() || roots.environments().iter().any(has_top)
}

pub(crate) fn check(config: &Config) -> Result<(), String> {
    match config.ext_pillar().iter().position(|entry| entry.as_map().is_none()) {
        Some(index) => Err(format!("entry {} of ext_pillar must be `NAME: SETTINGS`", index + 1)),
        None => Ok(()),
    }
}

/// Syncs the modules that `ext_pillar` names from the live tree. Otherwise the first render from a
/// frozen tree would find none synced, and sync that tree's.
pub(crate) fn sync_modules(cx: &Cx) {
    let names = cx.config().ext_pillar().iter().filter_map(Value::as_map).flat_map(Map::keys);
    for name in names.map(Value::to_string).filter(|name| !OUTSIDE_SOURCES.contains(&&**name)) {
        // Whatever fails here fails again when the module is called, and is reported then.
        let _ = crate::modules::sync_if_missing(cx, Kind::Pillar, &name);
    }
}

/// The part of a pillar that has a device's labels.
pub fn labels_pillar(labels: &Map) -> Map {
    (!labels.is_empty()).then(|| (LABELS_KEY, labels.clone())).into_iter().collect()
}

/// Every source sees the labels, and none can change them.
pub(crate) fn compile(cx: &Cx, pillarenv: Option<&str>, labels: &Map) -> Map {
    let with_labels = |mut pillar: Map| {
        pillar.remove(LABELS_KEY);
        pillar.extend(labels_pillar(labels));
        pillar
    };
    let mut config = cx.config().clone();
    config.set(key::pillarenv, pillarenv);
    let cx = &context_for(cx, config.clone(), labels_pillar(labels));
    let from_roots = |seen| PillarHost::new(cx, config.clone(), seen).compile(pillarenv);
    let first = (!config.ext_pillar_first()).then(|| from_roots(labels_pillar(labels)));
    let mut pillar = with_labels(first.unwrap_or_default());
    for (name, settings) in config.ext_pillar().iter().filter_map(Value::as_map).flatten() {
        let name = name.to_string();
        match outside(cx, &name, settings, &pillar) {
            Ok(data) => add(&config, &mut pillar, data),
            Err(Failure { clue, reason }) => {
                let summary = format!("Failed to load ext_pillar {name}");
                gpg::add_error(
                    &mut pillar,
                    failure(config.map(), cx.id(), &summary, &clue, &reason),
                );
            }
        }
        pillar = with_labels(pillar);
    }
    if config.ext_pillar_first() {
        let data = from_roots(pillar.clone());
        add(&config, &mut pillar, data);
    }
    gpg::decrypt_configured(cx, &mut pillar);
    with_labels(pillar)
}

/// Merges a source's data. Its errors join the others, whatever is done with lists.
fn add(config: &Config, pillar: &mut Map, mut data: Map) {
    let errors = data.remove("_errors").unwrap_or_default();
    merge_source(config.map(), pillar, data);
    if errors.truthy() {
        for error in errors.as_list().unwrap_or(std::slice::from_ref(&errors)) {
            gpg::add_error(pillar, error.to_string());
        }
    }
}

/// The data of one entry of `ext_pillar`. A site's own module wins over one that is built in.
fn outside(cx: &Cx, name: &str, settings: &Value, so_far: &Map) -> Result<Map, Failure> {
    let args = match settings.clone() {
        Value::Map(named) => Args { positional: Vec::new(), named },
        Value::List(positional) => Args { positional, named: Map::new() },
        one => Args { positional: vec![one], named: Map::new() },
    };
    match name {
        _ if pinch_custom::is_synced(cx.config(), Kind::Pillar, Some(name)) => {
            from_module(cx, name, args, so_far)
        }
        "cmd_json" => command::json(cx, args),
        "cmd_yaml" => command::yaml(cx, args),
        "file_tree" => file_tree::read(cx, args),
        "git" => git::compile(cx, &args, so_far),
        "gpg" => {
            let mut data = Value::from(so_far.clone());
            gpg::decrypt(cx, &mut data).map_err(|error| error.into_message())?;
            let mut data = data.into_map().unwrap_or_default();
            data.remove("_errors");
            Ok(data)
        }
        "nodegroups" => nodegroups::list(cx, args),
        "stack" => stack::compile(cx, args, so_far),
        _ => from_module(cx, name, args, so_far),
    }
}

fn from_module(cx: &Cx, name: &str, mut args: Args, so_far: &Map) -> Result<Map, Failure> {
    let cx = &context_for(cx, cx.config().clone(), so_far.clone());
    let function = format!("{name}.ext_pillar");
    args.positional.splice(..0, [cx.id().into(), so_far.clone().into()]);
    let failed = |error: Error| Failure::quoting("its module failed", error);
    match crate::modules::find(cx, Kind::Pillar, &function).map_err(failed)? {
        Some(provider) => mapping(provider.call(cx, args).map_err(failed)?),
        None => Err(format!(
            "it is not built in, and `_pillar` in base has no {function}; with salt_python, Salt's \
             own modules are used too"
        )
        .into()),
    }
}

fn mapping(data: Value) -> Result<Map, Failure> {
    match data {
        Value::Map(data) => Ok(data),
        Value::Null => Ok(Map::new()),
        other => Err(format!("it gave {}, not a mapping", other.kind()).into()),
    }
}

/// A built-in source's settings by name, of which the first may be given by position.
fn settings(args: Args, names: &[&str]) -> Result<Map, Failure> {
    let mut named = args.named;
    if args.positional.len() > names.len() {
        return Err(format!("it takes at most {} settings", names.len()).into());
    }
    named.extend(names.iter().copied().zip(args.positional));
    match named.keys().map(Value::to_string).find(|key| !names.contains(&key.as_str())) {
        Some(key) => {
            let hint = pinch_value::did_you_mean(&key, names.iter().copied());
            Err(format!("it has no setting '{key}'{hint}").into())
        }
        None => Ok(named),
    }
}
