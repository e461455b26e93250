//! What a peer understands beyond the first release's messages.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// A set of bits, as each side declares it in `Hello` or `Welcome`. A bit keeps its meaning for
/// ever, and one that this build does not know is ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities(pub u64);

impl Capabilities {
    /// What the first release declares.
    pub const NONE: Self = Self(0);
    /// An agent takes `StartQueued`.
    pub const QUEUED_START: Self = Self(1);
    /// An agent holds shell sessions, and a master opens them: `Attach` and both `Detach`.
    pub const SHELL: Self = Self(1 << 4);
    /// An agent takes `StartInWindow`, and names a job that has a tree of its own in that job's
    /// requests. A master takes `Later`.
    pub const ROLLOUTS: Self = Self(1 << 6);
    /// A master takes `Brief`, and an agent `SendWhole`, `PutOff` and `OfferAgain`.
    pub const THRIFT: Self = Self(1 << 8);

    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether every bit of `needed` is in this set.
    pub const fn has(self, needed: Self) -> bool {
        self.0 & needed.0 == needed.0
    }
}

impl Display for Capabilities {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

/// An enum of messages. Its variant becomes the frame's kind.
pub trait Body: Serialize {
    /// What the peer must have declared before it is sent this. A peer closes the connection on a
    /// kind that it does not know.
    fn needs(&self) -> Capabilities {
        Capabilities::NONE
    }
}
