//! Bounds on updates and reboots.

use std::time::Duration;

/// Between looks at something that is waited for.
pub const POLL: Duration = Duration::from_millis(100);

// Subject: Updates and reboots
/// How long a new agent's binary has to print its version. Then it is refused.
pub const VERSION_WAIT: Duration = Duration::from_secs(30);

// Subject: Updates and reboots
/// How long a new agent must stay up once the master has welcomed it. If it ends sooner, the update
/// fails.
pub const PROBATION: Duration = Duration::from_secs(2);

// Subject: Updates and reboots
/// How long a failed update waits for the old agent to answer after starting it again. Then the
/// job's failure says that it did not.
pub const RESTORE_WAIT: Duration = Duration::from_secs(60);

// Subject: Updates and reboots
/// How long a reboot waits for the master to store the job's result. Then the result is synced to
/// the device's disk, and goes after the boot.
pub const RESULT_WAIT: Duration = Duration::from_secs(10);

/// The first line of a paused job's file. With a longer boot id, a job cannot pause.
pub const PAUSE_LINE_BYTES: usize = 256;
