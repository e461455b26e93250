//! Why a connection has to close.

use std::fmt::{self, Display};

/// Something a peer did that the protocol does not allow. It costs that connection alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The first bytes are not pinch's, or are of a version that this one does not speak.
    NotPinch,
    Oversized {
        bytes: usize,
        limit: usize,
    },
    /// A frame failed authentication.
    Forged,
    Malformed,
    UnknownKind(u8),
    /// A well-formed message that has no place here.
    Unexpected(&'static str),
    /// The peer has stopped reading.
    Backlog,
    /// The master's key is not one of the pinned ones.
    UntrustedKey(crate::keys::Fingerprint),
}

impl Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotPinch => out.write_str("the peer does not speak this pinch protocol"),
            Self::Oversized { bytes, limit } => {
                write!(out, "a message of {bytes} bytes is over the limit of {limit}")
            }
            Self::Forged => out.write_str("a frame failed authentication"),
            Self::Malformed => out.write_str("a message is malformed"),
            Self::UnknownKind(kind) => write!(out, "a frame is of the unknown kind {kind}"),
            Self::Unexpected(what) => write!(out, "the peer sent {what}"),
            Self::Backlog => out.write_str("the peer has stopped reading"),
            Self::UntrustedKey(key) => write!(out, "the master's key {key} is not a trusted one"),
        }
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for std::io::Error {
    fn from(fault: Fault) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, fault)
    }
}
