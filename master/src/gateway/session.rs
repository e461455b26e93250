//! One agent's connection, and the closed set of messages that it may send.
//!
//! Whom a message is from is always the session's id, which its key has proved.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use pinch_brief::limits::BRIEF_BYTES;
use pinch_link::Peer;
use pinch_proto::fleet::{Hello, ToAgent, ToMaster};
use pinch_proto::keys::PublicKey;
use pinch_proto::limits::{
    ABOUT_BYTES, GRAINS_BYTES, LONGEST_HEARTBEAT, NOTE_BYTES, RETURN_STREAMS,
    UNPACKED_ARGUMENT_BYTES, WHOLE_RETURN_BYTES,
};
use pinch_proto::{
    AgentId, Bulk, Fault, Incoming, Lane, Message, Payload, Status, StreamId, Ticket, decode,
};
use pinch_value::Value;
use pinch_value::pack::unpack;

use super::attachments::Attachments;
use super::briefs::{Line, Told};
use super::greeter::Turn;
use super::intake::{self, Offer};
use super::pillar::Offered;
use super::ration::Ration;
use super::streams::{End, Streams};
use super::{Gateway, Wire, events, requests};
use crate::limits::{CLONE_PROBE, UNPACKED_GRAINS_BYTES, UNSTORED_RESULTS};
use crate::messages::{
    Caller, ConnectionId, FromAgent, JobResult, ToConnection, ToCoordinator, Volume,
};
use crate::runtime::Runtime;
use crate::store::{Body, Report, Token};

/// For a version, an outputter or a request's name.
const NAME_BYTES: usize = 64;
const PROBE_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Session {
    pub connection: ConnectionId,
    pub id: AgentId,
    pub wire: Rc<dyn Wire>,
    pub heartbeat: Duration,
    pub streams: RefCell<Streams>,
    pub attachments: RefCell<Attachments>,
    pub ration: Ration,
    /// Whether a return waits for `OfferAgain`. `None` if the agent is too old for that.
    pub has_put_off: Option<Cell<bool>>,
    pub results: RefCell<Line>,
    pub offered: Cell<Option<Box<Offered>>>,
    pub takes_jobs: bool,
    /// A request of a job that has a tree of its own says so.
    pub names_jobs: bool,
    /// Held until the coordinator has said what becomes of it.
    pub turn: Cell<Option<Box<Turn>>>,
    is_welcomed: Cell<bool>,
    /// Results that have come and not been answered with `Stored`.
    unstored: Cell<usize>,
    has_unstored_events: Cell<bool>,
    /// Returns that there was no room for, which the agent will report as damaged.
    unfitting: RefCell<Vec<Ticket>>,
}

impl Session {
    pub fn new(
        connection: ConnectionId,
        wire: Rc<dyn Wire>,
        hello: Hello,
        key: PublicKey,
        address: IpAddr,
        runtime: &Runtime,
    ) -> (Self, Caller) {
        let heartbeat = Duration::from_secs(hello.heartbeat_seconds.max(1).into());
        let (sent, received) = pinch_proto::handshake::bytes(&hello);
        let session = Self {
            connection,
            id: hello.id.clone(),
            wire,
            heartbeat: heartbeat.min(LONGEST_HEARTBEAT),
            streams: RefCell::default(),
            attachments: RefCell::default(),
            ration: Ration::new(Volume { sent, received }),
            has_put_off: hello
                .capabilities
                .has(pinch_proto::Capabilities::THRIFT)
                .then(Cell::default),
            results: RefCell::default(),
            offered: Cell::default(),
            takes_jobs: hello.instance.is_some(),
            names_jobs: hello.capabilities.has(pinch_proto::Capabilities::ROLLOUTS),
            turn: Cell::new(None),
            is_welcomed: Cell::new(false),
            unstored: Cell::new(0),
            has_unstored_events: Cell::new(false),
            unfitting: RefCell::default(),
        };
        let caller = Caller {
            id: hello.id,
            key,
            address: address.to_canonical(),
            instance: hello.instance,
            capabilities: hello.capabilities,
            token: (!hello.token.is_empty()).then(|| Token::hash(&hello.token)),
            version: hello.version.chars().take(NAME_BYTES).collect(),
            clock_skew: hello.clock_seconds.saturating_sub(runtime.unix_seconds()),
            grains_checksum: hello.grains_checksum,
        };
        (session, caller)
    }

    pub fn send(&self, message: &ToAgent) {
        self.wire.send(Lane::Urgent, Message::new(message));
    }

