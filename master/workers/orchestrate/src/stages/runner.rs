//! `salt.runner` and `salt.wheel`: a runner as a stage.

use pinch_runtime::{Args, Extra, Report, Step, states};
use pinch_value::{Map, Value, map};

use crate::call;

states! {
    /// Calls the runner `name` with the list `arg`, and with `kwarg` and any other arguments. An
    /// argument that every state has, such as `fun` or `order`, must go in `kwarg`.
    "salt.runner" fn runner(
        step, name: String, arg: Vec<Value> = Vec::new(), kwarg: Map = Map::new(),
        saltenv: Option<String> = None, kwargs: Extra,
    ) {
        let mut args = call::gather(arg, kwarg, kwargs);
        args.named.extend(saltenv.map(|saltenv| ("saltenv", saltenv)));
        Ok(stage(step, "Runner", &name, args))
    }

    /// As `salt.runner`, for the wheel's `key.*`.
    "salt.wheel" fn wheel(
        step, name: String, arg: Vec<Value> = Vec::new(), kwarg: Map = Map::new(), kwargs: Extra,
    ) {
        Ok(stage(step, "Wheel", &name, call::gather(arg, kwarg, kwargs)))
    }
}

fn stage(step: &Step<'_>, kind: &str, name: &str, args: Args) -> Report {
    let comment = |end: &str| format!("{kind} function '{name}' {end}.");
    if step.test {
        return Report::pending(comment("would be executed"), Map::new());
    }
    match call::as_stage(step, name, args) {
        Ok(returned) => {
            let is_good = returned.retcode == 0 && returned.value.get("Error").is_none();
            let comment = comment(if is_good { "executed" } else { "failed" });
            Report::new(Some(is_good), comment, map! { "return" => returned.value })
        }
        Err(error) => {
            Report::new(Some(false), comment("failed"), map! { "return" => error.into_message() })
        }
    }
}
