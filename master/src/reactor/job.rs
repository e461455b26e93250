//! A `local` reaction: its job, and further jobs for the targets that failed.

use std::rc::Rc;

use pinch_link::now;
use pinch_proto::{AgentId, Jid, Outcome};
use pinch_render::reactor::Action;
use pinch_value::Value;

use super::Rule;
use super::open::Open;
use crate::daemon::{Master, unix_seconds};
use crate::dispatch::{self, News, Prepared, Watch};
use crate::events::caused_by;
use crate::jobs::State;
use crate::limits::{REACTION_QUEUE, RESTART_GRACE};

/// Targets that a failure's reason names.
const NAMED_TARGETS: usize = 10;

/// The job of an attempt, or why it has none.
pub(super) type Attempt = Result<Watch, String>;

/// The targets of a job that have not succeeded, with their outcomes.
async fn unsuccessful(master: &Master, jid: Jid) -> Result<Vec<(AgentId, Outcome)>, String> {
    let targets = master.store.call(move |database| database.targets(jid)).await?.into_iter();
    let failed = targets.filter_map(|target| match target.state {
        State::Ended(outcome) if outcome != Outcome::Succeeded => Some((target.agent, outcome)),
        _ => None,
    });
    Ok(failed.collect())
}

/// Whether an agent is away that is likely to be back soon.
fn is_returning(master: &Master, rule: &Rule, agent: &AgentId) -> bool {
    let last_seen = || master.fleet.borrow().agents.get(agent)?.last_seen();
    let is_recent = |seen: i64| unix_seconds() - seen < RESTART_GRACE.as_secs() as i64;
    !master.jobs.borrow().is_online(agent)
        && (now() < rule.began + RESTART_GRACE || last_seen().is_some_and(is_recent))
}

/// Prepares the next attempt: after an earlier job, for the targets that failed in that.
pub(super) async fn prepare(master: &Master, rule: &Rule, open: &Open) -> Result<Prepared, String> {
    let Action { function, args, options: mut request, .. } = open.action();
    request.extend([
        ("fun", Value::from(function)),
        ("arg", args.into_list().into()),
        ("user", "Reactor".into()),
    ]);
    if let Some(earlier) = open.row.jid {
        let failed = unsuccessful(master, earlier).await?;
        if failed.is_empty() {
            return Err(format!(
                "job {earlier} has left the job cache, with the targets that failed"
            ));
        }
        request.insert("tgt", failed.iter().map(|(agent, _)| agent.as_str()).collect::<Value>());
        request.insert("tgt_type", "list");
        request.remove("subset");
    }
    let prepare = async |request| {
        caused_by(open.cause(), dispatch::prepare(master, request)).await.map_err(|it| it.message)
    };
    let prepared = prepare(request.clone()).await?;
    // An event may be read just after its link was cut, or before any link is back after a restart.
    if !request.contains("queue")
        && prepared.targets.iter().any(|it| is_returning(master, rule, it))
    {
        request.insert("queue", REACTION_QUEUE.as_secs());
        return prepare(request).await;
    }
    Ok(prepared)
}

/// Starts the job. The caller stores the reaction's row before it yields.
pub(super) fn submit(
    master: &Rc<Master>,
    open: &mut Open,
    prepared: Result<Prepared, String>,
) -> Attempt {
    let jid = prepared?.submit(master)?;
    open.row.jid = Some(jid);
    Ok(Watch::new(master, jid, false))
}

/// How a job has ended, by the store.
async fn verdict(master: &Master, jid: Jid) -> Result<(), String> {
    let failed = unsuccessful(master, jid).await?;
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

pub(super) async fn outcome(master: &Master, attempt: Attempt) -> Result<(), String> {
    let watch = attempt?;
    if ends_well(&watch).await { Ok(()) } else { verdict(master, watch.jid).await }
}

/// The outcome of an attempt that an earlier master began.
pub(super) async fn resumed_outcome(master: &Rc<Master>, jid: Option<Jid>) -> Result<(), String> {
    let jid = jid.ok_or("its job could not be started")?;
    let watch = Watch::new(master, jid, false);
    if master.jobs.borrow().job(jid).is_some() {
        ends_well(&watch).await;
    }
    master.store_changes(None);
    verdict(master, jid).await
}

/// Takes a reaction from the outcome of an attempt to its end.
pub(super) async fn conclude(
    master: &Rc<Master>,
    rule: &Rule,
    mut open: Open,
    mut ended: Result<(), String>,
) {
    while let Err(reason) = ended {
        if !open.await_retry().await {
            rule.warn(&open.row, &reason);
            return open.fail(master, "failed", reason).await;
        }
        let prepared = prepare(master, rule, &open).await;
        let attempt = submit(master, &mut open, prepared);
        let row = open.row.clone();
        master.store_changes(Some(Box::new(move |database| database.put_reaction(&row))));
        ended = outcome(master, attempt).await;
    }
    open.succeed(master);
}
