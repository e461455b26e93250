//! Holds the master's books against the ledger.

mod reactor;
pub mod releases;

use std::collections::{BTreeMap, BTreeSet};

use pinch_master::coordinator::Coordinator;
use pinch_master::jobs::machine::Jobs;
use pinch_master::store::{AgentRecord, Body, Change, Reads, Report, State, TargetRecord, Write};
use pinch_proto::{AgentId, Ending, Jid, Outcome, Ticket};

use crate::ledger::{Ledger, Target};
use crate::master::blobs::Files;
use crate::master::{Disk, EPOCH, stored};
use crate::scene::{Scene, Verdict, ensure};
use crate::script::Script;

type Records = BTreeMap<Target, TargetRecord>;

/// No job is out with more targets than its window, or than its canaries until they succeed.
pub fn windows(jobs: &Jobs, scene: &Scene) -> Verdict {
    for (jid, job) in jobs.open_jobs().filter(|(_, job)| job.spec.is_rollout()) {
        let count = |counts: fn(State) -> bool| {
            job.targets.iter().filter(|target| counts(target.state)).count() as u32
        };
        let out = count(|state| matches!(state, State::Sent(_)));
        let window = job.spec.window.unwrap_or(u32::MAX);
        ensure!(out <= window, "a window is exceeded: {jid} is out with {out} targets");
        for site in &job.spec.sites {
            let is_out =
                |member: &&u32| matches!(job.targets[**member as usize].state, State::Sent(_));
            let out = site.members.iter().filter(is_out).count() as u32;
            ensure!(out <= site.limit, "a window is exceeded: {jid} has {out} down at one site");
        }
        let succeeded = count(|state| state == State::Ended(Outcome::Succeeded));
        let is_held_back = succeeded >= job.spec.canary || out + succeeded <= job.spec.canary;
        // Reports may come for targets that a restored master has not yet sent.
        let is_rewound = scene.ledger.jobs[&jid].is_rewound || !job.spec.is_durable();
        ensure!(is_held_back || is_rewound, "a window is exceeded: {jid} passed its canaries");
    }
    Ok(())
}

/// A return that is said to be whole is the one that the job wrote.
pub fn report(ticket: Ticket, agent: &AgentId, report: &Report, files: &Files) -> Verdict {
    let (Ticket::Issued(_, jid), Ending::Returned) = (ticket, report.status.ending) else {
        return Ok(());
    };
    let files = files.lock();
    let bytes = match &report.body {
        Body::Inline(bytes) => Some(&bytes[..]),
        Body::File { name, .. } => files.returns.get(name).map(|content| &content.bytes[..]),
    };
    let script = Script::of(jid, agent);
    let is_same = bytes == Some(script.output) && report.status.retcode == script.retcode;
    ensure!(is_same, "a result is altered: {jid} on {agent}");
    Ok(())
}

/// A coordinator at rest has the keys, labels and grains that the next would load.
pub fn keys(coordinator: &Coordinator, disk: &Disk) -> Verdict {
    let kept = |id: &AgentId, it: &AgentRecord| {
        (id.clone(), (it.state, it.key, it.labels.clone(), it.grains.clone()))
    };
    let directory = coordinator.fleet.directory();
    let known = BTreeMap::from_iter(directory.agents.iter().map(|(id, it)| kept(id, &it.record)));
    let saved = stored(disk.database.agents())?;
    let saved = BTreeMap::from_iter(saved.iter().map(|(id, record)| kept(id, record)));
    ensure!(known == saved, "the keys in use are not those stored: {known:?} and {saved:?}");
    Ok(())
}

pub fn outcome(disk: &Disk, jid: Jid, agent: &AgentId) -> Verdict<Option<Outcome>> {
    let targets = stored(disk.database.job_with_targets(jid))?.map(|it| it.1).unwrap_or_default();
    let state = targets.iter().find(|it| it.agent == *agent).map(|it| it.state);
    Ok(if let Some(State::Ended(outcome)) = state { Some(outcome) } else { None })
}

