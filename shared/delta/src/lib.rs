//! A file as its difference from a *base*, compressed. With an empty base it is only compressed.
//!
//! As in bsdiff, a stretch that is copied from the base may have a few bytes corrected. That is what
//! makes a rebuilt program small: its code has moved, and only the addresses in it differ. Unlike
//! bsdiff, neither side holds a file in memory, and a transfer can start in the middle.
//!
//! A delta is a run of *frames*, each of which can be decoded without those before it:
//!
//! | Part | Is |
//! |---|---|
//! | frame | the length of its body in 4 bytes, the offset in the file at which it starts in 8, and a deflated run of batches |
//! | batch | the lengths of four sections in 4 bytes each, and those: steps, gaps, corrections, new bytes |
//! | step | four varints: how many bytes to copy, where they are relative to the end of the batch's last copy (zigzag), how many of them are corrected, and how many new bytes follow |
//! | gap | a varint: how many bytes are copied unchanged before the next corrected one |
//! | correction | a byte to add |
//!
//! Fixed numbers are little-endian. There is no checksum: whoever decodes checks the file's hash.

mod decode;
mod index;
pub mod limits;
mod matching;
mod pages;
mod write;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

pub use decode::Decoder;
pub use matching::encode;
pub use write::{Effort, deflated_length};

/// Goes up with any change that an older decoder could not read.
pub const FORMAT: i64 = 1;

const FRAME_HEADER_BYTES: usize = 12;
const SECTIONS: usize = 4;

/// Bytes that can be read at any offset.
pub trait Contents {
    /// Fails unless it can fill all of `into`.
    fn fill(&self, into: &mut [u8], offset: u64) -> io::Result<()>;
}

impl Contents for File {
    fn fill(&self, into: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(into, offset)
    }
}

impl Contents for &[u8] {
    fn fill(&self, into: &mut [u8], offset: u64) -> io::Result<()> {
        let part = usize::try_from(offset).ok().and_then(|at| self.get(at..)?.get(..into.len()));
        into.copy_from_slice(part.ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }
}

/// The base of a file that is only compressed.
pub const NO_BASE: &[u8] = &[];

/// The length of a frame's body, and the offset in the file at which it starts.
fn read_header([a, b, c, d, start @ ..]: [u8; FRAME_HEADER_BYTES]) -> (u32, u64) {
    (u32::from_le_bytes([a, b, c, d]), u64::from_le_bytes(start))
}

/// The offset in a delta of `length` bytes from which to send it to one who has `had` bytes of the
/// file.
pub fn resume_point(delta: &dyn Contents, length: u64, had: u64) -> io::Result<u64> {
    let (mut found, mut next) = (0, 0);
    while next < length {
        let mut header = [0; FRAME_HEADER_BYTES];
        delta.fill(&mut header, next)?;
        let (body, start) = read_header(header);
        if start > had {
            break;
        }
        found = next;
        next += FRAME_HEADER_BYTES as u64 + u64::from(body);
    }
    Ok(found)
}
