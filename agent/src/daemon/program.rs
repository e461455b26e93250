//! Starts this same program as a child, and waits for such a child's end.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use crate::limits::ORPHAN_POLL;

pub const NAME: &str = "pinch-agent";

/// This very program, even if its file has been replaced since it started.
pub fn this_program() -> Command {
    let own = PathBuf::from("/proc/self/exe");
    let started_as = || std::env::args_os().next().unwrap_or_default().into();
    let mut command = Command::new(if own.is_symlink() { own } else { started_as() });
    command.arg0(NAME);
    command
}

/// A worker's socket closes a moment before its process can be reaped. If the worker has dropped
/// its connection and lives on, this waits for as long as it does.
pub async fn reap(child: &mut Child) -> String {
    let mut pause = Duration::from_millis(1);
    loop {
        match child.try_wait() {
            Ok(None) => drop(async_io::Timer::after(pause).await),
            Ok(Some(status)) => return status.to_string(),
            Err(error) => return error.to_string(),
        }
        pause = ORPHAN_POLL.min(pause * 2);
    }
}
