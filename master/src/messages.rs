//! What gateways and the coordinator say to each other.
//!
//! They share no state, and these are plain data, so a gateway could be on another thread or
//! machine. Messages keep their order in each direction and may take any time. In one process they
//! are handed over at once, so there is no queue to bound.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_proto::fleet::{SessionKind, ToAgent, Welcome};
use pinch_proto::keys::{PublicKey, SecretKey};
use pinch_proto::{AgentId, Capabilities, InstanceId, Jid, Lane, Payload, Ticket};
use pinch_roots::Digest;
use pinch_value::{Map, Value};

use crate::store::{EventRow, Labels, Report};

/// One connection of an agent. It is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId {
    pub gateway: u16,
    pub serial: u64,
}

/// Who is at the other end of a connection. The key is proved, and the rest is the device's claim.
#[derive(Clone, Debug)]
pub struct Caller {
    pub id: AgentId,
    pub key: PublicKey,
    pub address: IpAddr,
    /// `None` for a visitor, which makes requests and takes no jobs.
    pub instance: Option<InstanceId>,
    pub capabilities: Capabilities,
    /// The hash of its enrolment token.
    pub token: Option<Digest>,
    pub version: String,
    /// Seconds by which its clock is ahead.
    pub clock_skew: i64,
    pub grains_checksum: u32,
}

/// A result that its agent keeps until it hears that it is stored.
#[derive(Debug)]
pub struct JobResult {
    pub ticket: Ticket,
    pub durable: bool,
    /// What the agent says of the job, for when the master does not know it.
    pub about: Vec<u8>,
    pub report: Report,
}

#[derive(Debug)]
pub enum ToCoordinator {
    /// A handshake is done. Nothing more comes of the connection until it is welcomed.
    Connected(ConnectionId, Box<Caller>),
    From(ConnectionId, FromAgent),
    /// Connections that have spoken since the last such message, and how long ago.
    Heard(Vec<(ConnectionId, Duration)>),
}

#[derive(Debug)]
pub enum FromAgent {
    /// The last message about a connection. If it `went_silent`, it was closed for that.
    Gone {
        silent_for: Duration,
        went_silent: bool,
    },
    /// Answers [`ToConnection::Probe`].
    Probed {
        is_alive: bool,
    },
    /// Packed grains, or why they cannot be used.
    Grains(Result<Payload, String>),
    Accepted {
        jid: Jid,
        journalled: bool,
    },
    /// The job has not been taken, since its window opens only after this long.
    Later {
        jid: Jid,
        wait: Duration,
    },
    /// The return of an instant function.
    Answered {
        jid: Jid,
        report: Report,
    },
    Result(JobResult),
    /// A return that is arriving in this blob has reached this length.
    Progress {
        ticket: Ticket,
        blob: String,
        length: u64,
    },
    /// For whoever watches this job.
    Notice {
        ticket: Ticket,
        text: String,
    },
    /// Answered with `EventsStored`. With none, it says that this run of the daemon has started.
    Events {
        run: u64,
        events: Option<Vec<(u64, EventRow)>>,
    },
    /// Answered with [`ToGateway::Answer`] under the same number, whatever becomes of the connection.
    Ask(u64, Question),
    /// Of the shell session's stream that the coordinator has opened under this number.
    Attachment(u64, FromAttachment),
}

#[derive(Debug)]
pub enum FromAttachment {
    Bytes(Vec<u8>),
    /// This many more of the coordinator's bytes have gone.
    Sent(usize),
    Closed {
        refusal: Option<String>,
    },
}

#[derive(Debug)]
pub enum ToAttachment {
    Open {
        session: u64,
        kind: SessionKind,
        may_start: bool,
    },
    Bytes(Vec<u8>),
    /// The device's bytes have been dealt with up to this offset.
    Taken(u64),
    /// Ends it after its last byte.
    Close,
}

#[derive(Debug)]
pub enum Question {
    /// Whether to take a large return.
    Offer(Ticket),
    /// What the agent's pillar is rendered from.
    Facts(Asker),
    /// The frozen tree to serve files from, if not the live one.
    Tree(Asker),
    /// An agent's request that needs the coordinator's state.
    Request { name: String, args: Map },
}

/// What the coordinator knows of an agent, as far as its pillar depends on it.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Packed.
    pub grains: Payload,
    pub labels: Labels,
    /// Why no state run may change it.
    pub hold: Option<String>,
    /// The frozen tree that it is rendered from, if not the live one.
    pub tree: Option<Digest>,
}

/// What on a device asks for files or pillar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Asker {
    Job(Jid),
    /// Anything but a job that has a tree of its own.
    Device,
    /// Its agent is too old to say.
    Unknown,
}

#[derive(Debug)]
pub enum Answer {
    /// The return is wanted. If `is_watched`, a command is about to read it.
    Wanted {
        is_watched: bool,
    },
    AlreadyStored,
    Facts(Facts),
    Tree(Option<Digest>),
    Value(Value),
    Failed(String),
}

pub enum ToGateway {
    To(ConnectionId, ToConnection),
    Answer(u64, Answer),
    /// These connections owe an answer, and are probed if they have been silent this long.
    Expect(Vec<(ConnectionId, Duration)>),
    /// The keys to answer handshakes with, oldest first.
    Keys(Arc<[SecretKey]>),
}

#[derive(Debug)]
pub enum ToConnection {
    /// Lets the agent speak. It is sent again when the master's keys change.
    Welcome(Welcome),
    Send {
        lane: Lane,
        message: ToAgent,
        payload: Option<Payload>,
    },
    /// Asks whether the agent answers a ping.
    Probe,
    /// Tells the agent why, and closes.
    Refuse(String),
    Close(&'static str),
    Attachment(u64, ToAttachment),
}

/// The way to the other side.
pub type Post<M> = Rc<dyn Fn(M)>;

/// The coordinator's way to its gateways.
#[derive(Default)]
pub struct Gateways(RefCell<Vec<Post<ToGateway>>>);

impl Gateways {
    /// Gives the number that the gateway goes by.
    pub fn add(&self, post: Post<ToGateway>) -> u16 {
        let mut all = self.0.borrow_mut();
        all.push(post);
        (all.len() - 1) as u16
    }

    pub fn numbers(&self) -> std::ops::Range<u16> {
        0..self.0.borrow().len() as u16
    }

    pub fn post(&self, gateway: u16, message: ToGateway) {
        if let Some(post) = self.0.borrow().get(usize::from(gateway)) {
            post(message);
        }
    }

    pub fn tell(&self, connection: ConnectionId, message: ToConnection) {
        self.post(connection.gateway, ToGateway::To(connection, message));
    }

    /// Sends the agent a message that has no payload, ahead of any that wait.
    pub fn send(&self, connection: ConnectionId, message: ToAgent) {
        self.tell(connection, ToConnection::Send { lane: Lane::Urgent, message, payload: None });
    }
}

// What crosses must be able to leave its thread.
const _: () = {
    const fn is_send<T: Send>() {}
    is_send::<(ToCoordinator, ToGateway)>();
};
