//! Data too large for a row: returns, and files on their way to or from agents.
//!
//! A blob is written at its end only, and remembers how much of it is durable, so a transfer
//! resumes there after any crash, and on PostgreSQL on any master. Every method may block, but for those about room.

mod file;
mod folders;
mod reading;
mod shared;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use pinch_proto::{AgentId, Ticket};
use pinch_roots::Digest;

pub use self::folders::{Folders, RETURNS_NAME};
pub use self::reading::{Reading, read_value};
pub use self::shared::{DRAFT, Labelled, PUSHED, Published, Shared, Whole};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Area {
    Returns,
    /// Parts of pushed files, and the files that `pinch-cp` has staged.
    Transfers,
    /// What lasts, and what a master that is alone keeps in folders of its own: releases, recordings
    /// and synced modules.
    Kept,
}

/// A length, and the CRC-32 of the blob up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub length: u64,
    pub checksum: u32,
}

impl Extent {
    pub fn followed_by(self, bytes: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        hasher.update(bytes);
        Self { length: self.length + bytes.len() as u64, checksum: hasher.finalize() }
    }
}

pub struct Listed {
    pub name: String,
    pub bytes: u64,
    /// Since it was last written.
    pub age: Duration,
}

/// The free space where blobs are kept, and how much of that they leave to the database.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub free: u64,
    pub reserve: u64,
}

pub trait Blobs: Send + Sync {
    /// Opens or makes a blob to write to, and gives its last checkpoint. One that is not `durable`
    /// is never synced. On one master, the caller sees to it that there is one writer at a time.
    fn resume(&self, area: Area, name: &str, durable: bool) -> io::Result<(Arc<dyn Blob>, Extent)>;

    /// Opens a blob to read, and gives its last checkpoint.
    fn open(&self, area: Area, name: &str) -> io::Result<(Arc<dyn Blob>, Extent)>;

    /// One that is not there is no error.
    fn remove(&self, area: Area, name: &str);

    fn list(&self, area: Area) -> Vec<Listed>;

    /// `None` where blobs do not share a disk with the database.
    fn room(&self) -> Option<Room> {
        None
    }

    /// Holds, or gives up, space that is set aside so that a full store can still be pruned.
    fn hold_ballast(&self, _holds: bool) {}

    /// These same blobs, if other masters have them too.
    fn shared(&self) -> Option<Arc<dyn Shared>> {
        None
    }
}

pub trait Blob: Send + Sync {
    /// Gives less than is asked for only at the end of what has been written.
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Writes after `before`, and gives the new extent. `StorageFull` says that there is no room
    /// now, and `FileTooLarge` that this blob is itself what has used the room up.
    fn append(&self, before: Extent, bytes: &[u8]) -> io::Result<Extent>;

    /// Records that the blob has this much, and if it is durable makes that so.
    fn checkpoint(&self, extent: Extent) -> io::Result<()>;

    /// Says that nobody will read this much of it soon.
    fn uncache(&self, _durable: Extent) {}
}

/// Each attempt at a return has a blob of its own. No text of a peer's is part of the name.
pub fn return_name(agent: &AgentId, ticket: Ticket, attempt: u32) -> String {
    let agent = Digest::of(agent.as_str().as_bytes()).to_string();
    format!("{ticket}-{agent:.32}-{attempt:x}")
}

/// What the names of staged files begin with.
pub const STAGED: &str = "staged-";

/// A token is secret, so only the agents that were sent it can fetch its file.
pub fn staged_name(token: Digest) -> String {
    format!("{STAGED}{token}")
}
