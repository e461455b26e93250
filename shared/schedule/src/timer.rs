//! Where a job stands among its times, and what the passing of time makes of that.

use std::time::Duration;

use jiff::tz::TimeZone;

use crate::Job;
use crate::calendar::Calendar;
use crate::limits::{HOURLY_STEP_BACK_SECONDS, LATE_SECONDS, MISSES_COUNTED, STEP_BACK_SECONDS};

/// What came of the times that have passed. However many there were, at most one leads to a run.
#[derive(Default)]
pub(crate) struct Passed {
    pub(crate) run: bool,
    pub(crate) missed: u64,
}

/// The times of an interval job, on the monotonic clock.
pub(crate) struct Intervals<'a> {
    pub(crate) job: &'a Job,
    pub(crate) every: Duration,
    pub(crate) seed: u64,
}

impl Intervals<'_> {
    pub(crate) fn after(&self, last: Duration) -> Duration {
        let delay = self.job.splay.delay(self.seed, last.as_secs());
        last + self.every + Duration::from_secs(delay.unsigned_abs())
    }

    /// Counts from when a run was due, so that lateness does not add up.
    pub(crate) fn advance(&self, due: &mut Duration, now: Duration) -> Passed {
        let Some(late) = now.checked_sub(*due) else { return Passed::default() };
        let missed = (late.as_millis() / self.every.as_millis()) as u64;
        *due = self.after(if missed == 0 { *due } else { now });
        Passed { run: true, missed }
    }
}

/// The times of a calendar job, in Unix seconds. All that is kept is a mark: every time up to it
/// has been run, skipped or missed.
pub(crate) struct Dates<'a> {
    pub(crate) job: &'a Job,
    pub(crate) calendar: &'a Calendar,
    pub(crate) zone: &'a TimeZone,
    pub(crate) seed: u64,
}

impl Dates<'_> {
    fn next(&self, after: i64) -> Option<i64> {
        self.calendar.next(after, self.job.zone(self.zone))
    }

    /// When the run for `time` starts: after its splay, and always before the next time.
    fn start_of(&self, time: i64) -> i64 {
        let gap = self.next(time).map_or(i64::MAX, |next| next - time);
        time + self.job.splay.within(gap).delay(self.seed, time.cast_unsigned())
    }

    pub(crate) fn next_start(&self, mark: i64) -> Option<i64> {
        Some(self.start_of(self.next(mark)?))
    }

    /// Whether the clock has gone back so far that the mark must have been made by a wrong one.
    pub(crate) fn disowns(&self, mark: i64, now: i64) -> bool {
        let hourly = self.calendar.runs_every_hour();
        mark - now > if hourly { HOURLY_STEP_BACK_SECONDS } else { STEP_BACK_SECONDS }
    }

    pub(crate) fn advance(&self, mark: &mut i64, now: i64) -> Passed {
        let wanted = |time| self.job.may_start(time, self.zone);
        let too_old = now - self.job.splay.most - LATE_SECONDS - 1;
        let mut passed = Passed::default();
        let mut examined = 0;
        while let Some(time) = self.next(*mark).filter(|time| *time <= too_old) {
            passed.missed += u64::from(wanted(time));
            examined += 1;
            *mark = if examined < MISSES_COUNTED { time } else { too_old };
        }
        while let Some(time) = self.next(*mark).filter(|time| self.start_of(*time) <= now) {
            if wanted(self.start_of(time)) {
                passed.missed += u64::from(passed.run);
                passed.run = true;
            }
            *mark = time;
        }
        passed.run |= self.job.catch_up && passed.missed > 0;
        passed
    }
}
