//! A blob's file.
//!
//! It is a head and then the blob. The head says how much of the blob is durable, and the checksum
//! of that much. It is written only after what it speaks of is synced, and lies within one sector.

use std::fs::File;
use std::io;
use std::num::NonZero;
use std::os::unix::fs::FileExt;

use rustix::fs::{Advice, fadvise};

use super::{Blob, Extent};

const MAGIC: &[u8; 16] = b"pinch-return\0\0\0\x01";
/// Where the blob begins.
pub(super) const HEAD_BYTES: u64 = 32;

pub(super) struct BlobFile {
    pub file: File,
    pub durable: bool,
}

impl BlobFile {
    /// `None` if the head is missing or damaged.
    pub fn extent(&self) -> Option<Extent> {
        let mut head = [0; HEAD_BYTES as usize];
        self.file.read_exact_at(&mut head, 0).ok()?;
        let (length, rest) = head.strip_prefix(MAGIC)?.split_first_chunk()?;
        let extent = Extent {
            length: u64::from_le_bytes(*length),
            checksum: u32::from_le_bytes(*rest.first_chunk()?),
        };
        (head_of(extent) == head).then_some(extent)
    }
}

fn head_of(extent: Extent) -> Vec<u8> {
    let mut head =
        [&MAGIC[..], &extent.length.to_le_bytes(), &extent.checksum.to_le_bytes()].concat();
    head.extend(crc32fast::hash(&head).to_le_bytes());
    head
}

impl Blob for BlobFile {
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(into, HEAD_BYTES.saturating_add(offset))
    }

    fn append(&self, before: Extent, bytes: &[u8]) -> io::Result<Extent> {
        self.file.write_all_at(bytes, HEAD_BYTES + before.length)?;
        Ok(before.followed_by(bytes))
    }

    fn checkpoint(&self, extent: Extent) -> io::Result<()> {
        let sync = || if self.durable { self.file.sync_data() } else { Ok(()) };
        sync()?;
        self.file.write_all_at(&head_of(extent), 0)?;
        sync()
    }

    /// So that a long return reuses its pages, and does not push the store out of memory.
    fn uncache(&self, durable: Extent) {
        let _ = fadvise(&self.file, 0, NonZero::new(HEAD_BYTES + durable.length), Advice::DontNeed);
    }
}
