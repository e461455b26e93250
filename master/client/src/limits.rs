//! Bounds on what a client of the master waits for and holds.

use std::time::Duration;

// Subject: Commands and output
/// How long a command waits for the master's first answer to a job, a key request or a staged file.
/// Then it fails.
pub const ANSWER_WAIT: Duration = Duration::from_secs(60);

// Subject: Several masters
/// How long a command or an HTTP request waits for a cluster to have a coordinator and a database,
/// and a command for its master to come back. Past it they fail.
pub const COORDINATOR_WAIT: Duration = Duration::from_secs(60);

/// How often a waiting command wakes to draw its progress.
pub const TICK: Duration = Duration::from_millis(200);

// Subject: Commands and output
/// An answer that a command or a stage of an orchestration reads whole, such as a list of keys or
/// one return. A larger one is an error.
pub const WHOLE_ANSWER_BYTES: usize = 64 * 1024 * 1024;

// Subject: Jobs
/// The longest `--queue`, `--deadline`, `--batch-wait` or `--timeout`. A longer one is refused.
pub const LONGEST_WAIT: Duration = Duration::from_secs(366 * 24 * 3600);

// Subject: Releases and health checks
/// A release's name. A longer one is refused.
pub const RELEASE_NAME_BYTES: usize = 100;
