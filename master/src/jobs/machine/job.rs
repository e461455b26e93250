//! One open job and its targets.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use pinch_proto::{AgentId, InstanceId, Jid, Outcome};

use super::Spec;
use crate::store::{Phase, State};

/// A target's place in its job.
pub(super) type Index = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Alarm {
    /// Stop waiting for the target's agent.
    GiveUp,
    Deadline,
    /// A place in the window has rested.
    Rested,
    PauseOver,
}

pub struct Target {
    pub agent: AgentId,
    pub state: State,
    /// When its `GiveUp` and its `Deadline` are due.
    pub(super) alarms: [Option<Duration>; 2],
    /// Its agent has said that it may be away until then, as for a reboot.
    pub(super) absent_until: Duration,
}

pub struct Job {
    pub spec: Spec,
    pub phase: Phase,
    /// In the order of their ids, which is the order they start in.
    pub targets: Vec<Target>,
    pub(super) ready: VecDeque<Index>,
    /// Places of the window that are taken, or resting.
    pub(super) occupied: u32,
    pub(super) started: u32,
    pub(super) succeeded: u32,
    pub(super) failures: u32,
    pub(super) open: usize,
    pub(super) expires: Option<Duration>,
    pub(super) pause_ends: Option<Duration>,
    /// If it was read from the store: until when its agents may still be finding the master.
    pub(super) recovered: Option<Duration>,
}

impl Job {
    pub(super) fn new(spec: Spec, mut agents: Vec<AgentId>, expires: Option<Duration>) -> Self {
        agents.sort_unstable();
        agents.dedup();
        let target = |agent| Target {
            agent,
            state: State::Ready,
            alarms: [None; 2],
            absent_until: Duration::ZERO,
        };
        Self {
            spec,
            phase: Phase::Running,
            open: agents.len(),
            targets: agents.into_iter().map(target).collect(),
            ready: VecDeque::new(),
            occupied: 0,
            started: 0,
            succeeded: 0,
            failures: 0,
            expires,
            pause_ends: None,
            recovered: None,
        }
    }

    /// A device that takes the master's name is not the target of a job on the master.
    pub(super) fn index_of(&self, agent: &AgentId) -> Option<Index> {
        let at = self.targets.binary_search_by(|target| target.agent.cmp(agent)).ok();
        at.filter(|_| !self.spec.on_master).map(|at| at as Index)
    }

    pub fn state_of(&self, agent: &AgentId) -> Option<State> {
        Some(self.targets[self.index_of(agent)? as usize].state)
    }

    pub(super) fn may_start_another(&self) -> bool {
        self.phase == Phase::Running
            && self.spec.window.is_none_or(|window| self.occupied < window)
            && (self.started < self.spec.canary || self.succeeded >= self.spec.canary)
    }

    pub(super) fn count(&mut self, outcome: Outcome) {
        self.open -= 1;
        self.succeeded += u32::from(outcome == Outcome::Succeeded);
        self.failures += u32::from(outcome.is_failure());
    }

    pub(super) fn must_halt(&self) -> bool {
        matches!(self.phase, Phase::Running | Phase::Paused)
            && (self.spec.max_failures.is_some_and(|most| self.failures >= most)
                || self.failures > 0 && self.succeeded < self.spec.canary)
    }

    /// Whether its time in the queue is over. A rollout gets to its targets when it does.
    pub(super) fn is_stale(&self, now: Duration) -> bool {
        !self.spec.is_rollout() && self.expires.is_some_and(|expires| now >= expires)
    }

    /// When to stop waiting for an agent that has been away or silent `since`.
    pub(super) fn gives_up_at(&self, state: State, since: Duration) -> Duration {
        let absence = if let State::Sent(_) = state { self.spec.absence } else { Duration::ZERO };
        let patience =
            (since + self.spec.patience + absence).max(self.recovered.unwrap_or_default());
        match (self.expires, state) {
            // A rollout has to know of a lost target while it can still act on that.
            (Some(expires), State::Sent(sent))
                if !self.spec.is_rollout() && sent.stop.is_none() =>
            {
                patience.max(expires)
            }
            (Some(expires), State::Parked) => expires,
            _ => patience,
        }
    }
}

/// What the machine knows of one agent.
#[derive(Default)]
pub(super) struct Presence {
    /// Set while it is connected.
    pub instance: Option<InstanceId>,
    pub sent: BTreeMap<Jid, Index>,
    /// Its parked targets of jobs that are not queued.
    pub parked: BTreeMap<Jid, Index>,
    /// Its open targets of queued jobs. Only the first may start.
    pub queued: BTreeMap<Jid, Index>,
}