    pub fn obey(self: Rc<Self>, gateway: &Rc<Gateway>, order: ToConnection) {
        self.turn.take();
        match order {
            ToConnection::Welcome(welcome) => {
                self.is_welcomed.set(true);
                self.wire.admit();
                self.send(&ToAgent::Welcome(welcome));
            }
            ToConnection::Send { lane, message, payload } => {
                match message {
                    ToAgent::Stored { .. } => self.unstored.update(|count| count.saturating_sub(1)),
                    ToAgent::EventsStored => self.has_unstored_events.set(false),
                    _ => {}
                }
                let message = Message::new(&message);
                self.wire.send(lane, payload.into_iter().fold(message, Message::with));
            }
            ToConnection::Allow(allowance) => {
                self.ration.allow(allowance);
                self.streams.borrow().wake_all();
                if self.has_put_off.as_ref().is_some_and(Cell::take) {
                    self.send(&ToAgent::OfferAgain);
                }
            }
            ToConnection::Probe => gateway.runtime.spawn(self.probe(gateway.clone())),
            ToConnection::Refuse(reason) => {
                self.send(&ToAgent::Refuse { reason });
                self.wire.close("it is refused");
            }
            ToConnection::Close(reason) => self.wire.close(reason),
            ToConnection::Attachment(number, order) => {
                self.obey_for_attachment(gateway, number, order)
            }
        }
    }

    async fn probe(self: Rc<Self>, gateway: Rc<Gateway>) {
        let (runtime, asked) = (&gateway.runtime, gateway.runtime.now());
        let is_alive = || self.wire.last_heard() > asked;
        self.wire.ping();
        while self.wire.is_open() && !is_alive() && runtime.now() < asked + CLONE_PROBE {
            runtime.sleep(PROBE_INTERVAL).await;
        }
        gateway.tell(&self, FromAgent::Probed { is_alive: self.wire.is_open() && is_alive() });
    }

    /// The bytes that the coordinator has yet to hear of.
    pub fn used(&self) -> Option<(ConnectionId, Volume)> {
        Some(self.connection).zip(self.ration.report(self.wire.carried()))
    }

    pub fn has_no_room_for(&self, ticket: Ticket) {
        let mut unfitting = self.unfitting.borrow_mut();
        unfitting.insert(0, ticket);
        unfitting.truncate(RETURN_STREAMS);
    }

    /// Passes on a result that the agent keeps until it hears `Stored`.
    pub fn report(&self, gateway: &Gateway, mut result: JobResult) {
        self.unstored.update(|count| count + 1);
        if self.unstored.get() > UNSTORED_RESULTS {
            return self.wire.close("it sends results faster than they are stored");
        }
        if self.unfitting.borrow_mut().extract_if(.., |it| *it == result.ticket).count() > 0 {
            result.report.status.add_note("the master had no room for it");
        }
        gateway.tell(self, FromAgent::Result(result));
    }
}

/// Where a connection's driver puts what arrives, and takes bulk data to send.
pub struct Inlet {
    pub(super) gateway: Rc<Gateway>,
    pub(super) session: Rc<Session>,
}

fn within(bytes: usize, limit: usize) -> Result<(), Fault> {
    if bytes > limit { Err(Fault::Oversized { bytes, limit }) } else { Ok(()) }
}

fn check(status: &Status) -> Result<(), Fault> {
    within(status.note.len(), NOTE_BYTES).and(within(status.outputter.len(), NAME_BYTES))
}

fn whole(status: Status, body: &[u8]) -> Result<Report, Fault> {
    check(&status).and(within(body.len(), WHOLE_RETURN_BYTES))?;
    Ok(Report { status, body: Body::Inline(body.into()) })
}

/// Bad grains do not end the connection: the device would come back with the same ones, for ever.
fn grains(packed: &[u8]) -> Result<Payload, String> {
    within(packed.len(), GRAINS_BYTES).map_err(|fault| fault.to_string())?;
    match unpack(packed, UNPACKED_GRAINS_BYTES).map_err(|error| error.to_string())? {
        Value::Map(_) => Ok(packed.into()),
        other => Err(format!("they are {}", other.kind())),
    }
}

impl Inlet {
    /// The connection is over.
    pub fn end(self, reason: &io::Error) {
        let Self { gateway, session } = self;
        let level = match reason.kind() {
            io::ErrorKind::InvalidData if session.is_welcomed.get() => log::Level::Warn,
            _ if session.is_welcomed.get() && session.takes_jobs => log::Level::Info,
            _ => log::Level::Debug,
        };
        log::log!(level, "the connection of {} has ended: {reason}", session.id);
        session.turn.take();
        session.streams.borrow_mut().close_all();
        gateway.sessions.borrow_mut().remove(&session.connection.serial);
        (gateway.coordinator)(ToCoordinator::Used(session.used().into_iter().collect()));
        let silent_for = gateway.runtime.now().saturating_sub(session.wire.last_heard());
        gateway.tell(
            &session,
            FromAgent::Gone { silent_for, went_silent: session.wire.went_silent() },
        );
    }

