//! What agents do: come, go, accept jobs and report on them.

use std::time::Duration;

use pinch_proto::fleet::ToAgent;
use pinch_proto::{AgentId, Ending, InstanceId, Jid, Outcome, Ticket};

use super::job::{Alarm, Index, Presence};
use super::{Effect, Jobs, Update};
use crate::messages::JobResult;
use crate::store::{Change, Report, State};

impl Presence {
    fn waited_for(&self) -> Vec<(Jid, Index)> {
        self.sent.iter().chain(&self.parked).map(|(jid, index)| (*jid, *index)).collect()
    }
}

impl Jobs {
    pub fn is_online(&self, agent: &AgentId) -> bool {
        self.instance_of(agent).is_some()
    }

    /// A job that is submitted before `until` waits for this agent as for one that has just left.
    pub fn expect(&mut self, agent: &AgentId, until: Duration) {
        self.agents.entry(agent.clone()).or_default().expected_until = until;
    }

    pub(super) fn is_expected(&self, agent: &AgentId, now: Duration) -> bool {
        self.agents.get(agent).is_some_and(|presence| now < presence.expected_until)
    }

    fn instance_of(&self, agent: &AgentId) -> Option<InstanceId> {
        self.agents.get(agent)?.instance
    }

    pub fn busy_count(&self) -> usize {
        self.busy.len()
    }

    /// Agents that owe an answer, each with since when and with how long it may be silent.
    pub fn busy_agents(&self) -> impl Iterator<Item = (&AgentId, Duration, Duration)> {
        self.busy.iter().filter_map(|(agent, since)| {
            let jobs = self.agents.get(agent)?.sent.keys().filter_map(|jid| self.jobs.get(jid));
            Some((agent, *since, jobs.map(|job| job.spec.timeout).min()?))
        })
    }

    /// The queued jobs that an agent has not finished.
    pub fn queued_for(&self, agent: &AgentId) -> impl Iterator<Item = Jid> {
        self.agents.get(agent).into_iter().flat_map(|presence| presence.queued.keys().copied())
    }

    pub fn agent_up(&mut self, agent: &AgentId, instance: InstanceId, now: Duration) {
        // What has run out must not be sent.
        self.tick(now);
        self.note_at_sites(agent);
        let presence = self.agents.entry(agent.clone()).or_default();
        (presence.instance, presence.expected_until) = (Some(instance), Duration::ZERO);
        for (jid, index) in presence.waited_for() {
            self.set_alarm(jid, index, Alarm::GiveUp, None);
            self.remind(jid, index, self.job(jid).is_some_and(|job| job.is_stale(now)));
        }
        self.unpark(agent, now);
    }

    /// The agent's connection has ended. Nothing has been heard from it `since`.
    pub fn agent_down(&mut self, agent: &AgentId, since: Duration) {
        self.note_at_sites(agent);
        let Some(presence) = self.agents.get_mut(agent) else { return };
        presence.instance = None;
        let since = self.busy.get(agent).map_or(since, |busy| since.max(*busy));
        for (jid, index) in presence.waited_for() {
            self.await_agent(jid, index, since);
        }
    }

    /// The agent's key is gone, and whoever takes its id next must not get its jobs.
    pub fn forget_agent(&mut self, agent: &AgentId, now: Duration) {
        self.note_at_sites(agent);
        self.agents.remove(agent);
        self.busy.remove(agent);
        // A target that waits for its turn in a rollout is known to its job alone.
        let targets = self.jobs.iter().filter_map(|(jid, job)| {
            let index = job.index_of(agent)?;
            Some((*jid, index, job.targets[index as usize].state))
        });
        for (jid, index, state) in targets.collect::<Vec<_>>() {
            let was_sent = matches!(state, State::Sent(_));
            let outcome = if was_sent { Outcome::Lost } else { Outcome::Cancelled };
            self.end(jid, index, outcome, None, now);
            self.advance(jid, now);
        }
    }

