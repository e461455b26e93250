//! A large return's file.
//!
//! It is a head and then the packed return. The head says how much of the return is durable, and
//! the checksum of that much, so a transfer resumes there after any crash. It is written only
//! after what it speaks of is synced, and lies within one sector.

use std::fs::File;
use std::io;
use std::num::NonZero;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use pinch_os::durable::{private_folder, sync_folder};
use pinch_proto::{AgentId, Ticket};
use pinch_roots::Digest;
use rustix::fs::{Advice, fadvise};

pub const FOLDER_NAME: &str = "returns";
const MAGIC: &[u8; 16] = b"pinch-return\0\0\0\x01";
/// Where the return begins.
pub const HEAD_BYTES: u64 = 32;

/// Each attempt has a file of its own. No text of a peer's is part of the name.
pub fn name(agent: &AgentId, ticket: Ticket, attempt: u32) -> String {
    let agent = Digest::of(agent.as_str().as_bytes()).to_string();
    format!("{ticket}-{agent:.32}-{attempt:x}")
}

/// A length, and the CRC-32 of the return up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub length: u64,
    pub checksum: u32,
}

/// Opens or makes the file, and says how much of the return it has.
pub fn open(folder: &Path, name: &str, durable: bool) -> io::Result<(File, Extent)> {
    private_folder(folder)?;
    let mut options = File::options();
    let file = options.read(true).write(true).create(true).mode(0o600).open(folder.join(name))?;
    let extent = read_head(&file);
    if durable {
        // A master that was killed may have written a head and not synced it.
        if extent.is_some() {
            file.sync_data()?;
        }
        sync_folder(folder)?;
    }
    Ok((file, extent.unwrap_or_default()))
}

fn read_head(file: &File) -> Option<Extent> {
    let mut head = [0; HEAD_BYTES as usize];
    file.read_exact_at(&mut head, 0).ok()?;
    let (length, rest) = head.strip_prefix(MAGIC)?.split_first_chunk()?;
    let extent = Extent {
        length: u64::from_le_bytes(*length),
        checksum: u32::from_le_bytes(*rest.first_chunk()?),
    };
    (head_of(extent) == head).then_some(extent)
}

fn head_of(extent: Extent) -> Vec<u8> {
    let mut head =
        [&MAGIC[..], &extent.length.to_le_bytes(), &extent.checksum.to_le_bytes()].concat();
    head.extend(crc32fast::hash(&head).to_le_bytes());
    head
}

pub fn append(file: &File, before: Extent, bytes: &[u8]) -> io::Result<Extent> {
    file.write_all_at(bytes, HEAD_BYTES + before.length)?;
    let mut hasher = crc32fast::Hasher::new_with_initial(before.checksum);
    hasher.update(bytes);
    Ok(Extent { length: before.length + bytes.len() as u64, checksum: hasher.finalize() })
}

/// Has the kernel free the cached pages of what is durable, so that a long return reuses them
/// and does not push the store out of memory.
pub fn uncache(file: &File, durable: Extent) {
    let _ = fadvise(file, 0, NonZero::new(HEAD_BYTES + durable.length), Advice::DontNeed);
}

/// Records that the file has this much, and if `durable` makes that so.
pub fn checkpoint(file: &File, extent: Extent, durable: bool) -> io::Result<()> {
    let sync = || if durable { file.sync_data() } else { Ok(()) };
    sync()?;
    file.write_all_at(&head_of(extent), 0)?;
    sync()
}
