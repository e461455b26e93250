//! Orchestration: a state run on the master, whose states are stages that act on the fleet.

use pinch_config::key;
use pinch_runtime::{Args, Cx, Extra, Output, Result, functions};
use pinch_sls::render::Distrust;
use pinch_value::{Map, Value, map};

use crate::call::{self, Call};
use crate::stages::events;

functions! {
    /// Runs the SLS files in `mods` on the master. It takes `test`, `pillar`, `saltenv`,
    /// `pillarenv`, `exclude` and `failhard`, as `state.apply` does on a device.
    Durable "state.orchestrate" fn orchestrate(
        [cx, out], mods: Value, saltenv: Option<String> = None, options: Extra,
    ) {
        run(cx, "state.sls", vec![mods], with_saltenv(options, saltenv), out)
    }

    /// Another name for `state.orchestrate`.
    Durable "state.orch" fn orch([cx, out], mods: Value, saltenv: Option<String> = None, options: Extra) {
        run(cx, "state.sls", vec![mods], with_saltenv(options, saltenv), out)
    }

    /// Another name for `state.orchestrate`.
    Durable "state.sls" fn sls([cx, out], mods: Value, saltenv: Option<String> = None, options: Extra) {
        run(cx, "state.sls", vec![mods], with_saltenv(options, saltenv), out)
    }

    /// Runs one stage: `state.orchestrate_single salt.function test.ping tgt='*'`.
    Durable "state.orchestrate_single" fn single([cx, out], fun: String, name: String, kwargs: Extra) {
        run(cx, "state.single", vec![fun.into(), name.into()], kwargs.0, out)
    }

    /// Shows what the SLS files in `mods` render to on the master, and runs nothing.
    Volatile "state.orchestrate_show_sls" fn show_sls(
        cx, mods: Value, saltenv: Option<String> = None, options: Extra,
    ) -> Map {
        show(cx, mods, with_saltenv(options, saltenv))
    }

    /// Another name for `state.orchestrate_show_sls`.
    Volatile "state.orch_show_sls" fn orch_show_sls(
        cx, mods: Value, saltenv: Option<String> = None, options: Extra,
    ) -> Map {
        show(cx, mods, with_saltenv(options, saltenv))
    }
}

fn with_saltenv(options: Extra, saltenv: Option<String>) -> Map {
    let mut options = options.0;
    options.extend(saltenv.map(|saltenv| ("saltenv", saltenv)));
    options
}

fn run(
    cx: &Cx,
    function: &str,
    positional: Vec<Value>,
    mut named: Map,
    out: &mut dyn Output,
) -> Result<()> {
    let mut call = Call::current();
    if call.events_after.is_none() {
        call.events_after = Some(events::end_of_log(cx)?);
    }
    // Stages read it from there, to halt their batches too.
    let mut config = cx.config().clone();
    if let Some(failhard) = named.get("failhard").filter(|it| !it.is_null()) {
        config.set(key::failhard, failhard);
    }
    // Orchestrations do not wait for one another.
    named.insert("concurrent", true);
    // What the mine and runners give is guarded too, wherever a file asks for it.
    let from_event = named.get("pillar").and_then(Value::as_map).filter(|_| call.is_reaction);
    let _distrust = Distrust::of(from_event.unwrap_or(&Map::new()));
    let cx = call.context(config, cx.grains());
    let returned = cx.call_with_code(function, Args { positional, named })?;
    let retcode = i32::from(returned.retcode != 0);
    out.set_retcode(retcode);
    let data = map! { cx.id() => returned.value };
    Ok(out
        .value(map! { "data" => data, "outputter" => "highstate", "retcode" => retcode }.into())?)
}

fn show(cx: &Cx, mods: Value, named: Map) -> Result<Map> {
    let args = Args { positional: vec![mods], named };
    let shown = call::afresh(cx).call_with_code("state.show_sls", args)?;
    match shown.value.as_list().filter(|_| shown.retcode != 0) {
        Some(faults) => {
            let faults: Vec<_> = faults.iter().map(Value::to_string).collect();
            Err(pinch_runtime::Error::failed(faults.join("\n")))
        }
        None => Ok(map! { cx.id() => shown.value }),
    }
}
