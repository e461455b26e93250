//! What an agent and its master say to each other. docs/protocol.md tells the story.
//!
//! A released body is never edited, and the order of the variants is the wire format. To say
//! something new, add a kind at the end, a bit to [`Capabilities`], and a line to `needs`.

use serde::{Deserialize, Serialize};

use crate::keys::Fingerprint;
use crate::{
    AgentId, Body, Capabilities, Epoch, InstanceId, Jid, Status, StreamId, Ticket, Window,
};

/// What this build declares.
pub const CAPABILITIES: Capabilities = Capabilities::QUEUED_START
    .and(Capabilities::SHELL)
    .and(Capabilities::ROLLOUTS)
    .and(Capabilities::THRIFT);

/// The agent's first words, inside the handshake's last message. Frozen for ever.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub id: AgentId,
    pub version: String,
    pub capabilities: Capabilities,
    /// `None` from a visitor, such as `pinch-call` with no daemon: it makes requests, takes no
    /// jobs and does not count as present.
    pub instance: Option<InstanceId>,
    pub heartbeat_seconds: u32,
    /// The device's clock, only ever reported.
    pub clock_seconds: i64,
    /// Of the packed grains, so that unchanged ones are not sent again.
    pub grains_checksum: u32,
    /// An enrolment token, or nothing.
    pub token: String,
}

/// The master's answer to an accepted key. Frozen for ever.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Welcome {
    pub epoch: Epoch,
    pub capabilities: Capabilities,
    /// The master's keys, to be trusted from now on.
    pub keys: Vec<Fingerprint>,
    /// Its former keys, to be trusted no more.
    pub retired: Vec<Fingerprint>,
    pub wants_grains: bool,
    pub clock_seconds: i64,
}

/// A job. The payload is nothing, or a packed map of `arg` and options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub jid: Jid,
    /// Microseconds from the jid to this sending, on the clock that issues jids.
    pub age: u64,
    /// The master read this job from its store, which may be a restored one: the job may have
    /// been run and settled since.
    pub recovered: bool,
    pub function: String,
}

