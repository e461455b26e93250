//! Stands between a gateway and one coordinator after another, so that agents notice no change.
//!
//! An agent repeats what is unanswered only on a new connection. So the relay keeps what each
//! connection still waits for: its results, its batch of events and its questions. It announces the
//! connections to each new coordinator, and repeats those things once that has welcomed them. All
//! are safe to repeat, since an agent would do the same. The gateway's bounds on one connection
//! bound them. Whatever else is lost, the coordinator asks for when it finds the agent present.
//!
//! A new coordinator may start a job that the agent is still answering the last one about. That
//! start is dropped, or "it has not run" could end a job that then runs.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use async_channel::Sender;
use pinch_proto::fleet::{ToAgent, Welcome};
use pinch_proto::{Epoch, Jid, Payload, Ticket};

use super::Up;
use crate::limits::{KEPT_GRAINS_BYTES, UNSTORED_RESULTS};
use crate::messages::{
    Answer, Caller, ConnectionId, Earlier, FromAgent, FromAttachment, JobResult, Post, Reached,
    ToAttachment, ToConnection, ToCoordinator, ToGateway, Volume,
};

struct Held {
    caller: Caller,
    connected: Duration,
    reached: Reached,
    /// The epoch that the agent works under, and a checksum of the keys that it has been told.
    told: Option<(Epoch, u32)>,
    /// By the coordinator that there now is.
    is_welcomed: bool,
    is_closing: bool,
    /// In the order they came.
    unanswered: Vec<FromAgent>,
    /// Jobs that the agent has been sent or asked about, and has said nothing of since. Oldest first.
    owed: Vec<Jid>,
    /// Each shell session's stream: the coordinator's number for it, and the gateway's.
    attachments: Vec<(u64, u64)>,
    /// What it has carried while there was no coordinator to tell. Transfers go on without one.
    uncounted: Volume,
}

/// The way to the coordinator, and the number that it knows this gateway by.
struct Uplink {
    out: Sender<Up>,
    number: u16,
}

impl Uplink {
    fn id(&self, serial: u64) -> ConnectionId {
        ConnectionId { gateway: self.number, serial }
    }

    fn send(&self, message: ToCoordinator) {
        let _ = self.out.try_send(Up::Gateway(message));
    }

    fn pass(&self, serial: u64, message: FromAgent) {
        self.send(ToCoordinator::From(self.id(serial), message));
    }
}

pub(super) struct Relay {
    /// It must not call back into the relay.
    gateway: Post<ToGateway>,
    uplink: Option<Uplink>,
    connections: BTreeMap<u64, Held>,
    /// The connection of each question that has no answer yet.
    askers: BTreeMap<u64, u64>,
    /// The latest grains to pass, which a coordinator may not have lived to store. Newest last.
    grains: VecDeque<(u64, Payload)>,
    grains_bytes: usize,
    /// Each coordinator counts its attachments from 0, so the gateway is given these instead.
    next_attachment: u64,
    /// Why new connections are closed, if they are.
    pub turns_away: Option<&'static str>,
}

fn local(serial: u64) -> ConnectionId {
    ConnectionId { gateway: 0, serial }
}

/// The job that this order starts, if it does.
fn started_by(order: &ToConnection) -> Option<Jid> {
    use ToAgent::{Start, StartInWindow, StartQueued};
    match order {
        ToConnection::Send {
            message: Start(start) | StartQueued(start) | StartInWindow { start, .. },
            ..
        } => Some(start.jid),
        _ => None,
    }
}

/// The job that this message is the agent's word on, if it is.
fn answered_by(message: &FromAgent) -> Option<Jid> {
    use FromAgent::{Accepted, Answered, Later};
    match message {
        Accepted { jid, .. } | Later { jid, .. } | Answered { jid, .. } => Some(*jid),
        FromAgent::Result(JobResult { ticket: Ticket::Issued(_, jid), .. }) => Some(*jid),
        _ => None,
    }
}

fn news_of_keys(Welcome { keys, retired, .. }: &Welcome) -> u32 {
    let mut retired: Vec<_> = retired.iter().map(|it| it.0).collect();
    retired.sort_unstable();
    crc32fast::hash(&keys.iter().map(|it| it.0).chain(retired).flatten().collect::<Vec<_>>())
}

impl Relay {
    pub fn new(gateway: Post<ToGateway>) -> Self {
        Self {
            gateway,
            uplink: None,
            connections: BTreeMap::new(),
            askers: BTreeMap::new(),
            grains: VecDeque::new(),
            grains_bytes: 0,
            next_attachment: 0,
            turns_away: None,
        }
    }

    /// Announces every connection to a new coordinator.
    pub fn attach(&mut self, out: Sender<Up>, number: u16, now: Duration) {
        self.detach();
        let uplink = self.uplink.insert(Uplink { out, number });
        let mut used = Vec::new();
        for (serial, held) in self.connections.iter_mut().filter(|(_, held)| !held.is_closing) {
            let earlier =
                Earlier { age: now.saturating_sub(held.connected), reached: held.reached };
            let caller = Box::new(held.caller.clone());
            uplink.send(ToCoordinator::Announced(uplink.id(*serial), caller, earlier));
            if held.uncounted.total() > 0 {
                used.push((uplink.id(*serial), std::mem::take(&mut held.uncounted)));
            }
        }
        let _ = uplink.out.try_send(Up::Announced);
        if !used.is_empty() {
            uplink.send(ToCoordinator::Used(used));
        }
    }

