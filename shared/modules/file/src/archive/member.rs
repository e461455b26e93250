//! One entry of an archive, whatever its format.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use pinch_runtime::Result;

#[derive(Debug, PartialEq)]
pub enum Kind {
    File,
    Folder,
    Symlink(PathBuf),
    /// Another name for an earlier member.
    HardLink(PathBuf),
    /// A device or a pipe.
    Special,
}

#[derive(Debug)]
pub struct Member {
    pub path: PathBuf,
    pub kind: Kind,
    pub mode: Option<u32>,
    /// Seconds since 1970.
    pub mtime: Option<i64>,
    /// The size of a file whose zeros are to stay holes.
    pub sparse_size: Option<u64>,
}

/// Takes each member in turn, and may read its contents.
pub type Visit<'a> = &'a mut dyn FnMut(Member, &mut dyn Read) -> Result<()>;

pub fn path_from(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub fn damaged(how: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the archive is damaged: {how}"))
}

/// Like `read_exact`, with an error that makes sense to the user.
pub fn fill(input: &mut dyn Read, buffer: &mut [u8]) -> io::Result<()> {
    input.read_exact(buffer).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => damaged("it is cut short"),
        _ => error,
    })
}

/// The next `left` bytes of a stream, which must have that many.
pub struct Exactly<'a> {
    pub input: &'a mut dyn Read,
    pub left: u64,
}

impl Read for Exactly<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min(usize::try_from(self.left).unwrap_or(usize::MAX));
        fill(self.input, &mut buffer[..wanted])?;
        self.left -= wanted as u64;
        Ok(wanted)
    }
}

/// A little-endian number of up to eight bytes.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}