    fn take(&self, message: ToMaster, payload: &[u8]) -> Result<(), Fault> {
        let Self { gateway, session } = self;
        let tell = |message| gateway.tell(session, message);
        match message {
            ToMaster::Grains => tell(FromAgent::Grains(grains(payload))),
            ToMaster::Request { stream, name, offset } => {
                within(name.len(), NAME_BYTES)?;
                let args = unpack(payload, UNPACKED_ARGUMENT_BYTES).ok().and_then(Value::into_map);
                let (args, stream) =
                    (args.ok_or(Fault::Malformed)?, session.open_stream(gateway, stream)?);
                gateway.runtime.spawn(requests::answer(
                    gateway.clone(),
                    stream,
                    name,
                    offset,
                    args,
                ));
            }
            ToMaster::Credit { stream, offset } => {
                session.streams.borrow_mut().credit(stream, offset);
                session.attachments.borrow_mut().credit(stream, offset);
            }
            ToMaster::Reset { stream } => session.streams.borrow_mut().close(stream),
            ToMaster::End { stream, length, checksum, status } => {
                check(&status)?;
                session.streams.borrow_mut().end(stream, End { length, checksum, status });
            }
            ToMaster::Events { run } => {
                if session.has_unstored_events.replace(true) {
                    return Err(Fault::Unexpected("events before the last ones were stored"));
                }
                let events = events::batch(&session.id, payload, gateway.runtime.unix_micros())?;
                tell(FromAgent::Events { run, events });
            }
            _ if !session.takes_jobs => {
                return Err(Fault::Unexpected("a message that a visitor may not send"));
            }
            ToMaster::Detach { stream, refusal } => session.detached(gateway, stream, refusal),
            ToMaster::Accepted { jid, journalled } => tell(FromAgent::Accepted { jid, journalled }),
            ToMaster::Later { jid, seconds } => {
                tell(FromAgent::Later { jid, wait: Duration::from_secs(seconds.into()) })
            }
            ToMaster::Answer { jid, retcode } => tell(FromAgent::Answered {
                jid,
                report: whole(Status::returned(retcode), payload)?,
            }),
            ToMaster::Result { ticket, durable, about, status } => {
                within(about.len(), ABOUT_BYTES)?;
                let report = whole(status, payload)?;
                let result = JobResult { ticket, durable, about, report };
                session.take_result(gateway, result, Told::Whole);
            }
            ToMaster::Brief { ticket, durable, about, status, base } => {
                check(&status).and(within(about.len(), ABOUT_BYTES))?;
                within(payload.len(), BRIEF_BYTES)?;
                let report = Report { status, body: Body::Inline(payload.into()) };
                let result = JobResult { ticket, durable, about, report };
                session.take_result(gateway, result, Told::Brief { base });
            }
            ToMaster::Offer { stream, ticket, attempt, durable, about } => {
                within(about.len(), ABOUT_BYTES)?;
                let (stream, offer) = (
                    session.open_stream(gateway, stream)?,
                    Offer { ticket, attempt, durable, about },
                );
                gateway.runtime.spawn(intake::receive(gateway.clone(), stream, offer));
            }
        }
        Ok(())
    }
}

impl Peer for Inlet {
    fn receive(&mut self, incoming: Incoming<'_>) -> Result<(), Fault> {
        match incoming {
            _ if !self.session.is_welcomed.get() => {
                Err(Fault::Unexpected("a message before its welcome"))
            }
            Incoming::Data(stream, bytes)
                if self.session.attachment_data(&self.gateway, stream, bytes)? =>
            {
                Ok(())
            }
            Incoming::Data(stream, bytes) => self.session.streams.borrow_mut().data(stream, bytes),
            Incoming::Message(bytes) => {
                decode(bytes).and_then(|(body, payload)| self.take(body, payload))
            }
        }
    }
}

impl Bulk for Inlet {
    fn fill(&mut self, room: &mut [u8]) -> Option<(StreamId, usize)> {
        self.session.fill(&self.gateway, room)
    }

    fn is_interactive(&self) -> bool {
        self.session.attachments.borrow().has_terminal()
    }
}
