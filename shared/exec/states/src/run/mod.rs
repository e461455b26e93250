//! Runs a plan: does each task that the requisite engine gives, and writes each result as it comes.

pub(crate) mod attempt;
mod callee;
mod guard;
pub(crate) mod lock;
mod pause;
pub(crate) mod results;
mod slot;

use std::borrow::Cow;

use pinch_runtime::{Cx, Error, Output, Report, Result, args};
use pinch_sls::compile::Chunk;
use pinch_sls::engine::{Outcome, Plan, Run, Skip, Task};
use pinch_value::{Map, Sort, Value, map};

use self::attempt::Attempt;
pub(crate) use self::attempt::SKIP_WATCH;
pub(crate) use self::callee::{check, check_values, has_watch_handler, is_built_in};
pub(crate) use self::guard::{call_of as guard_call, takes as guard_takes};
pub use self::pause::{PAUSE, conclude_pause, paused_module, resume, take_paused};
use self::results::Results;
pub(crate) use self::slot::function_of as slot_function;
use crate::functions::{Options, Refusal};
use crate::undo::Guard;

/// Salt's return codes.
pub(crate) const COMPILE_FAILED: i32 = 1;
pub(crate) const STATE_FAILED: i32 = 2;
pub(crate) const PILLAR_FAILED: i32 = 5;

pub(crate) fn execute(cx: &Cx, options: &Options, plan: &Plan, out: &mut dyn Output) -> Result<()> {
    let run = Run::new(plan, options.failhard.unwrap_or(cx.config().failhard()), options.test);
    let guard = match Guard::begin(cx, options, plan) {
        Ok(guard) => guard,
        Err(error) => return Refusal::from(error).write(out),
    };
    let results = Results::begin(out, !options.test && pause::is_possible(cx, plan))?;
    Runner { cx, options, plan, run, results, guard }.finish()
}

/// Adds the step that says what has been undone.
pub(crate) fn write_undo_step(results: &mut Results<'_>, id: &str, report: Report) -> Result<()> {
    let low = map! { "state" => "undo", "fun" => "revert", "name" => id };
    let chunk = Chunk::from_low(low).map_err(Error::failed)?;
    results.write(&chunk.tag(), results.describe(&chunk, report, results.now()))
}

struct Runner<'a> {
    cx: &'a Cx,
    options: &'a Options,
    plan: &'a Plan,
    run: Run<'a>,
    results: Results<'a>,
    /// Set under `auto_revert`.
    guard: Option<Guard<'a>>,
}

