//! Jobs, their targets, and what those have returned.

use std::time::Duration;

use pinch_proto::{AgentId, Ending, InstanceId, Jid, Outcome, Payload, Status};
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::unpack;
use pinch_value::{Map, Value};

/// In a stored request, marks a runner's call. No request for a job on agents may have it.
pub const ON_MASTER: &str = "on_master";

/// In a stored request, the account that made it.
pub const ACCOUNT: &str = "account";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Running,
    /// No target starts until it is resumed.
    Paused,
    /// A canary failed, or too many targets did. The rest are skipped.
    Halted,
    Cancelled,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Halted => "halted",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Running, Self::Paused, Self::Halted, Self::Cancelled]
            .into_iter()
            .find(|phase| phase.name() == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It waits for its turn.
    Ready,
    /// It waits for its agent, which is away or busy.
    Parked,
    Sent(Sent),
    Ended(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sent {
    /// The job may only ever be started there.
    pub instance: InstanceId,
    /// False while the sending waits for the store.
    pub left: bool,
    pub accepted: bool,
    /// It is being stopped, and will then have this outcome.
    pub stop: Option<Outcome>,
}

/// Where a packed return is.
#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Inline(Payload),
    /// A blob among the returns, whole.
    File {
        name: String,
        length: u64,
    },
}

impl Body {
    pub fn length(&self) -> u64 {
        match self {
            Self::Inline(bytes) => bytes.len() as u64,
            Self::File { length, .. } => *length,
        }
    }
}

/// What an agent says became of a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub status: Status,
    pub body: Body,
}

impl Report {
    /// The outcome of a job that nobody stopped.
    pub fn outcome(&self) -> Outcome {
        match self.status.ending {
            _ if self.status.is_reverted() => Outcome::Reverted,
            Ending::Returned if self.status.retcode == 0 => Outcome::Succeeded,
            Ending::Returned | Ending::Refused | Ending::Stopped => Outcome::Failed,
            Ending::Interrupted => Outcome::Interrupted,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobRecord {
    pub jid: Jid,
    pub function: String,
    pub rollout: bool,
    pub phase: Phase,
    /// Seconds since 1970.
    pub finished: Option<i64>,
    /// Whether an agent began it.
    pub adopted: bool,
    /// Empty if it is damaged.
    pub packed_request: Vec<u8>,
}

impl JobRecord {
    pub fn request(&self) -> Map {
        unpack(&self.packed_request, WHOLE_BYTES).ok().and_then(Value::into_map).unwrap_or_default()
    }

    /// Whether it is a runner's call.
    pub fn is_on_master(&self) -> bool {
        Self::is_runners_call(&self.function, &self.packed_request)
    }

    pub(in crate::store) fn is_runners_call(function: &str, packed_request: &[u8]) -> bool {
        function.starts_with("runner.")
            && unpack(packed_request, WHOLE_BYTES).is_ok_and(|it| it.get(ON_MASTER).is_some())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TargetRecord {
    pub agent: AgentId,
    pub state: State,
    pub status: Option<Status>,
    /// Of its packed return.
    pub length: u64,
    /// How long its agent has asked to be waited for.
    pub absence: Duration,
}
