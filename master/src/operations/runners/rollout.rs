//! Looks at and steers a job by its jid. These work on any job, queued and plain ones too.

use pinch_client::request::{JobRequest, Target};
use pinch_proto::{Jid, Outcome};
use pinch_value::{Map, Value, map};

use super::jobs::{EVER, describe, find, listing, may_steer, newest, state_name, succeeded};
use super::{Context, runners};
use crate::jobs::News;
use crate::jobs::machine::cannot_pause;
use crate::limits::LISTED_JOBS;
use crate::operations::{Answer, Operations, Tree};
use crate::store::{JobRecord, Phase, State, TargetRecord, is_test_run};

/// How many devices `rollout.bytes` names with their bytes.
const COSTLIEST_DEVICES: usize = 10;

pub(super) fn state(job: &JobRecord) -> &'static str {
    match job.phase {
        Phase::Running | Phase::Paused if job.finished.is_some() => "finished",
        phase => phase.name(),
    }
}

fn counts(job: &JobRecord, targets: &[TargetRecord]) -> Map {
    let count =
        |wanted: &dyn Fn(State) -> bool| targets.iter().filter(|it| wanted(it.state)).count();
    let outcomes =
        Outcome::ALL.map(|outcome| (outcome.name(), count(&|it| it == State::Ended(outcome))));
    map! {
        "jid" => job.jid.to_string(),
        "state" => state(job),
        "done" => count(&|state| matches!(state, State::Ended(_))),
        "running" => count(&|state| matches!(state, State::Sent(_))),
        "not_started" => count(&|state| state == State::Ready),
        "outcomes" => outcomes.into_iter().filter(|(_, count)| *count > 0).collect::<Map>(),
    }
}

/// Answers once the change is stored.
async fn steer(cx: &Context, jid: &str, phase: Phase) -> Result<Map, String> {
    let parsed: Jid = jid.parse()?;
    may_steer(cx, jid, phase != Phase::Running).await?;
    let watch = cx.jobs.watch(parsed, false);
    let steered = cx.jobs.change(|machine, now| machine.steer(parsed, phase, now));
    // A runner's call stops at once, so its end is worth the wait.
    if steered.is_ok() && cx.jobs.machine().job(parsed).is_some_and(|job| job.spec.on_master) {
        while !matches!(watch.next().await, News::Finished | News::Trouble(_)) {}
    }
    cx.jobs.store_changes(None);
    let (job, targets) = find(cx, jid).await?;
    if let Err(trouble) = cx.store.check() {
        return Err(format!("job {jid} is {} until the master restarts: {trouble}", phase.name()));
    }
    // A job that has just finished needs no more pausing or cancelling.
    steered.or_else(|reason| match phase {
        Phase::Paused | Phase::Running if job.is_on_master() => Err(cannot_pause(parsed)),
        _ => job.finished.filter(|_| phase != Phase::Running).map(drop).ok_or(reason),
    })?;
    Ok(counts(&job, &targets))
}

/// The job that is meant, if none is named: the newest that has counted a rollout's bytes.
async fn newest_count(cx: &Context) -> Result<String, String> {
    let is_count = |job: &JobRecord| {
        let request = job.request();
        let args = request.get("arg").and_then(Value::as_list).unwrap_or_default();
        ["state.fetch", "agent.update"].contains(&&*job.function)
            && is_test_run(&job.function, args)
    };
    let found = newest(cx, EVER, false, 1, |job| is_count(job).then(Map::new)).await?.0.pop();
    let none = "no job has counted bytes; run state.fetch or agent.update with test=True first";
    Ok(found.ok_or(none)?.0.to_string())
}

async fn add_up(cx: &Context, jid: &str) -> Result<Map, String> {
    let (job, targets) = find(cx, jid).await?;
    let (mut counts, mut unknown) = (Vec::new(), Vec::new());
    for target in &targets {
        let returned = match succeeded(target) {
            true => cx.value_of(Tree::Return(job.jid, target.agent.clone())).await?,
            false => Value::Null,
        };
        match returned.get("bytes").and_then(Value::as_int).filter(|bytes| *bytes >= 0) {
            Some(bytes) => counts.push((bytes, target.agent.as_str())),
            None => unknown.push(target.agent.as_str()),
        }
    }
    let total = counts.iter().fold(0_i64, |total, (bytes, _)| total.saturating_add(*bytes));
    counts.sort_by_key(|(bytes, _)| std::cmp::Reverse(*bytes));
    let most = counts.iter().take(COSTLIEST_DEVICES).map(|(bytes, id)| (*id, *bytes));
    Ok(map! {
        "jid" => jid,
        "bytes" => total,
        "devices" => counts.len(),
        "most" => most.collect::<Map>(),
        "unknown" => unknown,
    })
}

