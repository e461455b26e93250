//! What gateways say of their agents.

use std::rc::Rc;
use std::time::Duration;

use pinch_proto::fleet::ToAgent;
use pinch_proto::{AgentId, Payload, Ticket};
use pinch_value::pack::pack;
use pinch_value::{Map, Value};

use super::Agents;
use crate::fleet::Connection;
use crate::limits::LONGEST_ABSENCE;
use crate::messages::{
    Answer, Caller, ConnectionId, Earlier, Facts, FromAgent, Question, Reached, ToConnection,
    ToCoordinator, ToGateway,
};
use crate::store::Write;

impl Agents {
    pub fn receive(self: &Rc<Self>, message: ToCoordinator) {
        match message {
            ToCoordinator::Connected(id, caller) => {
                let earlier = Earlier { age: Duration::ZERO, reached: Reached::Nothing };
                self.connect(id, *caller, earlier);
            }
            ToCoordinator::Announced(id, caller, earlier) => self.connect(id, *caller, earlier),
            ToCoordinator::Heard(heard) => {
                heard.into_iter().for_each(|(id, ago)| self.heard(id, ago))
            }
            ToCoordinator::Used(used) => self.count(used),
            ToCoordinator::From(id, FromAgent::Gone { silent_for, went_silent }) => {
                self.heard(id, silent_for);
                if let Some(connection) = { self.connections.borrow_mut().remove(&id) } {
                    let unheard = if went_silent { silent_for } else { Duration::ZERO };
                    self.depart(&connection, unheard, None);
                }
            }
            ToCoordinator::From(id, message) => {
                // What has crossed with the order to close is dropped. The agent keeps what matters.
                let connection = self.connections.borrow().get(&id).cloned();
                match (connection.filter(|connection| connection.is_welcomed()), message) {
                    (Some(connection), message) => self.take(connection, message),
                    (None, FromAgent::Ask(number, _)) => {
                        let answer = Answer::Failed("its connection has ended".into());
                        self.gateways.post(id.gateway, ToGateway::Answer(number, answer));
                    }
                    (None, _) => {}
                }
            }
        }
    }

    fn connect(self: &Rc<Self>, id: ConnectionId, caller: Caller, earlier: Earlier) {
        let connection = Rc::new(Connection::new(id, caller, earlier, &self.runtime));
        self.connections.borrow_mut().insert(id, connection.clone());
        self.runtime.spawn(self.clone().consider(connection, None));
    }

    fn heard(&self, id: ConnectionId, ago: Duration) {
        if let Some(connection) = self.connections.borrow().get(&id) {
            connection
                .last_heard
                .set(self.runtime.unix_time().saturating_sub(ago).as_secs() as i64);
        }
    }

    /// An agent's results may overtake its grains, so it need not be present yet.
    fn take(self: &Rc<Self>, connection: Rc<Connection>, message: FromAgent) {
        let (agent, jobs, agents) = (&connection.caller.id, &self.jobs, self.clone());
        match message {
            FromAgent::Gone { .. } => {}
            FromAgent::Probed { is_alive } => {
                connection.probes.take().iter().for_each(|asker| _ = asker.try_send(is_alive));
            }
            FromAgent::Grains(grains) => {
                self.take_grains(agent, grains);
                self.arrive(&connection, true, None);
            }
            FromAgent::Accepted { jid, journalled } => {
                jobs.change(|machine, _| machine.accepted(agent, jid, journalled));
            }
            FromAgent::Later { jid, wait } => {
                jobs.change(|machine, now| machine.put_off(agent, jid, wait, now));
            }
            FromAgent::Answered { jid, report } => {
                jobs.change(|machine, now| machine.answered(agent, jid, report, now));
            }
            FromAgent::Result(result) => {
                if let Some(instance) = connection.caller.instance {
                    jobs.change(|machine, now| machine.reported(agent, instance, result, now));
                }
            }
            FromAgent::Progress { ticket, blob, length } => {
                if let Some(jid) = jobs.machine().awaits(agent, ticket) {
                    jobs.watchers.output(jid, agent, &blob, length);
                }
            }
            FromAgent::Attachment(number, news) => {
                self.attachments.take(connection.id, number, news)
            }
            FromAgent::Rendered(secret) => {
                connection.credentials.borrow_mut().retain(|it| (**it).as_ref() != secret);
            }
            FromAgent::Waits(wait) => self.explain(agent, wait),
            FromAgent::Notice { ticket, text } => jobs.watchers.notice(ticket, text),
            FromAgent::Events { run, events } => self.runtime.spawn(async move {
                let (agent, is_waiting) = (&connection.caller.id, || connection.is_welcomed());
                if agents.events.take_batch(agent, run, events, is_waiting).await {
                    agents.gateways.send(connection.id, ToAgent::EventsStored);
                } else {
                    let order = ToConnection::Close("its events cannot be stored");
                    agents.turn_away(&connection, order, None);
                }
            }),
            FromAgent::Ask(number, question) => self.runtime.spawn(async move {
                let answer = agents.answer(&connection, question).await;
                let answer = ToGateway::Answer(number, answer.unwrap_or_else(Answer::Failed));
                agents.gateways.post(connection.id.gateway, answer);
            }),
        }
    }