    pub fn accepted(&mut self, agent: &AgentId, jid: Jid, journalled: bool) {
        let Some(instance) = self.instance_of(agent) else { return };
        let send =
            |message| Effect::Send { agent: agent.clone(), instance, message, payload: None };
        let job = self.jobs.get_mut(&jid);
        let has_hours = job.as_ref().is_some_and(|job| job.spec.hours.is_some());
        let target =
            job.and_then(|job| job.index_of(agent).map(|at| &mut job.targets[at as usize]));
        match target.map(|target| &mut target.state) {
            Some(State::Sent(sent)) => {
                sent.accepted = true;
                let proceeds = !journalled && sent.stop.is_none();
                self.changes.push(Change::Accepted { jid, agent: agent.clone() });
                if has_hours {
                    self.emit(false, Effect::Tell(jid, Update::Started(agent.clone())));
                }
                // With no journal on the device, only this record stands in the way of a second run.
                if proceeds {
                    self.emit(true, send(ToAgent::Proceed { jid }));
                }
            }
            _ if !journalled => self.emit(false, send(ToAgent::Stop { jid })),
            _ => {}
        }
    }

    /// The agent's job is about to take it away. It is not lost before `time` has passed.
    pub fn allow_absence(&mut self, agent: &AgentId, jid: Jid, time: Duration, now: Duration) {
        let Some(job) = self.jobs.get_mut(&jid) else { return };
        let Some(index) = job.index_of(agent) else { return };
        let target = &mut job.targets[index as usize];
        target.absent_until = now + time;
        if matches!(target.state, State::Sent(_)) && !self.is_online(agent) {
            self.await_agent(jid, index, now);
        }
    }

    /// The jobs that an agent has been sent and has not answered.
    pub fn sent_to(&self, agent: &AgentId) -> Vec<Ticket> {
        let sent = self.agents.get(agent).into_iter().flat_map(|presence| presence.sent.keys());
        sent.map(|jid| Ticket::Issued(self.epoch, *jid)).collect()
    }

    /// The target's return will not come for a long time. It counts as lost until it does.
    pub fn stop_waiting(&mut self, agent: &AgentId, ticket: Ticket, now: Duration) {
        if let Some((jid, index)) = self.open_target(agent, ticket) {
            self.end(jid, index, Outcome::Lost, None, now);
            self.advance(jid, now);
        }
    }

    /// Whether a result under this ticket would end an open target.
    pub fn awaits(&self, agent: &AgentId, ticket: Ticket) -> Option<Jid> {
        self.open_target(agent, ticket).map(|(jid, _)| jid)
    }

    /// A target that has not been sent counts too: a restored store is behind its agents.
    fn open_target(&self, agent: &AgentId, ticket: Ticket) -> Option<(Jid, Index)> {
        let Ticket::Issued(epoch, jid) = ticket else { return None };
        let job = self.jobs.get(&jid).filter(|_| epoch == self.epoch)?;
        let index = job.index_of(agent)?;
        (!matches!(job.targets[index as usize].state, State::Ended(_))).then_some((jid, index))
    }

    /// Takes the return of an instant function, which its agent does not keep.
    pub fn answered(&mut self, agent: &AgentId, jid: Jid, report: Report, now: Duration) {
        if let Some((jid, index)) = self.open_target(agent, Ticket::Issued(self.epoch, jid)) {
            self.end(jid, index, report.outcome(), Some(report), now);
            self.advance(jid, now);
        }
    }

    /// Takes a result. The agent is told that it may let go at once or, if the result is `durable`,
    /// when it is.
    pub fn reported(
        &mut self,
        agent: &AgentId,
        instance: InstanceId,
        result: JobResult,
        now: Duration,
    ) {
        let JobResult { ticket, durable, about, report } = result;
        if let Some((jid, index)) = self.open_target(agent, ticket) {
            let job = self.jobs.get_mut(&jid).expect("the target is open");
            let state = job.targets[index as usize].state;
            job.started += u32::from(!matches!(state, State::Sent(_)));
            self.end(jid, index, judge(&report, state), Some(report), now);
            self.advance(jid, now);
        } else {
            let (agent, spare) = (agent.clone(), self.next_jid());
            self.changes.push(Change::Unawaited { agent, ticket, spare, about, report });
        }
        let (agent, message) = (agent.clone(), ToAgent::Stored { ticket });
        self.emit(durable, Effect::Send { agent, instance, message, payload: None });
    }
}

fn judge(report: &Report, state: State) -> Outcome {
    match (state, report.status.ending) {
        (State::Sent(sent), Ending::Stopped | Ending::Refused) => {
            sent.stop.unwrap_or(Outcome::Failed)
        }
        _ => report.outcome(),
    }
}