runners! {
    on Operations;

    /// Lists the batches and rollouts in the job cache. With `active`, only unfinished ones.
    "rollout.list" fn list(cx, active: bool = false) -> Answer {
        let wanted = |job: &JobRecord| {
            let mut described = (!active || job.finished.is_none()).then(|| describe(job))?;
            described.insert("State", state(job));
            Some(described)
        };
        newest(cx, EVER, true, LISTED_JOBS, wanted).await.map(listing)
    }

    /// Shows a job's state, its counts, and its targets by what has become of them.
    "rollout.show" fn show(cx, jid: String) -> Map {
        let (job, targets) = find(cx, &jid).await?;
        let mut groups = Map::new();
        for target in &targets {
            let late = target.state == State::Ended(Outcome::Lost) && succeeded(target);
            match groups.slot(if late { "lost_then_succeeded" } else { state_name(target.state) }) {
                Value::List(ids) => ids.push(target.agent.as_str().into()),
                empty => *empty = vec![target.agent.as_str()].into(),
            }
        }
        let mut shown = counts(&job, &targets);
        shown.extend(map! { "job" => describe(&job), "targets" => groups });
        Ok(shown)
    }

    /// Watches a job from its start, as the command that started it did.
    "rollout.attach" fn attach(cx, jid: String) -> Tree {
        if !cx.principal.is_owner() {
            cx.jobs.store_changes(None);
            find(cx, &jid).await?;
        }
        jid.parse().map(Tree::Job)
    }

    /// Starts no more targets until the job is resumed. Those that are running go on.
    "rollout.pause" fn pause(cx, jid: String) -> Map {
        steer(cx, &jid, Phase::Paused).await
    }

    /// Goes on with a paused job.
    "rollout.resume" fn resume(cx, jid: String) -> Map {
        steer(cx, &jid, Phase::Running).await
    }

    /// Adds up the `bytes` that each target of `state.fetch test=True` or `agent.update test=True`
    /// has returned; without a jid, of the newest such job. It names the devices that need the
    /// `most`, and as `unknown` those that have not said.
    "rollout.bytes" fn bytes(cx, jid: Option<String> = None) -> Map {
        let jid = match jid {
            Some(jid) => jid,
            None => newest_count(cx).await?,
        };
        add_up(cx, &jid).await
    }

    /// Cancels a job: targets that wait never run it, and those that run it are stopped.
    "rollout.cancel" fn cancel(cx, jid: String) -> Map {
        steer(cx, &jid, Phase::Cancelled).await
    }

    /// Runs a finished job again, under a new jid and the same rules, where it failed, timed out,
    /// or was lost or interrupted. With `not_started`, also where it never ran.
    "rollout.retry" fn retry(cx, jid: String, not_started: bool = false) -> Tree {
        let (job, targets) = find(cx, &jid).await?;
        if job.finished.is_none() {
            return Err(format!("job {jid} is still open; wait for its end, or cancel it first"));
        } else if job.adopted || job.is_on_master() {
            return Err(format!("job {jid} was not sent to agents, so it has no targets to try again"));
        }
        let again = targets.iter().filter(|target| !succeeded(target)).filter(|target| {
            not_started || matches!(target.state, State::Ended(outcome) if outcome.is_failure())
        });
        let ids: Value = again.map(|target| target.agent.as_str()).collect();
        if !ids.truthy() {
            return Err(format!("job {jid} has no failed target; not_started=True takes those that never ran"));
        }
        let mut request = JobRequest::from_stored(job.request())?;
        (request.target, request.options.subset) = (Target::new(ids, "list"), None);
        request.is_retry = true;
        cx.execute(&cx.principal, request).await?.submit().map(Tree::Job)
    }
}