/// For when all has ended.
pub fn all(disk: &Disk, ledger: &Ledger) -> Verdict {
    let mut records = Records::new();
    for (&jid, job) in &ledger.jobs {
        let targets =
            stored(disk.database.job_with_targets(jid))?.map(|it| it.1).unwrap_or_default();
        let must_last = job.is_recorded && job.spec.is_durable() && !job.is_rewound;
        ensure!(!targets.is_empty() || !must_last, "a job is lost: {jid}");
        records.extend(targets.into_iter().map(|record| ((jid, record.agent.clone()), record)));
    }
    outcomes(disk, ledger, &records)?;
    results(disk, ledger, &records)?;
    runs(ledger, &records)?;
    reactor::all(&disk.database, ledger)?;
    queue_order(ledger, &records)
}

fn outcomes(disk: &Disk, ledger: &Ledger, records: &Records) -> Verdict {
    // A commit whose answer was lost is in the history twice, under the same stamp.
    let (history, mut ends) = (disk.history.borrow(), BTreeSet::new());
    for write in history.iter().flatten() {
        let Write::Jobs { changes, stamp } = write else { continue };
        for (place, change) in changes.iter().enumerate() {
            if let Change::Ended { jid, agent, .. } = change {
                ends.insert((*jid, agent, *stamp, place));
            }
        }
    }
    for (target @ (jid, agent), record) in records {
        let count = ends.iter().filter(|(of, on, ..)| (of, *on) == (jid, agent)).count();
        ensure!(count == 1, "a target has {count} outcomes: {jid} on {agent}");
        let told = ledger.outcomes.get(target).map(|outcome| State::Ended(*outcome));
        let state = record.state;
        ensure!(told.is_none_or(|told| told == state), "{jid} on {agent} changed to {state:?}");
    }
    let open = stored(disk.database.open_jobs())?.pop();
    open.map_or(Ok(()), |job| Err(format!("the store has {} open", job.jid)))
}

fn results(disk: &Disk, ledger: &Ledger, records: &Records) -> Verdict {
    let intact = ledger.synced.iter().filter(|(_, agent)| !ledger.corrupted.contains(agent));
    let owed =
        ledger.acked.iter().map(|it| (it, "an acked")).chain(intact.map(|it| (it, "a synced")));
    for (target @ (jid, agent), kind) in owed.filter(|((jid, _), _)| !ledger.jobs[jid].is_rewound) {
        let ending = records.get(target).and_then(|record| Some(record.status.as_ref()?.ending));
        ensure!(ending == Some(Ending::Returned), "{kind} result is lost: {jid} on {agent}");
    }
    for ((jid, agent), record) in records {
        if let (Some(status), Some(body)) =
            (record.status.clone(), stored(disk.database.body(*jid, agent.clone()))?)
        {
            report(Ticket::Issued(EPOCH, *jid), agent, &Report { status, body }, &disk.files)?;
        }
    }
    Ok(())
}

/// A job ran where its outcome says that it did, and not where it says that it did not.
fn runs(ledger: &Ledger, records: &Records) -> Verdict {
    for (target @ (jid, agent), record) in records {
        let (job, State::Ended(outcome)) = (&ledger.jobs[jid], record.state) else {
            return Err(format!("a target has no outcome: {jid} on {agent}"));
        };
        let should_have_run = match outcome {
            _ if job.spec.volatile => continue,
            Outcome::Succeeded => true,
            _ if job.is_rewound => continue,
            Outcome::Unreachable | Outcome::Expired | Outcome::Skipped => false,
            Outcome::Cancelled if record.status.is_none() => false,
            _ => continue,
        };
        let ran = ledger.runs.contains(target);
        ensure!(ran == should_have_run, "an outcome is untrue: {jid} on {agent} is {outcome}");
    }
    Ok(())
}

/// A queued job starts after those before it, unless the master has lost sight of them.
fn queue_order(ledger: &Ledger, records: &Records) -> Verdict {
    let is_queued =
        |jid: &Jid| ledger.jobs[jid].spec.queue.is_some() && !ledger.jobs[jid].is_rewound;
    let mut latest = BTreeMap::new();
    for target @ (jid, agent) in ledger.runs.iter().filter(|(jid, _)| is_queued(jid)) {
        let state = records.get(target).map(|record| record.state);
        let was_given_up =
            matches!(state, Some(State::Ended(Outcome::Lost | Outcome::Interrupted)));
        let before = latest.entry(agent).or_insert(jid);
        ensure!(*before <= jid || was_given_up, "the queue is out of order: {jid} on {agent}");
        *before = jid.max(*before);
    }
    Ok(())
}
