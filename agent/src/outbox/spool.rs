//! One job's return, on its way out: written by the worker and read by the daemon.
//!
//! The file is a head and then a ring. Byte `n` of the return is at `n % capacity` in the ring, and
//! may be written over once the master has acknowledged it. The head has the worker's pid and
//! boot and, when the job has ended, a seal with its status; all have their room from the start.

use std::io;

use pinch_proto::Status;
use serde::{Deserialize, Serialize};

use super::{Blob, records};
use crate::limits::LEAST_SPOOL_BYTES;

const MAGIC: &[u8] = b"pinch-spool\x01";
const PID_AT: usize = 32;
const ATTEMPT_AT: usize = 64;
const BOOT_AT: usize = 96;
const SEAL_AT: usize = 512;
const HEAD_BYTES: u64 = 2048;

/// How far a return has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub capacity: u64,
    pub written: u64,
    /// CRC-32 of all that is written.
    pub checksum: u32,
}

impl Progress {
    /// The first byte that the ring still has.
    pub fn oldest(&self) -> u64 {
        self.written.saturating_sub(self.capacity)
    }

    pub fn file_size(&self) -> u64 {
        HEAD_BYTES.saturating_add(self.written.min(self.capacity))
    }

    /// Where the byte at `offset` is in the file, and how many may follow it there.
    fn locate(&self, offset: u64, wanted: usize) -> (u64, usize) {
        let position = offset.checked_rem(self.capacity).unwrap_or_default();
        (HEAD_BYTES + position, (self.capacity - position).min(wanted as u64) as usize)
    }
}

/// What a spool's head says. A part that is missing or damaged is `None`.
#[derive(Debug, Default)]
pub struct Head {
    pub pid: Option<u32>,
    /// Set if the return is written anew, after a reboot.
    pub attempt: Option<u32>,
    pub seal: Option<(Progress, Status)>,
    /// Whether there is no seal to be read though there was one, or the head cannot be read.
    pub is_damaged: bool,
    /// The checksum of the id of the boot that `pid` belongs to.
    boot: Option<u32>,
}

impl Head {
    /// An empty id is that of a boot which cannot be told from others.
    pub fn is_of_boot(&self, boot_id: &str) -> bool {
        !boot_id.is_empty() && self.boot == Some(crc32fast::hash(boot_id.as_bytes()))
    }
}

/// Makes an empty file a spool, with its least room.
pub fn prepare(file: &impl Blob) -> io::Result<()> {
    file.reserve(HEAD_BYTES + LEAST_SPOOL_BYTES)?;
    file.write(0, MAGIC)
}

fn write_record(file: &impl Blob, at: usize, body: &impl Serialize) -> io::Result<()> {
    let mut bytes = Vec::new();
    records::encode(body, &mut bytes);
    file.write(at as u64, &bytes)
}

pub fn write_pid(file: &impl Blob, pid: u32) -> io::Result<()> {
    write_record(file, PID_AT, &pid)
}

pub fn write_boot(file: &impl Blob, boot_id: &str) -> io::Result<()> {
    write_record(file, BOOT_AT, &crc32fast::hash(boot_id.as_bytes()))
}

pub fn write_attempt(file: &impl Blob, attempt: u32) -> io::Result<()> {
    write_record(file, ATTEMPT_AT, &attempt)
}

/// Ends the spool, and gives back the room that it did not use.
pub fn seal(file: &impl Blob, progress: Progress, status: &Status) -> io::Result<()> {
    write_record(file, SEAL_AT, &(progress, status))?;
    file.truncate(progress.file_size())
}

pub fn read_head(file: &impl Blob) -> Head {
    let mut head = [0; HEAD_BYTES as usize];
    // Until the return's first block, a file system that cannot reserve room has less than a head.
    let length = file.size().map_or(head.len(), |size| size.min(HEAD_BYTES) as usize);
    let is_read = file.read(0, &mut head[..length]).is_ok();
    // Each record has its own checksum, so a wrong byte in the magic need not cost the result.
    let seal = records::decode::<(Progress, Status)>(&head[SEAL_AT..]).map(|(seal, _)| seal);
    let seal = seal.filter(|(progress, _)| (1..1 << 62).contains(&progress.capacity));
    let number = |at: usize| records::decode(&head[at..]).map(|(number, _)| number);
    Head {
        pid: number(PID_AT),
        attempt: number(ATTEMPT_AT),
        boot: number(BOOT_AT),
        is_damaged: seal.is_none() && (!is_read || head[SEAL_AT..].iter().any(|&byte| byte != 0)),
        seal,
    }
}

/// Reads the return from `offset`, which is below `progress.written`, and says how much of `into`
/// that filled.
pub fn read(
    file: &impl Blob,
    progress: Progress,
    offset: u64,
    into: &mut [u8],
) -> io::Result<usize> {
    let wanted = progress.written.saturating_sub(offset).min(into.len() as u64) as usize;
    let (position, length) = progress.locate(offset, wanted);
    file.read(position, &mut into[..length])?;
    Ok(length)
}

/// The worker's end.
pub struct Writer<F> {
    file: F,
    progress: Progress,
    acked: u64,
}

impl<F: Blob> Writer<F> {
    pub fn new(file: F, capacity: u64) -> Self {
        Self { file, progress: Progress { capacity, ..Progress::default() }, acked: 0 }
    }

    pub fn file(&self) -> &F {
        &self.file
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    pub fn acked(&self) -> u64 {
        self.acked
    }

    pub fn acknowledge(&mut self, offset: u64) {
        self.acked = offset.clamp(self.acked, self.progress.written);
    }

    pub fn room(&self) -> u64 {
        self.acked + self.progress.capacity - self.progress.written
    }

    /// Whether `bytes` more would be the first to go round the ring.
    pub fn would_wrap(&self, bytes: u64) -> bool {
        let Progress { capacity, written, .. } = self.progress;
        written <= capacity && bytes > capacity - written
    }

    /// Enlarges a ring that has not wrapped, which moves no byte. False if it stays as it is.
    pub fn grow(&mut self, capacity: u64) -> bool {
        let grows = capacity > self.progress.capacity && self.progress.oldest() == 0;
        if grows {
            self.progress.capacity = capacity;
        }
        grows
    }

    /// Writes all of `bytes`, or returns false if there is no room for them yet.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<bool> {
        if self.room() < bytes.len() as u64 {
            return Ok(false);
        }
        let Progress { capacity, written, checksum } = self.progress;
        let (position, length) = self.progress.locate(written, bytes.len());
        if let Err(error) = self.file.write(position, &bytes[..length]) {
            // Until the ring first wraps, its size is not yet settled. So when the disk fills up,
            // the ring ends where the file does.
            let reached = written.max(LEAST_SPOOL_BYTES);
            if reached >= capacity {
                return Err(error);
            }
            self.progress.capacity = reached;
            return self.write(bytes);
        }
        self.file.write(HEAD_BYTES, &bytes[length..])?;
        let mut hasher = crc32fast::Hasher::new_with_initial(checksum);
        hasher.update(bytes);
        self.progress.checksum = hasher.finalize();
        self.progress.written += bytes.len() as u64;
        Ok(true)
    }
}
