//! The `state.*` functions that run states.

use std::path::Path;

use pinch_runtime::{Cx, Error, Extra, Output, Result, files, functions};
use pinch_sls::compile::{Chunk, Faults, High};
use pinch_sls::engine::Plan;
use pinch_value::{Map, Value, did_you_mean, map};

use super::disable;
use super::options::Options;
use super::session::{Goal, Refusal, Session};
use crate::run::{self, STATE_FAILED, lock};

functions! {
    /// Applies the SLS files in `mods`, with commas between them, or else what the top file gives
    /// this device. Every `state` function takes these options:
    ///
    /// - `test=True` reports what would change, and changes nothing.
    /// - `pillar={..}` is laid over the pillar; `saltenv` and `pillarenv` choose environments.
    /// - `exclude` names SLS files to leave out, or lists `{sls: NAME}` and `{id: ID}`.
    /// - `failhard=True` stops at the first failure.
    /// - `queue=True` waits for a run that is going; `concurrent=True` runs beside it.
    /// - `state_events=True` sends each result as an event as soon as it is there.
    /// - `sync_mods=all` syncs your own modules first, as a highstate always does.
    Durable "state.apply" fn apply([cx, out], mods: Value = Value::Null, options: Extra) {
        apply_any(cx, mods, options.0, out)
    }

    /// As `state.apply` with `test=True`.
    Durable "state.test" fn test([cx, out], mods: Value = Value::Null, options: Extra) {
        let mut options = options.0;
        options.insert("test", true);
        apply_any(cx, mods, options, out)
    }

    /// Applies the SLS files in `mods`. The options are those of `state.apply`.
    Durable "state.sls" fn sls([cx, out], mods: Value, options: Extra) {
        apply_goal(cx, Goal::Files(mods), options.0, out)
    }

    /// Applies what the top file gives this device. The options are those of `state.apply`.
    Durable "state.highstate" fn highstate([cx, out], options: Extra) {
        apply_top(cx, None, options.0, out)
    }

    /// As `state.highstate`, with another top file.
    Durable "state.top" fn top([cx, out], topfn: String, options: Extra) {
        apply_top(cx, Some(topfn), options.0, out)
    }

    /// Applies one ID of the SLS files in `mods`, after all that it requires.
    Durable "state.sls_id" fn sls_id([cx, out], id_: String, mods: Value, options: Extra) {
        apply_id(cx, &id_, &mods, options.0, out)
    }

    /// Applies one state: `state.single pkg.installed name=vim`. The other arguments are the
    /// state's own, and the options of `state.apply`.
    Durable "state.single" fn single([cx, out], fun: String, name: String, kwargs: Extra) {
        apply_single(cx, &fun, name, kwargs.0, out)
    }

    /// Applies one chunk of low data: `{state: pkg, fun: installed, name: vim}`.
    Durable "state.low" fn low([cx, out], data: Map, options: Extra) {
        apply_low(cx, data, options.0, out)
    }

    /// Applies high data, such as `state.show_sls` returns.
    Durable "state.high" fn high([cx, out], data: Map, options: Extra) {
        apply_high(cx, data, options.0, out)
    }

    /// Applies an SLS file that lies on the device.
    Durable "state.template" fn template([cx, out], tem: String, options: Extra) {
        let is_whole = tem.ends_with(".sls") || Path::new(&tem).is_file();
        let name = if is_whole { tem } else { tem + ".sls" };
        let source = files::text_of(files::read_whole(name.as_ref(), &name)?, &name)?;
        apply_goal(cx, Goal::Text { source, name }, options.0, out)
    }

    /// Applies the text of an SLS file.
    Durable "state.template_str" fn template_str([cx, out], tem: String, options: Extra) {
        apply_goal(cx, Goal::Text { source: tem, name: "<string>".into() }, options.0, out)
    }

    /// A line about the state run that is going, if one is.
    Volatile "state.running" fn running(cx, concurrent: bool = false) -> Vec<String> {
        Ok(if concurrent { Vec::new() } else { Vec::from_iter(lock::holder(cx)?) })
    }
}

/// Makes the plan; `None` if the top file gives this device nothing.
type Planner<'a> = dyn FnMut(&Session<'_>) -> Result<Option<Plan>, Refusal> + 'a;

