//! Holds the event log against what devices fired, and the reactions against the log.

use std::collections::BTreeMap;

use pinch_master::store::sqlite::Database;
use pinch_master::store::{Kind, Reads, StoredEvent, Tags};
use pinch_proto::Jid;
use pinch_value::Value;
use pinch_value::pack::unpack;

use crate::ledger::Ledger;
use crate::master::rules::{ECHO_TAG, JOB_TAG, RUNNER_TAG};
use crate::master::stored;
use crate::scene::{Verdict, ensure};

pub fn all(database: &Database, ledger: &Ledger) -> Verdict {
    let (mut log, mut position) = (Vec::new(), 0);
    while position < stored(database.newest_event())? {
        let page = stored(database.events_after(position, usize::MAX, Tags::glob("sim/*")))?;
        ensure!(page.missed == 0, "an event is lost: the log has a gap after {position}");
        position = page.end;
        log.extend(page.events);
    }
    fired(&log, ledger)?;
    reactions(&log, database)
}

/// Each device's events are in the log once, in the order they were fired.
fn fired(log: &[StoredEvent], ledger: &Ledger) -> Verdict {
    // A restore loses events, and deleting a key loses the record of which have been stored.
    for (agent, fired) in ledger
        .fired
        .iter()
        .filter(|(agent, _)| !ledger.is_rewound && !ledger.deleted.contains(*agent))
    {
        let own = log.iter().filter(|it| {
            it.row.kind == Kind::Agent && it.row.agent.as_deref() == Some(agent.as_str())
        });
        let number = |event: &StoredEvent| {
            unpack(event.row.data.as_ref()?, 1024).ok()?.get("number")?.as_int()
        };
        let logged: Vec<_> = own.filter_map(number).map(i64::unsigned_abs).collect();
        ensure!(
            logged == *fired,
            "an event is lost or repeated: {agent} fired {fired:?}, and the log has {logged:?}"
        );
    }
    Ok(())
}

/// Each event has had its reaction once, or that is listed as failed and has run at most once.
fn reactions(log: &[StoredEvent], database: &Database) -> Verdict {
    let mut started = BTreeMap::<u64, usize>::new();
    for job in stored(database.jobs_before(Jid(u64::MAX), false))? {
        let request = job.request();
        if request.str("user") == Some("Reactor") {
            let position =
                request.get("arg").and_then(|arg| arg.as_list()?.first()).and_then(Value::as_int);
            *started
                .entry(position.ok_or("a reaction's job has no argument")? as u64)
                .or_default() += 1;
        }
    }
    for position in
        log.iter().filter_map(|event| event.row.tag.strip_prefix(ECHO_TAG)?.parse().ok())
    {
        *started.entry(position).or_default() += 1;
    }
    let failed = stored(database.failed_reactions())?
        .into_iter()
        .map(|id| stored(database.failed_reaction(id)));
    let failed: Vec<_> = failed
        .collect::<Verdict<Vec<_>>>()?
        .into_iter()
        .flatten()
        .map(|row| row.position)
        .collect();
    for StoredEvent { position, .. } in
        log.iter().filter(|it| [JOB_TAG, RUNNER_TAG].contains(&&*it.row.tag))
    {
        let times = started.get(position).copied().unwrap_or_default();
        ensure!(times <= 1, "a reaction ran twice: to the event at {position}");
        ensure!(
            times == 1 || failed.contains(position),
            "a reaction is lost: to the event at {position}"
        );
    }
    Ok(())
}
