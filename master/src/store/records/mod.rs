//! What the store holds, whichever backend holds it.

mod access;
mod agents;
mod events;
mod jobs;
mod labels;
mod reactions;
mod sessions;

pub use access::{AuditPage, AuditQuery, AuditRow, LoginRow, STARTED};
pub use agents::{AgentRecord, KeyState, Token};
pub use events::{EventRow, Kind, ReturnerRow, StoredEvent, StoredPage, Tags};
pub use jobs::{Body, JobRecord, ON_MASTER, Phase, Report, Sent, State, TargetRecord};
pub use labels::Labels;
pub use reactions::{Failure, ReactionRow, RuleCounts, RuleKey};
pub use sessions::{ShellId, ShellRow};
