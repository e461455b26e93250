//! What operators do to a job that is under way, and what a restart does.

use std::time::Duration;

use pinch_proto::{AgentId, Jid, Outcome};

use super::job::{Alarm, Index};
use super::{Job, Jobs, Spec};
use crate::limits::{LONGEST_PAUSE, RESTART_GRACE};
use crate::store::{Change, Phase, State};

/// An open job as the store has it.
pub struct Recovered {
    pub jid: Jid,
    pub spec: Spec,
    pub phase: Phase,
    pub targets: Vec<(AgentId, State)>,
}

impl Jobs {
    /// Takes up a job after a restart. Call it in the order of jids, before any agent is up.
    pub fn recover(
        &mut self,
        Recovered { jid, spec, phase, mut targets }: Recovered,
        now: Duration,
    ) {
        if spec.on_master {
            return self.interrupt_on_master(jid, targets);
        }
        let age = Duration::from_micros(self.clock.saturating_sub(jid.0));
        let expires = spec.queue.map(|queue| now + queue.saturating_sub(age));
        let deadline = spec.deadline.map(|deadline| now + deadline);
        targets.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let mut job =
            Job::new(spec, targets.iter().map(|(agent, _)| agent.clone()).collect(), expires);
        job.recovered = Some(now + job.spec.patience + RESTART_GRACE);
        for (at, (agent, state)) in targets.iter().enumerate() {
            job.targets[at].state = *state;
            match *state {
                State::Ended(outcome) => {
                    job.count(at as Index, outcome);
                    job.started += u32::from(outcome == Outcome::Succeeded || outcome.is_failure());
                }
                State::Sent(_) => {
                    (job.started, job.occupied) = (job.started + 1, job.occupied + 1);
                    let presence = self.agents.entry(agent.clone()).or_default();
                    presence.sent.insert(jid, at as Index);
                    presence.queued.extend(expires.map(|_| (jid, at as Index)));
                    self.busy.insert(agent.clone(), now);
                }
                State::Ready | State::Parked => {}
            }
        }
        job.is_proving &= !job.canaries_have_passed();
        // How much of the wait after the canaries had gone by is not stored, so it counts afresh.
        let was_resting = !job.is_proving && (1..=job.spec.canary).contains(&job.started);
        self.insert(jid, job);
        if was_resting {
            self.rest_after_canaries(jid, now);
        }
        for (index, (_, state)) in (0..).zip(targets) {
            match state {
                State::Sent(_) => {
                    self.await_agent(jid, index, now);
                    self.set_alarm(jid, index, Alarm::Deadline, deadline);
                }
                State::Ready | State::Parked => self.enlist(jid, index, now),
                State::Ended(_) => {}
            }
        }
        self.enter(jid, phase, now);
    }

    /// Pauses, resumes or cancels a job. Doing so twice is no error.
    pub fn steer(&mut self, jid: Jid, phase: Phase, now: Duration) -> Result<(), String> {
        if phase != Phase::Cancelled && self.jobs.get(&jid).is_some_and(|job| job.spec.on_master) {
            return Err(super::cannot_pause(jid));
        }
        match self.jobs.get(&jid).map(|job| job.phase) {
            None => return Err(format!("job {jid} is not running")),
            Some(current) if current == phase => {}
            Some(current @ (Phase::Halted | Phase::Cancelled)) if phase != Phase::Cancelled => {
                return Err(format!(
                    "job {jid} is {}; rollout.retry with not_started=True runs the rest",
                    current.name()
                ));
            }
            Some(_) => {
                self.changes.push(Change::Phase { jid, phase });
                self.emit(true, super::Effect::Tell(jid, super::Update::Steered(phase)));
                self.enter(jid, phase, now);
            }
        }
        Ok(())
    }

    pub(super) fn set_phase(&mut self, jid: Jid, phase: Phase, now: Duration) {
        let Some(job) = self.jobs.get_mut(&jid) else { return };
        job.phase = phase;
        let pause_ends = (phase == Phase::Paused).then_some(now + LONGEST_PAUSE);
        if let Some(due) = std::mem::replace(&mut job.pause_ends, pause_ends) {
            self.alarms.remove(&(due, jid, 0, Alarm::PauseOver));
        }
        self.alarms.extend(pause_ends.map(|due| (due, jid, 0, Alarm::PauseOver)));
    }

    fn enter(&mut self, jid: Jid, phase: Phase, now: Duration) {
        self.set_phase(jid, phase, now);
        match phase {
            Phase::Running | Phase::Paused => {}
            Phase::Halted => self.end_unsent(jid, Outcome::Skipped, now),
            Phase::Cancelled => {
                let count = self.jobs.get(&jid).map_or(0, |job| job.targets.len() as Index);
                self.end_unsent(jid, Outcome::Cancelled, now);
                (0..count).for_each(|index| self.stop(jid, index, Outcome::Cancelled, now));
            }
        }
        self.advance(jid, now);
    }
}
