//! One job in a running schedule: its timer, its run at the start and its counts.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::definition::Timing;
use crate::limits::RECHECK;
use crate::snapshot::Record;
use crate::timer::{Dates, Intervals, Passed};
use crate::{Clock, Job, calendar};

pub(crate) struct Entry {
    pub(crate) job: Arc<Job>,
    seed: u64,
    /// When an interval job is next due, on the monotonic clock.
    due: Duration,
    /// A calendar job's mark, once it has seen a clock that can be believed.
    pub(crate) mark: Option<i64>,
    owes_start: bool,
    pub(crate) last: Option<Timestamp>,
    pub(crate) missed: u64,
    pub(crate) skipped: u64,
}

impl Entry {
    pub(crate) fn new(job: Job, seed: u64, clock: &Clock) -> Self {
        let seed = seed ^ u64::from(crc32fast::hash(job.name.as_bytes()));
        let (due, mark) = match job.timing {
            Timing::Interval(every) => {
                (Intervals { job: &job, every, seed }.after(clock.monotonic), None)
            }
            Timing::Calendar(_) if job.enabled => (Duration::ZERO, clock.second()),
            _ => (Duration::ZERO, None),
        };
        let owes_start = job.run_on_start;
        Self { job: Arc::new(job), seed, due, mark, owes_start, last: None, missed: 0, skipped: 0 }
    }

    /// Takes over from the job's earlier definition.
    pub(crate) fn inherit(&mut self, old: &Self) {
        self.owes_start &= old.owes_start;
        (self.last, self.skipped) = (old.last, old.skipped);
        if self.job.timing_id == old.job.timing_id {
            (self.due, self.missed) = (old.due, old.missed);
        }
    }

    pub(crate) fn record(&self) -> Option<Record> {
        Some(Record { timing_id: self.job.timing_id, mark: self.mark?, missed: self.missed })
    }

    pub(crate) fn needs_wall_clock(&self) -> bool {
        matches!(self.job.timing, Timing::Calendar(_)) || !self.job.window.is_always_open()
    }

    /// Whether the job's window is open, if that can be known.
    fn is_open(&self, clock: &Clock) -> Option<bool> {
        if self.job.window.is_always_open() {
            return Some(true);
        }
        Some(self.job.may_start(clock.second()?, &clock.zone))
    }

    /// Moves the timer up to now. Sets `unsaved` if a restart would otherwise decide anew.
    pub(crate) fn falls_due(&mut self, clock: &Clock, unsaved: &mut bool) -> bool {
        let (job, seed) = (&*self.job, self.seed);
        let passed = match (&job.timing, clock.second()) {
            (&Timing::Interval(every), _) => {
                Intervals { job, every, seed }.advance(&mut self.due, clock.monotonic)
            }
            (Timing::Calendar(calendar), Some(now)) => {
                let dates = Dates { job, calendar, zone: &clock.zone, seed };
                let kept = self.mark.filter(|mark| !dates.disowns(*mark, now));
                let passed = dates.advance(self.mark.insert(kept.unwrap_or(now)), now);
                *unsaved |= kept.is_none() || passed.run || passed.missed > 0;
                passed
            }
            _ => Passed::default(),
        };
        self.missed = self.missed.saturating_add(passed.missed);
        let Some(open) = self.is_open(clock) else { return false };
        let starts = std::mem::take(&mut self.owes_start);
        open && (passed.run || starts)
    }

    pub(crate) fn next(&self, clock: &Clock) -> Option<Timestamp> {
        match &self.job.timing {
            Timing::Never => None,
            Timing::Interval(_) => {
                clock.wall.checked_add(self.due.saturating_sub(clock.monotonic)).ok()
            }
            Timing::Calendar(calendar) => {
                let dates = Dates { job: &self.job, calendar, zone: &clock.zone, seed: self.seed };
                let now = clock.second()?;
                calendar::instant(dates.next_start(self.mark.unwrap_or(now))?)
            }
        }
    }

    pub(crate) fn wake(&self, clock: &Clock) -> Option<Duration> {
        let timer = match self.job.timing {
            Timing::Never => None,
            Timing::Interval(_) => Some(self.due.saturating_sub(clock.monotonic)),
            Timing::Calendar(_) => {
                let until = |next: Timestamp| next.duration_since(clock.wall).try_into();
                let wait = self.next(clock).map(|next| until(next).unwrap_or(Duration::ZERO));
                Some(wait.map_or(RECHECK, |wait| wait.min(RECHECK)))
            }
        };
        let start = if self.is_open(clock).is_some() { Duration::ZERO } else { RECHECK };
        timer.into_iter().chain(self.owes_start.then_some(start)).min()
    }
}
