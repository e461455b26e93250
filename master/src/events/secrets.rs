//! Keeps pillar, passwords and tokens out of the events of jobs and runners, which reactors and returners pass on.

use pinch_render::masks::{MASK, hide_logins, hide_plaintexts};
use pinch_runtime::ParamKind;
use pinch_value::{Map, Value};

/// Functions and runners whose returns are pillar, or are made of it or of other jobs.
const REVEALING: &[&str] = &[
    "audit.",
    "event.read",
    "fleet.history",
    "fleet.status",
    "reactor.failures",
    "reactor.test",
    "jobs.active",
    "jobs.last_run",
    "jobs.list_jobs",
    "jobs.list_jobs_filter",
    "jobs.list_page",
    "rollout.list",
    "rollout.show",
    "pillar.",
    "cache.pillar",
    "config.",
    "file.apply_template_on_contents",
    "jobs.list_job",
    "jobs.lookup_jid",
    "jobs.print_job",
    "sdb.",
    "shell.list",
    "shell.recordings",
    "slsutil.renderer",
    "state.orch_show_sls",
    "state.orchestrate_show_sls",
    "state.show_highstate",
    "state.show_low_sls",
    "state.show_lowstate",
    "state.show_sls",
];

/// Those that return what the function named among their arguments does.
const CALLING: &[&str] = &[
    "publish.full_data",
    "publish.publish",
    "publish.runner",
    "salt.cmd",
    "salt.execute",
    "saltutil.cmd",
    "saltutil.runner",
    "saltutil.wheel",
];

/// Those whose returns repeat the arguments of other calls, or the settings of beacons.
const QUOTING: &[&str] = &[
    "beacons.list",
    "mine.valid",
    "schedule.",
    "saltutil.find_job",
    "saltutil.is_running",
    "saltutil.running",
];

/// How the names of arguments and settings end that hold a secret.
const SECRET_NAMES: &[&str] = &[
    "pass",
    "psk",
    "private_key",
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "api_key",
    "api-key",
    "secret_key",
    "authorization",
];

/// How enrolment tokens and API tokens begin.
const TOKEN_PREFIXES: [&str; 2] = ["pinch1-", "pinchapi1-"];

/// Masks the data of an event that has `fun`, and perhaps arguments and a return.
pub fn hide_pillar(data: &mut Map) {
    let function = data.str("fun").unwrap_or_default();
    let function = function.strip_prefix("runner.").unwrap_or(function).to_owned();
    let mut reveals = is_revealing(&function);
    for (key, args) in data.iter_mut() {
        let (Some("arg" | "fun_args"), Value::List(args)) = (key.as_str(), args) else { continue };
        reveals |= CALLING.contains(&&*function) && args.iter().any(names_revealing);
        mask_by_position(&function, args);
        for (index, arg) in args.iter_mut().enumerate() {
            // After its key, `pillar.get` takes a default, which stands in for a value.
            if function.starts_with("pillar.") && (index > 0 || arg.as_str().is_none()) {
                mask_default(arg);
            }
            mask_named(arg);
            hide_secrets(arg);
        }
    }
    if let Some(returned) = data.get_mut("return") {
        if reveals {
            mask(returned)
        } else {
            mask_named(returned)
        }
        if QUOTING.iter().any(|it| function.starts_with(it)) {
            mask_quoted(returned);
        }
        hide_plaintexts(returned);
        hide_logins(returned);
    }
}

fn mask_quoted(returned: &mut Value) {
    match returned {
        // A schedule is listed as YAML, unless its caller asks otherwise.
        Value::Str(text) => {
            let mut keys = text.lines().filter_map(|line| line.split([':', '=']).next());
            if keys.any(|key| key.ends_with("pillar") || is_secret_name(key)) {
                mask(returned);
            }
        }
        Value::List(jobs) => jobs.iter_mut().for_each(mask_quoted),
        Value::Map(job) if job.contains("fun") => hide_pillar(job),
        other => mask_secret_names(other),
    }
}

/// Whether a webhook's event has what its sender proves itself by, such as `X-Gitlab-Token`.
pub fn has_senders_secret(data: &Map) -> bool {
    ["headers", "post"].into_iter().any(|part| data.get(part).is_some_and(has_secret_name))
}

