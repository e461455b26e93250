//! A run that stops, as for a reboot, and goes on in another process.
//!
//! A state in [`PAUSING`] asks for a pause by putting [`PAUSE`] among its report's extra keys. The
//! run then ends its return with the results so far, and leaves a value for [`take_paused`].
//! [`resume`] writes the whole return anew from that value: those results, and then the rest.

use std::borrow::Cow;

use pinch_runtime::{Cx, Error, Output, Report, Result};
use pinch_sls::compile::Chunk;
use pinch_sls::engine::{Outcome, Plan, Run};
use pinch_value::{Map, Value, map};

use super::Runner;
use super::results::Results;
use crate::functions::{Options, Session};
use crate::undo::{self, Guard};

/// The key in [`Report::extra`](pinch_runtime::Report) that asks for a pause.
pub const PAUSE: &str = "__pause__";

/// Only a run with one of these states holds its results in memory.
const PAUSING: [(&str, &str); 2] = [("system", "reboot"), ("system_image", "installed")];

const VERSION: i64 = 1;

#[derive(Default)]
struct Paused(Option<Value>);

/// A run that a state or a function began cannot pause, since its caller could not go on.
pub(super) fn is_possible(cx: &Cx, plan: &Plan) -> bool {
    !cx.is_nested() && plan.ordered().any(|it| PAUSING.contains(&(&it.module, &it.function)))
}

impl Runner<'_> {
    /// A pausing state that listens acts only when it is told to, so it must know of a `listen_in`.
    pub(super) fn with_listen<'c>(&self, mut chunk: Cow<'c, Chunk>) -> Cow<'c, Chunk> {
        if PAUSING.contains(&(&chunk.module, &chunk.function)) && self.run.is_listener() {
            chunk.to_mut().low.slot("listen");
        }
        chunk
    }

    /// Whether the step has worked is known only afterwards, so the run is saved both ways.
    pub(super) fn pause(&mut self, outcome: Outcome) {
        let mut failed = self.run.clone();
        failed.handle(Outcome { result: Some(false), changed: false });
        self.run.handle(outcome);
        let saved = map! {
            "version" => VERSION,
            "options" => self.options.given.clone(),
            "plan" => self.plan.save(),
            "run" => self.run.save(),
            "run_if_failed" => failed.save(),
            "results" => self.results.take_kept(),
            "auto_revert" => self.guard.take().map(Guard::pause).is_some(),
        };
        self.cx.with(|paused: &mut Paused| paused.0 = Some(saved.into()));
    }
}

/// What [`resume`] needs, if this job's state run has paused. It holds the states' arguments, so
/// it is as secret as pillar.
pub fn take_paused(cx: &Cx) -> Option<Value> {
    cx.with(|paused: &mut Paused| paused.0.take())
}

/// The module of the state that paused a saved run.
pub fn paused_module(saved: &Value) -> Option<&str> {
    saved.get("results")?.as_map()?.keys().next_back()?.as_str()?.split("_|-").next()
}

/// Gives the step that paused a saved run its final report, before [`resume`].
pub fn conclude_pause(saved: &mut Value, report: Report) {
    let Some(saved) = saved.as_map_mut() else { return };
    if let Some(run) = saved.remove("run_if_failed").filter(|_| report.result == Some(false)) {
        saved.insert("run", run);
    }
    let last = saved.slot("results").as_map_mut().and_then(|results| results.iter_mut().last());
    if let Some((_, Value::Map(step))) = last {
        let Report { result, comment, changes, .. } = report;
        step.extend(map! { "result" => result, "comment" => comment, "changes" => changes });
    }
}

/// Goes on with a paused run, once any other run has ended. It may pause again.
pub fn resume(cx: &Cx, saved: &Value, out: &mut dyn Output) -> Result<()> {
    let damaged = || Error::failed("the paused state run cannot be read; apply the states again");
    let part = |name| saved.get(name).ok_or_else(damaged);
    if part("version")?.as_int() != Some(VERSION) {
        return Err(damaged());
    }
    let plan = Plan::restore(part("plan")?).ok_or_else(damaged)?;
    let run = Run::restore(&plan, part("run")?).ok_or_else(damaged)?;
    let earlier: &Map = part("results")?.as_map().ok_or_else(damaged)?;
    let mut options = Options::new(cx, part("options")?.as_map().ok_or_else(damaged)?.clone())?;
    options.queue = true;
    let is_guarded = saved.get("auto_revert").is_some_and(Value::truthy);
    if is_guarded && !undo::is_going(cx) {
        return undo::functions::settle_own(cx, false, out);
    }
    let _session =
        Session::to_run(cx, &options).map_err(|it| Error::failed(it.messages.join("\n")))?;
    let guard = is_guarded.then(|| Guard::resume(cx, &plan)).transpose()?;

    let mut results = Results::begin(out, true)?;
    for (tag, result) in earlier {
        results.write(&tag.to_string(), result.as_map().ok_or_else(damaged)?.clone())?;
    }
    Runner { cx, options: &options, plan: &plan, run, results, guard }.finish()
}
