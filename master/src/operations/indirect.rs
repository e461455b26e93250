//! Functions that run other code, which their caller names or writes in their arguments.

use pinch_runtime::{Args, ParamKind};
use pinch_value::{Map, Value};

pub(super) const SHELL: &str = "cmd.run";

/// Functions that take code, or states to run, from their arguments. Some exist only by the bridge.
const TAKING_CODE: [&str; 19] = [
    "cp.get_template",
    "cron.set_job",
    "cron.set_special",
    "file.apply_template_on_contents",
    "module.run",
    "publish.full_data",
    "publish.publish",
    "publish.runner",
    "saltutil.cmd",
    "saltutil.cmd_iter",
    "saltutil.runner",
    "saltutil.wheel",
    "slsutil.renderer",
    "state.high",
    "state.low",
    "state.pkg",
    "state.single",
    "state.template",
    "state.template_str",
];

pub(super) enum Indirect {
    /// It comes to a call of this function.
    Call(String, Args),
    /// It can run anything.
    Code,
    /// It calls something, but its arguments do not say all of what. This is what they would need.
    Unclear(&'static str),
}

/// Every way to spell a scheduled job's function, its positional arguments and its named ones.
const SCHEDULED: [&[&str]; 3] =
    [&["function", "fun", "func"], &["job_args", "args"], &["job_kwargs", "kwargs"]];

/// An argument, whether it is given by name or by its place in the function's declaration.
pub(super) fn argument<'a>(function: &str, args: &'a Args, name: &str) -> Option<&'a Value> {
    let by_place = || {
        let params = pinch_catalog::REGISTRY.function(function)?.declaration.params.iter();
        let place =
            params.take_while(|it| it.kind == ParamKind::One).position(|it| it.name == name);
        args.positional.get(place?)
    };
    args.named.get(name).or_else(by_place).filter(|value| value.truthy())
}

pub(super) fn of(function: &str, args: &Args) -> Option<Indirect> {
    let given = |name| argument(function, args, name);
    match function {
        "schedule.add" => Some(scheduled(args)),
        // What a change leaves out stays as it was, and that is not known here.
        "schedule.modify" => match SCHEDULED.map(|keys| spellings(args, keys).next().is_some()) {
            [false, false, false] => None,
            [true, true, true] => Some(scheduled(args)),
            _ => Some(Indirect::Unclear("function, job_args and job_kwargs together")),
        },
        "mine.send" => {
            let inner = given("mine_function").or(given("name"));
            let mut args = args.clone();
            if args.named.remove("name").is_none() && !args.positional.is_empty() {
                args.positional.remove(0);
            }
            args.named.remove("mine_function");
            Some(inner.map_or(Indirect::Code, |inner| Indirect::Call(inner.to_string(), args)))
        }
        "mine.update" => given("mine_functions").map(|_| Indirect::Unclear("no mine_functions")),
        _ => (TAKING_CODE.contains(&function) || given("template").is_some())
            .then_some(Indirect::Code),
    }
}

fn spellings<'a>(args: &'a Args, keys: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    keys.iter().filter_map(|key| args.named.get(key))
}

/// The call that a scheduled job with these keys makes.
fn scheduled(args: &Args) -> Indirect {
    let read = || {
        let [function, positional, named] = SCHEDULED.map(|keys| {
            let mut given = spellings(args, keys);
            let first = given.next().filter(|it| !it.is_null());
            given.next().is_none().then_some(first)
        });
        let positional = positional?.map_or(Some(&[][..]), Value::as_list)?;
        let named = named?.map_or(Some(Map::new()), |it| it.as_map().cloned())?;
        let function = function??.as_str()?;
        let is_plain = positional.iter().all(|it| it.get("__kwarg__").is_none());
        is_plain
            .then(|| Indirect::Call(function.into(), Args { positional: positional.into(), named }))
    };
    read().unwrap_or(Indirect::Unclear(
        "one function, one list of job_args and one mapping of job_kwargs",
    ))
}

/// The command that a call has a device run after a job, as `schedule.add` can.
pub(super) fn health_check(args: &Args) -> Option<Args> {
    let command = args.named.get("health_check").filter(|it| it.truthy())?;
    Some(Args { positional: vec![command.clone()], ..Args::default() })
}

/// The functions that a call names, itself among them, for the blacklist.
pub(super) fn named_by(function: &str, args: &Args) -> Vec<String> {
    let mut names = vec![function.to_owned()];
    let mut next = of(function, args);
    names.extend(health_check(args).map(|_| SHELL.into()));
    while let Some(Indirect::Call(inner, args)) = next {
        names.extend(health_check(&args).map(|_| SHELL.into()));
        next = of(&inner, &args);
        names.push(inner);
        if names.len() > crate::limits::INDIRECT_CALLS {
            break;
        }
    }
    match function {
        "state.single" => names.extend(argument(function, args, "fun").map(ToString::to_string)),
        "schedule.modify" => names.extend(spellings(args, SCHEDULED[0]).map(ToString::to_string)),
        _ => {}
    }
    names
}