/// Reactions check a sender's secret, so it is stored, and is hidden only from readers.
pub fn hide_senders_secret(data: &mut Map) {
    if data.get("post").is_some_and(has_secret_name) {
        data.insert("body", MASK);
    }
    for part in ["headers", "post"] {
        data.get_mut(part).into_iter().for_each(mask_secret_names);
    }
}

fn has_secret_name(value: &Value) -> bool {
    match value {
        Value::List(items) => items.iter().any(has_secret_name),
        Value::Map(map) => map
            .iter()
            .any(|(key, item)| key.as_str().is_some_and(is_secret_name) || has_secret_name(item)),
        _ => false,
    }
}

fn is_revealing(function: &str) -> bool {
    REVEALING.iter().any(|it| function == *it || (it.ends_with('.') && function.starts_with(it)))
}

fn names_revealing(arg: &Value) -> bool {
    let mut named = arg.as_map().into_iter().flat_map(Map::values).chain([arg]);
    named.any(|it| it.as_str().is_some_and(is_revealing))
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_NAMES.iter().any(|ending| name.ends_with(ending))
}

fn mask_by_position(function: &str, args: &mut [Value]) {
    if let ("salt.cmd", [Value::Str(inner), rest @ ..]) = (function, &mut *args) {
        return mask_by_position(inner, rest);
    }
    let registries = [pinch_catalog::REGISTRY, pinch_orchestrate::RUNNERS];
    let declared = registries.into_iter().find_map(|registry| registry.function(function));
    let params = declared.map(|it| it.declaration.params).unwrap_or_default();
    let positional = args.iter_mut().filter(|arg| arg.get("__kwarg__").is_none());
    for (param, arg) in params.iter().take_while(|it| it.kind == ParamKind::One).zip(positional) {
        if param.name == "pillar" || is_secret_name(param.name) {
            mask(arg);
        }
    }
}

/// Masks what is named as a password or a token however deep, pinch's own tokens, the lines of
/// decrypted secrets, and the logins in URLs.
pub fn hide_secrets(value: &mut Value) {
    mask_secret_names(value);
    hide_plaintexts(value);
    hide_logins(value);
}

fn mask_secret_names(value: &mut Value) {
    match value {
        Value::List(items) => items.iter_mut().for_each(mask_secret_names),
        Value::Map(map) => {
            for (key, item) in map.iter_mut() {
                if key.as_str().is_some_and(is_secret_name) {
                    mask(item)
                } else {
                    mask_secret_names(item)
                }
            }
        }
        Value::Str(word) if TOKEN_PREFIXES.iter().any(|it| word.starts_with(it)) => {
            *word = MASK.into()
        }
        Value::Str(word) => {
            let name = word.split_once('=').map(|(name, _)| name);
            if let Some(name) =
                name.filter(|it| it.len() <= 64 && !it.contains(' ') && is_secret_name(it))
            {
                *word = format!("{name}={MASK}");
            }
        }
        _ => {}
    }
}

fn mask_default(arg: &mut Value) {
    match arg.as_map_mut().filter(|named| named.contains("__kwarg__")) {
        Some(named) => named.get_mut("default").into_iter().for_each(mask),
        None => mask(arg),
    }
}

/// Masks whatever is given as `pillar`, however deep: a call may hold the arguments of another.
fn mask_named(value: &mut Value) {
    match value {
        Value::List(items) => items.iter_mut().for_each(mask_named),
        Value::Map(map) => {
            for (key, item) in map.iter_mut() {
                if key.as_str() == Some("pillar") { mask(item) } else { mask_named(item) }
            }
        }
        Value::Str(word) if word.starts_with("pillar=") => *word = format!("pillar={MASK}"),
        _ => {}
    }
}

/// Keys stay, so a reader still sees what was there.
fn mask(value: &mut Value) {
    match value {
        Value::List(items) => items.iter_mut().for_each(mask),
        Value::Map(map) => map.iter_mut().for_each(|(_, item)| mask(item)),
        Value::Null | Value::Bool(_) => {}
        other => *other = MASK.into(),
    }
}
