//! How a command ends.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use clap_complete::Shell;
use pinch_client::{Result, Stop};
use pinch_output::harmless;

use crate::generate;

pub(crate) const FAILED: u8 = 1;
pub(crate) const NO_MATCH: u8 = 2;
pub(crate) const DRIFT: u8 = 3;
pub(crate) const USAGE: u8 = 64;
pub(crate) const INTERRUPTED: u8 = 130;
/// What a shell reports for SIGPIPE.
pub(crate) const CLOSED_PIPE: u8 = 141;

fn report(stop: Stop, command: &str) -> u8 {
    let (code, message) = match stop {
        Stop::Failed(_) | Stop::Disconnected(_) | Stop::Refused(_) => {
            (FAILED, format!("{command}: {stop}"))
        }
        Stop::Usage(_) => (USAGE, format!("{command}: {stop}\nSee {command} --help.")),
        Stop::NoMatch(message) => (NO_MATCH, message),
        Stop::Interrupted => return INTERRUPTED,
        Stop::ClosedPipe => return CLOSED_PIPE,
    };
    notice(&message);
    code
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
        Ok(ended) => ended.unwrap_or_else(|stop| report(stop, command)),
        Err(error) => {
            let _ = error.print();
            if error.use_stderr() { USAGE } else { 0 }
        }
    })
}
