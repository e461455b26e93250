//! Bounds on schedules, and the tolerances of their rules.

use std::time::Duration;

/// Jobs in one schedule. Those past it are refused one by one.
pub const JOBS: usize = 1000;

/// Entries in one `when`. A job with more is refused.
pub const WHEN_ENTRIES: usize = 1000;

/// A job with a shorter interval is refused.
pub const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

/// A job with a longer interval is refused.
pub const LONGEST_INTERVAL: Duration = Duration::from_secs(100 * 366 * 86_400);

/// A job with a longer splay is refused.
pub const SPLAY_SECONDS: i64 = 31 * 86_400;

/// A calendar run may start this long after its splay window closes. Later, it is missed.
pub const LATE_SECONDS: i64 = 120;

/// The longest sleep while a job depends on the wall clock, since that clock may jump unannounced.
pub const RECHECK: Duration = Duration::from_secs(60);

/// Times of one job that are examined after one absence. Further misses go uncounted.
pub const MISSES_COUNTED: usize = 10_000;

/// A clock that steps back by up to this repeats no run. One that steps back further was wrong
/// before, and the calendar starts afresh from the new time.
pub const STEP_BACK_SECONDS: i64 = 86_400;

/// [`STEP_BACK_SECONDS`] for a job that runs in every hour, which is better repeated than stalled.
pub const HOURLY_STEP_BACK_SECONDS: i64 = 300;

/// 2026-01-01. A clock that reads earlier than this was never set, whatever the system says.
pub const EARLIEST_SECOND: i64 = 1_767_225_600;

const _: () = assert!(RECHECK.as_secs() < LATE_SECONDS as u64, "a recheck comes in time to run");
