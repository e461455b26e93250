//! The times at which a job may start: `range`, `skip_during_range`, `after` and `until`.

use std::mem::discriminant;

use jiff::civil::DateTime;

use crate::moment::{Day, Moment};

/// From `start` to `end`, both included, or with `invert` all other times.
#[derive(Clone, Debug)]
pub(crate) struct Range {
    start: Moment,
    end: Moment,
    invert: bool,
}

impl Range {
    pub(crate) fn new(start: Moment, end: Moment, invert: bool) -> Result<Self, String> {
        if discriminant(&start.day) != discriminant(&end.day) {
            return Err(
                "must give start and end alike: both with a date, a weekday or neither".into()
            );
        }
        if start == end || matches!(start.day, Day::Date(_)) && start.rank() > end.rank() {
            return Err("must end after it starts".into());
        }
        Ok(Self { start, end, invert })
    }

    fn allows(&self, now: DateTime) -> bool {
        let (start, now, end) = (self.start.rank(), self.start.rank_of(now), self.end.rank());
        // One that ends before it starts runs through midnight, or through the end of the week.
        let inside =
            if start < end { start <= now && now <= end } else { start <= now || now <= end };
        inside != self.invert
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Window {
    pub(crate) ranges: Vec<Range>,
    pub(crate) after: Option<Moment>,
    pub(crate) until: Option<Moment>,
}

impl Window {
    pub(crate) fn is_always_open(&self) -> bool {
        self.ranges.is_empty() && self.after.is_none() && self.until.is_none()
    }

    pub(crate) fn allows(&self, now: DateTime) -> bool {
        self.ranges.iter().all(|range| range.allows(now))
            && self.after.is_none_or(|after| after.rank_of(now) >= after.rank())
            && self.until.is_none_or(|until| until.rank_of(now) < until.rank())
    }
}
