//! What devices are served, and which release each is on.

use std::collections::BTreeMap;

use pinch_master::coordinator::Coordinator;
use pinch_master::jobs::Trees;
use pinch_master::messages::Asker;
use pinch_master::store::{Change, Reads, ReleaseChange, State, Write};
use pinch_proto::{AgentId, Jid, Outcome, Ticket};

use crate::ledger::Ledger;
use crate::master::trees::Contents;
use crate::master::{Disk, stored};
use crate::scene::{Scene, Verdict, ensure};
use crate::script::Script;

/// What a request would be answered from now, by a running job and by anything else on its device.
pub fn served(master: &Coordinator, archive: &Contents, scene: &mut Scene) -> Verdict {
    let Coordinator { fleet, jobs, .. } = master;
    for (jid, job) in jobs.machine().open_jobs() {
        let Some(trees) = &job.spec.trees else { continue };
        let is_sent = |state| matches!(state, State::Sent(sent) if sent.left);
        for target in &job.targets {
            let (agent, key) = (&target.agent, (jid, target.agent.clone()));
            if !is_sent(target.state) {
                scene.ledger.served.remove(&key);
                continue;
            }
            let tree = fleet.tree_for(agent, Asker::Job(jid))?;
            if let Trees::Release { tree: wanted, .. } = trees {
                ensure!(tree == Some(*wanted), "a release is not served: {jid} on {agent}");
            }
            // One that was let go after its job was admitted may follow the live tree.
            let is_fixed = fleet.releases().pin(agent, jid).is_some();
            ensure!(
                is_fixed || matches!(trees, Trees::Own { live: None, .. }),
                "a job has no tree: {jid} on {agent}"
            );
            if let Some(tree) = tree.filter(|_| is_fixed) {
                ensure!(
                    archive.frozen.contains_key(&tree),
                    "a tree in use is gone: {jid} on {agent}"
                );
                let first = *scene.ledger.served.entry(key).or_insert(tree);
                ensure!(first == tree, "a job sees two trees: {jid} on {agent}");
            }
        }
    }
    for agent in fleet.directory().agents.keys() {
        let tree = fleet.tree_for(agent, Asker::Device)?;
        ensure!(
            tree.is_none_or(|it| archive.frozen.contains_key(&it)),
            "a tree in use is gone: {agent}"
        );
    }
    Ok(())
}

/// A device joins a release in the very commit that has the success of a highstate of that release,
/// and in no other. Gives the number of times that one did.
pub fn joins(disk: &Disk, ledger: &Ledger) -> Verdict<u64> {
    let joined_by = |jid: &Jid| match &ledger.jobs.get(jid)?.spec.trees {
        Some(Trees::Release { name, is_joined: true, .. }) => Some(name),
        _ => None,
    };
    let mut count = 0;
    for commit in disk.history.borrow().iter() {
        let (mut successes, mut joins) = (BTreeMap::<_, Vec<(Jid, bool)>>::new(), Vec::new());
        for write in commit {
            match write {
                Write::Jobs { changes, .. } => {
                    for (agent, jid, is_awaited) in changes.iter().filter_map(success) {
                        let key = joined_by(&jid).map(|name| (agent, name));
                        key.into_iter().for_each(|key| {
                            successes.entry(key).or_default().push((jid, is_awaited))
                        });
                    }
                }
                Write::Releases(changes) => {
                    joins.extend(changes.iter().filter_map(|change| match change {
                        ReleaseChange::Device(agent, Some(name)) => Some((agent, name)),
                        _ => None,
                    }))
                }
                _ => {}
            }
        }
        for key @ (agent, name) in &joins {
            let is_sound = |(jid, _): &(Jid, _)| {
                Script::of(*jid, agent).retcode == 0
                    && ledger.runs.contains(&(*jid, (*agent).clone()))
            };
            let is_earned = successes.get(key).is_some_and(|jobs| jobs.iter().any(is_sound));
            ensure!(is_earned, "a device is on the wrong release: {agent} on {name}");
            count += 1;
        }
        for (key @ (agent, name), jobs) in &successes {
            let is_owed =
                jobs.iter().any(|(jid, is_awaited)| *is_awaited && !ledger.jobs[jid].is_rewound);
            let is_known = !ledger.deleted.contains(*agent);
            ensure!(
                !is_owed || !is_known || joins.contains(key),
                "a device is on the wrong release: {agent} is not on {name}"
            );
        }
    }
    let is_running = |it: &ReleaseChange| matches!(it, ReleaseChange::Pin(_, _, Some(pin)) if pin.lost.is_none());
    let left = stored(disk.database.releases())?.into_iter().find(is_running);
    left.map_or(Ok(count), |pin| Err(format!("a job that has ended keeps its tree: {pin:?}")))
}

/// With whether the master was still waiting for it.
fn success(change: &Change) -> Option<(&AgentId, Jid, bool)> {
    match change {
        Change::Ended { jid, agent, outcome: Outcome::Succeeded, .. } => Some((agent, *jid, true)),
        Change::Unawaited { agent, ticket: Ticket::Issued(_, jid), report, .. } => {
            (report.outcome() == Outcome::Succeeded).then_some((agent, *jid, false))
        }
        _ => None,
    }
}
