//! Follows the job machine's changes with those of releases: a job that is sent has its tree on that
//! device, and a highstate that succeeds puts the device on its release.
//!
//! Both kinds are stored in one transaction, so no crash leaves a device between two releases.

use pinch_proto::{AgentId, Capabilities, Ending, Jid, Outcome, Status, Ticket};
use pinch_roots::Digest;
use pinch_runtime::files::NOT_GIVEN_BACK;

use super::machine::Jobs;
use super::plan::Trees;
use crate::fleet::{Fleet, default_for};
use crate::limits::LOST_PIN_TIME;
use crate::store::{Change, Pin, ReleaseChange, Store, Write};

#[derive(Default)]
pub(super) struct Followed {
    /// Already applied in memory. The caller stores them.
    pub changes: Vec<ReleaseChange>,
    /// Agents that have run a job from a release which is not theirs, and have not fetched their own
    /// modules and pillar again: they are too old to, or the job was cut short or cut off.
    pub strayed: Vec<AgentId>,
}

struct Follower<'a> {
    fleet: &'a Fleet,
    followed: Followed,
    /// Seconds since 1970.
    now: i64,
}

pub(super) fn follow(changes: &[Change], machine: &Jobs, fleet: &Fleet, now: i64) -> Followed {
    let mut follower = Follower { fleet, followed: Followed::default(), now };
    for change in changes {
        match change {
            Change::Sent { jid, agent, .. } => {
                if let Some(trees) = machine.job(*jid).and_then(|job| job.spec.trees.as_ref()) {
                    follower.pin(agent, *jid, trees);
                }
            }
            Change::Unsent { jid, agent } => follower.end(agent, *jid, Outcome::Skipped),
            Change::Ended { jid, agent, outcome, report: None } => {
                follower.end(agent, *jid, *outcome)
            }
            Change::Ended { jid, agent, outcome, report: Some(report) } => {
                follower.reported(agent, *jid, *outcome, &report.status);
            }
            Change::Unawaited { agent, ticket: Ticket::Issued(epoch, jid), report, .. }
                if *epoch == machine.epoch() =>
            {
                follower.reported(agent, *jid, report.outcome(), &report.status);
            }
            _ => {}
        }
    }
    // A sync must not pull modules from under the next rollout, which fetches them itself.
    let is_busy = |agent: &AgentId| {
        let releases = fleet.releases();
        releases.pins.get(agent).is_some_and(|pins| pins.values().any(|pin| pin.lost.is_none()))
    };
    follower.followed.strayed.retain(|agent| !is_busy(agent));
    follower.followed
}

/// Gives up the jobs that have been lost for too long. It follows the storing of the machine's changes.
pub(super) fn forget_old(fleet: &Fleet, store: &Store, now: i64) {
    let is_old =
        |pin: &Pin| pin.lost.is_some_and(|lost| now - lost > LOST_PIN_TIME.as_secs() as i64);
    let releases = fleet.releases();
    let agents = releases.pins.iter().filter(|(_, pins)| pins.values().any(is_old));
    let old: Vec<_> = agents.flat_map(|(agent, _)| releases.without_lost(agent)).collect();
    drop(releases);
    if !old.is_empty() {
        old.iter().for_each(|change| fleet.change_release(change));
        store.write_later(Write::Releases(old));
    }
}

impl Follower<'_> {
    fn make(&mut self, changes: impl IntoIterator<Item = ReleaseChange>) {
        for change in changes {
            self.fleet.change_release(&change);
            self.followed.changes.push(change);
        }
    }

    fn pin(&mut self, agent: &AgentId, jid: Jid, trees: &Trees) {
        let (tree, joins) = match trees {
            Trees::Release { name, tree, is_joined } => {
                (Some(*tree), is_joined.then(|| name.clone()))
            }
            Trees::Own { defaults, live } => (self.own_tree(agent, defaults).or(*live), None),
        };
        let pin = tree.map(|tree| Some(Pin { tree, joins, lost: None }));
        self.make(pin.map(|pin| ReleaseChange::Pin(agent.clone(), jid, pin)));
    }

    /// A device that another rollout has reached meanwhile must not be taken back.
    fn own_tree(&self, agent: &AgentId, defaults: &[(String, Digest)]) -> Option<Digest> {
        let releases = self.fleet.releases();
        let defaults = defaults.iter().map(|(label, tree)| (&**label, *tree));
        let own = releases.devices.get(agent).map(|name| releases.tree(name));
        own.or_else(|| default_for(defaults, &self.fleet.labels(agent.as_str())))
    }

    fn reported(&mut self, agent: &AgentId, jid: Jid, outcome: Outcome, status: &Status) {
        let fleet = self.fleet;
        let Some(tree) = fleet.releases().pin(agent, jid).map(|pin| pin.tree) else { return };
        self.end(agent, jid, outcome);
        let directory = fleet.directory();
        let connection = directory.agents.get(agent).and_then(|agent| agent.connection.as_ref());
        let is_old =
            connection.is_some_and(|it| !it.caller.capabilities.has(Capabilities::ROLLOUTS));
        let was_cut_short = matches!(status.ending, Ending::Stopped | Ending::Interrupted);
        if (is_old || was_cut_short || status.note.contains(NOT_GIVEN_BACK))
            && fleet.tree_of(agent.as_str()) != Some(tree)
            && fleet.releases().all.values().any(|release| release.tree == tree)
        {
            self.followed.strayed.push(agent.clone());
        }
    }

    fn end(&mut self, agent: &AgentId, jid: Jid, outcome: Outcome) {
        let releases = self.fleet.releases();
        let Some(pin) = releases.pin(agent, jid).cloned() else { return };
        // The name may have been deleted while the job was lost, and given to another tree.
        let joined = pin.joins.clone().filter(|name| releases.tree(name) == pin.tree);
        let earlier = releases.without_lost(agent);
        drop(releases);
        let set = |pin| ReleaseChange::Pin(agent.clone(), jid, pin);
        match (outcome, joined) {
            (Outcome::Succeeded, joined @ Some(_)) => {
                self.make(earlier);
                self.make([set(None), ReleaseChange::Device(agent.clone(), joined)]);
            }
            // Only a device's newest lost job keeps its pin, which bounds them.
            (Outcome::Lost, _) => {
                self.make(earlier);
                self.make([set(Some(Pin { lost: Some(self.now), ..pin }))]);
            }
            _ => self.make([set(None)]),
        }
    }
}
