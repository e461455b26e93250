//! Shell sessions.

use std::fmt::{self, Display};
use std::str::FromStr;

use pinch_proto::AgentId;

/// Drawn at random. It is shown as `s` and 16 hex digits, which is safe as a file's name and which
/// YAML never reads as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShellId(pub u64);

impl Display for ShellId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "s{:016x}", self.0)
    }
}

impl FromStr for ShellId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.strip_prefix('s').filter(|digits| digits.len() == 16);
        let number = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        number.map(Self).ok_or_else(|| {
            format!("{text:?} is not a session's name; `pinch-shell --list` shows them")
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ShellRow {
    pub id: ShellId,
    pub agent: AgentId,
    pub user: String,
    /// Who may resume it.
    pub account: String,
    /// Packed, and empty once it has ended.
    pub purpose: Vec<u8>,
    /// For people, and without a command's arguments.
    pub what: String,
    /// In microseconds since 1970.
    pub started: i64,
    pub ended: Option<i64>,
    pub outcome: String,
    /// The size of its recording when it ended, or 0 before. `None` if it has none.
    pub recorded: Option<u64>,
}
