//! Turns a job's local times into instants, across changes of daylight saving. Instants are Unix
//! seconds.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::cron::Cron;
use crate::moment::Moment;

#[derive(Clone, Debug)]
pub(crate) enum Calendar {
    Cron(Cron),
    Moments(Vec<Moment>),
}

impl Calendar {
    pub(crate) fn runs_every_hour(&self) -> bool {
        matches!(self, Self::Cron(cron) if cron.runs_every_hour())
    }

    /// The first of the job's times that is later than `after`.
    pub(crate) fn next(&self, after: i64, zone: &TimeZone) -> Option<i64> {
        if self.runs_every_hour() {
            return self.next_as_the_clock_reads(after, zone);
        }
        let mut local = local(after, zone)?;
        loop {
            local = self.next_local(local)?;
            let at = first_instant(local, zone)?;
            if at > after {
                return Some(at);
            }
        }
    }

    /// A job that runs in every hour keeps its pace: it runs in both passes of a repeated hour, and
    /// makes nothing up for a skipped one.
    fn next_as_the_clock_reads(&self, mut after: i64, zone: &TimeZone) -> Option<i64> {
        loop {
            let from = instant(after + 1)?;
            let offset = zone.to_offset(from);
            let local = self.next_local(offset.to_datetime(instant(after)?))?;
            let at = offset.to_timestamp(local).ok()?.as_second();
            match next_change(from, zone) {
                Some(change) if change <= at => after = change - 1,
                _ => return Some(at),
            }
        }
    }

    fn next_local(&self, after: DateTime) -> Option<DateTime> {
        match self {
            Self::Cron(cron) => cron.next(after),
            Self::Moments(moments) => moments.iter().filter_map(|moment| moment.next(after)).min(),
        }
    }
}

pub(crate) fn instant(second: i64) -> Option<Timestamp> {
    Timestamp::from_second(second).ok()
}

pub(crate) fn local(second: i64, zone: &TimeZone) -> Option<DateTime> {
    Some(zone.to_datetime(instant(second)?))
}

fn next_change(after: Timestamp, zone: &TimeZone) -> Option<i64> {
    Some(zone.following(after).next()?.timestamp().as_second())
}

/// When the clock first reads `local` or, if it skips that time, something later.
fn first_instant(local: DateTime, zone: &TimeZone) -> Option<i64> {
    let ambiguous = zone.to_ambiguous_timestamp(local);
    let earlier = ambiguous.earlier().ok()?;
    match ambiguous.offset() {
        AmbiguousOffset::Gap { .. } => next_change(earlier, zone),
        _ => Some(earlier.as_second()),
    }
}
