//! Functions that run other code, which their caller names or writes in their arguments.

use pinch_runtime::{Args, ParamKind};
use pinch_value::Value;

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
}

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
        "schedule.add" | "schedule.modify" => {
            let positional = given("job_args").map_or(Some(&[][..]), Value::as_list);
            let named =
                given("job_kwargs").map_or(Some(Default::default()), |it| it.as_map().cloned());
            match (given("function").and_then(Value::as_str), positional, named) {
                // What a change leaves out stays as it was, and that is not known here.
                _ if function == "schedule.modify" && given("function").is_none() => {
                    (given("job_args").or(given("job_kwargs"))).map(|_| Indirect::Code)
                }
                (Some(inner), Some(positional), Some(named)) => {
                    let mut args = Args::from_list(positional.into());
                    args.named.extend(named);
                    Some(Indirect::Call(inner.into(), args))
                }
                _ => Some(Indirect::Code),
            }
        }
        "mine.send" => {
            let inner = given("mine_function").or(given("name"));
            let mut args = args.clone();
            if args.named.remove("name").is_none() && !args.positional.is_empty() {
                args.positional.remove(0);
            }
            args.named.remove("mine_function");
            Some(inner.map_or(Indirect::Code, |inner| Indirect::Call(inner.to_string(), args)))
        }
        "mine.update" => given("mine_functions").map(|_| Indirect::Code),
        _ => (TAKING_CODE.contains(&function) || given("template").is_some())
            .then_some(Indirect::Code),
    }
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
    if function == "state.single" {
        names.extend(argument(function, args, "fun").map(ToString::to_string));
    }
    names
}
