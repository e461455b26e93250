//! Calls execution functions from a state.

use pinch_runtime::{
    Args, Callable, Cx, Error, Extra, Fate, Function, Report, Result, Step, states,
};
use pinch_value::{Map, Value, did_you_mean, map};

states! {
    /// Calls execution functions. Each argument with a dot in its name is a function, and holds a
    /// list of its arguments; `test.echo:2` calls one a second time. In the older form `name` is
    /// the function and the other arguments are its own, with `m_` before `name`, `names`, `fun`,
    /// `state` and `saltenv`. A return of False, or one that holds a false `result` or a `retcode`
    /// other than zero, is a failure.
    "module.run" fn run(step, name: String, kwargs: Extra) {
        run_either(step, &name, kwargs.0)
    }

    /// As `module.run`, but only when a state that it watches has changed.
    "module.wait" fn wait(_step, _kwargs: Extra) {
        Ok(Report::unchanged(""))
    }

    /// Another name for `module.wait`.
    "module.watch" fn watch(_step, _kwargs: Extra) {
        Ok(Report::unchanged(""))
    }

    /// Makes the calls of a watching `module` state.
    "module.mod_watch" fn mod_watch(step, name: String, kwargs: Extra) {
        let mut arguments = kwargs.0;
        arguments.remove("sfun");
        run_either(step, &name, arguments)
    }
}

fn is_call(key: &Value) -> bool {
    key.as_str().is_some_and(|key| key.contains('.'))
}

pub(crate) fn function_of(key: &str) -> &str {
    key.split_once(':').map_or(key, |(function, _)| function)
}

/// The calls that a `module` state makes, each under its key. `low` is the whole state.
pub(crate) fn calls(
    cx: &Cx,
    low: &Map,
    name: &str,
    mut arguments: Map,
) -> Result<Vec<(String, Args)>> {
    if !arguments.keys().any(is_call) {
        return Ok(vec![(name.into(), older_arguments(cx, low, name, arguments)?)]);
    }
    arguments.retain(|key, _| !key.as_str().is_some_and(|key| crate::run::guard_takes(low, key)));
    if let Some(stray) = arguments.keys().find(|key| !is_call(key)) {
        return Err(Error::invalid(format!("'{stray}' is no function: indent it under one")));
    }
    Ok(arguments
        .into_iter()
        .map(|(key, given)| (key.to_string(), listed_arguments(given)))
        .collect())
}

fn run_either(step: &Step<'_>, name: &str, arguments: Map) -> Result<Report> {
    let is_older = !arguments.keys().any(is_call);
    let mut calls = calls(step, step.low, name, arguments)?;
    let functions: Vec<&str> = calls.iter().map(|(key, _)| function_of(key)).collect();
    if let Some(missing) = functions.iter().find(|function| !step.has_function(function)) {
        return Err(Error::invalid(step.unavailable(missing)));
    }
    if step.test {
        return Ok(Report::pending(format!("Would call {}", functions.join(", ")), Map::new()));
    }
    let Some((_, args)) = calls.pop_if(|_| is_older) else { return Ok(call_each(step, calls)) };
    let returned = step.permitting(name)?.call(name, args)?;
    let result = Some(!is_failure(&returned));
    Ok(Report::new(result, format!("Module function {name} executed"), map! { "ret" => returned }))
}

fn call_each(cx: &Cx, calls: Vec<(String, Args)>) -> Report {
    let (mut comments, mut changes, mut succeeded) = (Vec::new(), Map::new(), true);
    for (key, args) in calls {
        match cx.permitting(function_of(&key)).and_then(|cx| cx.call(function_of(&key), args)) {
            Ok(returned) if !is_failure(&returned) => {
                comments.push(format!("{key}: {}", summary(&returned, "Success")));
                changes.insert(key, returned);
                continue;
            }
            Ok(returned) => {
                comments.push(format!("'{key}' failed: {}", summary(&returned, "see its return")))
            }
            Err(error) => comments.push(format!("'{key}' failed: {error}")),
        }
        succeeded = false;
    }
    Report::new(Some(succeeded), comments.join(", "), changes)
}