/// Opens a stream that is joined to the process which holds a shell session. Each direction starts
/// with [`ATTACHMENT_BYTES`](crate::limits::ATTACHMENT_BYTES) of credit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attach {
    pub stream: StreamId,
    pub session: u64,
    pub kind: SessionKind,
    /// Nothing has run in the session yet, so its process is started if there is none.
    pub may_start: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SessionKind {
    Terminal,
    /// A program on pipes.
    Command,
    /// One TCP connection.
    Forward,
    /// Files on their way to `pinch-cp`.
    Pull,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToAgent {
    /// Sent again on a working link when the master's keys change.
    Welcome(Welcome),
    /// The key waits for an operator. `Welcome` or `Refuse` follows on this connection.
    Wait,
    Refuse {
        reason: String,
    },
    Start(Start),
    /// What became of this job? Unlike `Start`, it never runs it.
    Ask {
        jid: Jid,
    },
    /// The master has stored that this job was accepted without a journal; it may run.
    Proceed {
        jid: Jid,
    },
    Stop {
        jid: Jid,
    },
    /// Send this stream from `offset` on.
    Resume {
        stream: StreamId,
        offset: u64,
    },
    /// There is room for this stream up to `offset`.
    Credit {
        stream: StreamId,
        offset: u64,
    },
    /// This return is on disk up to `offset`.
    Ack {
        stream: StreamId,
        offset: u64,
    },
    /// This result is on disk, whole, and may be forgotten.
    Stored {
        ticket: Ticket,
    },
    /// This return's stream is over without having been stored.
    Reset {
        stream: StreamId,
        why: Setback,
    },
    /// Ends a request. The payload is its packed value, unless there is an error.
    Reply {
        stream: StreamId,
        error: Option<String>,
    },
    /// The last batch of events is on disk.
    EventsStored,
    /// As `Start`, for a job that was sent with `--queue`: a state run waits for one that is going.
    StartQueued(Start),
    Attach(Attach),
    /// Ends an attachment, after the last of its data. The session goes on.
    Detach {
        stream: StreamId,
    },
    /// As `Start` or `StartQueued` while the device's time of day is in the window. Otherwise the
    /// agent keeps nothing of it, and answers `Later`.
    StartInWindow {
        start: Start,
        queued: bool,
        window: Window,
    },
    /// The master cannot restore this result from its `Brief`.
    SendWhole {
        ticket: Ticket,
    },
    /// This return's stream is over, since the device is at its data cap. It waits for `OfferAgain`.
    PutOff {
        stream: StreamId,
    },
    OfferAgain,
}

// Every kind is listed, so that a new one cannot be added without a thought for older agents.
impl Body for ToAgent {
    fn needs(&self) -> Capabilities {
        use ToAgent::*;
        match self {
            Welcome(_) | Wait | Refuse { .. } | EventsStored => Capabilities::NONE,
            Start(_) | Ask { .. } | Proceed { .. } | Stop { .. } => Capabilities::NONE,
            Resume { .. } | Credit { .. } | Ack { .. } | Stored { .. } => Capabilities::NONE,
            Reset { .. } | Reply { .. } => Capabilities::NONE,
            StartQueued(_) => Capabilities::QUEUED_START,
            Attach(_) | Detach { .. } => Capabilities::SHELL,
            StartInWindow { .. } => Capabilities::ROLLOUTS,
            SendWhole { .. } | PutOff { .. } | OfferAgain => Capabilities::THRIFT,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Setback {
    /// The master cannot store it now. Offer it again later.
    Later,
    /// Its length or checksum is wrong, or it is past the limit.
    Damaged,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToMaster {
    /// The payload is the packed grains.
    Grains,
    /// The job is running, or waits for `Proceed` because it is not `journalled`.
    Accepted { jid: Jid, journalled: bool },
    /// The return of an instant function, as payload. It is not kept, and wants no `Stored`.
    Answer { jid: Jid, retcode: i32 },
    /// A small result, whole, with the return as payload. `about` is a packed map that describes
    /// the job to a master that does not know it.
    Result { ticket: Ticket, durable: bool, about: Vec<u8>, status: Status },
    /// Opens a stream for a return. Bytes of different attempts are never joined.
    Offer { stream: StreamId, ticket: Ticket, attempt: u32, durable: bool, about: Vec<u8> },
    /// Ends a stream of the agent's: a return, or a request's upload.
    End { stream: StreamId, length: u64, checksum: u32, status: Status },
    /// Asks for something by name, with a packed map as payload. A download starts at `offset`.
    Request { stream: StreamId, name: String, offset: u64 },
    /// There is room for this download up to `offset`.
    Credit { stream: StreamId, offset: u64 },
    /// The agent gives this stream up.
    Reset { stream: StreamId },
    /// The payload is [`Sent`](crate::events::Sent) events from one run of the daemon, one after
    /// another. With none, it says that this run has started. The next waits for `EventsStored`.
    Events { run: u64 },
    /// Ends an attachment, after the last of its data. With a `refusal`, the session cannot go on.
    Detach { stream: StreamId, refusal: Option<String> },
    /// The job has not been taken, since its window opens only in this many seconds.
    Later { jid: Jid, seconds: u32 },
    /// As `Result`, for a state run. The payload tells what differs from the return that is stored
    /// under `base`, or from none. It is answered with `Stored` or `SendWhole`.
    Brief { ticket: Ticket, durable: bool, about: Vec<u8>, status: Status, base: Option<Ticket> },
}

impl Body for ToMaster {
    fn needs(&self) -> Capabilities {
        use ToMaster::*;
        match self {
            Grains | Accepted { .. } | Answer { .. } | Result { .. } => Capabilities::NONE,
            Offer { .. } | End { .. } | Request { .. } => Capabilities::NONE,
            Credit { .. } | Reset { .. } | Events { .. } => Capabilities::NONE,
            Detach { .. } => Capabilities::SHELL,
            Later { .. } => Capabilities::ROLLOUTS,
            Brief { .. } => Capabilities::THRIFT,
        }
    }
}
