//! Bounds on fetching from git.

use std::time::Duration;

// Subject: Serving files
/// One run of `git`. Past it the update fails, and the last good trees stay.
pub const COMMAND_TIME: Duration = Duration::from_secs(600);

// Subject: Serving files
/// How long a git remote may send nothing over HTTP, or leave an SSH connection unanswered. Then
/// the update fails.
pub const SILENCE_SECONDS: u32 = 30;

// Subject: Serving files
/// Branches and tags of one git remote that are served. The others are left out, and the update
/// says so.
pub const TREES: usize = 2000;

// Subject: Serving files
/// How long the tree of a git commit stays after it was last served, for renders and orchestrations
/// that began in it.
pub const RETIRED_TREE_TIME: Duration = Duration::from_secs(24 * 3600);

// Subject: Serving files
/// Trees of one git remote that stay after they were last served. With more, the oldest go at once.
pub const RETIRED_TREES: usize = 32;

/// What is kept of git's complaint: its beginning, which has the cause.
pub const COMPLAINT_BYTES: usize = 1000;
