//! Jobs that may start only in certain hours of a device's day.
//!
//! Only the device knows its time. Outside those hours it keeps nothing of the job and says when to
//! come back, and until then the target holds no place in the rollout.

use std::time::Duration;

use pinch_proto::{AgentId, Jid, Outcome, Window};

use super::job::Alarm;
use super::{Effect, Jobs, Update};
use crate::limits::LONGEST_WINDOW_WAIT;
use crate::store::{Change, Phase, Sent, State};

impl Jobs {
    /// The agent has not taken the job, whose window opens after `wait`.
    pub fn put_off(&mut self, agent: &AgentId, jid: Jid, wait: Duration, now: Duration) {
        let Some(job) = self.jobs.get_mut(&jid).filter(|job| job.spec.hours.is_some()) else {
            return;
        };
        let (Some(index), Some(presence)) = (job.index_of(agent), self.agents.get_mut(agent))
        else {
            return;
        };
        let target = &mut job.targets[index as usize];
        let State::Sent(Sent { instance, left: true, accepted, stop }) = target.state else {
            return;
        };
        // A volatile job is sent again whatever became of it, so any instance id may put it off.
        if !job.spec.volatile && (accepted || presence.instance != Some(instance)) {
            return;
        }
        target.state = State::Ready;
        (job.occupied, job.started) = (job.occupied - 1, job.started - 1);
        job.wake_site(index);
        presence.sent.remove(&jid);
        if presence.sent.is_empty() {
            self.busy.remove(agent);
        }
        self.changes.push(Change::Unsent { jid, agent: agent.clone() });
        let wait = wait.clamp(Duration::from_secs(1), Duration::from_secs(Window::DAY.into()));
        if !std::mem::replace(&mut job.has_been_put_off, true) {
            let minutes = wait.as_secs().div_ceil(60);
            let notice = format!(
                "Targets wait for the job's window; on {agent} it opens in {} h {} min",
                minutes / 60,
                minutes % 60
            );
            self.emit(false, Effect::Tell(jid, Update::Notice(notice)));
        }
        self.set_alarm(jid, index, Alarm::GiveUp, None);
        self.set_alarm(jid, index, Alarm::Deadline, None);
        let is_overdue = Duration::from_micros(self.clock - jid.0) > LONGEST_WINDOW_WAIT;
        let job = &self.jobs[&jid];
        let is_skipped = job.phase == Phase::Halted || job.closed_site(index).is_some();
        let skipped = is_skipped.then_some(Outcome::Skipped);
        match stop.or(skipped).or(is_overdue.then_some(Outcome::Expired)) {
            Some(outcome) => self.end(jid, index, outcome, None, now),
            None => {
                self.set_alarm(jid, index, Alarm::Opens, Some(now + wait));
                self.unpark(agent, now);
            }
        }
        self.advance(jid, now);
    }
}
