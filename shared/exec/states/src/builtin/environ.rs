//! Sets the environment of the commands that a run starts from here on.

use pinch_runtime::{Error, Report, Result, Step, args, process, states};
use pinch_value::{Map, Value, map};

states! {
    /// Sets the variable `name` to `value`, or each variable of a mapping. A value of False empties
    /// a variable or, with `false_unsets`, removes it; `clear_all` does so to all the others. With
    /// `update_minion` later jobs get the variables too.
    #[ignores = "permanent"]
    "environ.setenv" fn setenv(
        step,
        name: String,
        value: Value,
        false_unsets: bool = false,
        clear_all: bool = false,
        update_minion: bool = false,
    ) {
        let wanted = match value {
            Value::Map(variables) => variables,
            one => map! { name => one },
        };
        let (wanted, changes) = compare(step, wanted, false_unsets, clear_all)?;
        if changes.is_empty() {
            return Ok(Report::unchanged("Environ values were already set with the correct values"));
        }
        if step.test {
            // Salt counts this as a success even in a test run.
            return Ok(Report::changed("Environ values will be changed", changes));
        }
        let arguments = args![wanted; false_unsets = false_unsets, clear_all = clear_all, update_minion = update_minion];
        let set = step.call("environ.setenv", arguments)?.into_map();
        let set = set.ok_or_else(|| Error::failed("Failed to set environ variables"))?;
        Ok(Report::changed("Environ values were set", set))
    }
}

/// The wanted values as text or False, and those that differ from the environment.
fn compare(
    step: &Step<'_>,
    mut wanted: Map,
    false_unsets: bool,
    clear_all: bool,
) -> Result<(Map, Map)> {
    let text = |raw: std::ffi::OsString| raw.to_string_lossy().into_owned();
    let current: Map =
        process::environment(step).into_iter().map(|(a, b)| (text(a), text(b))).collect();
    let cleared = if false_unsets { Value::Null } else { "".into() };
    let mut targets: Map = current.keys().filter(|_| clear_all).map(|it| (it, &cleared)).collect();
    for (name, value) in wanted.iter_mut() {
        match value {
            Value::Bool(false) | Value::Str(_) => {}
            Value::Int(_) | Value::Float(_) => *value = value.to_string().into(),
            _ => {
                return Err(Error::invalid(format!(
                    "the value of {name} must be a string or False"
                )));
            }
        }
        targets.insert(name, if value.as_str().is_some() { &*value } else { &cleared });
    }
    targets.retain(|name, value| current.get_key(name).unwrap_or(&Value::Null) != value);
    Ok((wanted, targets))
}
