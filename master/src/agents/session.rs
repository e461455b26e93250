//! One agent's connection, and the closed set of messages that it may send.
//!
//! Whom a message is from is always the session's id, which its key has proved.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use pinch_link::tcp::Socket;
use pinch_link::{Connection, Peer};
use pinch_proto::fleet::{Hello, ToAgent, ToMaster};
use pinch_proto::keys::PublicKey;
use pinch_proto::limits::{
    ABOUT_BYTES, GRAINS_BYTES, LONGEST_HEARTBEAT, NOTE_BYTES, UNPACKED_ARGUMENT_BYTES,
    WHOLE_RETURN_BYTES,
};
use pinch_proto::{
    AgentId, Bulk, Fault, Incoming, InstanceId, Lane, Link, Message, Status, StreamId, decode,
};
use pinch_roots::Digest;
use pinch_value::pack::unpack;

use super::intake::{self, Offer};
use super::streams::{End, Streams};
use super::{admission, requests};
use crate::daemon::{Master, unix_seconds};
use crate::jobs::{Body, JobResult, Report};
use crate::limits::UNSTORED_RESULTS;
use crate::store::Token;

/// For a version, an outputter or a request's name.
const NAME_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    New,
    /// Its key is pending.
    Waiting,
    /// It may make requests. An agent stays here until its grains are in, and a visitor for good.
    Welcomed,
    Present,
    Gone,
}

pub struct Session {
    pub id: AgentId,
    pub address: IpAddr,
    pub connection: Connection,
    pub instance: Option<InstanceId>,
    pub(super) key: PublicKey,
    /// The hash of its enrolment token, until that has been looked at.
    pub(super) token: Cell<Option<Digest>>,
    pub(super) heartbeat: Duration,
    pub(super) version: String,
    pub(super) clock_skew: i64,
    pub(super) grains_checksum: u32,
    pub(super) stage: Cell<Stage>,
    pub(super) streams: RefCell<Streams>,
    /// Results that have come and not been answered with `Stored`.
    pub unstored: Cell<usize>,
    pub has_unstored_events: Cell<bool>,
}

impl Session {
    pub(super) fn new(hello: Hello, key: PublicKey, address: IpAddr) -> Self {
        let heartbeat = Duration::from_secs(hello.heartbeat_seconds.max(1).into());
        Self {
            id: hello.id,
            address: address.to_canonical(),
            connection: Connection::default(),
            instance: hello.instance,
            key,
            token: Cell::new((!hello.token.is_empty()).then(|| Token::hash(&hello.token))),
            heartbeat: heartbeat.min(LONGEST_HEARTBEAT),
            version: hello.version.chars().take(NAME_BYTES).collect(),
            clock_skew: hello.clock_seconds.saturating_sub(unix_seconds()),
            grains_checksum: hello.grains_checksum,
            stage: Cell::new(Stage::New),
            streams: RefCell::default(),
            unstored: Cell::new(0),
            has_unstored_events: Cell::new(false),
        }
    }

    pub fn is_present(&self) -> bool {
        self.stage.get() == Stage::Present
    }

    pub fn is_welcomed(&self) -> bool {
        matches!(self.stage.get(), Stage::Welcomed | Stage::Present)
    }

    pub fn send(&self, message: &ToAgent) {
        self.connection.send(Lane::Urgent, Message::new(message));
    }

    pub(super) fn refuse(&self, reason: String) {
        self.send(&ToAgent::Refuse { reason });
        self.connection.close("it is refused");
    }

    /// Hands the job machine a result that the agent keeps until it hears `Stored`.
    pub(super) fn report(&self, master: &Master, result: JobResult) {
        let Some(instance) = self.instance else { return };
        self.unstored.set(self.unstored.get() + 1);
        if self.unstored.get() > UNSTORED_RESULTS {
            return self.connection.close("it sends results faster than they are stored");
        }
        master.change_jobs(|jobs, now| jobs.reported(&self.id, instance, result, now));
    }
}

