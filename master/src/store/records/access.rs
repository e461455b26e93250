//! Sessions, and the audit log's rows.

use pinch_proto::Jid;
use pinch_roots::Digest;

/// A login's session, or an API token. Times are microseconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoginRow {
    /// Of its secret.
    pub hash: Digest,
    pub backend: String,
    pub name: String,
    pub groups: Vec<String>,
    pub start: i64,
    pub expires: i64,
}

/// The outcome of an action that has not ended. No other outcome is ever replaced.
pub const STARTED: &str = "started";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AuditRow {
    /// Microseconds since 1970. No two rows have the same.
    pub stamp: i64,
    pub user: String,
    /// The backend of the user's account, or else the part of the master that acted.
    pub via: String,
    pub address: Option<String>,
    /// Such as `job`, `runner` or `login`.
    pub action: String,
    pub function: String,
    /// JSON, with secrets masked. Empty if there were none, or its job has been purged.
    pub args: String,
    /// With commas between them.
    pub ids: String,
    pub jid: Option<Jid>,
    pub outcome: String,
    pub detail: String,
}

impl AuditRow {
    /// About how much room it takes.
    pub fn weight(&self) -> usize {
        128 + self.user.len()
            + self.function.len()
            + self.args.len()
            + self.ids.len()
            + self.detail.len()
    }
}

/// Which rows of the audit log are wanted. An empty text asks for nothing; the others are globs.
#[derive(Clone, Debug, Default)]
pub struct AuditQuery {
    /// The search goes on from this position, which it leaves out.
    pub beyond: u64,
    pub newest_first: bool,
    pub stamps: std::ops::Range<i64>,
    pub user: String,
    pub action: String,
    pub function: String,
    pub id: String,
    pub outcome: String,
    pub jid: Option<Jid>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct AuditPage {
    /// Each with its position.
    pub rows: Vec<(u64, AuditRow)>,
    /// The last position that was looked at; `None` if there was nothing more to look at.
    pub end: Option<u64>,
}
