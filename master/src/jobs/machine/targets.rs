//! Moves one target from state to state.
//!
//! These steps may leave a job with more to do: whoever takes them calls [`Jobs::advance`] after.

use std::time::Duration;

use pinch_proto::fleet::{Start, ToAgent};
use pinch_proto::{AgentId, InstanceId, Jid, Outcome};

use super::job::{Alarm, Index};
use super::{Effect, Held, Jobs, Update};
use crate::limits::JOBS_PER_AGENT;
use crate::store::{Change, Phase, Report, Sent, State};

impl Jobs {
    pub(super) fn set_alarm(
        &mut self,
        jid: Jid,
        index: Index,
        alarm: Alarm,
        due: Option<Duration>,
    ) {
        let Some(job) = self.jobs.get_mut(&jid) else { return };
        let slot = &mut job.targets[index as usize].alarms[alarm as usize];
        if let Some(before) = std::mem::replace(slot, due) {
            self.alarms.remove(&(before, jid, index, alarm));
        }
        self.alarms.extend(due.map(|due| (due, jid, index, alarm)));
    }

    /// Starts the wait for a target's agent, which has been away or silent `since`.
    pub(super) fn await_agent(&mut self, jid: Jid, index: Index, since: Duration) {
        let Some(job) = self.jobs.get(&jid) else { return };
        let target = &job.targets[index as usize];
        let mut due = job.gives_up_at(target.state, since);
        if matches!(target.state, State::Sent(Sent { stop: None, .. })) {
            due = due.max(target.absent_until);
        }
        // It is only waited for in case it is changing masters, and may well be offline.
        let expected = self.agents.get(&target.agent).map(|presence| presence.expected_until);
        if target.state == State::Parked && job.expires.or(job.recovered).is_none() {
            due = expected.filter(|until| since < *until && !job.spec.is_rollout()).unwrap_or(due);
        }
        self.set_alarm(jid, index, Alarm::GiveUp, Some(due));
    }

    /// Puts a target that has not been sent in line.
    pub(super) fn enlist(&mut self, jid: Jid, index: Index, now: Duration) {
        let Some(job) = self.jobs.get_mut(&jid) else { return };
        if job.expires.is_some() {
            let presence =
                self.agents.entry(job.targets[index as usize].agent.clone()).or_default();
            presence.queued.insert(jid, index);
            if presence.instance.is_none() {
                return self.park(jid, index, now);
            }
        }
        job.ready.push_back(index);
    }

    pub(super) fn park(&mut self, jid: Jid, index: Index, now: Duration) {
        let Some(job) = self.jobs.get_mut(&jid) else { return };
        let target = &mut job.targets[index as usize];
        target.state = State::Parked;
        let presence = self.agents.entry(target.agent.clone()).or_default();
        if job.expires.is_none() {
            presence.parked.insert(jid, index);
        }
        // An agent that is only busy is waited for as long as its other jobs take.
        if job.expires.is_some() || presence.instance.is_none() {
            self.await_agent(jid, index, now);
        }
    }

    /// Gives an agent that has room the jobs that were parked for it, oldest first.
    pub(super) fn unpark(&mut self, agent: &AgentId, now: Duration) {
        while let Some(presence) = self.agents.get_mut(agent)
            && presence.instance.is_some()
            && presence.sent.len() < JOBS_PER_AGENT
        {
            let is_parked = |&(jid, index): &(Jid, Index)| {
                self.jobs
                    .get(&jid)
                    .is_some_and(|job| job.targets[index as usize].state == State::Parked)
            };
            let queued = presence.queued.first_key_value().map(|(jid, index)| (*jid, *index));
            let next = queued.filter(is_parked).or_else(|| presence.parked.pop_first());
            let Some((jid, index)) = next else { return };
            let Some(job) = self.jobs.get_mut(&jid) else { continue };
            if job.expires.is_some_and(|expires| now >= expires) {
                // Its alarm is due, and ends it.
                return;
            }
            job.targets[index as usize].state = State::Ready;
            job.wake_site(index);
            job.ready.push_front(index);
            self.set_alarm(jid, index, Alarm::GiveUp, None);
            self.fill(jid, now);
        }
    }

