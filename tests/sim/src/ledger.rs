//! What really happened in a run, which no crash can take back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pinch_master::jobs::{Change, Spec};
use pinch_proto::{AgentId, Jid, Outcome};

use crate::scene::{Verdict, ensure};

/// One job on one agent, or on any of its clones.
pub type Target = (Jid, AgentId);

pub struct Submission {
    pub spec: Spec,
    pub at: Duration,
    /// The operator has been told that the job is stored.
    pub is_recorded: bool,
    /// A volatile job whose records were dropped because the store was full.
    pub has_gaps: bool,
    /// A restore has taken the master back to before some of its story.
    pub is_rewound: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub jobs: BTreeMap<Jid, Submission>,
    /// Every run of a durable job, in order.
    pub runs: Vec<Target>,
    /// The outcomes of durable jobs that the operator has been told.
    pub outcomes: BTreeMap<Target, Outcome>,
    /// Whole returns that a device has synced.
    pub synced: BTreeSet<Target>,
    /// Whole returns that a device has been told are stored.
    pub acked: BTreeSet<Target>,
    /// Agents on whose disk a byte has been changed.
    pub corrupted: BTreeSet<AgentId>,
}

impl Ledger {
    pub fn submitted(&mut self, jid: Jid, spec: Spec, at: Duration) -> Verdict {
        let job = Submission { spec, at, is_recorded: false, has_gaps: false, is_rewound: false };
        ensure!(self.jobs.insert(jid, job).is_none(), "the jid {jid} was issued twice");
        Ok(())
    }

    pub fn recorded(&mut self, jid: Jid) {
        self.jobs.entry(jid).and_modify(|job| job.is_recorded = true);
    }

    pub fn ran(&mut self, jid: Jid, agent: &AgentId, durable: bool) -> Verdict {
        let target = (jid, agent.clone());
        ensure!(!self.runs.contains(&target), "a job ran twice: {jid} on {agent}");
        self.runs.extend(durable.then_some(target));
        Ok(())
    }

    pub fn told(&mut self, jid: Jid, agent: &AgentId, outcome: Outcome) -> Verdict {
        if self.jobs[&jid].spec.is_durable()
            && let Some(first) = self.outcomes.insert((jid, agent.clone()), outcome)
        {
            return Err(format!("a target ended twice: {jid} on {agent}, {first} and {outcome}"));
        }
        Ok(())
    }

    pub fn sent_on_arrival(&self, jid: Jid, agent: &AgentId, now: Duration) -> Verdict {
        let Submission { spec, at, .. } = &self.jobs[&jid];
        // A restart works the time out again from the jid, which may be some microseconds off.
        let expires = spec.queue.map(|queue| *at + queue + Duration::from_millis(1));
        let is_in_time = spec.is_rollout() || expires.is_none_or(|expires| now <= expires);
        ensure!(is_in_time, "an expired job was sent: {jid} to {agent}");
        Ok(())
    }

    pub fn dropped(&mut self, changes: &[Change]) {
        for change in changes {
            if let Change::Ended { jid, .. } | Change::Finished { jid } = change
                && let Some(job) = self.jobs.get_mut(jid)
            {
                job.has_gaps = !job.spec.is_durable();
            }
        }
    }

    /// A restore loses what was stored since the backup, but must never make a job run again.
    pub fn rewind(&mut self) {
        self.jobs.values_mut().for_each(|job| job.is_rewound = true);
        self.outcomes.clear();
    }
}
