//! What really happened in a run, which no crash can take back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pinch_master::jobs::machine::Spec;
use pinch_proto::{AgentId, Jid, Outcome};

use crate::scene::{START, Verdict, ensure};

/// One job on one agent, or on any of its clones.
pub type Target = (Jid, AgentId);

pub struct Submission {
    pub spec: Spec,
    /// The operator has been told that the job is stored.
    pub is_recorded: bool,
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
    /// The numbers of the events that each agent has fired.
    pub fired: BTreeMap<AgentId, Vec<u64>>,
    /// Agents whose key an operator has asked to have deleted.
    pub deleted: BTreeSet<AgentId>,
    /// The tree that each running job was first served.
    pub served: BTreeMap<Target, pinch_roots::Digest>,
    pub is_rewound: bool,
}

impl Ledger {
    pub fn submitted(&mut self, jid: Jid, spec: Spec) -> Verdict {
        let job = Submission { spec, is_recorded: false, is_rewound: false };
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
        if self.jobs.get(&jid).is_some_and(|job| job.spec.is_durable())
            && let Some(first) = self.outcomes.insert((jid, agent.clone()), outcome)
        {
            return Err(format!("a target ended twice: {jid} on {agent}, {first} and {outcome}"));
        }
        Ok(())
    }

    pub fn sent_on_arrival(&self, jid: Jid, now: Duration) -> Verdict {
        let spec = &self.jobs[&jid].spec;
        // A restart works the time out again from the jid, which may be ahead of the clock.
        let began = Duration::from_micros(jid.0) - START + Duration::from_millis(1);
        let is_in_time = spec.is_rollout() || spec.queue.is_none_or(|queue| now <= began + queue);
        ensure!(is_in_time, "an expired job was sent: {jid}");
        Ok(())
    }

    /// A restore loses what was stored since the backup, but must never make a job run again.
    pub fn rewind(&mut self) {
        self.jobs.values_mut().for_each(|job| job.is_rewound = true);
        self.outcomes.clear();
        self.served.clear();
        self.is_rewound = true;
    }
}
