//! `state.disable`: names that the device will not run, kept in a grain as Salt keeps them.

use pinch_pattern::glob;
use pinch_runtime::{Cx, Output, Result, args, functions};
use pinch_value::{Map, Value, map};

use super::options::split_names;
use super::session::Refusal;
use crate::run::COMPILE_FAILED;

const GRAIN: &str = "state_runs_disabled";

functions! {
    /// Stops this device from running the `highstate`, an SLS file that is asked for by name, or a
    /// state function such as `pkg.*`. Several have commas between them.
    Durable "state.disable" fn disable(cx, states: Value) -> Map {
        switch(cx, states, true)
    }

    /// Undoes `state.disable`.
    Durable "state.enable" fn enable(cx, states: Value) -> Map {
        switch(cx, states, false)
    }

    /// Lists what `state.disable` has disabled.
    Volatile "state.list_disabled" fn list_disabled(cx) -> Value {
        Ok(cx.grains().get(GRAIN).cloned().unwrap_or_else(|| "".into()))
    }
}

fn disabled(cx: &Cx) -> Vec<Value> {
    cx.grains().get(GRAIN).and_then(Value::as_list).unwrap_or_default().into()
}

fn switch(cx: &Cx, states: Value, disables: bool) -> Result<Map> {
    let (mut names, mut lines) = (disabled(cx), Vec::new());
    let before = names.len();
    for name in split_names(states) {
        let is_new = names.contains(&name) != disables;
        let already = if is_new { "" } else { "already " };
        let word = if disables { "disabled" } else { "enabled" };
        lines.push(format!("Info: {name} state {already}{word}."));
        if !disables {
            names.retain(|other| *other != name);
        } else if is_new {
            names.push(name);
        }
    }
    if names.len() != before {
        cx.call("grains.setval", args![GRAIN, names])?;
    }
    Ok(map! { "res" => true, "msg" => lines.join("\n") })
}

/// Scripts match these words.
pub(crate) fn why_disabled(cx: &Cx, kind: &str, name: &str) -> Option<String> {
    let pattern = disabled(cx).iter().map(Value::to_string).find(|it| glob(it, name))?;
    let by = if kind == "file" && pattern == name {
        String::new()
    } else {
        format!(" by \"{pattern}\"")
    };
    Some(format!(
        "The state {kind} \"{name}\" is currently disabled{by}, to re-enable, run state.enable {pattern}."
    ))
}

pub(super) fn check_files(cx: &Cx, mods: &Value) -> Result<(), Refusal> {
    let mut messages = Vec::new();
    for name in split_names(mods.clone()) {
        messages.extend(why_disabled(cx, "file", &name.to_string()));
    }
    if messages.is_empty() { Ok(()) } else { Err(Refusal { messages, retcode: COMPILE_FAILED }) }
}

/// Says so if the highstate is disabled. Salt's return code for that is 0, by which a rollout would
/// count a device that it never changed.
pub(super) fn refuse_highstate(cx: &Cx, out: &mut dyn Output) -> Option<Result<()>> {
    disabled(cx).contains(&"highstate".into()).then(|| {
        let name = "Salt highstate run is disabled. To re-enable, run state.enable highstate";
        out.set_retcode(COMPILE_FAILED);
        Ok(out
            .value(map! { "name" => name, "result" => "False", "comment" => "Disabled" }.into())?)
    })
}
