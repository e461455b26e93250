//! Bounds on managing the system. Files and tools' output have the bounds of the crates that read
//! them.

use std::time::Duration;

// Subject: Functions
/// One run of a system tool such as `apt-get`, long enough for a full upgrade over a slow link. The
/// tool is then killed with its children, and the call fails.
pub const TOOL_TIME: Duration = Duration::from_secs(6 * 60 * 60);

// Subject: Functions
/// How long another program may hold apt's locks, as `apt-daily` does after boot. The call then
/// fails with apt's own message.
pub const APT_LOCK_WAIT: Duration = Duration::from_secs(600);

/// The pause between tries for apt's locks.
pub const APT_LOCK_PAUSE: Duration = Duration::from_secs(1);

// Subject: Functions
/// A password that a device is asked to hash, which is as long as the C library takes. A longer one
/// is refused.
pub const PASSWORD_BYTES: usize = 511;

/// Symbolic links followed to learn whether only root controls a path, as many as the kernel
/// follows. Past that the path counts as its user's.
pub const LINKS_FOLLOWED: usize = 40;

/// Services in one question to systemd. A run with more asks about them in several.
pub const SURVEYED_UNITS: usize = 64;

/// Questions about many services at once in a job. After that each state asks about its own.
pub const SURVEYS: usize = 4;