    /// Starts as many targets as the job's rules allow.
    fn fill(&mut self, jid: Jid, now: Duration) {
        while let Some(job) = self.jobs.get_mut(&jid).filter(|job| job.may_start_another())
            && let Some(index) = job.next_ready()
        {
            let target = &job.targets[index as usize];
            if target.state != State::Ready {
                continue;
            } else if job.is_proving && !job.may_be_canary(index) {
                job.behind_canaries.insert(index);
                continue;
            }
            let agent = target.agent.clone();
            let presence = self.agents.entry(agent.clone()).or_default();
            let room = JOBS_PER_AGENT * if job.spec.is_durable() { 1 } else { 8 };
            let in_turn = job.expires.is_none() || presence.queued.keys().next() == Some(&jid);
            let Some(instance) =
                presence.instance.filter(|_| in_turn && presence.sent.len() < room)
            else {
                self.park(jid, index, now);
                continue;
            };
            if !self.holds_back(jid, index, now) && self.site_admits(jid, index, now) {
                self.start(jid, index, instance, now);
            }
        }
    }

    fn start(&mut self, jid: Jid, index: Index, instance: InstanceId, now: Duration) {
        let Some(job) = self.jobs.get_mut(&jid) else { return };
        let target = &mut job.targets[index as usize];
        target.state = State::Sent(Sent { instance, left: false, accepted: false, stop: None });
        self.agents.get_mut(&target.agent).map(|presence| presence.sent.insert(jid, index));
        job.occupied += 1;
        job.started += 1;
        let agent = target.agent.clone();
        job.note_at_site(index);
        if job.spec.is_durable() {
            self.changes.push(Change::Sent { jid, agent, instance });
            self.held.push_back((self.mark, Held::Start(jid, index)));
        } else {
            self.let_go(jid, index, now);
        }
    }

    /// Sends a target its job, now that the store knows.
    pub(super) fn let_go(&mut self, jid: Jid, index: Index, now: Duration) {
        let Some(job) = self.jobs.get_mut(&jid) else { return };
        let target = &mut job.targets[index as usize];
        let State::Sent(sent) = &mut target.state else { return };
        sent.left = true;
        let (agent, deadline) = (target.agent.clone(), job.spec.deadline);
        // One that may yet be put off has started when it is accepted.
        if job.spec.is_rollout() && job.spec.hours.is_none() {
            self.effects.push_back(Effect::Tell(jid, Update::Started(agent.clone())));
        }
        self.busy.entry(agent).or_insert(now);
        self.set_alarm(jid, index, Alarm::Deadline, deadline.map(|deadline| now + deadline));
        self.remind(jid, index, false);
    }

    /// Tells a connected agent what is wanted of it for a target that has been sent. A job that
    /// `is_stale` is only asked after, since it may never have arrived.
    pub(super) fn remind(&mut self, jid: Jid, index: Index, is_stale: bool) {
        let Some(job) = self.jobs.get(&jid) else { return };
        let agent = &job.targets[index as usize].agent;
        let instance = self.agents.get(agent).and_then(|presence| presence.instance);
        let (State::Sent(sent @ Sent { left: true, .. }), Some(instance)) =
            (job.targets[index as usize].state, instance)
        else {
            return;
        };
        let mut send = |message, payload| {
            self.effects.push_back(Effect::Send {
                agent: agent.clone(),
                instance,
                message,
                payload,
            });
        };
        let may_start = job.spec.volatile || (instance == sent.instance && !sent.accepted);
        if may_start && !is_stale && sent.stop.is_none() {
            let (function, recovered) = (job.spec.function.clone(), job.recovered.is_some());
            let start = Start { jid, age: self.clock - jid.0, recovered, function };
            return send(ToAgent::Start(start), Some(job.spec.payload.clone()));
        }
        send(ToAgent::Ask { jid }, None);
        if sent.stop.is_some() {
            send(ToAgent::Stop { jid }, None);
        }
    }

