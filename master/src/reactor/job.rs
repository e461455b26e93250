//! A `local` reaction: its job, and further jobs for the targets that failed.

use std::rc::Rc;

use pinch_client::request::{JobRequest, Target};
use pinch_proto::{AgentId, Jid, Outcome};
use pinch_render::reactor::Action;

use super::open::Open;
use super::{Reactor, Rule};
use crate::fleet::Resolved;
use crate::jobs::{News, Watch};
use crate::limits::{REACTION_QUEUE, RESTART_GRACE};
use crate::operations::Admitted;
use crate::store::{State, Write};

/// Targets that a failure's reason names.
const NAMED_TARGETS: usize = 10;

/// The job of an attempt, or why it has none.
pub(super) type Attempt = Result<Watch, String>;

/// The targets of a job that have not succeeded, with their outcomes.
async fn unsuccessful(reactor: &Reactor, jid: Jid) -> Result<Vec<(AgentId, Outcome)>, String> {
    let targets = reactor.store.current().await.job_with_targets(jid).await?;
    let targets = targets.into_iter().flat_map(|(_, targets)| targets);
    let failed = targets.filter_map(|target| match target.state {
        State::Ended(outcome) if outcome != Outcome::Succeeded => Some((target.agent, outcome)),
        _ => None,
    });
    Ok(failed.collect())
}

/// Whether an agent is away that is likely to be back soon.
fn is_returning(reactor: &Reactor, agent: &AgentId) -> bool {
    let last_seen = || reactor.fleet.directory().agents.get(agent)?.last_seen();
    let is_recent =
        |seen: i64| reactor.runtime.unix_seconds() - seen < RESTART_GRACE.as_secs() as i64;
    !reactor.jobs.machine().is_online(agent)
        && (reactor.runtime.now() < reactor.began + RESTART_GRACE
            || last_seen().is_some_and(is_recent))
}

/// The job that a `local` reaction asks for.
pub(super) fn request(
    Action { function, args, mut options, .. }: Action,
) -> Result<JobRequest, String> {
    options.insert("fun", function);
    Ok(JobRequest { args: args.into_list(), ..JobRequest::from_map(options)? })
}

/// Prepares the next attempt: after an earlier job, for the targets that failed in that.
pub(super) async fn prepare(reactor: &Reactor, open: &Open) -> Result<Admitted, String> {
    // An author who writes `queue: null` has asked for none.
    let (action, principal) = (open.action(), open.principal());
    let (names_queue, mut request) = (action.options.contains("queue"), request(action)?);
    if let Some(earlier) = open.row.jid {
        let failed = unsuccessful(reactor, earlier).await?;
        if failed.is_empty() {
            return Err(format!(
                "job {earlier} has left the job cache, with the targets that failed"
            ));
        }
        request.target = Target::list(failed.iter().map(|(agent, _)| agent.as_str()));
        (request.options.subset, request.is_retry) = (None, true);
    }
    let admitted = reactor.operations.execute(&principal, request.clone()).await?;
    let Resolved { ids, undecided, .. } = admitted.resolved();
    // Nobody watches a reaction, so one that would leave a device out unseen fails, and is listed.
    if let Some(id) = undecided.first() {
        return Err(Resolved::why_undecided(id));
    }
    // An event may be read just after its link was cut, or before any link is back after a restart.
    if !names_queue && ids.iter().any(|id| is_returning(reactor, id)) {
        request.options.queue = Some(REACTION_QUEUE);
        return Ok(reactor.operations.execute(&principal, request).await?);
    }
    Ok(admitted)
}

/// Starts the job. The caller stores the reaction's row before it yields.
pub(super) fn submit(
    reactor: &Reactor,
    open: &mut Open,
    prepared: Result<Admitted, String>,
) -> Attempt {
    let jid = prepared?.submit()?;
    open.row.jid = Some(jid);
    Ok(reactor.jobs.watch(jid, false))
}

/// How a job has ended, by the store.
async fn verdict(reactor: &Reactor, jid: Jid) -> Result<(), String> {
    // The job has ended, but the store may not have that yet.
    reactor.settled().await;
    let failed = unsuccessful(reactor, jid).await?;
    let named =
        failed.iter().take(NAMED_TARGETS).map(|(agent, outcome)| format!("{agent} ({outcome})"));
    let named = named.collect::<Vec<_>>().join(", ");
    match failed.len() {
        0 => Ok(()),
        1..=NAMED_TARGETS => Err(format!("job {jid} did not succeed on {named}")),
        count => Err(format!("job {jid} did not succeed on {count} targets, among them {named}")),
    }
}

/// Waits for a job's end, and says whether each target that ended meanwhile succeeded.
async fn ends_well(watch: &Watch) -> bool {
    let mut is_well = true;
    loop {
        match watch.next().await {
            News::Ended { outcome, .. } => is_well &= outcome == Outcome::Succeeded,
            News::Finished => return is_well,
            _ => {}
        }
    }
}

pub(super) async fn outcome(reactor: &Reactor, attempt: Attempt) -> Result<(), String> {
    let watch = attempt?;
    if ends_well(&watch).await { Ok(()) } else { verdict(reactor, watch.jid).await }
}

/// The outcome of an attempt that an earlier master began.
pub(super) async fn resumed_outcome(reactor: &Rc<Reactor>, jid: Option<Jid>) -> Result<(), String> {
    let jid = jid.ok_or("its job could not be started")?;
    let watch = reactor.jobs.watch(jid, false);
    if reactor.jobs.machine().job(jid).is_some() {
        ends_well(&watch).await;
    }
    reactor.jobs.store_changes(None);
    verdict(reactor, jid).await
}

/// Takes a reaction from the outcome of an attempt to its end.
pub(super) async fn conclude(
    reactor: &Rc<Reactor>,
    rule: &Rule,
    mut open: Open,
    mut ended: Result<(), String>,
) {
    while let Err(reason) = ended {
        if !open.await_retry(reactor).await {
            rule.warn(reactor, &open.row, &reason);
            return open.fail(reactor, "failed", reason).await;
        }
        let prepared = prepare(reactor, &open).await;
        let attempt = submit(reactor, &mut open, prepared);
        reactor.jobs.store_changes(Some(Write::PutReaction(open.row.clone())));
        ended = outcome(reactor, attempt).await;
    }
    open.succeed(reactor);
}
