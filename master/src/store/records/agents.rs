//! Agents' keys, and the tokens that have keys accepted.

use pinch_proto::Payload;
use pinch_proto::keys::PublicKey;
use pinch_roots::Digest;

use super::Labels;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyState {
    Accepted,
    Pending,
    Rejected,
    /// Shown under an id that has another key.
    Denied,
}

impl KeyState {
    pub const ALL: [Self; 4] = [Self::Accepted, Self::Pending, Self::Rejected, Self::Denied];

    /// Salt's name for the keys in this state.
    pub fn name(self) -> &'static str {
        match self {
            Self::Accepted => "minions",
            Self::Pending => "minions_pre",
            Self::Rejected => "minions_rejected",
            Self::Denied => "minions_denied",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.name() == name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct AgentRecord {
    /// Never `Denied`.
    pub state: KeyState,
    pub key: PublicKey,
    /// Packed; empty until the agent has sent them.
    pub grains: Payload,
    pub version: String,
    /// Seconds since 1970.
    pub last_seen: Option<i64>,
    /// Seconds by which its clock was ahead of the master's.
    pub clock_skew: Option<i64>,
    pub labels: Labels,
}

impl AgentRecord {
    pub fn new(state: KeyState, key: PublicKey) -> Self {
        let (grains, version, labels) = Default::default();
        Self { state, key, grains, version, last_seen: None, clock_skew: None, labels }
    }
}

/// Only its hash is kept; a token is too random for that to be reversed.
#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub hash: Digest,
    /// Seconds since 1970.
    pub expires: i64,
    pub uses_left: u32,
    /// A glob.
    pub ids: String,
    /// What it gives each device that it lets in.
    pub labels: Labels,
}

impl Token {
    pub const NAME_DIGITS: usize = 12;

    pub fn hash(secret: &str) -> Digest {
        Digest::of(secret.trim().as_bytes())
    }

    /// What a token goes by in lists and logs.
    pub fn name(hash: Digest) -> String {
        format!("t{}", &hash.to_string()[..Self::NAME_DIGITS])
    }
}