fn run_plan(cx: &Cx, options: Map, out: &mut dyn Output, plan: &mut Planner<'_>) -> Result<()> {
    let options = Options::new(cx, options)?;
    match Session::to_run(cx, &options).and_then(|session| Ok((plan(&session)?, session))) {
        Ok((Some(plan), _session)) => run::execute(cx, &options, &plan, out),
        Ok((None, _)) => write_no_states(out),
        Err(refusal) => refusal.write(out),
    }
}

fn write_no_states(out: &mut dyn Output) -> Result<()> {
    let result = map! {
        "result" => false,
        "comment" => "No Top file or master_tops data matches found, or its files are empty.",
        "name" => "No States",
        "changes" => Map::new(),
        "__run_num__" => 0,
    };
    out.set_outputter("highstate");
    out.set_retcode(STATE_FAILED);
    Ok(out.value(map! { "no_|-states_|-states_|-None" => result }.into())?)
}

fn apply_any(cx: &Cx, mods: Value, options: Map, out: &mut dyn Output) -> Result<()> {
    if mods.truthy() {
        apply_goal(cx, Goal::Files(mods), options, out)
    } else {
        apply_top(cx, None, options, out)
    }
}

fn apply_top(cx: &Cx, name: Option<String>, options: Map, out: &mut dyn Output) -> Result<()> {
    if let Some(refused) = disable::refuse_highstate(cx, out) {
        return refused;
    }
    run_plan(cx, options, out, &mut |session| {
        let high = session.high(Goal::Top(name.clone()), true)?;
        (!high.is_empty()).then(|| session.plan(high)).transpose()
    })
}

fn apply_goal(cx: &Cx, goal: Goal, options: Map, out: &mut dyn Output) -> Result<()> {
    run_plan(cx, options, out, &mut |session| {
        if let Goal::Files(mods) = &goal {
            disable::check_files(cx, mods)?;
        }
        session.plan(session.high(goal.clone(), session.options.sync_mods)?).map(Some)
    })
}

fn apply_id(cx: &Cx, id: &str, mods: &Value, options: Map, out: &mut dyn Output) -> Result<()> {
    run_plan(cx, options, out, &mut |session| {
        disable::check_files(cx, mods)?;
        let high = session.high(Goal::Files(mods.clone()), session.options.sync_mods)?;
        let mut plan = session.plan(high)?;
        if !plan.chunks().iter().any(|chunk| chunk.id == id) {
            let hint = did_you_mean(id, plan.chunks().iter().map(|chunk| &*chunk.id));
            let message = format!("No matches for ID '{id}' found in SLS '{mods}'{hint}");
            return Err(Error::failed(message).into());
        }
        plan.narrow(&|chunk| chunk.id == id);
        Ok(Some(plan))
    })
}

fn apply_high(cx: &Cx, mut data: Map, options: Map, out: &mut dyn Output) -> Result<()> {
    run_plan(cx, options, out, &mut |session| {
        let mut faults = Faults::default();
        let mut high = High::from_map(std::mem::take(&mut data), "data", &mut faults);
        Refusal::unless_empty(faults)?;
        high.exclude(session.options.exclude.iter().cloned());
        session.plan(high).map(Some)
    })
}

fn apply_single(cx: &Cx, fun: &str, name: String, given: Map, out: &mut dyn Output) -> Result<()> {
    let Some((module, function)) = fun.split_once('.') else {
        return Err(Error::invalid(format!("'{fun}' is not of the form MODULE.FUNCTION")));
    };
    // With one state there is nothing to exclude, and some states have an argument of that name.
    let is_option = |key: &str| key != "exclude" && Options::is_option(key);
    let (options, mut low): (Map, Map) =
        given.into_iter().partition(|(key, _)| key.as_str().is_some_and(is_option));
    low.extend(map! { "state" => module, "fun" => function, "name" => name });
    apply_low(cx, low, options, out)
}

fn apply_low(cx: &Cx, mut low: Map, options: Map, out: &mut dyn Output) -> Result<()> {
    run_plan(cx, options, out, &mut |session| {
        if !low.contains("__env__") {
            low.insert("__env__", session.options.environment());
        }
        let chunk = Chunk::from_low(std::mem::take(&mut low)).map_err(Error::invalid)?;
        let mut faults = Faults::default();
        run::check(cx, &chunk).errors.into_iter().for_each(|problem| faults.add(problem));
        let plan = Plan::single(chunk, &mut faults);
        Refusal::unless_empty(faults).map(|()| Some(plan))
    })
}
