//! The `state.*` functions that compile states and run none. The states need not exist here.

use std::collections::HashSet;

use pinch_runtime::{Cx, Extra, Output, Result, functions};
use pinch_sls::compile::Faults;
use pinch_sls::engine::Plan;
use pinch_value::{Map, Value};

use super::options::{Options, split_names};
use super::session::{Goal, Refusal, Session};
use crate::run::COMPILE_FAILED;

functions! {
    /// The SLS files in `mods` and those they include, rendered, by ID.
    Volatile "state.show_sls" fn show_sls([cx, out], mods: Value, options: Extra) {
        show(cx, options.0, out, &|session| high_data(session, Goal::Files(mods.clone())))
    }

    /// The states of the SLS files in `mods`, compiled and ordered. As in Salt, each is shown as it
    /// is written: without `extend`, `exclude`, `use` and the `_in` requisites of others.
    Volatile "state.show_low_sls" fn show_low_sls([cx, out], mods: Value, options: Extra) {
        show(cx, options.0, out, &|session| {
            let high = session.high(Goal::Files(mods.clone()), false)?;
            let mut faults = Faults::default();
            let plan = session.link(high, &mut faults);
            Refusal::unless_empty(faults).map(|()| low_data(&plan))
        })
    }

    /// The SLS files of the highstate, rendered, by ID.
    Volatile "state.show_highstate" fn show_highstate([cx, out], options: Extra) {
        show(cx, options.0, out, &|session| high_data(session, Goal::Top(None)))
    }

    /// The states of the highstate, compiled, in the order they would run.
    Volatile "state.show_lowstate" fn show_lowstate([cx, out], options: Extra) {
        show(cx, options.0, out, &|session| Ok(low_data(&plan(session, Goal::Top(None))?)))
    }

    /// The SLS files that the top file gives this device, by environment.
    Volatile "state.show_top" fn show_top([cx, out], options: Extra) {
        show(cx, options.0, out, &|session| Ok(Map::from_iter(session.files().top(None)?).into()))
    }

    /// The SLS files that hold the states of the highstate, in the order they would run.
    Volatile "state.show_states" fn show_states([cx, out], options: Extra) {
        show(cx, options.0, out, &|session| {
            let (plan, mut seen) = (plan(session, Goal::Top(None))?, HashSet::new());
            let files = plan.ordered().filter_map(|chunk| chunk.sls());
            Ok(files.filter(|sls| seen.insert(*sls)).collect())
        })
    }

    /// Whether the SLS files in `mods` exist and render.
    Volatile "state.sls_exists" fn sls_exists([cx, out], mods: Value, options: Extra) {
        let options = Options::new(cx, options.0)?;
        let exists = match Session::to_show(cx, &options) {
            Ok(session) => session.high(Goal::Files(mods), false).is_ok(),
            Err(refusal) => return refusal.write(out),
        };
        out.set_retcode(if exists { 0 } else { COMPILE_FAILED });
        Ok(out.value(exists.into())?)
    }

    /// Whether the SLS files in `mods` declare every one of `ids`.
    Volatile "state.id_exists" fn id_exists([cx, out], ids: Value, mods: Value, options: Extra) {
        show(cx, options.0, out, &|session| {
            let plan = plan(session, Goal::Files(mods.clone()))?;
            let known: HashSet<&str> = plan.chunks().iter().map(|chunk| &*chunk.id).collect();
            Ok(split_names(ids.clone()).iter().all(|id| known.contains(&*id.to_string())).into())
        })
    }
}

fn show(
    cx: &Cx,
    options: Map,
    out: &mut dyn Output,
    look: &dyn Fn(&Session<'_>) -> Result<Value, Refusal>,
) -> Result<()> {
    let options = Options::new(cx, options)?;
    match Session::to_show(cx, &options).and_then(|session| look(&session)) {
        Ok(value) => Ok(out.value(value)?),
        Err(refusal) => refusal.write(out),
    }
}

fn high_data(session: &Session<'_>, goal: Goal) -> Result<Value, Refusal> {
    Ok(session.high(goal, false)?.into_map().into())
}

fn plan(session: &Session<'_>, goal: Goal) -> Result<Plan, Refusal> {
    session.plan(session.high(goal, false)?)
}

fn low_data(plan: &Plan) -> Value {
    plan.ordered().map(|chunk| chunk.low.clone()).collect()
}