pub(super) async fn serve(
    master: &Rc<Master>,
    session: &Rc<Session>,
    socket: &Socket,
    link: &mut Link,
) {
    let reason = session.connection.drive(socket, link, &mut Gate { master, session }).await;
    let level = match reason.kind() {
        std::io::ErrorKind::InvalidData if session.is_welcomed() => log::Level::Warn,
        _ if session.is_present() => log::Level::Info,
        _ => log::Level::Debug,
    };
    log::log!(level, "the connection of {} has ended: {reason}", session.id);
    session.streams.borrow_mut().close_all();
    admission::depart(master, session, session.connection.went_silent());
}

struct Gate<'a> {
    master: &'a Rc<Master>,
    session: &'a Rc<Session>,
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

impl Gate<'_> {
    fn take_grains(&self, packed: &[u8]) -> Result<(), Fault> {
        within(packed.len(), GRAINS_BYTES)?;
        // They are unpacked for every job that targets by grain.
        unpack(packed, 16 * GRAINS_BYTES)
            .ok()
            .and_then(|it| it.into_map())
            .ok_or(Fault::Malformed)?;
        if let Some(agent) = self.master.fleet.borrow_mut().agents.get_mut(&self.session.id) {
            agent.record.grains = packed.into();
        }
        admission::arrive(self.master, self.session);
        Ok(())
    }

    fn take(&self, message: ToMaster, payload: &[u8]) -> Result<(), Fault> {
        let Self { master, session } = *self;
        // An agent's results may overtake its grains.
        let takes_jobs = session.instance.is_some();
        match message {
            ToMaster::Grains => self.take_grains(payload)?,
            ToMaster::Request { stream, name, offset } => {
                within(name.len(), NAME_BYTES)?;
                let args =
                    unpack(payload, UNPACKED_ARGUMENT_BYTES).ok().and_then(|it| it.into_map());
                let (args, stream) = (args.ok_or(Fault::Malformed)?, session.open_stream(stream)?);
                master.spawn(requests::answer(master.clone(), stream, name, offset, args));
            }
            ToMaster::Credit { stream, offset } => session.streams.borrow().credit(stream, offset),
            ToMaster::Reset { stream } => session.streams.borrow_mut().close(stream),
            ToMaster::End { stream, length, checksum, status } => {
                check(&status)?;
                session.streams.borrow().end(stream, End { length, checksum, status });
            }
            ToMaster::Accepted { jid, journalled } if takes_jobs => {
                master.change_jobs(|jobs, _| jobs.accepted(&session.id, jid, journalled));
            }
            ToMaster::Answer { jid, retcode } if takes_jobs => {
                let report = whole(Status::returned(retcode), payload)?;
                master.change_jobs(|jobs, now| jobs.answered(&session.id, jid, report, now));
            }
            ToMaster::Result { ticket, durable, about, status } if takes_jobs => {
                within(about.len(), ABOUT_BYTES)?;
                session.report(
                    master,
                    JobResult { ticket, durable, about, report: whole(status, payload)? },
                );
            }
            ToMaster::Offer { stream, ticket, attempt, durable, about } if takes_jobs => {
                within(about.len(), ABOUT_BYTES)?;
                let (stream, offer) =
                    (session.open_stream(stream)?, Offer { ticket, attempt, durable, about });
                master.spawn(intake::receive(master.clone(), stream, offer));
            }
            ToMaster::Events { run } => crate::events::take_batch(master, session, run, payload)?,
            _ => return Err(Fault::Unexpected("a message that a visitor may not send")),
        }
        Ok(())
    }
}

impl Peer for Gate<'_> {
    fn receive(&mut self, incoming: Incoming<'_>) -> Result<(), Fault> {
        match incoming {
            _ if !self.session.is_welcomed() => {
                Err(Fault::Unexpected("a message before its welcome"))
            }
            Incoming::Data(stream, bytes) => self.session.streams.borrow().data(stream, bytes),
            Incoming::Message(bytes) => {
                decode(bytes).and_then(|(body, payload)| self.take(body, payload))
            }
        }
    }
}

impl Bulk for Gate<'_> {
    fn fill(&mut self, room: &mut [u8]) -> Option<(StreamId, usize)> {
        self.session.streams.borrow_mut().fill(room)
    }
}
