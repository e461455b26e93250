//! Bounds on what the commands hold.

use std::time::Duration;

// Subject: Commands and output
/// Ids that one line of a summary names. The rest are counted.
pub const SUMMARY_IDS: usize = 20;

// Subject: Commands and output
/// Files and folders in one run of `pinch-cp`. More are refused before anything is sent.
pub const COPIED_ENTRIES: usize = 10_000;

/// One message of a file that is being staged.
pub const STAGED_PART_BYTES: usize = 60 * 1024;

/// The first and the longest wait before a shell session that has lost the master tries again. The
/// wait doubles each time.
pub const FIRST_REATTACH: Duration = Duration::from_millis(50);
pub const LONGEST_REATTACH: Duration = Duration::from_secs(1);

// Subject: Shell sessions
/// How long a new connection to a forwarded port waits for a master that is away. Then it is closed.
pub const FORWARD_WAIT: Duration = Duration::from_secs(90);

// Subject: Shell sessions
/// How long a device may leave a keystroke or a new session unanswered, before `pinch-shell` says
/// that the link is away.
pub const SILENT_LINK: Duration = Duration::from_secs(5);

// Subject: Shell sessions
/// How long a device may leave a keystroke or a new session unanswered before `pinch-shell`
/// connects to the master afresh.
pub const SILENT_ATTACHMENT: Duration = Duration::from_secs(30);

/// How long a session without a terminal may be cut off before `pinch-shell` mentions it.
pub const UNMENTIONED_ABSENCE: Duration = Duration::from_secs(2);

// Subject: Shell sessions
/// How long a command that is told to exit tries to end its shell sessions. Then it leaves them to
/// be ended as abandoned.
pub const HANG_UP_WAIT: Duration = Duration::from_secs(5);
