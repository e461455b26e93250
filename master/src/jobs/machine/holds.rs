//! Devices that no state run may change. Their targets are skipped when their turn comes.

use std::sync::Arc;
use std::time::Duration;

use pinch_proto::{AgentId, Ending, Jid, Outcome, Status};

use super::Jobs;
use super::job::{Alarm, Index};
use crate::store::{Body, Hold, Report, State};

impl Jobs {
    /// With `None`, the agent is held no more.
    pub fn hold(&mut self, agent: &AgentId, hold: Option<Arc<Hold>>) {
        match hold {
            Some(hold) => self.holds.insert(agent.clone(), hold),
            None => self.holds.remove(agent),
        };
    }

    fn hold_on(&self, jid: Jid, index: Index) -> Option<&Hold> {
        let job = self.jobs.get(&jid).filter(|job| job.spec.applies_states)?;
        let hold = self.holds.get(&job.targets[index as usize].agent)?;
        (hold.until > (self.clock / 1_000_000) as i64).then_some(hold)
    }

    /// Whether a target that could start is held. It is skipped by an alarm, since ending it here
    /// would start the agent's next job from within this one's, however many are waiting.
    pub(super) fn holds_back(&mut self, jid: Jid, index: Index, now: Duration) -> bool {
        let is_held = self.hold_on(jid, index).is_some();
        self.alarms.extend(is_held.then_some((now, jid, index, Alarm::Held)));
        is_held
    }

    pub(super) fn skip_held(&mut self, jid: Jid, index: Index, now: Duration) {
        let status = self.hold_on(jid, index).map(|it| Status::cut(Ending::Refused, &it.words()));
        let job = self.jobs.get_mut(&jid);
        match (job.filter(|job| job.targets[index as usize].state == State::Ready), status) {
            (Some(_), Some(status)) => {
                let report = Report { status, body: Body::Inline([].into()) };
                self.end(jid, index, Outcome::Skipped, Some(report), now);
            }
            (Some(job), None) => job.ready.push_front(index),
            (None, _) => {}
        }
    }
}
