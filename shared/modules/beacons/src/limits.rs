//! Bounds on beacons and on the events that they raise.

use std::time::Duration;

/// Beacons on one device. Those past it are refused one by one.
pub const BEACONS: usize = 100;

/// A beacon with a shorter `interval` is refused.
pub const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

/// A longer `interval` or `delay` is refused.
pub const LONGEST_WAIT: Duration = Duration::from_secs(366 * 86_400);

/// Events that one beacon may raise at once. Past it they are dropped and counted.
pub const BURST_EVENTS: u32 = 1000;

/// A beacon earns back one event of its burst in this time, which makes ten a second.
pub const EVENT_COST: Duration = Duration::from_millis(100);

/// One beacon's drops, and its errors, are each reported at most this often.
pub const REPORT_INTERVAL: Duration = Duration::from_secs(10);

/// Files and folders that one inotify beacon watches. Past it the rest go unwatched, with an error.
pub const WATCHES: usize = 8192;

/// Kernel events that an inotify beacon takes in one reading: the kernel's usual queue. More wait
/// for the next reading, and an overflow of that queue is reported as a drop.
pub const READ_EVENTS: usize = 16_384;