    /// The coordinator is gone. Shell sessions lose their streams, and their clients resume them.
    pub fn detach(&mut self) {
        if self.uplink.take().is_none() {
            return;
        }
        for (serial, held) in &mut self.connections {
            held.is_welcomed = false;
            for (_, own) in std::mem::take(&mut held.attachments) {
                let order = ToConnection::Attachment(own, ToAttachment::Close);
                (self.gateway)(ToGateway::To(local(*serial), order));
            }
        }
    }

    /// Closes up to `most` connections, so that their agents go to another master.
    pub fn shed(&mut self, most: usize, reason: &'static str) {
        let open = self.connections.iter_mut().filter(|(_, held)| !held.is_closing);
        for (serial, held) in open.take(most) {
            held.is_closing = true;
            (self.gateway)(ToGateway::To(local(*serial), ToConnection::Close(reason)));
        }
    }

    /// Takes what the gateway has to say to the coordinator.
    pub fn send_up(&mut self, mut message: ToCoordinator, now: Duration) {
        match message {
            ToCoordinator::Connected(id, caller) => self.connect(id.serial, caller, now),
            ToCoordinator::From(id, message) => self.take(id.serial, message),
            ToCoordinator::Used(used) if self.uplink.is_none() => {
                for (id, volume) in used {
                    if let Some(held) = self.connections.get_mut(&id.serial) {
                        held.uncounted = held.uncounted + volume;
                    }
                }
            }
            _ => {
                if let Some(uplink) = &self.uplink {
                    message.renumber(uplink.number);
                    uplink.send(message);
                }
            }
        }
    }

    fn connect(&mut self, serial: u64, caller: Box<Caller>, now: Duration) {
        if let Some(reason) = self.turns_away {
            return (self.gateway)(ToGateway::To(local(serial), ToConnection::Close(reason)));
        }
        let held = Held {
            caller: (*caller).clone(),
            connected: now,
            reached: Reached::Nothing,
            told: None,
            is_welcomed: false,
            is_closing: false,
            unanswered: Vec::new(),
            owed: Vec::new(),
            attachments: Vec::new(),
            uncounted: Volume::default(),
        };
        self.connections.insert(serial, held);
        if let Some(uplink) = &self.uplink {
            uplink.send(ToCoordinator::Connected(uplink.id(serial), caller));
        }
    }

    fn take(&mut self, serial: u64, mut message: FromAgent) {
        let Some(held) = self.connections.get_mut(&serial) else { return self.give_up(&message) };
        let mut may_pass = held.is_welcomed;
        if let Some(jid) = answered_by(&message) {
            held.owed.retain(|it| *it != jid);
            held.owed.shrink_to_fit();
        }
        match &mut message {
            FromAgent::Gone { .. } => {
                let unanswered = self.connections.remove(&serial).map(|held| held.unanswered);
                unanswered.iter().flatten().for_each(|it| self.give_up(it));
                may_pass = true;
            }
            FromAgent::Grains(grains) => {
                held.reached = Reached::Present;
                // Those that cannot be used are not kept, and nothing depends on them.
                if let Ok(grains) = grains {
                    held.caller.grains_checksum = crc32fast::hash(grains);
                    self.keep_grains(serial, grains.clone());
                }
            }
            FromAgent::Attachment(number, news) => {
                let Some(at) = held.attachments.iter().position(|it| it.1 == *number) else {
                    return;
                };
                *number = held.attachments[at].0;
                if matches!(news, FromAttachment::Closed { .. }) {
                    held.attachments.swap_remove(at);
                }
            }
            FromAgent::Ask(number, _) => {
                self.askers.insert(*number, serial);
                held.unanswered.push(message.clone());
            }
            FromAgent::Result(_) | FromAgent::Events { .. } => {
                held.unanswered.push(message.clone())
            }
            _ => {}
        }
        if let Some(uplink) = self.uplink.as_ref().filter(|_| may_pass) {
            uplink.pass(serial, message);
        }
    }

    /// A question is answered whatever becomes of its connection.
    fn give_up(&mut self, message: &FromAgent) {
        if let FromAgent::Ask(number, _) = message {
            self.askers.remove(number);
            let answer = Answer::Failed("its connection has ended".into());
            (self.gateway)(ToGateway::Answer(*number, answer));
        }
    }

    fn keep_grains(&mut self, serial: u64, grains: Payload) {
        self.grains_bytes += grains.len();
        self.grains.push_back((serial, grains));
        while self.grains_bytes > KEPT_GRAINS_BYTES
            && let Some((_, oldest)) = self.grains.pop_front()
        {
            self.grains_bytes -= oldest.len();
        }
    }

