//! Bounds on runners and on the stages of an orchestration. The master bounds their workers.

use std::time::Duration;

/// How often `salt.wait_for_reboot` asks the master which devices are back.
pub const REBOOT_POLL: Duration = Duration::from_millis(500);

// Subject: Runners and returners
/// How much of one target's error the comment of an orchestration's stage quotes. The rest is in
/// the stage's changes.
pub const QUOTED_ERROR_BYTES: usize = 500;

// Subject: Runners and returners
/// The body of an answer to the runner `http.query`. A longer one is an error.
pub const HTTP_BODY_BYTES: u64 = 16 * 1024 * 1024;

// Subject: Runners and returners
/// The returns that one orchestration or `salt.execute` holds in memory. Later ones wait in a file.
pub const HELD_RETURNS_BYTES: usize = 4 * 1024 * 1024;

/// A return this small is never spooled, since the text that stood in for it would be as large.
pub const SMALL_RETURN_BYTES: usize = 256;

// Subject: Runners and returners
/// The returns that one orchestration or `salt.execute` keeps in a file, compressed. A further one
/// still counts for its stage, and is replaced in the result by a message that names its job.
pub const SPOOL_BYTES: u64 = 1024 * 1024 * 1024;

/// What is read from the spool, or handed to the master, at once.
pub const PART_BYTES: usize = 256 * 1024;
