//! Bounds on beacons and on the events that they raise.

use std::time::Duration;

// Subject: Schedules and beacons
/// Beacons on one device. Those past it are refused one by one.
pub const BEACONS: usize = 100;

// Subject: Schedules and beacons
/// A beacon's shortest `interval`. A shorter one is refused.
pub const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

// Subject: Schedules and beacons
/// A beacon's longest `interval` or `delay`. A longer one is refused.
pub const LONGEST_WAIT: Duration = Duration::from_secs(366 * 86_400);

// Subject: Schedules and beacons
/// Events that one beacon may raise at once. Past it they are dropped and counted.
pub const BURST_EVENTS: u32 = 1000;

// Subject: Schedules and beacons
/// The time in which a beacon that has used up its burst of events earns one more.
pub const EVENT_COST: Duration = Duration::from_millis(100);

// Subject: Schedules and beacons
/// The least time between reports of one beacon's dropped events, and between reports of its
/// errors.
pub const REPORT_INTERVAL: Duration = Duration::from_secs(10);

// Subject: Schedules and beacons
/// Files and folders that one inotify beacon watches. Past it the rest go unwatched, with an error.
pub const WATCHES: usize = 8192;

/// Kernel events that an inotify beacon takes in one reading: the kernel's usual queue. More wait
/// for the next reading, and an overflow of that queue is reported as a drop.
pub const READ_EVENTS: usize = 16_384;
