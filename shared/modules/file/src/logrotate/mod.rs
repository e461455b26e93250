//! The `logrotate` functions and state.

mod config;

use std::path::{Path, PathBuf};

use pinch_runtime::{Error, Report, Result, functions, states};
use pinch_value::{Map, Value, map};

use self::config::{Config, normal};
use crate::states::foreseen;

functions! {
    /// Returns logrotate's directives and blocks, with those of the files that it includes.
    Volatile "logrotate.show_conf" fn show_conf(
        _cx, conf_file: PathBuf = "/etc/logrotate.conf".into(),
    ) -> Map {
        Ok(Config::read(&conf_file)?.to_map())
    }

    /// Returns a global directive or a log's block, or with `value` one directive of that block.
    /// One that is not set is False.
    Volatile "logrotate.get" fn get(
        _cx, key: String, value: Option<String> = None,
        conf_file: PathBuf = "/etc/logrotate.conf".into(),
    ) -> Value {
        Ok(Config::read(&conf_file)?.get(&key, value.as_deref()))
    }

    /// Sets a directive, as the state `logrotate.set` does.
    Durable "logrotate.set" fn set(
        _cx, key: String, value: Value, setting: Value = Value::Null,
        conf_file: PathBuf = "/etc/logrotate.conf".into(),
    ) -> bool {
        change(&conf_file, &key, &value, &setting, false).map(|_| true)
    }
}

states! {
    /// Makes sure that the global directive `key` has `value`, or that in the block of the log
    /// `key` the directive `value` has `setting`. True is a directive without arguments, and False
    /// removes one. A log that shares its block with others gets a block of its own.
    "logrotate.set" fn set(
        step, name: String, key: String, value: Value, setting: Value = Value::Null,
        conf_file: PathBuf = "/etc/logrotate.conf".into(),
    ) {
        drop(name);
        let what = match setting {
            Value::Null => format!("Command '{key}'"),
            _ => format!("Block '{key}' command '{value}'"),
        };
        foreseen::needing(step, &conf_file, &|| {
            let (old, new) = change(&conf_file, &key, &value, &setting, step.test)?;
            let changes = map! { "old" => &old, "new" => &new };
            Ok(match step.test {
                _ if old == new => Report::unchanged(format!("{what} already has value: {new}")),
                true => Report::pending(format!("{what} will be set to value: {new}"), changes),
                false => Report::changed(format!("{what} was set to value: {new}"), changes),
            })
        })
    }
}

/// Returns the old value and the new.
fn change(
    path: &Path,
    key: &str,
    value: &Value,
    setting: &Value,
    test: bool,
) -> Result<(Value, Value)> {
    let (config, inner) = (Config::read(path)?, (!setting.is_null()).then(|| value.to_string()));
    let old = config.get(key, inner.as_deref());
    if old.as_map().is_some() {
        return Err(Error::invalid(format!("{key} has a block: give its directive and a setting")));
    }
    let new = inner.as_ref().map_or_else(|| normal(key, value), |name| normal(name, setting))?;
    match &inner {
        _ if old == new => {}
        Some(name) => config.set_for_log(key, name, &new, test)?,
        None => config.set_global(key, &new, test)?,
    }
    Ok((old, new))
}
