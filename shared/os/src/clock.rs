//! The wall clock, and the time since boot.
//!
//! On 32-bit musl std's own reading of the wall clock aborts the process from 2038 on, and a board
//! with no battery may start with any date. So the agent reads it only here, as `shared/clippy.toml`
//! insists.

#![allow(unsafe_code)]

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

/// Time since boot, suspension included. No step of the wall clock moves it.
pub fn since_boot() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    Duration::try_from(time).unwrap_or_default()
}

/// Time since 1970, which may be anything.
#[expect(clippy::disallowed_methods)]
pub fn unix_time() -> Duration {
    if cfg!(target_pointer_width = "32") {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
        return Duration::try_from(time).unwrap_or_default();
    }
    // Where it is safe the C library is asked, so that a tool such as libfaketime can set the time.
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub fn now() -> Timestamp {
    Timestamp::UNIX_EPOCH.checked_add(unix_time()).unwrap_or_default()
}

/// The present in the system's time zone.
pub fn local_now() -> ZonedDateTime {
    now().to_zoned_datetime(TimeZone::system())
}

/// Whether NTP, or something like it, is keeping the clock right.
pub fn is_synchronised() -> bool {
    // SAFETY: `timex` is plain numbers, for which zeros are valid, and with `modes` at zero the
    // call only fills it in.
    let state = unsafe { libc::adjtimex(&mut std::mem::zeroed()) };
    state != -1 && state != libc::TIME_ERROR
}
