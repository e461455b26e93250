//! One device's bytes in this day and in this month of its plan, held against its budget.

use jiff::civil::{Date, date};
use jiff::{Span, ToSpan};

use crate::messages::Allowance;
use crate::store::{Budget, Day, Usage, Volume};

const DAY_SECONDS: i64 = 24 * 3600;
const FIRST_DAY: Date = date(1970, 1, 1);

pub fn day_at(seconds: i64) -> Day {
    seconds.div_euclid(DAY_SECONDS) as Day
}

pub fn date_of(day: Day) -> Date {
    FIRST_DAY.saturating_add(Span::new().try_days(day).unwrap_or_default())
}

/// The first day of the plan's month that `day` is in, and that of the next.
fn month_around(day: Day, starts: u8) -> (Day, Day) {
    let start = |months: i32| {
        let first = date_of(day).first_of_month().saturating_add(months.months());
        let later = starts.clamp(1, first.days_in_month() as u8) - 1;
        day_at(first.duration_since(FIRST_DAY).as_secs()) + Day::from(later)
    };
    if start(0) <= day { (start(0), start(1)) } else { (start(-1), start(0)) }
}

#[derive(Clone, Debug, Default)]
pub struct Meter {
    /// Boxed, since most devices have no budget.
    budget: Option<Box<Budget>>,
    day: Day,
    pub month_began: Day,
    pub today: Volume,
    pub month: Volume,
    /// Bytes that the store has not been given.
    pub unsaved: u64,
}

impl Meter {
    pub fn budget(&self) -> Budget {
        self.budget.as_deref().copied().unwrap_or_default()
    }

    /// The count of the month starts again if the month now begins on another day.
    pub fn set_budget(&mut self, budget: Budget) {
        self.budget = (budget != Budget::default()).then(|| budget.into());
        self.find_month();
    }

    fn find_month(&mut self) {
        let (began, _) = month_around(self.day, self.budget().month_starts);
        if std::mem::replace(&mut self.month_began, began) != began {
            self.month = Volume::default();
        }
    }

    /// When the next month begins, in seconds since 1970.
    pub fn month_ends(&self) -> i64 {
        i64::from(month_around(self.day, self.budget().month_starts).1) * DAY_SECONDS
    }

    /// Moves on to the day of `now`, and gives what was left to save of the day before.
    pub fn turn_to(&mut self, now: i64) -> Option<[Usage; 2]> {
        let day = day_at(now);
        // A clock that is set back across midnight must not wipe out yesterday.
        if day == self.day || day + 1 == self.day {
            return None;
        }
        let rows = (self.unsaved > 0).then(|| self.save());
        (self.day, self.today) = (day, Volume::default());
        self.find_month();
        rows
    }

    /// A copy, as it stands at `now`.
    pub fn at(&self, now: i64) -> Self {
        let mut meter = self.clone();
        meter.turn_to(now);
        meter
    }

    pub fn count(&mut self, volume: Volume) {
        (self.today, self.month) = (self.today + volume, self.month + volume);
        self.unsaved += volume.total();
    }

    /// Takes a row of the store, if it is for this day or this month.
    pub fn restore(&mut self, usage: Usage) {
        match usage {
            Usage { is_month: true, start, volume } if start == self.month_began => {
                self.month = volume
            }
            Usage { is_month: false, start, volume } if start == self.day => self.today = volume,
            _ => {}
        }
    }

    /// Works the month out again, from the store's rows for the days before this one.
    pub fn recount(&mut self, rows: &[Usage]) {
        let days = self.month_began..self.day;
        let within = rows.iter().filter(|row| !row.is_month && days.contains(&row.start));
        self.month = within.fold(self.today, |sum, row| sum + row.volume);
    }

    /// Gives the rows for this day and this month, which then count as saved.
    pub fn save(&mut self) -> [Usage; 2] {
        self.unsaved = 0;
        [
            Usage { is_month: false, start: self.day, volume: self.today },
            Usage { is_month: true, start: self.month_began, volume: self.month },
        ]
    }

    pub fn allowance(&self, now: i64) -> Allowance {
        let Some(budget) = self.budget.as_ref().filter(|it| it.lifted_until <= now) else {
            return Allowance::default();
        };
        let left = budget.cap.map(|cap| cap.saturating_sub(self.month.total()));
        Allowance { left, rate: budget.rate }
    }

    pub fn is_capped(&self, now: i64) -> bool {
        self.allowance(now).left == Some(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noon(date: &str) -> i64 {
        format!("{date}T12:00Z").parse::<jiff::Timestamp>().unwrap().as_second()
    }

    #[test]
    fn a_month_begins_on_its_day_or_on_the_last_of_a_shorter_one() {
        for (today, starts, began, next) in [
            ("2030-03-15", 1, "2030-03-01", "2030-04-01"),
            ("2030-03-15", 15, "2030-03-15", "2030-04-15"),
            ("2030-01-14", 15, "2029-12-15", "2030-01-15"),
            ("2030-02-27", 31, "2030-01-31", "2030-02-28"),
            ("2030-03-30", 31, "2030-02-28", "2030-03-31"),
            ("2032-02-29", 30, "2032-02-29", "2032-03-30"),
        ] {
            let found = month_around(day_at(noon(today)), starts);
            assert_eq!([found.0, found.1].map(|day| date_of(day).to_string()), [began, next]);
        }
    }

    #[test]
    fn a_cap_holds_until_it_is_lifted_or_the_month_ends() {
        let (mut meter, volume) = (Meter::default(), Volume { sent: 20, received: 40 });
        let budget = Budget { cap: Some(100), month_starts: 15, ..Budget::default() };
        meter.set_budget(budget);
        assert_eq!(meter.turn_to(noon("2030-03-13")), None);
        meter.count(volume);
        assert_eq!(meter.allowance(0).left, Some(40));

        let now = noon("2030-03-14");
        let saved = meter.turn_to(now).unwrap();
        assert_eq!(saved.map(|row| date_of(row.start).to_string()), ["2030-03-13", "2030-02-15"]);
        meter.count(volume);
        assert_eq!(meter.turn_to(noon("2030-03-13")), None, "the clock has been set back");
        assert_eq!((meter.today.total(), meter.month.total()), (60, 120));
        assert!(meter.is_capped(now) && !meter.at(noon("2030-03-15")).is_capped(now));

        meter.set_budget(Budget { lifted_until: now + 1, ..budget });
        assert!(!meter.is_capped(now) && meter.is_capped(now + 1));
        for (month_starts, total) in [(14, 60), (13, 120)] {
            meter.set_budget(Budget { month_starts, ..budget });
            meter.recount(&saved);
            assert_eq!(meter.month.total(), total);
        }
    }
}
