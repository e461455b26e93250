//! `salt.state` and `salt.function`: one job on agents, batched or not, and its verdict.

use std::collections::BTreeSet;

use pinch_client::Ended;
use pinch_client::request::{Options, Target};
use pinch_config::key;
use pinch_proto::Outcome;
use pinch_runtime::{Args, Error, FromArg, Report, Result, Step, args, states};
use pinch_value::{Map, Value, map};

use super::verdict::{Tolerance, Verdict};
use super::{Names, listed, names, reboot};
use crate::limits::QUOTED_ERROR_BYTES;
use crate::{job, spool};

/// Declares the two stages, each with every option of a job that a stage takes.
macro_rules! stages {
    ([$($(#[$_doc:meta])* $option:ident: $_type:ty,)*] $_others:tt) => { states! {
        /// Applies states on agents: the SLS files in `sls`, the top file `top`, or with `highstate`
        /// all that they have. `test`, `pillar`, `saltenv`, `pillarenv`, `exclude`, `queue: True` and
        /// `concurrent` are passed to the state run. [Orchestration](orchestration.md) has the others.
        "salt.state" fn state(
            step, tgt: Value, tgt_type: String = "glob".into(), sls: Option<Names> = None,
            top: Option<String> = None, highstate: bool = false, saltenv: Option<String> = None,
            test: Option<bool> = None, pillar: Option<Map> = None, pillarenv: Option<String> = None,
            exclude: Value = Value::Null, queue: Value = false.into(), concurrent: bool = false,
            expect_minions: bool = true, fail_minions: Option<Names> = None, allow_fail: u32 = 0,
            $($option: Value = Value::Null,)*
        ) {
            // True or False is Salt's, and is for the state run. A time is for the job.
            let waits = bool::from_arg(queue.clone());
            let queue = Some(queue).filter(|_| waits.is_none());
            let options = options(map! { "queue" => queue, $(stringify!($option) => $option,)* })?;
            let tolerance = tolerance(expect_minions, fail_minions, allow_fail);
            let named = map! {
                "test" => test, "pillar" => pillar, "saltenv" => saltenv, "pillarenv" => pillarenv,
                "exclude" => exclude, "queue" => waits.filter(|waits| *waits),
                "concurrent" => concurrent.then_some(true),
            };
            state_stage(Stage { step, tgt, tgt_type, options, tolerance }, highstate, top, sls, named)
        }

        /// Runs the function `name` on agents, with the list `arg` and the mapping `kwarg`. It fails
        /// where the function does, returns `False`, or returns something for which the function
        /// `fail_function`, called on the master, is false. The other arguments are as in `salt.state`.
        "salt.function" fn function(
            step, name: String, tgt: Value, tgt_type: String = "glob".into(), arg: Value = Value::Null,
            kwarg: Map = Map::new(), fail_function: Option<String> = None, queue: Value = Value::Null,
            expect_minions: bool = true, fail_minions: Option<Names> = None, allow_fail: u32 = 0,
            $($option: Value = Value::Null,)*
        ) {
            let options = options(map! { "queue" => queue, $(stringify!($option) => $option,)* })?;
            let tolerance = tolerance(expect_minions, fail_minions, allow_fail);
            function_stage(Stage { step, tgt, tgt_type, options, tolerance }, &name, arg, kwarg, fail_function)
        }
    } };
}

pinch_client::job_options!(stages);

fn options(mut given: Map) -> Result<Options> {
    Options::take(&mut given).map_err(Error::invalid)
}

fn state_stage(
    stage: Stage<'_>,
    highstate: bool,
    top: Option<String>,
    sls: Option<Names>,
    mut named: Map,
) -> Result<Report> {
    let sls = sls.map(|sls| sls.0.join(",")).filter(|sls| !sls.is_empty());
    let (function, positional) = match (highstate, top, sls) {
        (true, None, None) => ("state.highstate", Vec::new()),
        (false, Some(top), None) => ("state.top", vec![top.into()]),
        (false, None, Some(sls)) => ("state.sls", vec![sls.into()]),
        (false, None, None) => {
            return Ok(Report::failed("No highstate or sls specified, no execution made"));
        }
        _ => return Err(Error::invalid("give only one of sls, top and highstate")),
    };
    // A dry run of the orchestration changes nothing, whatever a stage says.
    named.extend(stage.step.test.then_some(("test", true)));
    named.retain(|_, value| !value.is_null());
    let is_test = named.get("test").is_some_and(Value::truthy);
    stage.apply(function, Args { positional, named }, is_test)
}

fn function_stage(
    stage: Stage<'_>,
    name: &str,
    arg: Value,
    kwarg: Map,
    judge: Option<String>,
) -> Result<Report> {
    let step = stage.step;
    if let Some(judge) = judge.as_deref().filter(|judge| !step.has_function(judge)) {
        return Err(step.registry().unavailable(judge));
    } else if step.test {
        let comment = format!("Function {name} would be executed on target {}", stage.tgt);
        return Ok(Report::pending(comment, Map::new()));
    }
    let is_text = arg.as_str().is_some();
    let arg = match arg {
        Value::Null => Vec::new(),
        Value::List(items) => items,
        Value::Str(words) => words.split_whitespace().map(Value::from).collect(),
        other => vec![other],
    };
    let mut report = stage.call(name, job::arguments(step, name, arg, kwarg), judge)?;
    let warning = vec!["Please specify 'arg' as a list of arguments."];
    report.extra.extend(is_text.then_some(("warnings", warning)));
    Ok(report)
}

fn tolerance(expect_minions: bool, fail_minions: Option<Names>, allow_fail: u32) -> Tolerance {
    let fail_minions = fail_minions.unwrap_or_default().0.into_iter().collect();
    Tolerance { expect_minions, fail_minions, allow_fail: allow_fail as usize }
}

struct Stage<'a> {
    step: &'a Step<'a>,
    tgt: Value,
    tgt_type: String,
    options: Options,
    tolerance: Tolerance,
}

/// What came of a stage's job.
struct Ran {
    /// `None` if nothing matched.
    jid: Option<String>,
    verdict: Verdict,
    /// The targets that returned something.
    returned: BTreeSet<String>,
    /// The returns to show, in order of id.
    returns: Map,
}

impl Ran {
    fn report(self, result: Option<bool>, comment: String, changes: Map) -> Report {
        let mut report = Report::new(result, comment + &self.verdict.details(), changes);
        report.extra.extend(self.jid.map(|jid| ("__jid__", jid)));
        report
    }
}

impl Stage<'_> {
    /// Runs the job. `judge` gets each target as it ends, with its return. It may change the
    /// outcome, and says whether the return is to be shown.
    fn run(
        self,
        function: &str,
        args: Args,
        judge: &mut dyn FnMut(&mut Ended, &Value) -> bool,
    ) -> Result<Ran> {
        let Self { step, tgt, tgt_type, mut options, tolerance } = self;
        let mut verdict = Verdict::new(tolerance);
        let (mut returned, mut returns) = (BTreeSet::new(), Map::new());
        reboot::note_boots(step, &tgt, &tgt_type, function)?;
        let failhard = step.low.get("failhard").unwrap_or(step.config().get(key::failhard));
        let is_rollout =
            options.batch.is_some() || options.has_canary() || options.per_site.is_some();
        // A budget of the stage's own is the finer rule; `failhard` still stops the stages after it.
        options.failhard =
            (failhard.truthy() && is_rollout && options.max_failures.is_none()).then_some(true);
        let Some(mut job) = job::start(step, Target::new(tgt, &tgt_type), function, args, options)?
        else {
            return Ok(Ran { jid: None, verdict, returned, returns });
        };
        while let Some(mut ended) = job.next_ended().map_err(Error::failed)? {
            let quoted = quoted_error(&ended).filter(|_| function.starts_with("state."));
            let has_return = ended.value.is_some();
            let value = take_return(&mut ended);
            returned.extend(has_return.then(|| ended.agent.to_string()));
            if judge(&mut ended, &value) && ended.outcome != Outcome::Skipped {
                returns.insert(ended.agent.as_str(), spool::keep(job.jid, value));
            }
            verdict.add(ended.agent.as_str(), ended.outcome, explain(&ended, has_return, quoted));
        }
        returns.sort();
        Ok(Ran { jid: Some(job.jid.to_string()), verdict, returned, returns })
    }

    fn apply(self, function: &str, args: Args, is_test: bool) -> Result<Report> {
        let expect_minions = self.tolerance.expect_minions;
        let (mut updated, mut same) = (BTreeSet::new(), BTreeSet::new());
        let mut ran = self.run(function, args, &mut |ended, value| {
            let has_changed = has_changes(value);
            let is_same = ended.outcome == Outcome::Succeeded && !has_changed;
            updated.extend(has_changed.then(|| ended.agent.to_string()));
            same.extend(is_same.then(|| ended.agent.to_string()));
            !is_same
        })?;
        if ran.jid.is_none() && expect_minions {
            return Ok(ran.report(Some(false), "No minions returned".into(), Map::new()));
        }
        let (has_passed, returns) = (ran.verdict.has_passed(), std::mem::take(&mut ran.returns));
        // An absent target that is let off must not set off `onchanges`.
        let shows_returns = !updated.is_empty() || !has_passed && !returns.is_empty();
        let changes = shows_returns.then(|| map! { "out" => "highstate", "ret" => returns });
        let mut comment = format!("Run failed on minions: {}", ran.verdict.failed_ids());
        if has_passed {
            comment = "States ran successfully.".into();
            for (title, ids) in [("Updating", &updated), ("No changes made to", &same)] {
                comment.extend((!ids.is_empty()).then(|| format!(" {title} {}.", listed(ids))));
            }
        }
        let is_pending = is_test && has_passed && shows_returns;
        Ok(ran.report((!is_pending).then_some(has_passed), comment, changes.unwrap_or_default()))
    }

    fn call(self, function: &str, args: Args, judge: Option<String>) -> Result<Report> {
        let step = self.step;
        let mut ran = self.run(function, args, &mut |ended, value| {
            if ended.outcome == Outcome::Succeeded {
                let verdict = judge.as_ref().map(|judge| step.call(judge, args![value]));
                let is_good =
                    verdict.as_ref().is_none_or(|it| it.as_ref().is_ok_and(Value::truthy));
                if *value == Value::Bool(false) || !is_good {
                    ended.outcome = Outcome::Failed;
                }
                if let Some(Err(error)) = verdict {
                    ended.note = format!("fail_function failed: {error}");
                }
            }
            true
        })?;
        if ran.jid.is_none() {
            return Ok(ran.report(Some(false), "No minions responded".into(), Map::new()));
        }
        let has_passed = ran.verdict.has_passed();
        let mut comment = match has_passed {
            true => "Function ran successfully.".into(),
            false => format!(
                "Running function {function} failed on minions: {}",
                ran.verdict.failed_ids()
            ),
        };
        if !ran.returned.is_empty() {
            comment += &format!(" Function {function} ran on {}.", listed(&ran.returned));
        }
        let returns = std::mem::take(&mut ran.returns);
        Ok(ran.report(Some(has_passed), comment, map! { "ret" => returns }))
    }
}

