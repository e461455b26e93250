//! Bounds on what the commands wait for and hold.

use std::time::Duration;

/// The master's first answer to a job, a key request or a staged file. Past it the command fails.
pub const ANSWER_WAIT: Duration = Duration::from_secs(60);

/// How often a waiting command wakes to draw its progress.
pub const TICK: Duration = Duration::from_millis(200);

/// Ids that one line of a summary names. The rest are counted.
pub const SUMMARY_IDS: usize = 20;

/// An answer that is read whole, such as a list of keys. A larger one is an error.
pub const WHOLE_ANSWER_BYTES: usize = 64 * 1024 * 1024;

/// Files and folders in one run of `pinch-cp`. More are refused before anything is sent.
pub const COPIED_ENTRIES: usize = 10_000;

/// One message of a file that is being staged.
pub const STAGED_PART_BYTES: usize = 60 * 1024;
