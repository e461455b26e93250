//! Bounds on schedules, and the tolerances of their rules.

use std::time::Duration;

// Subject: Schedules and beacons
/// Jobs in one schedule. Those past it are refused one by one.
pub const JOBS: usize = 1000;

// Subject: Schedules and beacons
/// Entries in a scheduled job's `when`. A job with more is refused.
pub const WHEN_ENTRIES: usize = 1000;

// Subject: Schedules and beacons
/// A scheduled job's shortest interval. A job with a shorter one is refused.
pub const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

// Subject: Schedules and beacons
/// A scheduled job's longest interval. A job with a longer one is refused.
pub const LONGEST_INTERVAL: Duration = Duration::from_secs(100 * 366 * 86_400);

// Subject: Schedules and beacons
/// A scheduled job's longest `splay`. A job with a longer one is refused.
pub const SPLAY_SECONDS: i64 = 31 * 86_400;

// Subject: Schedules and beacons
/// How late a job that is scheduled by the calendar may start, beyond its splay. Any later, that
/// run is missed.
pub const LATE_SECONDS: i64 = 120;

/// The longest sleep while a job depends on the wall clock, since that clock may jump unannounced.
pub const RECHECK: Duration = Duration::from_secs(60);

// Subject: Schedules and beacons
/// Missed runs of one scheduled job that are counted after one absence. Further ones are not.
pub const MISSES_COUNTED: usize = 10_000;

// Subject: Schedules and beacons
/// How far a clock may step back without a scheduled run being repeated. After a larger step, the
/// calendar starts afresh from the new time.
pub const STEP_BACK_SECONDS: i64 = 86_400;

// Subject: Schedules and beacons
/// How far a clock may step back without repeating a job that runs in every hour. After a larger
/// step, such a job is better repeated than stalled.
pub const HOURLY_STEP_BACK_SECONDS: i64 = 300;

/// 2026-01-01, in Unix time. A clock that reads earlier than this was never set, whatever the
/// system says.
pub const EARLIEST_SECOND: i64 = 1_767_225_600;

const _: () = assert!(RECHECK.as_secs() < LATE_SECONDS as u64, "a recheck comes in time to run");
