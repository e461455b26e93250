//! The limit on how many targets of one site may be down together.
//!
//! A target counts as down while it has the job or rests after it, and while it is offline. One
//! that has failed, or was never reached, counts for the rest of the job.

use std::collections::BTreeSet;
use std::time::Duration;

use pinch_proto::{Jid, Outcome};

use super::job::Index;
use super::{Effect, Job, Jobs, Update};
use crate::store::State;

#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub name: String,
    /// Places among the job's targets.
    pub members: Vec<Index>,
    pub limit: u32,
}

/// How a site stands in a job.
#[derive(Default)]
pub(super) struct Standing {
    waiting: BTreeSet<Index>,
    /// It was found so, and nothing has changed there since.
    is_full: bool,
}

fn stays_down(state: State) -> bool {
    matches!(state, State::Ended(outcome)
        if outcome.is_failure() || matches!(outcome, Outcome::Unreachable | Outcome::Expired))
}

impl Job {
    /// The site of a target, if no place there can ever come free.
    pub(super) fn closed_site(&self, index: Index) -> Option<&Site> {
        let site = &self.spec.sites[self.targets[index as usize].site? as usize];
        let down = site.members.iter().filter(|it| stays_down(self.targets[**it as usize].state));
        (down.count() >= site.limit as usize).then_some(site)
    }

    /// Puts back in line those who wait at the site of a target that may be down no more.
    pub(super) fn wake_site(&mut self, index: Index) {
        if let Some(site) = self.targets[index as usize].site {
            let Standing { waiting, .. } = std::mem::take(&mut self.sites[site as usize]);
            waiting.iter().rev().for_each(|index| self.ready.push_front(*index));
        }
    }
}

impl Jobs {
    /// Whether a target that is online may start. If not, it waits at its site.
    pub(super) fn site_admits(&mut self, jid: Jid, index: Index, now: Duration) -> bool {
        let job = &self.jobs[&jid];
        let Some(site) = job.targets[index as usize].site else { return true };
        if !job.sites[site as usize].is_full {
            let Site { members, limit, .. } = &job.spec.sites[site as usize];
            let (mut down, mut gone) = (0, Vec::new());
            for &member in members {
                let target = &job.targets[member as usize];
                let is_down = match target.state {
                    State::Sent(_) => true,
                    State::Ended(_) => target.is_resting || stays_down(target.state),
                    State::Ready | State::Parked => !self.is_online(&target.agent),
                };
                down += u32::from(is_down);
                gone.extend((is_down && target.state == State::Ready).then_some(member));
            }
            if down < *limit {
                return true;
            }
            // Once parked, each either comes back or is given up, and both wake the site.
            gone.into_iter().for_each(|member| self.park(jid, member, now));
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
