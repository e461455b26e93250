//! Why a request, or the command that made it, ends early.

use std::fmt::{self, Display};
use std::io;

pub type Result<T, E = Stop> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Stop {
    Failed(String),
    Usage(String),
    NoMatch(String),
    /// The connection to the master broke.
    Disconnected(String),
    /// A master elsewhere will not take the token, so trying again is no use.
    Refused(String),
    Interrupted,
    ClosedPipe,
}

impl Stop {
    pub fn failed(problem: impl Display) -> Self {
        Self::Failed(problem.to_string())
    }

    pub fn usage(problem: impl Display) -> Self {
        Self::Usage(problem.to_string())
    }

    pub fn no_match() -> Self {
        Self::NoMatch("No minions matched the target.".into())
    }
}

impl Display for Stop {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Failed(problem)
            | Self::Usage(problem)
            | Self::NoMatch(problem)
            | Self::Refused(problem)
            | Self::Disconnected(problem) => problem,
            Self::Interrupted => "interrupted",
            Self::ClosedPipe => "the output was closed",
        })
    }
}

/// For errors in writing the output.
impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Self::ClosedPipe
        } else {
            Self::failed(error)
        }
    }
}
