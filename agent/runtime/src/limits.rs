//! Bounds on running functions.

/// Functions calling functions. A deeper call fails, which ends a runaway recursion.
pub const CALL_DEPTH: usize = 48;

/// The return of a function called by another, a template or a state. Longer command output keeps
/// its head and tail; any other longer value is an error.
pub const NESTED_RETURN_BYTES: usize = 128 * 1024 * 1024;

/// The end of a command's output that is kept when its middle has to be dropped.
pub const TAIL_BYTES: usize = 16 * 1024;
