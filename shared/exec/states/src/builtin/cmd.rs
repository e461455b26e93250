//! Runs commands and scripts, through the `cmd.*` functions.
//!
//! These states differ in when they run and hardly in what they take, so they share their lists of
//! parameters, most of which are handed on as they are.

use pinch_runtime::{
    Args, Bound, Declaration, Differences, Error, FromArg, Param, ParamKind, Params, Report,
    Result, State, Step, params, process,
};
use pinch_value::{Map, Value, json, map};

use crate::run::SKIP_WATCH;

const fn optional(name: &'static str, default: &'static str) -> Param {
    Param { name, kind: ParamKind::One, default }
}

const ALL_PARAMS: &[Param] = &[
    Param { name: "name", kind: ParamKind::One, default: "" },
    optional("cwd", "None"),
    optional("runas", "None"),
    optional("group", "None"),
    optional("shell", "None"),
    optional("env", "None"),
    optional("clean_env", "false"),
    optional("prepend_path", "None"),
    optional("stdin", "None"),
    optional("stdin_raw_newlines", "false"),
    optional("redirect_stderr", "false"),
    optional("reset_system_locale", "true"),
    optional("rstrip", "true"),
    optional("umask", "None"),
    optional("template", "None"),
    optional("timeout", "None"),
    optional("ignore_timeout", "false"),
    optional("stateful", "false"),
    optional("success_retcodes", "None"),
    optional("success_stdout", "None"),
    optional("success_stderr", "None"),
    optional("ignore_retcode", "false"),
    optional("output_loglevel", "\"debug\""),
    optional("hide_output", "false"),
    optional("bg", "false"),
    optional("source", "None"),
    optional("args", "None"),
    optional("defaults", "None"),
    optional("context", "None"),
    Param { name: "kwargs", kind: ParamKind::Extra, default: "" },
    optional("sfun", "None"),
];
const WATCH_PARAMS: Params = params!(ALL_PARAMS);
const SCRIPT_PARAMS: Params = params!(ALL_PARAMS.split_at(ALL_PARAMS.len() - 1).0);
const COMMAND_PARAMS: Params = params!(ALL_PARAMS.split_at(ALL_PARAMS.len() - 6).0);

/// `use_vt` only copies the output to Salt's log as it comes, and `password` is for Windows.
const DIFFERENCES: Differences = Differences {
    lacks: "binds executable output_encoding pillar pillar_override pillarenv root",
    ignores: "password use_vt *",
    refuses: None,
    passes: Params::NONE,
};

/// A script is never run in another root, so those two names are free for its template.
const SCRIPT_DIFFERENCES: Differences = Differences {
    lacks: "executable output_encoding pillar pillar_override pillarenv",
    ..DIFFERENCES
};

pub const STATES: &[State] = &[
    State {
        declaration: Declaration::new(
            "cmd.run",
            COMMAND_PARAMS,
            "Runs `name` in a shell, and fails if it does. The arguments are those of the function\n\
             `cmd.run_all`. With `ignore_timeout`, running out of time is no failure. With\n\
             `stateful`, the command says whether it changed anything: it prints a JSON object, or\n\
             a last line such as `changed=yes comment='Did it'`. `stateful` may instead be a list\n\
             with `test_name`, a command for test runs. As in Salt, `LC_CTYPE` is `C` unless `env`\n\
             sets it or `reset_system_locale` is False.",
        ),
        differences: &DIFFERENCES,
        body: |step, bound| run(step, given(bound, COMMAND_PARAMS)?, Launch::Command),
    },
    State {
        declaration: Declaration::new(
            "cmd.script",
            SCRIPT_PARAMS,
            "Fetches the script at `source`, or else at `name`, and runs it. Its arguments are\n\
             `args`, or else what follows the first word of `name`. With `template` it is rendered\n\
             first, with any further arguments, `defaults` and `context` as its variables.\n\
             Otherwise as `cmd.run`.",
        ),
        differences: &SCRIPT_DIFFERENCES,
        body: |step, bound| run(step, given(bound, SCRIPT_PARAMS)?, Launch::Script),
    },
    State {
        declaration: Declaration::new(
            "cmd.wait",
            COMMAND_PARAMS,
            "As `cmd.run`, but only when a state that it watches has changed.",
        ),
        differences: &DIFFERENCES,
        body: wait,
    },
    State {
        declaration: Declaration::new("cmd.watch", COMMAND_PARAMS, "Another name for `cmd.wait`."),
        differences: &DIFFERENCES,
        body: wait,
    },
    State {
        declaration: Declaration::new(
            "cmd.wait_script",
            SCRIPT_PARAMS,
            "As `cmd.script`, but only when a state that it watches has changed.",
        ),
        differences: &SCRIPT_DIFFERENCES,
        body: wait,
    },
    State {
        declaration: Declaration::new(
            "cmd.mod_watch",
            WATCH_PARAMS,
            "Runs the command or the script of a watching `cmd` state.",
        ),
        differences: &SCRIPT_DIFFERENCES,
        body: |step, bound| {
            let mut arguments = given(bound, WATCH_PARAMS)?;
            let is_script =
                arguments.remove("sfun").is_some_and(|it| it.to_string().ends_with("script"));
            run(step, arguments, if is_script { Launch::Script } else { Launch::Command })
        },
    },
];

#[derive(Clone, Copy, PartialEq)]
enum Launch {
    Command,
    Script,
}

