//! The time, as the caller reads it.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::limits::EARLIEST_SECOND;

#[derive(Clone, Debug)]
pub struct Clock {
    pub wall: Timestamp,
    /// Time since some fixed point, which never steps. Intervals are measured on this alone.
    pub monotonic: Duration,
    /// The zone of jobs that name none.
    pub zone: TimeZone,
    /// Whether `wall` can be believed. Jobs that depend on it are held until it can.
    pub trusted: bool,
}

impl Clock {
    /// The wall clock in Unix seconds, if it can be believed.
    pub(crate) fn second(&self) -> Option<i64> {
        Some(self.wall.as_second()).filter(|second| self.trusted && *second >= EARLIEST_SECOND)
    }
}
