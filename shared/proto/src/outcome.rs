//! How a job ends: as the agent reports it, and as the master judges it.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::limits::NOTE_BYTES;

/// What became of a job on the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// The function ended, and its return is whole.
    Returned,
    /// A signal ended it. The return is what it had written by then.
    Stopped,
    /// Power loss or a crash cut it short, or its return is gone. It may have run in any part.
    Interrupted,
    /// The agent did not run it.
    Refused,
}

/// The end of a return.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub ending: Ending,
    pub retcode: i32,
    /// The outputter that suits the return, or nothing.
    pub outputter: String,
    /// What the operator should know beside the return, or nothing.
    pub note: String,
}

/// How the note of a state run that was undone begins. It is no [`Ending`] of its own, so that a
/// master which knows nothing of undo takes it for a failure and shows the note.
pub const REVERTED: &str = "reverted: ";

impl Status {
    pub fn is_reverted(&self) -> bool {
        self.ending == Ending::Returned && self.retcode != 0 && self.note.starts_with(REVERTED)
    }

    pub fn returned(retcode: i32) -> Self {
        Self { ending: Ending::Returned, retcode, outputter: String::new(), note: String::new() }
    }

    /// For a job that did not get to return.
    pub fn cut(ending: Ending, note: &str) -> Self {
        let mut status = Self { ending, ..Self::returned(1) };
        status.add_note(note);
        status
    }

    pub fn add_note(&mut self, note: &str) {
        if !self.note.is_empty() {
            self.note.push_str("; ");
        }
        self.note.push_str(note);
        self.note.truncate(self.note.floor_char_boundary(NOTE_BYTES));
    }
}

/// How one target of a job ended. Outcomes alone decide exit codes and failure budgets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Succeeded,
    /// A non-zero return code, a failed health check, or a refusal.
    Failed,
    /// It was offline, and was sent nothing.
    Unreachable,
    /// It was stopped at the job's deadline.
    TimedOut,
    /// It was sent the job and went silent. Its return is still stored if it comes later.
    Lost,
    /// Power loss or a crash cut the job short.
    Interrupted,
    Cancelled,
    /// The job waited for it until its time ran out, and was never sent.
    Expired,
    /// The rollout halted before its turn.
    Skipped,
    /// Its state run was undone on the device.
    Reverted,
}

impl Outcome {
    /// In the order of their numbers on the wire.
    pub const ALL: [Self; 10] = [
        Self::Succeeded,
        Self::Failed,
        Self::Unreachable,
        Self::TimedOut,
        Self::Lost,
        Self::Interrupted,
        Self::Cancelled,
        Self::Expired,
        Self::Skipped,
        Self::Reverted,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Unreachable => "unreachable",
            Self::TimedOut => "timed_out",
            Self::Lost => "lost",
            Self::Interrupted => "interrupted",
            Self::Cancelled => "cancelled",
            Self::Expired => "expired",
            Self::Skipped => "skipped",
            Self::Reverted => "reverted",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|outcome| outcome.name() == name)
    }

    /// Whether the job was sent and did not succeed: what a rollout's failure budget counts.
    pub fn is_failure(self) -> bool {
        matches!(
            self,
            Self::Failed | Self::TimedOut | Self::Lost | Self::Interrupted | Self::Reverted
        )
    }
}

impl Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}
