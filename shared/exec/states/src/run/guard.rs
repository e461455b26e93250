//! Conditions on a state: `onlyif`, `unless` and `creates` before it, and `check_cmd` after.
//!
//! They are checks, so a test run makes them too.

use std::fs;
use std::io::ErrorKind::{NotADirectory, NotFound};

use pinch_runtime::{Args, Cx, Doing, Error, ErrorKind, Result};
use pinch_sls::compile::Chunk;
use pinch_value::{Map, Value, map, traverse};

use super::slot;

/// The arguments of a state that its `onlyif` and `unless` commands share.
const COMMAND_OPTIONS: [&str; 8] =
    ["cwd", "env", "prepend_path", "runas", "shell", "success_retcodes", "timeout", "umask"];

/// Whether a guard of this state has a use for an argument.
pub(crate) fn takes(low: &Map, name: &str) -> bool {
    COMMAND_OPTIONS.contains(&name) && (low.contains("onlyif") || low.contains("unless"))
}

/// What a state's guards say, with the reason.
pub(super) enum Decision {
    Run,
    Skip(String),
    /// One could not be checked, and no other says to skip.
    Unknown(String),
}

pub(super) fn decide(cx: &Cx, chunk: &Chunk) -> Result<Decision> {
    let (mut reasons, mut unknown) = (Vec::new(), None);
    for (guard, skips_when) in [("onlyif", false), ("unless", true)] {
        let conditions = chunk.items(guard);
        if conditions.is_empty() {
            continue;
        }
        match all_hold(cx, conditions, &command_options(chunk)) {
            Ok(holds) if holds == skips_when => {
                reasons.push(format!("{guard} condition is {holds}"))
            }
            Ok(_) => {}
            Err(Unknown::NotRun(why)) => unknown = Some(format!("{guard} could not run: {why}")),
            Err(Unknown::Broken(why)) => return Err(Error::invalid(format!("{guard}: {why}"))),
        }
    }
    let paths = chunk.items("creates");
    if !paths.is_empty() && cx.config().is_proxied() {
        return Err(Error::invalid("creates would look at a proxied device's host: use unless"));
    }
    match (all_exist(paths), paths) {
        (Ok(false), _) | (_, []) => {}
        (Ok(true), [path]) => reasons.push(format!("{path} exists")),
        (Ok(true), _) => reasons.push("All files in creates exist".into()),
        (Err(why), _) => unknown = Some(format!("creates {why}")),
    }
    Ok(match unknown {
        _ if !reasons.is_empty() => Decision::Skip(reasons.join("\n")),
        Some(why) => Decision::Unknown(why),
        None => Decision::Run,
    })
}

/// A path that cannot be looked at, on a failing disk say, is not thereby missing.
fn all_exist(paths: &[Value]) -> Result<bool> {
    for path in paths {
        match fs::metadata(path.to_string()) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(false),
            looked => looked.doing("look at", path)?,
        };
    }
    Ok(true)
}

/// Whether every `check_cmd` succeeds; `None` if there is none.
pub(super) fn verdict(cx: &Cx, chunk: &Chunk) -> Result<Option<bool>> {
    let commands = chunk.items("check_cmd");
    if commands.is_empty() {
        return Ok(None);
    }
    match all_hold(cx, commands, &Map::new()) {
        Ok(passed) => Ok(Some(passed)),
        Err(Unknown::NotRun(why) | Unknown::Broken(why)) => {
            Err(Error::invalid(format!("check_cmd: {why}")))
        }
    }
}

/// Why a condition has no answer.
enum Unknown {
    NotRun(Error),
    Broken(Error),
}

fn command_options(chunk: &Chunk) -> Map {
    let excluded = chunk.items("cmd_opts_exclude");
    // A user's `shell` is the one they log in with, and often refuses to run anything.
    let is_shared = |name: &&str| {
        !(excluded.iter().any(|it| it.as_str() == Some(name))
            || *name == "shell" && chunk.module == "user")
    };
    let names = COMMAND_OPTIONS.into_iter().filter(is_shared);
    names.filter_map(|name| Some((name, chunk.low.get(name)?))).collect()
}

fn all_hold(cx: &Cx, conditions: &[Value], options: &Map) -> Result<bool, Unknown> {
    for condition in conditions {
        let holds = match condition {
            Value::Bool(holds) => *holds,
            // It would succeed. More likely it is a template's variable that was left empty.
            Value::Str(line) if line.trim().is_empty() => {
                return Err(Unknown::Broken(Error::invalid("the command is empty")));
            }
            Value::Str(line) => command_holds(cx, line, options)?,
            Value::Map(call) => function_holds(cx, call.clone()).map_err(Unknown::Broken)?,
            other => {
                let message =
                    format!("a condition is a command or has 'fun', not {}", other.kind());
                return Err(Unknown::Broken(Error::invalid(message)));
            }
        };
        if !holds {
            return Ok(false);
        }
    }
    Ok(true)
}

fn command_holds(cx: &Cx, line: &str, options: &Map) -> Result<bool, Unknown> {
    let mut named = map! { "cmd" => line, "python_shell" => true, "ignore_retcode" => true };
    named.extend(options);
    match cx.call("cmd.retcode", Args::named(named)) {
        // Ended from outside, for want of memory say, it has given no answer.
        Ok(Value::Int(code @ ..0)) => {
            Err(Unknown::NotRun(Error::failed(format_args!("it was killed by signal {}", -code))))
        }
        Ok(code) => Ok(code == Value::Int(0)),
        Err(error) if error.kind == ErrorKind::Failed => Err(Unknown::NotRun(error)),
        Err(error) => Err(Unknown::Broken(error)),
    }
}

/// The function that a condition calls, and its arguments.
pub(crate) fn call_of(mut call: Map) -> Result<(String, Args)> {
    let function = call.remove("fun").ok_or_else(|| Error::invalid("no 'fun' names a function"))?;
    call.remove("get_return");
    let positional = match call.remove("args") {
        Some(Value::List(positional)) => positional,
        other => Vec::from_iter(other),
    };
    Ok((function.to_string(), Args { positional, named: call }))
}

fn function_holds(cx: &Cx, mut call: Map) -> Result<bool> {
    slot::fill(cx, &mut call)?;
    let path = call.remove("get_return");
    let (function, args) = call_of(call)?;
    let returned = cx.permitting(&function)?.call_with_code(&function, args)?;
    let answer = match path {
        Some(path) => {
            let root = map! { "" => returned.value };
            traverse(&root, &format!(":{path}"), ":").is_some_and(Value::truthy)
        }
        None => returned.value.truthy(),
    };
    Ok(answer && returned.retcode == 0)
}
