//! How a command ends.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use clap_complete::Shell;
use pinch_output::harmless;

use crate::generate;

pub(crate) const FAILED: u8 = 1;
pub(crate) const NO_MATCH: u8 = 2;
pub(crate) const USAGE: u8 = 64;
pub(crate) const INTERRUPTED: u8 = 130;
/// What a shell reports for SIGPIPE.
pub(crate) const CLOSED_PIPE: u8 = 141;

pub(crate) type Result<T, E = Stop> = std::result::Result<T, E>;

/// Why a command ends early.
#[derive(Debug)]
pub(crate) enum Stop {
    Failed(String),
    Usage(String),
    NoMatch(String),
    /// The connection to the master broke.
    Disconnected(String),
    Interrupted,
    ClosedPipe,
}

impl Stop {
    pub(crate) fn failed(problem: impl Display) -> Self {
        Self::Failed(problem.to_string())
    }

    pub(crate) fn usage(problem: impl Display) -> Self {
        Self::Usage(problem.to_string())
    }

    pub(crate) fn no_match() -> Self {
        Self::NoMatch("No minions matched the target.".into())
    }

    fn report(self, command: &str) -> u8 {
        let (code, message) = match self {
            Self::Failed(_) | Self::Disconnected(_) => (FAILED, format!("{command}: {self}")),
            Self::Usage(_) => (USAGE, format!("{command}: {self}\nSee {command} --help.")),
            Self::NoMatch(message) => (NO_MATCH, message),
            Self::Interrupted => return INTERRUPTED,
            Self::ClosedPipe => return CLOSED_PIPE,
        };
        notice(&message);
        code
    }
}

impl Display for Stop {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Failed(problem)
            | Self::Usage(problem)
            | Self::NoMatch(problem)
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

/// A job's return code as an exit code. One such as 256 must not wrap round to success.
pub(crate) fn from_retcode(retcode: i32) -> u8 {
    u8::try_from(retcode).unwrap_or(FAILED)
}

/// Tells the operator something on stderr. It may quote a device.
pub(crate) fn notice(message: &str) {
    let lines: String = message.lines().map(|line| harmless(line) + "\n").collect();
    let _ = io::stderr().write_all(lines.as_bytes());
}

/// Reads the command line, and runs the command or prints its completions.
pub(crate) fn main<F: Parser>(command: &str, run: fn(F) -> Result<u8>) -> ExitCode {
    let ended = F::command().try_get_matches().and_then(|matches| {
        Ok(match matches.get_one::<Shell>("completions") {
            Some(shell) => generate::print_completions(*shell, F::command()),
            None => run(F::from_arg_matches(&matches)?),
        })
    });
    ExitCode::from(match ended {
        Ok(ended) => ended.unwrap_or_else(|stop| stop.report(command)),
        Err(error) => {
            let _ = error.print();
            if error.use_stderr() { USAGE } else { 0 }
        }
    })
}