    /// Stops a target that has been sent. It keeps its place in the window until it has stopped.
    pub(super) fn stop(&mut self, jid: Jid, index: Index, outcome: Outcome, now: Duration) {
        let Some(job) = self.jobs.get_mut(&jid) else { return };
        let target = &mut job.targets[index as usize];
        let State::Sent(sent @ Sent { stop: None, .. }) = &mut target.state else { return };
        if !sent.left {
            return self.end(jid, index, outcome, None, now);
        }
        sent.stop = Some(outcome);
        if job.spec.on_master {
            return self.effects.push_back(Effect::Tell(jid, Update::Stopping));
        }
        let agent = target.agent.clone();
        match self.agents.get(&agent).and_then(|presence| presence.instance) {
            Some(instance) => {
                let message = ToAgent::Stop { jid };
                self.effects.push_back(Effect::Send { agent, instance, message, payload: None });
            }
            None => self.await_agent(jid, index, now),
        }
    }

    /// Gives a target its one outcome.
    pub(super) fn end(
        &mut self,
        jid: Jid,
        index: Index,
        outcome: Outcome,
        report: Option<Report>,
        now: Duration,
    ) {
        for alarm in [Alarm::GiveUp, Alarm::Deadline, Alarm::Opens] {
            self.set_alarm(jid, index, alarm, None);
        }
        let Some(job) = self.jobs.get_mut(&jid) else { return };
        let target = &mut job.targets[index as usize];
        let agent = target.agent.clone();
        match target.state {
            State::Ended(_) => return,
            State::Sent(_) if job.spec.batch_wait.is_zero() => job.occupied -= 1,
            State::Sent(_) => {
                target.is_resting = true;
                self.alarms.extend([(now + job.spec.batch_wait, jid, index, Alarm::Rested)])
            }
            State::Ready | State::Parked => {}
        }
        target.state = State::Ended(outcome);
        job.count(index, outcome);
        job.wake_site(index);
        let durable = job.spec.is_durable();
        // Before anything else can start: this outcome may be the one that halts the job.
        let halts = job.must_halt();
        if halts {
            job.phase = Phase::Halted;
        }
        self.changes.push(Change::Ended {
            jid,
            agent: agent.clone(),
            outcome,
            report: report.clone(),
        });
        self.emit(
            durable,
            Effect::Tell(jid, Update::Ended { agent: agent.clone(), outcome, report }),
        );
        if let Some(presence) = self.agents.get_mut(&agent) {
            for open in [&mut presence.sent, &mut presence.parked, &mut presence.queued] {
                open.remove(&jid);
            }
            if presence.sent.is_empty() {
                self.busy.remove(&agent);
            }
        }
        if halts {
            self.changes.push(Change::Phase { jid, phase: Phase::Halted });
            self.end_unsent(jid, Outcome::Skipped, now);
        }
        self.pass_canaries(jid, now);
        self.close_site(jid, index, now);
        self.unpark(&agent, now);
    }

    pub(super) fn end_unsent(&mut self, jid: Jid, outcome: Outcome, now: Duration) {
        for index in 0..self.jobs.get(&jid).map_or(0, |job| job.targets.len()) {
            if matches!(self.jobs[&jid].targets[index].state, State::Ready | State::Parked) {
                self.end(jid, index as Index, outcome, None, now);
            }
        }
    }

    /// Starts what can start, and closes the job if every target has ended.
    pub(super) fn advance(&mut self, jid: Jid, now: Duration) {
        self.fill(jid, now);
        if self.jobs.get(&jid).is_some_and(|job| job.open == 0)
            && let Some(job) = self.jobs.remove(&jid)
        {
            self.with_sites.remove(&jid);
            self.open_targets -= job.targets.len();
            self.open_bytes -= job.spec.weight();
            if let Some(due) = job.pause_ends {
                self.alarms.remove(&(due, jid, 0, Alarm::PauseOver));
            }
            self.changes.push(Change::Finished { jid });
            self.emit(job.spec.is_durable(), Effect::Tell(jid, Update::Finished));
        }
    }
}