    /// Takes what the attached coordinator has to say to the gateway.
    pub fn send_down(&mut self, message: ToGateway) {
        match message {
            ToGateway::To(id, order) => {
                if let Some(order) = self.note(id.serial, order) {
                    (self.gateway)(ToGateway::To(local(id.serial), order));
                }
            }
            ToGateway::ToMany(mut ids, order) => match started_by(&order) {
                Some(jid) => {
                    ids.retain(|id| {
                        self.connections.get_mut(&id.serial).is_some_and(|held| held.owe(jid))
                    });
                    (self.gateway)(ToGateway::ToMany(ids, order));
                }
                None => {
                    ids.into_iter().for_each(|id| self.send_down(ToGateway::To(id, order.clone())))
                }
            },
            ToGateway::Answer(number, answer) => {
                let serial = self.askers.remove(&number);
                if let Some(held) = serial.and_then(|it| self.connections.get_mut(&it)) {
                    held.settle(|it| matches!(it, FromAgent::Ask(asked, _) if *asked == number));
                    (self.gateway)(ToGateway::Answer(number, answer));
                }
            }
            other => (self.gateway)(other),
        }
    }

    /// Gives what the gateway is to do for this order, if anything.
    fn note(&mut self, serial: u64, mut order: ToConnection) -> Option<ToConnection> {
        let held = self.connections.get_mut(&serial)?;
        if let Some(jid) = started_by(&order) {
            return held.owe(jid).then_some(order);
        }
        match &mut order {
            ToConnection::Send { message: ToAgent::Ask { jid }, .. } => _ = held.owe(*jid),
            ToConnection::Welcome(welcome) => return self.welcome(serial, welcome.clone()),
            ToConnection::Send { message: ToAgent::Stored { ticket }, .. } => {
                held.settle(|it| matches!(it, FromAgent::Result(it) if it.ticket == *ticket));
            }
            ToConnection::Send { message: ToAgent::EventsStored, .. } => {
                held.settle(|it| matches!(it, FromAgent::Events { .. }));
            }
            ToConnection::Send { message: ToAgent::Wait, .. } => match held.reached {
                Reached::Nothing => held.reached = Reached::Waiting,
                Reached::Waiting => return None,
                Reached::Welcomed | Reached::Present => {
                    return held.close("its key is no longer accepted");
                }
            },
            ToConnection::Refuse(_) | ToConnection::Close(_) => held.is_closing = true,
            ToConnection::Attachment(number, order) => {
                if matches!(order, ToAttachment::Open { .. }) {
                    self.next_attachment += 1;
                    held.attachments.push((*number, self.next_attachment));
                }
                let at = held.attachments.iter().position(|it| it.0 == *number)?;
                *number = held.attachments[at].1;
                if matches!(order, ToAttachment::Close) {
                    held.attachments.swap_remove(at);
                }
            }
            _ => {}
        }
        Some(order)
    }

    /// An agent takes only news of keys from a second welcome, so it gets one only for those.
    fn welcome(&mut self, serial: u64, welcome: Welcome) -> Option<ToConnection> {
        let (held, uplink) = (self.connections.get_mut(&serial)?, self.uplink.as_ref()?);
        let news = (welcome.epoch, news_of_keys(&welcome));
        let (told, was_welcomed) = (held.told.replace(news), held.is_welcomed);
        held.is_welcomed = true;
        match told {
            None if welcome.wants_grains => held.reached = Reached::Welcomed,
            None => held.reached = Reached::Present,
            Some((epoch, _)) if epoch != welcome.epoch => {
                return held.close("the cluster has another store");
            }
            Some(_) if welcome.wants_grains && held.reached == Reached::Present => {
                let Some((_, grains)) = self.grains.iter().rfind(|it| it.0 == serial) else {
                    return held.close("the coordinator needs its grains");
                };
                uplink.pass(serial, FromAgent::Grains(Ok(grains.clone())));
            }
            Some(_) => {}
        }
        if !was_welcomed {
            held.unanswered.iter().for_each(|message| uplink.pass(serial, message.clone()));
        }
        (told != Some(news)).then_some(ToConnection::Welcome(welcome))
    }
}

impl Held {
    /// Notes that the agent is told of a job. False if its word on that is on its way already.
    fn owe(&mut self, jid: Jid) -> bool {
        let is_new = !self.owed.contains(&jid)
            && !self.unanswered.iter().any(|it| answered_by(it) == Some(jid));
        if is_new {
            // No agent has this many jobs. The gateway answers a few results itself, and those stay.
            self.owed.drain(..usize::from(self.owed.len() == UNSTORED_RESULTS));
            self.owed.push(jid);
        }
        is_new
    }

    /// Forgets the oldest message that has now been answered.
    fn settle(&mut self, is_answered: impl Fn(&FromAgent) -> bool) {
        if let Some(at) = self.unanswered.iter().position(is_answered) {
            self.unanswered.remove(at);
        }
        if self.unanswered.is_empty() {
            self.unanswered = Vec::new();
        }
    }

    fn close(&mut self, reason: &'static str) -> Option<ToConnection> {
        self.is_closing = true;
        Some(ToConnection::Close(reason))
    }
}

#[cfg(test)]
mod tests;
