//! One open job and its targets.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use pinch_proto::{AgentId, InstanceId, Jid, Outcome};

use super::Spec;
use super::sites::Standing;
use crate::store::{Phase, State};

/// A target's place in its job.
pub(super) type Index = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Alarm {
    /// Stop waiting for the target's agent.
    GiveUp,
    Deadline,
    /// The hours in which the target may start have come.
    Opens,
    /// A place in the window has rested.
    Rested,
    CanariesRested,
    PauseOver,
    /// Skip a target whose device is held.
    Held,
}

pub struct Target {
    pub agent: AgentId,
    pub state: State,
    /// When its `GiveUp`, `Deadline` and `Opens` are due.
    pub(super) alarms: [Option<Duration>; 3],
    /// Its place among the job's sites.
    pub(super) site: Option<u32>,
    /// It has ended, and its place in the window is not free yet.
    pub(super) is_resting: bool,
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
    /// Its canaries have not passed yet.
    pub(super) is_proving: bool,
    /// Those that may be canaries and have not ended.
    pub(super) open_canaries: usize,
    pub(super) has_failed_canary: bool,
    /// Targets whose turn has come, and that may not be canaries.
    pub(super) behind_canaries: BTreeSet<Index>,
    /// Its canaries have passed, and the wait after them is not over.
    pub(super) is_resting: bool,
    pub(super) sites: Vec<Standing>,
    pub(super) has_been_put_off: bool,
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
            alarms: [None; 3],
            site: None,
            is_resting: false,
            absent_until: Duration::ZERO,
        };
        let mut targets: Vec<_> = agents.into_iter().map(target).collect();
        for (number, site) in (0..).zip(&spec.sites) {
            site.members.iter().for_each(|index| targets[*index as usize].site = Some(number));
        }
        Self {
            phase: Phase::Running,
            open: targets.len(),
            is_proving: spec.canary > 0,
            open_canaries: if spec.canaries.is_empty() {
                targets.len()
            } else {
                spec.canaries.len()
            },
            has_failed_canary: false,
            behind_canaries: BTreeSet::new(),
            is_resting: false,
            sites: spec.sites.iter().map(Standing::of).collect(),
            has_been_put_off: false,
            spec,
            targets,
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
            && (self.started < self.spec.canary || !self.is_proving)
            && !self.is_resting
    }

    pub(super) fn count(&mut self, index: Index, outcome: Outcome) {
        if self.may_be_canary(index) {
            self.open_canaries -= 1;
            self.has_failed_canary |= outcome.is_failure();
        }
        self.count_at_site(index, outcome);
        self.open -= 1;
        self.succeeded += u32::from(outcome == Outcome::Succeeded);
        self.failures += u32::from(outcome.is_failure());
    }

    pub(super) fn must_halt(&self) -> bool {
        matches!(self.phase, Phase::Running | Phase::Paused)
            && (self.spec.max_failures.is_some_and(|most| self.failures >= most)
                || self.is_proving && self.canaries_have_failed())
    }

    /// Whether its time in the queue is over. A rollout never goes stale, since its targets may
    /// wait long for their turns.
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
    /// Until then it may be on its way from another master.
    pub expected_until: Duration,
    pub sent: BTreeMap<Jid, Index>,
    /// Its parked targets of jobs that are not queued.
    pub parked: BTreeMap<Jid, Index>,
    /// Its open targets of queued jobs. Only the first may start.
    pub queued: BTreeMap<Jid, Index>,
}
