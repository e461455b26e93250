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
