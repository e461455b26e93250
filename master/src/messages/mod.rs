//! What gateways and the coordinator say to each other.
//!
//! They share no state, and these are plain data, so a gateway can be on another thread or
//! master. Messages keep their order in each direction and may take any time. Between masters the
//! order of the variants and fields is the format: see `cluster/protocol.rs` before changing one.

pub mod codec;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_proto::fleet::{SessionKind, ToAgent, Welcome};
use pinch_proto::keys::{PublicKey, SecretKey};
use pinch_proto::{AgentId, Capabilities, InstanceId, Jid, Lane, Payload, Ticket};
use pinch_roots::Digest;
use pinch_value::{Map, Value};
use serde::{Deserialize, Serialize};

pub use crate::store::Volume;
use crate::store::{Body, EventRow, Labels, Report};

/// The first byte on a connection between masters, by which a gateway knows that it is no agent's.
pub const MASTERS_FIRST_BYTE: u8 = b'm';

/// One connection of an agent. It is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ConnectionId {
    pub gateway: u16,
    pub serial: u64,
}

/// Who is at the other end of a connection. The key is proved, and the rest is the device's claim.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub id: AgentId,
    #[serde(with = "codec")]
    pub key: PublicKey,
    pub address: IpAddr,
    /// `None` for a visitor, which makes requests and takes no jobs.
    pub instance: Option<InstanceId>,
    pub capabilities: Capabilities,
    /// The hash of its enrolment token.
    #[serde(with = "codec")]
    pub token: Option<Digest>,
    pub version: String,
    /// Seconds by which its clock is ahead.
    pub clock_skew: i64,
    pub grains_checksum: u32,
}

/// A result that its agent keeps until it hears that it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobResult {
    pub ticket: Ticket,
    pub durable: bool,
    /// What the agent says of the job, for when the master does not know it.
    pub about: Vec<u8>,
    #[serde(with = "codec")]
    pub report: Report,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToCoordinator {
    /// A handshake is done. Nothing more comes of the connection until it is welcomed.
    Connected(ConnectionId, Box<Caller>),
    From(ConnectionId, FromAgent),
    /// Connections that have spoken since the last such message, and how long ago.
    Heard(Vec<(ConnectionId, Duration)>),
    /// The bytes that connections have carried since the last such message.
    Used(Vec<(ConnectionId, Volume)>),
    /// As `Connected`, for a connection that is older than the gateway's link to this coordinator.
    Announced(ConnectionId, Box<Caller>, Earlier),
}

impl ToCoordinator {
    /// Gives its connections the gateway number that the coordinator knows them by.
    pub fn renumber(&mut self, gateway: u16) {
        match self {
            Self::Connected(id, _) | Self::From(id, _) | Self::Announced(id, ..) => {
                id.gateway = gateway;
            }
            Self::Used(all) => all.iter_mut().for_each(|(id, _)| id.gateway = gateway),
            Self::Heard(all) => all.iter_mut().for_each(|(id, _)| id.gateway = gateway),
        }
    }
}

