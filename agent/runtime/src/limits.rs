//! Bounds on running functions.

use std::time::Duration;

/// Functions calling functions. A deeper call fails, which ends a runaway recursion.
pub const CALL_DEPTH: usize = 48;

/// The return of a function called by another, a template or a state. Longer command output keeps
/// its head and tail; any other longer value is an error.
pub const NESTED_RETURN_BYTES: usize = 128 * 1024 * 1024;

/// The end of a command's output that is kept when its middle has to be dropped.
pub const TAIL_BYTES: usize = 16 * 1024;

/// Each of stdout and stderr of a program that a built-in runs and reads. More is an error.
pub const CAPTURE_BYTES: usize = 64 * 1024 * 1024;

/// How long a command that has timed out has between TERM and KILL, and how long after KILL it is
/// waited for. One stuck in the kernel is then left behind.
pub const KILL_GRACE: Duration = Duration::from_secs(2);

/// How long output is waited for once a command has exited while something it started, such as a
/// `tee`, still holds its pipes. What comes later is discarded.
pub const LINGER: Duration = Duration::from_millis(250);

/// How much is read in that time: four times what a pipe can be made to hold.
pub const LINGER_BYTES: usize = 4 * 1024 * 1024;
