//! What the daemon and its workers say to each other; `pinch-call` uses the requests alone.
//!
//! A worker outlives its daemon and may meet a newer one, so the order of the variants is a wire
//! format here too: only add at the end.

use std::time::Duration;

use pinch_proto::{Body, Status, Ticket};
use serde::{Deserialize, Serialize};

use crate::outbox::spool::Progress;

/// In the agent's `sock_dir`. The number is the version of this protocol.
pub const SOCKET_NAME: &str = "agent-1.sock";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub ticket: Ticket,
    pub function: String,
    pub capacity: u64,
    pub keeping: Keeping,
}

/// What goes with the brief of a state run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Brief {
    /// The return that it tells of.
    pub of: Progress,
    /// A checksum of the job's function and arguments.
    pub command: u32,
    pub base: Option<Ticket>,
    /// What a later run needs, to be told against this one.
    pub marks: Vec<u8>,
}

/// Where a job and its return are kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Keeping {
    Volatile,
    OnDisk,
    /// A durable job on a disk that takes no spool, and perhaps no journal record either.
    InMemory {
        recorded: bool,
        cause: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToWorker {
    /// The payload is the packed config.
    Config,
    /// The payload is the packed grains.
    Grains,
    /// The payload is the job's.
    Run(Assignment),
    Proceed,
    /// Answers `Waiting`. With `cut_off`, the master has taken nothing for too long to wait for more.
    Room {
        acked: u64,
        cut_off: bool,
    },
    /// The result will not be stored soon: sync it now.
    Sync,
    /// The result is stored.
    Released,
    /// The payload is a download's next bytes.
    Bytes,
    /// Send the upload from here on.
    Resume {
        offset: u64,
    },
    /// Ends a request. The payload is its packed value, unless there is an error.
    Reply {
        error: Option<String>,
    },
    /// Ends a request that the master could not be asked, or did not finish answering.
    Away {
        since: Duration,
    },
    /// Answers `Outgrowing` with the room that the spool now has.
    Capacity {
        capacity: u64,
    },
    /// As `Run`, for a job that was sent with `--queue`.
    RunQueued(Assignment),
    /// Answers `WantsBase`. With no `marks`, no brief would be sent.
    Base {
        base: Option<Ticket>,
        marks: Option<Vec<u8>>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToDaemon {
    /// The first words of a worker whose own daemon has gone.
    Attach {
        ticket: Ticket,
        pid: u32,
    },
    Started {
        journalled: bool,
    },
    Wrote(Progress),
    /// Asks for `Room`, once more than this is acknowledged.
    Waiting {
        acked: u64,
    },
    Finished(Progress, Status),
    /// For the daemon itself, with a packed map as payload.
    Ask {
        name: String,
    },
    /// For the master, with a packed map as payload.
    Request {
        name: String,
        offset: u64,
    },
    /// There is room for the download up to here.
    Credit {
        offset: u64,
    },
    /// The payload is the upload's next bytes.
    Bytes,
    End,
    /// Gives the request up. A `Reply` or `Away` still ends it.
    Abandon,
    /// The spool is about to wrap for the first time. Asks for `Capacity`.
    Outgrowing,
    /// Asks for the `Base` to tell a state run against.
    WantsBase {
        command: u32,
    },
    /// It comes before `Finished`. The payload is the brief, or nothing if the whole is smaller.
    Brief(Brief),
}

impl Body for ToWorker {}
impl Body for ToDaemon {}
