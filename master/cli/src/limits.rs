//! Bounds on what the commands hold.

use std::time::Duration;

/// Ids that one line of a summary names. The rest are counted.
pub const SUMMARY_IDS: usize = 20;

/// Files and folders in one run of `pinch-cp`. More are refused before anything is sent.
pub const COPIED_ENTRIES: usize = 10_000;

/// One message of a file that is being staged.
pub const STAGED_PART_BYTES: usize = 60 * 1024;

/// Before a shell session that has lost the master tries again. It doubles each time, up to
/// `LONGEST_REATTACH`.
pub const FIRST_REATTACH: Duration = Duration::from_millis(50);
pub const LONGEST_REATTACH: Duration = Duration::from_secs(1);

/// How long a new connection to a forwarded port waits for a master that is away. Then it is closed.
pub const FORWARD_WAIT: Duration = Duration::from_secs(90);

/// How long a device may leave a keystroke or a new session unanswered, before `pinch-shell` says
/// that the link is away.
pub const SILENT_LINK: Duration = Duration::from_secs(5);

/// After this much of such silence, `pinch-shell` connects to the master afresh.
pub const SILENT_ATTACHMENT: Duration = Duration::from_secs(30);

/// How long a session without a terminal may be cut off before `pinch-shell` mentions it.
pub const UNMENTIONED_ABSENCE: Duration = Duration::from_secs(2);

/// How long a command that is told to leave tries to end its sessions. Then it leaves them to be
/// ended as abandoned.
pub const HANG_UP_WAIT: Duration = Duration::from_secs(5);