/// What has become of a connection so far.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Earlier {
    pub age: Duration,
    pub reached: Reached,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reached {
    Nothing,
    /// Its key is pending.
    Waiting,
    /// It owes its grains.
    Welcomed,
    Present,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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
    Grains(#[serde(with = "codec")] Result<Payload, String>),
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
        #[serde(with = "codec")]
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
        #[serde(with = "codec")]
        events: Option<Vec<(u64, EventRow)>>,
    },
    /// Answered with [`ToGateway::Answer`] under the same number, whatever becomes of the connection.
    Ask(u64, Question),
    /// Of the shell session's stream that the coordinator has opened under this number.
    Attachment(u64, FromAttachment),
    /// The render that was given this [`Answer::Credential`] is over.
    Rendered(String),
    /// A transfer waits for the device's data budget.
    Waits(Wait),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Wait {
    Rate,
    Cap,
    /// This return has waited at the cap for as long as its job should wait for it.
    Overdue(Ticket),
}

/// What a device's data budget leaves for bulk transfers. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    /// Bytes until the month's cap.
    pub left: Option<u64>,
    /// Bytes a second.
    pub rate: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FromAttachment {
    Bytes(Vec<u8>),
    /// This many more of the coordinator's bytes have gone.
    Sent(usize),
    Closed {
        refusal: Option<String>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Question {
    /// Whether to take a large return.
    Offer(Ticket),
    /// What the agent's pillar is rendered from.
    Facts(Asker),
    /// The secret by which the templates of its pillar may call runners.
    Credential,
    /// The frozen tree to serve files from, if not the live one.
    Tree(Asker),
    /// An agent's request that needs the coordinator's state.
    Request {
        name: String,
        #[serde(with = "codec")]
        args: Map,
    },
    /// The return that the agent has given under this ticket, if the store still has it.
    Return(Ticket),
}

/// What the coordinator knows of an agent, as far as its pillar depends on it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Facts {
    /// Packed.
    #[serde(with = "codec")]
    pub grains: Payload,
    #[serde(with = "codec")]
    pub labels: Labels,
    /// Why no state run may change it.
    pub hold: Option<String>,
    /// The frozen tree that it is rendered from, if not the live one.
    #[serde(with = "codec")]
    pub tree: Option<Digest>,
}

/// What on a device asks for files or pillar.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Asker {
    Job(Jid),
    /// Anything but a job that has a tree of its own.
    Device,
    /// Its agent is too old to say.
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    /// The return is wanted. If `is_watched`, a command is about to read it.
    Wanted {
        is_watched: bool,
    },
    AlreadyStored,
    Facts(Facts),
    /// It is good until [`FromAgent::Rendered`], or until the connection ends.
    Credential(String),
    Tree(#[serde(with = "codec")] Option<Digest>),
    Value(#[serde(with = "codec")] Value),
    Failed(String),
    Return(#[serde(with = "codec")] Option<Body>),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum ToGateway {
    To(ConnectionId, ToConnection),
    /// The same order for each of these, such as a job with its arguments.
    ToMany(Vec<ConnectionId>, ToConnection),
    Answer(u64, Answer),
    /// These connections owe an answer, and are probed if they have been silent this long.
    Expect(Vec<(ConnectionId, Duration)>),
    /// The keys to answer handshakes with, oldest first.
    Keys(#[serde(with = "codec")] Arc<[SecretKey]>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToConnection {
    /// Lets the agent speak. It is sent again when the master's keys change.
    Welcome(Welcome),
    Send {
        #[serde(with = "codec")]
        lane: Lane,
        message: ToAgent,
        #[serde(with = "codec")]
        payload: Option<Payload>,
    },
    /// Asks whether the agent answers a ping.
    Probe,
    /// Tells the agent why, and closes.
    Refuse(String),
    Close(#[serde(skip, default = "from_afar")] &'static str),
    Attachment(u64, ToAttachment),
    /// It holds until the next. A connection that is sent none has no limit.
    Allow(Allowance),
}

/// The reason for a `Close` is only for the log, and does not travel between masters.
fn from_afar() -> &'static str {
    "the coordinator has closed it"
}

/// The way to the other side.
pub type Post<M> = Rc<dyn Fn(M)>;

/// The coordinator's way to its gateways.
#[derive(Default)]
pub struct Gateways {
    all: RefCell<BTreeMap<u16, Post<ToGateway>>>,
    next: Cell<u16>,
}

impl Gateways {
    /// Gives the number that the gateway goes by. One comes round again only after all the others,
    /// so nothing that was meant for a gateway which has gone reaches a new one.
    pub fn add(&self, post: Post<ToGateway>) -> u16 {
        let mut number = self.next.get();
        while self.has(number) {
            number = number.wrapping_add(1);
        }
        self.next.set(number.wrapping_add(1));
        self.all.borrow_mut().insert(number, post);
        number
    }

    pub fn remove(&self, gateway: u16) {
        self.all.borrow_mut().remove(&gateway);
    }

    pub fn has(&self, gateway: u16) -> bool {
        self.all.borrow().contains_key(&gateway)
    }

    pub fn numbers(&self) -> Vec<u16> {
        self.all.borrow().keys().copied().collect()
    }

    pub fn post(&self, gateway: u16, message: ToGateway) {
        if let Some(post) = self.all.borrow().get(&gateway) {
            post(message);
        }
    }

    pub fn tell(&self, connection: ConnectionId, message: ToConnection) {
        self.post(connection.gateway, ToGateway::To(connection, message));
    }

    /// Gives many connections one order, which goes to each of their gateways once.
    pub fn tell_all(&self, connections: &mut [ConnectionId], order: &ToConnection) {
        connections.sort_unstable();
        for group in connections.chunk_by(|one, next| one.gateway == next.gateway) {
            let message = match *group {
                [only] => ToGateway::To(only, order.clone()),
                _ => ToGateway::ToMany(group.into(), order.clone()),
            };
            self.post(group[0].gateway, message);
        }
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
