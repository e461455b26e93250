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
use crate::store::{JobRecord, Phase, State, TargetRecord};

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
