//! Bounds on fetching from git.

use std::time::Duration;

/// One run of `git`. Past it the update fails, and the last good trees stay.
pub const COMMAND_TIME: Duration = Duration::from_secs(600);

/// An HTTP remote that sends nothing for this long, or an SSH remote that does not answer a
/// connection for this long, fails the update.
pub const SILENCE_SECONDS: u32 = 30;

/// Branches and tags of one remote that are served. The others are left out, and the update says so.
pub const TREES: usize = 2000;

/// How long a tree stays after it was last served, for renders and orchestrations that began in it.
pub const RETIRED_TREE_TIME: Duration = Duration::from_secs(24 * 3600);

/// Such trees of one remote. With more, the oldest go at once.
pub const RETIRED_TREES: usize = 32;

/// What is kept of git's complaint: its beginning, which has the cause.
pub const COMPLAINT_BYTES: usize = 1000;