/// As in Salt, a target that returned nothing is `False`.
fn take_return(ended: &mut Ended) -> Value {
    ended.value.take().unwrap_or(Ok(false.into())).unwrap_or_else(Value::from)
}

fn has_changes(states: &Value) -> bool {
    let mut states = states.as_map().into_iter().flat_map(Map::values);
    states.any(|state| state.get("changes").is_some_and(Value::truthy))
}

/// The start of what a state run returned in the place of its states.
fn quoted_error(ended: &Ended) -> Option<String> {
    let mut text = match ended.value.as_ref()? {
        Ok(errors @ Value::List(_)) => names(errors).join("; "),
        Ok(Value::Str(error)) | Err(error) => error.clone(),
        Ok(_) => return None,
    };
    text.truncate(text.floor_char_boundary(QUOTED_ERROR_BYTES));
    Some(text)
}

/// Why a target did not succeed, where its return does not show that.
fn explain(ended: &Ended, has_return: bool, quoted: Option<String>) -> String {
    let Ended { agent, outcome, note, .. } = ended;
    let note = note.strip_prefix(pinch_proto::REVERTED).unwrap_or(note);
    let note = if note.is_empty() { String::new() } else { format!(": {note}") };
    match quoted {
        _ if !has_return => format!("Minion {agent} did not return ({outcome}{note})."),
        Some(errors) => format!("Minion {agent} returned errors: {errors}"),
        None if *outcome == Outcome::Failed && note.is_empty() => String::new(),
        None => format!("Minion {agent} ended as {outcome}{note}."),
    }
}
