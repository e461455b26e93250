//! `environ.*`: the environment that this job's commands get. A change lasts until the job ends.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use pinch_runtime::process::{environment, set_variable};
use pinch_runtime::{Cx, Error, OneOrMany, Result, functions};
use pinch_value::{Map, Value, map};

functions! {
    /// Returns every variable.
    Volatile "environ.items" fn items(cx) -> Map {
        Ok(environment(cx).iter().map(|(name, value)| (text(name), text(value))).collect())
    }

    /// Returns the variables that are named.
    Volatile "environ.item" fn item(cx, keys: OneOrMany<String>, default: Value = "".into()) -> Map {
        Ok(keys.0.iter().map(|key| (key, variable(cx, key).unwrap_or(default.clone()))).collect())
    }

    /// Returns one variable.
    Volatile "environ.get" fn get(cx, key: String, default: Value = "".into()) -> Value {
        Ok(variable(cx, &key).unwrap_or(default))
    }

    /// Whether a variable is set and, if a value is given, to that.
    Volatile "environ.has_value" fn has_value(cx, key: String, value: Option<String> = None) -> bool {
        Ok(variable(cx, &key).is_some_and(|found| value.is_none_or(|it| found == it.into())))
    }

    /// Sets a variable for the rest of this job. False empties it or, with `false_unsets`, removes it.
    #[ignores = "permanent"]
    Volatile "environ.setval" fn setval(cx, key: String, val: Value, false_unsets: bool = false) -> Value {
        set(cx, &key, &val, false_unsets)
    }

    /// Sets several variables as `environ.setval` does. `clear_all` sets all others to False.
    /// With `update_minion`, later jobs get them too, until the agent restarts.
    #[ignores = "permanent"]
    Durable "environ.setenv" fn setenv(
        cx,
        environ: Map,
        false_unsets: bool = false,
        clear_all: bool = false,
        update_minion: bool = false,
    ) -> Map {
        let others = environment(cx).into_keys().filter(|_| clear_all);
        let mut changes: Map = others.map(|name| (text(&name), false)).collect();
        changes.extend(environ);
        for (name, value) in changes.iter_mut() {
            *value = set(cx, &name.to_string(), value, false_unsets)?;
        }
        if update_minion {
            cx.tell_daemon("environ.update", map! { "variables" => changes.clone() })?;
        }
        Ok(changes)
    }
}

fn text(bytes: &OsStr) -> Value {
    Value::text(bytes.as_bytes().into())
}

fn variable(cx: &Cx, name: &str) -> Option<Value> {
    environment(cx).get(OsStr::new(name)).map(|value| text(value))
}

fn set(cx: &Cx, name: &str, value: &Value, false_unsets: bool) -> Result<Value> {
    let value = match value {
        Value::Bool(false) => (!false_unsets).then(String::new),
        Value::Str(_) | Value::Int(_) | Value::Float(_) => Some(value.to_string()),
        other => {
            return Err(Error::invalid(format!(
                "{name} must be a string or False, not {}",
                other.kind()
            )));
        }
    };
    if name.is_empty()
        || name.contains(['=', '\0'])
        || value.as_ref().is_some_and(|it| it.contains('\0'))
    {
        return Err(Error::invalid(format!("{name:?} or its value cannot be in an environment")));
    }
    set_variable(cx, name, value.as_deref());
    Ok(value.into())
}