    fn take_grains(&self, id: &AgentId, grains: Result<Payload, String>) {
        let mut directory = self.fleet.directory_mut();
        directory.note_new_grains(id);
        let Some(known) = directory.agents.get_mut(id).map(|agent| &mut agent.record.grains) else {
            return;
        };
        match grains {
            Ok(grains) => *known = grains,
            Err(reason) => {
                log::error!(
                    "the grains of {id} are not used, and it keeps any that it had: {reason}"
                );
                if known.is_empty() {
                    *known = pack(&Map::new().into()).unwrap_or_default().into();
                }
            }
        }
    }

    async fn answer(&self, connection: &Connection, question: Question) -> Result<Answer, String> {
        let agent = &connection.caller.id;
        match question {
            Question::Offer(ticket) => self.weigh_offer(agent, ticket).await,
            Question::Facts(asker) => {
                let tree = self.jobs.tree_for(agent, asker)?;
                Ok(Answer::Facts(Facts { tree, ..self.fleet.facts(agent.as_str()) }))
            }
            Question::Credential => {
                let credential = self.fleet.pillar_credential().await;
                let credential = credential.ok_or("the master is starting")?;
                let secret = (*credential).as_ref().into();
                connection.credentials.borrow_mut().push(credential);
                Ok(Answer::Credential(secret))
            }
            Question::Tree(asker) => self.jobs.tree_for(agent, asker).map(Answer::Tree),
            Question::Return(ticket) => {
                Ok(Answer::Return(self.store.return_of(agent.clone(), ticket).await?))
            }
            Question::Request { name, args } => {
                self.serve(agent, &name, args).await.map(Answer::Value)
            }
        }
    }

    async fn weigh_offer(&self, agent: &AgentId, ticket: Ticket) -> Result<Answer, String> {
        let is_awaited = self.jobs.machine().awaits(agent, ticket).is_some();
        if !is_awaited && self.store.has_return(agent.clone(), ticket).await? {
            return Ok(Answer::AlreadyStored);
        }
        Ok(Answer::Wanted { is_watched: self.jobs.watchers.is_watched(ticket) })
    }

    async fn serve(&self, agent: &AgentId, name: &str, args: Map) -> Result<Value, String> {
        match name {
            "event.send" => self.events.take_one(agent, args).await.map(|()| true.into()),
            "job.absence" => {
                self.allow_absence(agent, &args).await;
                Ok(Value::Null)
            }
            "peer.open" | "peer.call" => {
                self.serve_peer.get().ok_or("the master is starting")?(
                    agent.clone(),
                    name.into(),
                    args,
                )
                .await
            }
            "mine.set" | "mine.get" | "mine.delete" => {
                self.fleet.serve_mine(agent, name, args).await
            }
            _ => Err(format!("this master does not know the request {name}")),
        }
    }

    /// A store that is in trouble must not keep a device from rebooting: memory then has to do.
    async fn allow_absence(&self, agent: &AgentId, args: &Map) {
        let Some(jid) = args.str("jid").and_then(|jid| jid.parse().ok()) else { return };
        let seconds = args.get("seconds").and_then(Value::as_int).unwrap_or_default();
        let time = Duration::from_secs(seconds.max(0) as u64).min(LONGEST_ABSENCE);
        self.jobs.change(|machine, now| machine.allow_absence(agent, jid, time, now));
        let write = Write::Absence { jid, agent: agent.clone(), time };
        if let Err(error) = self.store.try_write([write]).await {
            log::warn!("job {jid}: a restart would cut short the wait for its device: {error}");
        }
    }
}
