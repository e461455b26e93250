//! Reads the time, and judges whether the date can be believed.

use std::cell::Cell;

use jiff::tz::TimeZone;
use pinch_link::now;
use pinch_os::file_time;
use pinch_schedule::Clock;

use crate::limits::CLOCK_AGREEMENT_SECONDS;

/// Lets the master's clock vouch for this device's. It holds the time of this device's boot, in
/// Unix seconds by the master's clock.
#[derive(Default)]
pub struct Witness(Cell<Option<i64>>);

impl Witness {
    pub fn hear(&self, master_seconds: i64) {
        self.0.set(Some(master_seconds.saturating_sub(now().as_secs() as i64)));
    }

    fn agrees_with(&self, seconds: i64) -> bool {
        let booted = seconds - now().as_secs() as i64;
        self.0.get().is_some_and(|heard| heard.abs_diff(booted) <= CLOCK_AGREEMENT_SECONDS)
    }

    /// The present in Unix microseconds: by the master's clock if this one is far from it, and
    /// nothing if neither is known to be right.
    pub fn believed_time(&self) -> Option<i64> {
        let Clock { wall, trusted, .. } = self.read();
        match self.0.get() {
            Some(booted) if !self.agrees_with(wall.as_second()) => {
                booted.checked_mul(1_000_000)?.checked_add(now().as_micros() as i64)
            }
            _ => trusted.then(|| wall.as_microsecond()),
        }
    }

    pub fn read(&self) -> Clock {
        let wall = pinch_os::clock::now();
        let seconds = wall.as_second();
        // Without /proc, only the scheduler's own earliest date is left to go by.
        let built =
            std::fs::metadata("/proc/self/exe").map_or(0, |it| file_time::modified(&it).tv_sec);
        let trusted =
            seconds >= built || self.agrees_with(seconds) || pinch_os::clock::is_synchronised();
        Clock { wall, monotonic: now(), zone: TimeZone::system(), trusted }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_master_vouches_only_for_a_time_near_its_own() {
        let (witness, time) = (Witness::default(), 1_800_000_000);
        assert!(!witness.agrees_with(time));
        witness.hear(time);
        let margin = CLOCK_AGREEMENT_SECONDS as i64;
        assert!(witness.agrees_with(time + margin));
        assert!(!witness.agrees_with(time - margin - 1));
        witness.hear(i64::MIN);
        assert!(!witness.agrees_with(time));
    }
}