fn summary(returned: &Value, otherwise: &str) -> String {
    let Value::Map(map) = returned else { return returned.to_string() };
    let told =
        ["comment", "stderr"].into_iter().find_map(|key| map.get(key).filter(|it| it.truthy()));
    told.map_or_else(|| otherwise.into(), Value::to_string)
}

/// In a list, mappings are named arguments and anything else is positional.
fn listed_arguments(given: Value) -> Args {
    let items = match given {
        Value::List(items) => items,
        Value::Null => Vec::new(),
        one => vec![one],
    };
    let mut args = Args::default();
    for item in items {
        match item {
            Value::Map(named) => args.named.extend(named),
            other => args.positional.push(other),
        }
    }
    args
}

/// Here the function's `*args` are a list under that parameter's name, and its `**kwargs` a mapping.
fn older_arguments(cx: &Cx, low: &Map, function: &str, given: Map) -> Result<Args> {
    let described = cx.describe(Callable::Function).into_iter().find(|it| it.name == function);
    let described =
        described.or_else(|| cx.bridge()?.declared(cx, Callable::Function, function).ok()?.pop());
    let is_known = described.is_some();
    let params = described.map(|it| it.params).unwrap_or_default();
    let names: Vec<&str> =
        params.iter().map(|it| it.split_once('=').map_or(&**it, |it| it.0)).collect();
    let (mut args, mut rest) = (Args::default(), None);
    for (key, value) in given {
        let key = key.to_string();
        let name = match key.strip_prefix("m_") {
            Some(name @ ("name" | "names" | "fun" | "state" | "saltenv")) => name,
            _ => &key,
        };
        let is_declared = names.contains(&name);
        let is_rest = name == "args" || names.contains(&&*format!("*{name}"));
        match value {
            Value::List(items) if is_rest && !is_declared => rest = Some(items),
            Value::Map(named) if name == "kwargs" && !is_declared => args.named.extend(named),
            _ if !is_declared && crate::run::guard_takes(low, name) => {}
            // Salt hands on only what its function declares.
            value if is_known && !is_declared && is_stray(cx, function, &names, name, &value) => {
                if cx.config().state_strict_arguments() {
                    return Err(Error::invalid(format!("{function} has no argument '{name}'")));
                }
                let hint = did_you_mean(name, names.iter().copied());
                cx.warn(format!("{function} ignores the argument '{name}'{hint}"));
            }
            value => drop(args.named.insert(name, value)),
        }
    }
    if let Some(rest) = rest {
        // What stands before `*args` can then only be given by position.
        for name in names.iter().take_while(|name| !name.starts_with('*')) {
            let missing = || Error::invalid(format!("{function} needs the argument '{name}'"));
            args.positional.push(args.named.remove(name).ok_or_else(missing)?);
        }
        args.positional.extend(rest);
    }
    Ok(args)
}

/// Whether an argument that is not among a function's `params` is unknown to Salt's function too.
fn is_stray(cx: &Cx, function: &str, params: &[&str], name: &str, value: &Value) -> bool {
    let is_lacked = |it: &Function| it.fate(name, value, &Map::new()) == Fate::Lacking;
    !params.iter().any(|it| it.starts_with("**"))
        && !cx.registry().function(function).is_some_and(is_lacked)
}

fn is_failure(returned: &Value) -> bool {
    match returned {
        Value::Bool(flag) => !flag,
        Value::Map(map) => map.iter().any(|(key, value)| match (key.as_str(), value) {
            (Some("result"), Value::Bool(false)) => true,
            (Some("retcode"), code) => *code != Value::Int(0),
            (_, Value::Map(_)) => is_failure(value),
            _ => false,
        }),
        _ => false,
    }
}
