//! Bounds on the served files that a master keeps, and on making deltas of them.

use std::time::Duration;

// Subject: Metered links
/// Files, deltas and compressed copies that the master keeps for making and serving deltas. At this
/// many, or at `delta_cache_size`, those least recently used go.
pub const KEPT_FILES: usize = 50_000;

// Subject: Metered links
/// The room that the cache of deltas leaves on the master's disk, or a quarter of the disk if that
/// is less. Past it nothing more is kept or made, and files are sent as they are.
pub const SPARED_BYTES: u64 = 1024 * 1024 * 1024;

/// Deltas are made by two threads, each in about 90 MiB of memory at most. Files above this size
/// have one to themselves, so that they hold up no smaller one, and are compressed less hard.
pub const HUGE_BYTES: u64 = 64 * 1024 * 1024;

/// Different deltas that wait for each thread. A file that would need one more goes as it is.
pub const WAITING_TASKS: usize = 256;

/// The bases that a device may offer for one file. Further ones are passed over.
pub const BASES: usize = 4;

/// Files of which the master remembers how they are best sent. At the bound it forgets them all, and
/// finds what it has made on its disk again.
pub const REMEMBERED_FILES: usize = 16_384;

/// A delta that could not be made or kept is not tried again for this long. The file goes as it is.
pub const RETRY_WAIT: Duration = Duration::from_secs(60);
