//! Bounds on runners and on the stages of an orchestration. The master bounds their workers.

use std::time::Duration;

/// How often `salt.wait_for_reboot` asks the master which devices are back.
pub const REBOOT_POLL: Duration = Duration::from_millis(500);

/// What a stage's comment quotes of one target's error. The rest is in the stage's changes.
pub const QUOTED_ERROR_BYTES: usize = 500;

/// The body of an answer to `http.query`. A longer one is an error.
pub const HTTP_BODY_BYTES: u64 = 16 * 1024 * 1024;
