//! The records of an attachment.
//!
//! Each is four little-endian bytes of length and a postcard body, and [`Record::Data`] is followed
//! by its bytes. As on the link, a released body is never edited.

use pinch_proto::Fault;
use pinch_proto::fleet::SessionKind;
use pinch_value::pack::Append;
use serde::{Deserialize, Serialize};

use crate::limits::{OPENING_BYTES, PROBLEM_BYTES};

/// One of the two sequences of bytes in each direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    /// A terminal, stdin, stdout or a socket.
    Main,
    /// A command's stderr.
    Errors,
}

impl Channel {
    pub const BOTH: [Self; 2] = [Self::Main, Self::Errors];
}

/// What a session is for. Words and paths are bytes, since they need not be UTF-8.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    /// With no `words`, the user's login shell. With no `user`, the agent's own.
    Program {
        words: Vec<Vec<u8>>,
        user: Option<String>,
        terminal: Option<Terminal>,
    },
    Forward {
        host: String,
        port: u16,
    },
    Pull {
        paths: Vec<Vec<u8>>,
    },
}

impl Purpose {
    pub fn kind(&self) -> SessionKind {
        match self {
            Self::Program { terminal: Some(_), .. } => SessionKind::Terminal,
            Self::Program { terminal: None, .. } => SessionKind::Command,
            Self::Forward { .. } => SessionKind::Forward,
            Self::Pull { .. } => SessionKind::Pull,
        }
    }

    pub fn pack(&self) -> Vec<u8> {
        postcard::to_allocvec(self).unwrap_or_default()
    }

    pub fn unpack(packed: &[u8]) -> Option<Self> {
        postcard::from_bytes(packed).ok()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terminal {
    /// Its type, for `$TERM`.
    pub name: String,
    pub size: Size,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

/// How a session's work has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// As a shell reports it: 128 and the signal for a program that a signal ended.
    pub code: u8,
    /// Why the work could not be done, or nothing.
    pub problem: String,
}

impl Exit {
    /// The code for a session that has failed, as apart from its program. It is ssh's.
    pub const FAILED: u8 = 255;

    pub fn with(code: u8) -> Self {
        Self { code, problem: String::new() }
    }

    pub fn failed(code: u8, mut problem: String) -> Self {
        problem.truncate(problem.floor_char_boundary(PROBLEM_BYTES));
        Self { code, problem }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// From the master, first in each attachment. The holder heeds only the first that it gets.
    Open {
        purpose: Purpose,
        linger_millis: u64,
    },
    /// Each end's first, the client's before the holder's: how many bytes it has of each channel.
    Resume {
        received: [u64; 2],
    },
    /// From the client, after the holder's `Resume`. Nothing runs before it, so a session that the
    /// client has never heard from can be started again without running anything twice.
    Begin,
    Data {
        channel: Channel,
        offset: u64,
        length: u32,
    },
    /// Half-closes a channel, after its last byte.
    End {
        channel: Channel,
    },
    /// The bytes up to `offset` have been passed on, so they need not be kept and there is room.
    Taken {
        channel: Channel,
        offset: u64,
    },
    /// From the client: its terminal's size.
    Size(Size),
    /// From the holder, after the end of both channels.
    Exit(Exit),
    /// From the master: the session is over.
    HangUp,
}

impl Record {
    pub fn write(&self, out: &mut Vec<u8>) {
        write_framed(self, out);
    }
}

pub(crate) fn write_framed(body: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 4]);
    let _ = postcard::serialize_with_flavor(body, Append(out));
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    /// Any but `Data`.
    Record(Record),
    /// As much of a `Data` record's bytes as has come.
    Bytes { channel: Channel, offset: u64, bytes: &'a [u8] },
}

/// Reads one direction of one attachment. It holds no data, only the start of a record's body.
#[derive(Default)]
pub struct Decoder {
    head: Vec<u8>,
    /// The channel, offset and number of the bytes that are still to come.
    data: Option<(Channel, u64, usize)>,
}

impl Decoder {
    /// Takes bytes from the front of `wire` until they yield something or run out.
    pub fn next<'a>(&mut self, wire: &mut &'a [u8]) -> Result<Option<Piece<'a>>, Fault> {
        while !wire.is_empty() {
            if let Some((channel, offset, left)) = self.data.take() {
                let bytes = wire.split_off(..left.min(wire.len())).unwrap_or_default();
                let rest = (channel, offset + bytes.len() as u64, left - bytes.len());
                self.data = (left > bytes.len()).then_some(rest);
                return Ok(Some(Piece::Bytes { channel, offset, bytes }));
            }
            let missing = self.size()? - self.head.len();
            self.head
                .extend_from_slice(wire.split_off(..missing.min(wire.len())).unwrap_or_default());
            if self.head.len() < self.size()? {
                continue;
            }
            let record = postcard::from_bytes(&self.head[4..]).map_err(|_| Fault::Malformed)?;
            self.head.clear();
            let Record::Data { channel, offset, length } = record else {
                return Ok(Some(Piece::Record(record)));
            };
            offset.checked_add(length.into()).ok_or(Fault::Malformed)?;
            self.data = (length > 0).then_some((channel, offset, length as usize));
        }
        Ok(None)
    }

    /// The size of the record that is being read, or of its length while that is not whole.
    fn size(&self) -> Result<usize, Fault> {
        match self.head.first_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize) {
            bytes if bytes > OPENING_BYTES => Err(Fault::Oversized { bytes, limit: OPENING_BYTES }),
            bytes => Ok(4 + bytes),
        }
    }
}
