//! The limit on how many targets of one site may be down together.
//!
//! A target counts as down while it has the job or rests after it, and while it is offline. One
//! that has failed, or was never reached, counts for the rest of the job.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use pinch_proto::{AgentId, Jid, Outcome};

use super::job::{Index, Presence};
use super::{Effect, Job, Jobs, Target, Update};
use crate::store::State;

#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub name: String,
    /// Places among the job's targets.
    pub members: Vec<Index>,
    pub limit: u32,
}

/// How a site stands in a job. It is kept up step by step, since a site may be a whole region.
pub(super) struct Standing {
    waiting: BTreeSet<Index>,
    /// The site was at its limit when last checked, and nothing has changed there since.
    is_full: bool,
    /// The one waiting target that has been put back in the job's line. When its turn comes, the
    /// next is put back.
    called: Option<Index>,
    /// Those who were down when they were last looked at, and those of them who were only offline.
    down: BTreeSet<Index>,
    absent: BTreeSet<Index>,
    /// Those to look at again.
    changed: BTreeSet<Index>,
    down_for_good: u32,
}

impl Standing {
    pub fn of(site: &Site) -> Self {
        let (waiting, down, absent) = Default::default();
        let changed = site.members.iter().copied().collect();
        Self { waiting, is_full: false, called: None, down, absent, changed, down_for_good: 0 }
    }
}

fn stays_down(state: State) -> bool {
    matches!(state, State::Ended(outcome)
        if outcome.is_failure() || matches!(outcome, Outcome::Unreachable | Outcome::Expired))
}

impl Target {
    fn is_down(&self, agents: &HashMap<AgentId, Presence>) -> bool {
        match self.state {
            State::Sent(_) => true,
            State::Ended(_) => self.is_resting || stays_down(self.state),
            State::Ready | State::Parked => {
                agents.get(&self.agent).is_none_or(|presence| presence.instance.is_none())
            }
        }
    }
}

impl Job {
    fn standing_of(&mut self, index: Index) -> Option<&mut Standing> {
        Some(&mut self.sites[self.targets[index as usize].site? as usize])
    }

    /// The site of a target, if no place there can ever come free.
    pub(super) fn closed_site(&self, index: Index) -> Option<&Site> {
        let site = self.targets[index as usize].site? as usize;
        Some(&self.spec.sites[site]).filter(|it| self.sites[site].down_for_good >= it.limit)
    }

    pub(super) fn count_at_site(&mut self, index: Index, outcome: Outcome) {
        if let Some(standing) = self.standing_of(index) {
            standing.down_for_good += u32::from(stays_down(State::Ended(outcome)));
        }
    }

    /// Whatever may change whether a target is down must call this, or [`Self::wake_site`].
    pub(super) fn note_at_site(&mut self, index: Index) {
        self.standing_of(index).map(|standing| standing.changed.insert(index));
    }

    /// Begins to put back in line those who wait at the site of a target that may be down no more.
    pub(super) fn wake_site(&mut self, index: Index) {
        let Some(standing) = self.standing_of(index) else { return };
        standing.changed.insert(index);
        standing.is_full = false;
        if standing.called.is_none() {
            self.call_next_at_site(index);
        }
    }

    fn call_next_at_site(&mut self, index: Index) {
        let Some(standing) = self.standing_of(index) else { return };
        standing.called = if standing.is_full { None } else { standing.waiting.pop_first() };
        if let Some(called) = standing.called {
            self.ready.push_front(called);
        }
    }

    /// The next target in line.
    pub(super) fn next_ready(&mut self) -> Option<Index> {
        let index = self.ready.pop_front()?;
        if self.standing_of(index).is_some_and(|standing| standing.called == Some(index)) {
            self.call_next_at_site(index);
        }
        Some(index)
    }
}

impl Jobs {
    /// The agent has come or gone.
    pub(super) fn note_at_sites(&mut self, agent: &AgentId) {
        for jid in &self.with_sites {
            if let Some(job) = self.jobs.get_mut(jid)
                && let Some(index) = job.index_of(agent)
            {
                job.note_at_site(index);
            }
        }
    }

    /// Whether a target that is online may start. If not, it waits at its site.
    pub(super) fn site_admits(&mut self, jid: Jid, index: Index, now: Duration) -> bool {
        let Some(job) = self.jobs.get_mut(&jid) else { return false };
        let Some(site) = job.targets[index as usize].site else { return true };
        let Standing { is_full, down, absent, changed, .. } = &mut job.sites[site as usize];
        if !*is_full {
            for member in std::mem::take(changed) {
                let target = &job.targets[member as usize];
                down.remove(&member);
                absent.remove(&member);
                if target.is_down(&self.agents) {
                    down.insert(member);
                    absent.extend((target.state == State::Ready).then_some(member));
                }
            }
            let Site { members, limit, .. } = &job.spec.sites[site as usize];
            let is_right =
                |it: &Index| job.targets[*it as usize].is_down(&self.agents) == down.contains(it);
            debug_assert!(members.iter().take(16).all(is_right), "a change at a site is not noted");
            if down.len() < *limit as usize {
                return true;
            }
            // Once parked, each either comes back or is given up, and both wake the site.
            std::mem::take(absent).into_iter().for_each(|member| self.park(jid, member, now));
        }
        if let Some(job) = self.jobs.get_mut(&jid) {
            let standing = &mut job.sites[site as usize];
            standing.is_full = true;
            standing.waiting.insert(index);
        }
        false
    }

    /// Skips the rest of the site of a target that has just ended, if no place there can come free.
    pub(super) fn close_site(&mut self, jid: Jid, index: Index, now: Duration) {
        let Some(job) = self.jobs.get(&jid) else { return };
        let target = &job.targets[index as usize];
        let closed = stays_down(target.state).then(|| job.closed_site(index)).flatten();
        let Some(Site { name, members, .. }) = closed else { return };
        let state = |member: &Index| job.targets[*member as usize].state;
        let is_unsent = |member: &Index| matches!(state(member), State::Ready | State::Parked);
        let unsent: Vec<_> = members.iter().copied().filter(is_unsent).collect();
        if unsent.is_empty() {
            return;
        }
        let notice = format!("The rest of {name} is skipped, since {} may be down", target.agent);
        self.emit(false, Effect::Tell(jid, Update::Notice(notice)));
        unsent.into_iter().for_each(|member| self.end(jid, member, Outcome::Skipped, None, now));
    }
}
