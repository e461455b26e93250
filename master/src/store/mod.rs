//! All that the master must not lose: keys, jobs, returns and the mine.
//!
//! [`Database`] is the whole operations, in SQLite; no SQL is written outside this folder.
//! [`Store`] runs them on a thread of their own, many to a commit.

mod agents;
mod database;
mod events;
mod jobs;
mod listing;
mod mine;
mod prune;
mod reactions;
pub mod returns;
mod thread;
mod tokens;

pub use agents::{AgentRecord, KeyState};
pub use database::{DATABASE_NAME, Database, Result};
pub use events::{EventRow, Kind, StoredEvent, stamp};
pub use listing::{JobRecord, TargetRecord};
pub use reactions::{Failure, ReactionRow, RuleCounts, RuleKey};
pub use thread::{Receipt, Store, Write};
pub use tokens::{Token, Unfit};
