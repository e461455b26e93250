//! What an undo log holds. The order of the variants is a stored format: only add at the end.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::disk::Entry;

/// What a run must meet for its changes to be kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    /// The job that runs it, or that is undoing it on request.
    pub job: String,
    /// How long the device has for a fresh connection.
    pub time: Duration,
    /// If not, it needs no connection.
    pub began_online: bool,
    /// The id of the boot in which it began.
    pub boot: String,
    /// For [`Device::check_health`](crate::Device::check_health). Empty if there is no check.
    pub health: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum When {
    /// In its turn among the files, which go back newest first.
    InTurn,
    /// After the files, in the order of the run.
    Afterwards,
    /// As `Afterwards`, for a state that watches a change. It is left out unless it has reacted to
    /// that change, or the device has booted with it.
    IfAffected,
}

/// Something to do that is not a file operation, such as stopping a service.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// What it puts back, such as `service nginx`. Only a run's first call for each is logged, and
    /// a watcher gives way to any other.
    pub what: String,
    pub when: When,
    /// Its step's place in the run.
    pub rank: u32,
    /// For [`Device::perform`](crate::Device::perform). It must be safe to repeat.
    pub action: Vec<u8>,
}

/// What a path was before a change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Was {
    Absent,
    /// A file is in the log's folder, under this record's offset: as a second name of the same
    /// inode if `is_same`, or else as a copy.
    There {
        entry: Entry,
        is_same: bool,
    },
    Access(Entry),
    Length(u64),
    /// The path itself is where it has gone.
    At(Vec<u8>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    Begun(Terms),
    /// With `is_own`, it is a temporary file or a note of pinch's, which nobody need hear of.
    Path {
        path: Vec<u8>,
        was: Was,
        is_own: bool,
    },
    Call(Call),
    /// A step that may change what cannot be put back.
    Lasting {
        rank: u32,
        what: String,
    },
    /// The watcher of this rank is reacting.
    Reacting(u32),
    /// The step of this rank, which was said to be lasting or reacting, has changed nothing after all.
    Unchanged(u32),
    Result(Vec<u8>),
    /// Every step has succeeded.
    Ended,
    /// How much of the time for a fresh connection is gone.
    Spent(Duration),
    Confirmed,
    /// Says why.
    Undoing(String),
    /// The record at this offset has been carried out, or has failed for this reason.
    Undone {
        at: u64,
        problem: Option<String>,
    },
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
