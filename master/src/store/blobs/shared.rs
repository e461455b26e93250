//! What blobs can do besides when several masters share them. Every method blocks.

use std::io::{self, BufReader, ErrorKind, Read};
use std::sync::Arc;

use pinch_roots::Digest;

use super::{Area, Blob, Blobs, Extent};
use crate::limits::READ_BYTES;

/// What a blob's name begins with until it is published.
pub const DRAFT: &str = "draft-";

/// What the names of whole pushed files begin with. Their labels are their paths beneath `minions`.
pub const PUSHED: &str = "pushed-";

pub struct Published {
    /// Rises in the order in which blobs appear.
    pub turn: u64,
    pub name: String,
    pub label: Vec<u8>,
    /// Whether this process published it.
    pub is_own: bool,
}

pub trait Shared: Blobs {
    /// As [`Blobs::resume`]. Whoever was writing the blob, on any master, can write no more of it.
    fn take(
        &self,
        area: Area,
        name: &str,
        durable: bool,
    ) -> io::Result<(Arc<dyn Labelled>, Extent)>;

    /// `None` if the blob is missing, or has none.
    fn label(&self, area: Area, name: &str) -> io::Result<Option<Vec<u8>>>;

    /// The next few blobs that were published after this turn and are still there.
    fn published(&self, area: Area, after: u64) -> io::Result<Vec<Published>>;

    fn names(&self, area: Area, prefix: &str) -> io::Result<Vec<String>>;

    /// Makes these blobs durable and has them count as written now. Gives those that are missing.
    fn touch(&self, area: Area, names: &[String]) -> io::Result<Vec<String>>;

    /// Microseconds since 1970, by the clock that says when blobs were written.
    fn clock(&self) -> io::Result<i64>;

    /// Removes those of these blobs that were last written before `since`.
    fn remove_untouched(&self, area: Area, names: &[String], since: i64) -> io::Result<()>;

    /// Gives back the room that removed blobs had.
    fn reclaim(&self) -> io::Result<()>;

    /// The size of the whole database that they are in.
    fn database_bytes(&self) -> io::Result<u64>;
}

/// A shared blob that is being written.
pub trait Labelled: Blob {
    /// A checkpoint that also sets the label, both or neither.
    fn label(&self, extent: Extent, label: &[u8]) -> io::Result<()>;

    /// The same, and at that moment the blob takes the place of any that has this name.
    fn publish(&self, extent: Extent, name: &str, label: &[u8]) -> io::Result<()>;
}

impl dyn Shared {
    /// Stores a blob that no reader sees in part. It is durable once it is [touched](Shared::touch).
    pub fn put(
        &self,
        area: Area,
        name: &str,
        label: &[u8],
        from: &mut dyn Read,
    ) -> io::Result<Extent> {
        let draft = format!("{DRAFT}{}", Digest(pinch_link::random()));
        let (blob, mut extent) = self.take(area, &draft, false)?;
        let mut write = || loop {
            let mut part = Vec::new();
            if from.take(4 * READ_BYTES as u64).read_to_end(&mut part)? == 0 {
                return blob.publish(extent, name, label).map(|()| extent);
            }
            extent = blob.append(extent, &part)?;
        };
        write().inspect_err(|_| self.remove(area, &draft))
    }
}

/// A blob from its start to its last checkpoint. If it is damaged, the last read is `InvalidData`.
pub struct Whole {
    blob: Arc<dyn Blob>,
    read: Extent,
    all: Extent,
}

impl Whole {
    /// With its length.
    pub fn open(blobs: &dyn Blobs, area: Area, name: &str) -> io::Result<(BufReader<Self>, u64)> {
        let (blob, all) = blobs.open(area, name)?;
        let buffer = all.length.min(4 * READ_BYTES as u64) as usize;
        Ok((
            BufReader::with_capacity(buffer, Self { blob, read: Extent::default(), all }),
            all.length,
        ))
    }
}

impl Read for Whole {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.all.length - self.read.length).min(into.len() as u64) as usize;
        let into = &mut into[..wanted];
        let is_short = wanted > 0 && self.blob.read_at(into, self.read.length)? < wanted;
        self.read = self.read.followed_by(into);
        if is_short || self.read.length == self.all.length && self.read != self.all {
            return Err(io::Error::new(ErrorKind::InvalidData, "it is damaged in the store"));
        }
        Ok(wanted)
    }
}
