//! What the store holds, whichever backend holds it.

mod access;
mod agents;
mod budgets;
mod events;
mod fleet;
mod jobs;
mod labels;
mod reactions;
mod releases;
mod sessions;

pub use access::{AuditPage, AuditQuery, AuditRow, LoginRow, STARTED};
pub use agents::{AgentRecord, KeyState, Token};
pub use budgets::{Budget, Day, Usage, Volume};
pub use events::{EventRow, Kind, ReturnerRow, StoredEvent, StoredPage, Tags};
pub use fleet::{CachedTarget, Hold, Noted, Standing, Trouble, is_state_run, is_test_run};
pub use jobs::{ACCOUNT, Body, JobRecord, ON_MASTER, Phase, Report, Sent, State, TargetRecord};
pub use labels::Labels;
pub use reactions::{Failure, ReactionRow, RuleCounts, RuleKey};
pub use releases::{DefaultRelease, Pin, Release, ReleaseChange};
pub use sessions::{ShellId, ShellRow};
