//! Bounds on what a client of the master waits for and holds.

use std::time::Duration;

/// The master's first answer to a job, a key request or a staged file. Past it the command fails.
pub const ANSWER_WAIT: Duration = Duration::from_secs(60);

/// How long a command or an HTTP request waits for a cluster to have a coordinator and a database,
/// and a command for its master to come back. Past it they fail.
pub const COORDINATOR_WAIT: Duration = Duration::from_secs(60);

/// How often a waiting command wakes to draw its progress.
pub const TICK: Duration = Duration::from_millis(200);

/// An answer that is read whole, such as a list of keys. A larger one is an error.
pub const WHOLE_ANSWER_BYTES: usize = 64 * 1024 * 1024;

/// The longest `--queue`, `--deadline`, `--batch-wait` or `--timeout`. A longer one is refused.
pub const LONGEST_WAIT: Duration = Duration::from_secs(366 * 24 * 3600);

/// A release's name.
pub const RELEASE_NAME_BYTES: usize = 100;
