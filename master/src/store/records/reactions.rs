//! The reactor's rules, and the reactions that are open or have failed.

use pinch_proto::Jid;

/// A glob of tags, and one file that reacts to them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RuleKey {
    pub tag: String,
    pub file: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RuleCounts {
    pub cursor: u64,
    pub dropped: u64,
    pub reactions: u64,
    pub failed: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// `failed`, `interrupted` or `looped`.
    pub state: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReactionRow {
    pub id: Jid,
    pub rule: RuleKey,
    pub position: u64,
    pub event_tag: String,
    pub source: String,
    pub name: String,
    pub attempt: u32,
    pub jid: Option<Jid>,
    pub failure: Option<Failure>,
    pub cause: Vec<u8>,
    /// Packed. Empty if there was none to carry out, or if it is damaged.
    pub action: Vec<u8>,
    /// The event's packed data, kept once the reaction has failed, for the log may lose it.
    pub event: Option<Vec<u8>>,
}

impl ReactionRow {
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.action.len() + self.event.as_ref().map_or(0, Vec::len)
    }
}