fn wait(_: &Step<'_>, bound: &mut Bound) -> Result<Report> {
    // A script's further parameters come after these and take any value, so they need no check.
    given(bound, COMMAND_PARAMS).map(|_| Report::unchanged(""))
}

/// The arguments that were given and are not null.
fn given(bound: &mut Bound, params: Params) -> Result<Map> {
    let mut arguments = Map::new();
    for param in params.iter() {
        let value = bound.optional::<Option<Value>>()?.flatten();
        arguments.extend(value.map(|value| (param.name, value)));
    }
    bound.proceed().map(|()| arguments)
}

fn run(step: &Step<'_>, mut arguments: Map, launch: Launch) -> Result<Report> {
    let stateful = arguments.remove("stateful").unwrap_or_default();
    let is_stateful =
        stateful.as_list().is_some() || bool::from_arg(stateful.clone()) == Some(true);
    let test_name =
        stateful.as_list().and_then(|it| it.first()?.get("test_name")).filter(|_| step.test);
    let ignores_timeout = arguments.remove("ignore_timeout").is_some_and(|it| it.truthy());
    let variables = arguments.remove("kwargs").and_then(Value::into_map).unwrap_or_default();
    let name = arguments.remove("name").unwrap_or_default();
    let name = test_name.unwrap_or(&name).to_string();
    if step.test && test_name.is_none() {
        let shows_command = launch == Launch::Command && !is_stateful;
        let changes = if shows_command {
            map! { "cmd" => &name }
        } else {
            Map::new()
        };
        return Ok(Report::pending(
            format!("Command \"{name}\" would have been executed"),
            changes,
        ));
    }

    arguments.insert("python_shell", true);
    arguments.insert("saltenv", step.saltenv);
    let returned = match launch {
        Launch::Command => {
            arguments.insert("cmd", &name);
            step.call("cmd.run_all", Args::named(arguments))?
        }
        Launch::Script => step.call("cmd.script", script_arguments(&name, arguments, variables))?,
    };
    let mut changes =
        returned.into_map().ok_or_else(|| Error::failed("the command gave no report"))?;
    if changes.contains("cache_error") {
        let comment =
            format!("Unable to cache the script of '{name}' from saltenv '{}'", step.saltenv);
        return Ok(Report::new(Some(false), comment, changes));
    }
    if ignores_timeout && timed_out(&changes) {
        changes.insert("retcode", 0);
    }
    // A command in the background has no code yet.
    let succeeded = !changes.get("retcode").is_some_and(Value::truthy);
    let mut report = Report::new(Some(succeeded), format!("Command \"{name}\" run"), changes);
    if is_stateful {
        report = as_told(report);
        if report.changes.is_empty() && step.low.contains("watch") {
            // It has just run, and the watch handler would run it again.
            report.extra.insert(SKIP_WATCH, true);
        }
    }
    if step.test && report.result == Some(true) && !report.changes.is_empty() {
        report.result = None;
    }
    Ok(report)
}

fn script_arguments(name: &str, mut arguments: Map, mut variables: Map) -> Args {
    match arguments.slot("defaults") {
        Value::Map(defaults) => {
            variables.extend(&*defaults);
            *defaults = variables;
        }
        none @ Value::Null => *none = variables.into(),
        _ => {}
    }
    let (first, rest) = name.trim().split_once(' ').unwrap_or((name.trim(), ""));
    if !arguments.contains("source") {
        arguments.insert("source", first);
    }
    if !rest.is_empty() && !arguments.get("args").is_some_and(Value::truthy) {
        arguments.insert("args", rest);
    }
    Args::named(arguments)
}

fn timed_out(changes: &Map) -> bool {
    let last_line = changes.str("stdout").and_then(|text| text.lines().next_back());
    last_line.is_some_and(|line| line.contains(" : Timed out after "))
}

/// The report of a `stateful` command, from what it printed.
fn as_told(ran: Report) -> Report {
    let stdout = ran.changes.get("stdout").map(Value::to_string).unwrap_or_default();
    if stdout.is_empty() {
        return Report::new(ran.result, ran.changes.str("stderr").unwrap_or_default(), Map::new());
    }
    let Some((mut told, rest, changed)) = parse_told(&stdout) else {
        let comment = "Failed parsing script output: it must be a JSON object, or end in a line \
                       of name=value pairs, and changed must be yes or no";
        return Report::new(Some(false), comment, ran.changes);
    };
    let comment = told.remove("comment").map(|it| it.to_string()).unwrap_or_default();
    if !changed {
        return Report::new(ran.result, comment, Map::new());
    }
    let mut changes = ran.changes;
    changes.extend(told);
    changes.insert("stdout", rest);
    Report::new(ran.result, comment, changes)
}

/// What the command told, the output before that, and whether it changed anything.
fn parse_told(stdout: &str) -> Option<(Map, &str, bool)> {
    let (told, rest) = match json::parse(stdout) {
        Ok(value) => (value.into_map()?, ""),
        Err(_) => {
            let (rest, last) = stdout.trim_end().rsplit_once('\n').unwrap_or(("", stdout));
            let words = process::split_words(last).ok()?;
            (words.iter().map(|word| word.split_once('=')).collect::<Option<Map>>()?, rest)
        }
    };
    let changed = told.get("changed").map_or("no".into(), |it| it.to_string().to_lowercase());
    match &*changed {
        "yes" | "true" | "1" => Some((told, rest, true)),
        "no" | "false" | "0" => Some((told, rest, false)),
        _ => None,
    }
}
