//! Bounds on state runs.

use std::time::Duration;

// Subject: States
/// How long a run with `queue=True` waits for the one before it. It then fails, having run nothing.
pub const QUEUE_WAIT: Duration = Duration::from_secs(12 * 60 * 60);

// Subject: States
/// How long a state run waits for the agent to end the commands of a run that was killed. It is
/// then refused, unless it queues.
pub const LEFTOVER_WAIT: Duration = Duration::from_secs(15);

/// How often a waiting run asks for the lock.
pub const QUEUE_POLL: Duration = Duration::from_millis(50);

// Subject: States
/// Failed attempts that the comment of a state with `retry` describes. Later ones are counted.
pub const ATTEMPTS_SHOWN: usize = 20;

// Subject: Functions
/// The width of `slsutil.banner`. A wider one is refused.
pub const BANNER_COLUMNS: usize = 1000;

// Subject: Grains, pillar and mine
/// One run of `gpg`. Past it the message counts as one that cannot be decrypted.
pub const GPG_TIME: std::time::Duration = std::time::Duration::from_secs(20);

// Subject: Grains, pillar and mine
/// The plaintext of one PGP message. A longer one counts as one that cannot be decrypted.
pub const PLAINTEXT_BYTES: usize = 16 * 1024 * 1024;

/// How often a run that is on trial asks the daemon whether it has made a fresh connection.
pub const CONNECTION_POLL: Duration = Duration::from_millis(50);

// Subject: Undo
/// How long a command that undoes something may take, unless its state has a `timeout`. It is then
/// ended, and listed as not undone.
pub const UNDO_COMMAND_TIME: Duration = Duration::from_secs(600);

// Subject: Undo
/// How long an undo waits in all for the master. Only a watching state that fetches something needs
/// the master, and that state then fails.
pub const UNDO_MASTER_WAIT: Duration = Duration::from_secs(10);

// Subject: Undo
/// Entries in each list in the report of a run that was undone. The rest are counted.
pub const PATHS_SHOWN: usize = 1000;