impl Runner<'_> {
    fn finish(self) -> Result<()> {
        let services = self.plan.chunks().iter().filter(|chunk| chunk.module == "service");
        let services = services.map(|chunk| chunk.name.clone()).collect();
        pinch_runtime::process::answers::keeping(self.cx, services, || self.perform_all())
    }

    fn perform_all(mut self) -> Result<()> {
        while let Some((chunk, task)) = self.run.poll() {
            let (outcome, pauses) = self.perform(chunk, task)?;
            if pauses {
                self.pause(outcome);
                break;
            }
            self.run.handle(outcome);
            if self.guard.as_ref().is_some_and(|guard| guard.must_stop().is_some()) {
                break;
            }
        }
        let mut has_succeeded = self.run.has_succeeded();
        if let Some(report) = self.guard.and_then(|guard| guard.finish(has_succeeded)) {
            write_undo_step(&mut self.results, "auto_revert", report)?;
            has_succeeded = false;
        }
        if has_succeeded && !self.options.test {
            self.cx.files().release_used();
        }
        self.results.end(if has_succeeded { 0 } else { STATE_FAILED })
    }

    /// Returns how it went, and whether the run is to pause here.
    fn perform(&mut self, chunk: &Chunk, task: Task<'_>) -> Result<(Outcome, bool)> {
        let started = self.results.now();
        let is_run = matches!(task, Task::Apply { .. } | Task::React);
        let guard = self.guard.as_ref().filter(|_| is_run);
        let unlogged = guard.and_then(|it| it.begin_step(chunk, matches!(task, Task::React)).err());
        let chunk = &*self.with_listen(self.with_required_files(chunk));
        let attempt = Attempt { cx: self.cx, chunk, test: self.options.test };
        // What was bridged before this state, by a template say, is not this state's.
        self.cx.take_bridged();
        self.cx.take_warnings();
        let listener;
        let (chunk, mut report) = match &task {
            _ if let Some(error) = unlogged => (chunk, Report::failed(error.into_message())),
            Task::Probe => return Ok((outcome(&attempt.probe()), false)),
            Task::Skip(why) => (chunk, skipped(why)),
            Task::Apply { watched } => (chunk, attempt.apply(watched)),
            Task::React => {
                listener = as_listener(chunk);
                (&listener, attempt.react())
            }
        };
        self.cx.take_warnings().into_iter().for_each(|warning| report.warn(warning));
        let bridged = self.cx.take_bridged();
        if !bridged.is_empty() {
            report.extra.insert("bridged", bridged);
        }
        let asks_to_pause = report.extra.remove(PAUSE).is_some();
        if asks_to_pause && !self.results.are_kept() {
            report = Report::failed("A state run inside another call cannot go on after a reboot");
        }
        if asks_to_pause && self.guard.is_some() && !self.run.has_succeeded() {
            report.result = Some(false);
            report.comment = "A run that has failed is undone, and does not reboot".into();
        }
        if is_run {
            self.reload(chunk, &mut report);
        }
        let pauses = asks_to_pause && report.result == Some(true);
        let outcome = outcome(&report);
        let mut result = self.results.describe(chunk, report, started);
        self.fire_event(chunk, &mut result);
        if let Some(guard) = &mut self.guard {
            guard.end_step(chunk, is_run, &result);
        }
        self.results.write(&chunk.tag(), result)?;
        Ok((outcome, pauses))
    }

    /// A file state with `clean` must spare the files of the states that it requires. In a test
    /// run, a state that needs a file must know whether one of those may be about to make it.
    fn with_required_files<'c>(&self, chunk: &'c Chunk) -> Cow<'c, Chunk> {
        let mut chunk = Cow::Borrowed(chunk);
        if chunk.low.get("clean").is_some_and(Value::truthy) {
            let files = self.run.required().filter(|it| it.module == "file");
            let files = files.map(|it| it.low.clone());
            chunk.to_mut().low.insert("__required_files__", files.collect::<Value>());
        }
        let needs_file = matches!(&*chunk.module, "file" | "archive" | "ini" | "acl" | "logrotate");
        if self.options.test && needs_file && self.run.awaits_changes() {
            chunk.to_mut().low.insert("__awaits_changes__", true);
        }
        chunk
    }

    /// Does what `reload_grains`, `reload_pillar` and `reload_modules` ask. Later states rely on
    /// it, so its failure is the state's.
    fn reload(&self, chunk: &Chunk, report: &mut Report) {
        let asks = |name| chunk.low.get(name).is_some_and(Value::truthy);
        let (grains, pillar) = (asks("reload_grains"), asks("reload_pillar"));
        let mut reloaded = Ok(());
        if grains {
            reloaded = self.cx.call("saltutil.refresh_grains", args![]).map(drop);
        }
        if pillar {
            reloaded = reloaded.and_then(|()| self.options.load_pillar(self.cx));
        }
        if let Err(error) = reloaded {
            report.result = Some(false);
            report.comment += &format!("\nReloading failed: {error}");
        }
        // A new package may be the library that one of the user's modules was waiting for.
        let installs = matches!(&*chunk.module, "pkg" | "pip");
        let changed = !report.changes.is_empty();
        if changed && (installs || grains || pillar || asks("reload_modules"))
            || asks("force_reload_modules")
        {
            self.cx.reload_custom();
        }
    }

    fn fire_event(&self, chunk: &Chunk, result: &mut Map) {
        if self.cx.is_masterless() {
            return;
        }
        if self.options.state_events && self.cx.jid().is_some() {
            // The master gives it Salt's tag, which an agent may not use.
            let tag = format!(
                "salt/state_progress/{}",
                result.get("__run_num__").unwrap_or(&Value::Null)
            );
            self.send_result(tag, map! { "len" => self.plan.chunks().len() }, result);
        }
        let name = match chunk.low.get("fire_event") {
            Some(Value::Str(name)) => name,
            Some(Value::Bool(true)) => &chunk.name,
            _ => return,
        };
        let (jid, id) = (self.cx.jid().unwrap_or("req"), self.cx.id());
        self.send_result(format!("salt/state_result/{jid}/{id}/{name}"), Map::new(), result);
    }

    fn send_result(&self, tag: String, mut data: Map, result: &mut Map) {
        data.insert("ret", result.clone());
        if let Err(error) = self.cx.call("event.send", args![tag, data]) {
            let warning = Value::from(format!("The event was not sent: {error}"));
            match result.slot("warnings") {
                Value::List(warnings) => warnings.push(warning),
                none => *none = vec![warning].into(),
            }
        }
    }
}

fn outcome(report: &Report) -> Outcome {
    // With `skip_req` a state says that its changes are not worth a reaction.
    let is_quiet = report.extra.get("skip_req").is_some_and(Value::truthy);
    Outcome { result: report.result, changed: !report.changes.is_empty() && !is_quiet }
}

/// What the result of a listener is filed under.
fn as_listener(chunk: &Chunk) -> Chunk {
    let mut listener = chunk.clone();
    listener.id.insert_str(0, "listener_");
    listener.function = "mod_watch".into();
    listener
}

/// Scripts and the highstate outputter match these comments.
fn skipped(why: &Skip<'_>) -> Report {
    let comment = match why {
        Skip::Failed(requisites) => {
            let name = |it: &&Chunk| format!("{}.{}", it.sls().unwrap_or_default(), it.id);
            let mut names: Vec<String> = requisites.iter().map(name).collect();
            names.order();
            names.dedup();
            format!("One or more requisite failed: {}", names.join(", "))
        }
        Skip::NothingPending => "No changes detected".into(),
        Skip::NoFailure => "State was not run because onfail req did not change".into(),
        Skip::NoChanges => "State was not run because none of the onchanges reqs changed".into(),
    };
    let mut report = Report::new(why.outcome().result, comment, Map::new());
    report.extra.insert("__state_ran__", false);
    report
}
