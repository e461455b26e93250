//! Bounds on state runs.

use std::time::Duration;

/// How long a run with `queue=True` waits for the one before it. It then fails, having run nothing.
pub const QUEUE_WAIT: Duration = Duration::from_secs(12 * 60 * 60);

/// How long any run waits for the commands of a killed one, which the daemon ends within 5 s. It is
/// then refused, unless it queues.
pub const LEFTOVER_WAIT: Duration = Duration::from_secs(15);

/// How often a waiting run asks for the lock.
pub const QUEUE_POLL: Duration = Duration::from_millis(50);

/// Failed attempts that the comment of a state with `retry` describes. Later ones are counted.
pub const ATTEMPTS_SHOWN: usize = 20;

/// The width of `slsutil.banner`. A wider one is refused.
pub const BANNER_COLUMNS: usize = 1000;

/// One run of `gpg`. Past it the message counts as one that cannot be decrypted.
pub const GPG_TIME: std::time::Duration = std::time::Duration::from_secs(20);

/// The plaintext of one PGP message. A longer one counts as one that cannot be decrypted.
pub const PLAINTEXT_BYTES: usize = 16 * 1024 * 1024;
