//! Five-field cron expressions.

use jiff::civil::{Date, DateTime, Time};

use crate::moment::{MONTHS, WEEKDAYS, days_from, name_index, weekday};

/// The longest wait for a date that exists: 29 February, across a century that skips a leap year.
const SEARCH_DAYS: usize = 8 * 366;

/// In the days of the month, where no real day has this number.
const LAST_DAY: i8 = 0;

/// The values that a field allows, as bits.
#[derive(Clone, Copy, Debug)]
struct Set(u64);

impl Set {
    fn has(self, value: i8) -> bool {
        self.0 >> value & 1 == 1
    }
}

struct Field {
    title: &'static str,
    least: i8,
    most: i8,
    /// Names for the values from `least` on.
    names: &'static [&'static str],
}

const MINUTE: Field = Field { title: "minute", least: 0, most: 59, names: &[] };
const HOUR: Field = Field { title: "hour", least: 0, most: 23, names: &[] };
const DAY: Field = Field { title: "day", least: 1, most: 31, names: &[] };
const MONTH: Field = Field { title: "month", least: 1, most: 12, names: &MONTHS };
const WEEKDAY: Field = Field { title: "weekday", least: 0, most: 7, names: &WEEKDAYS };

impl Field {
    fn parse(&self, text: &str) -> Result<Set, String> {
        let Self { title, least, most, .. } = self;
        text.split(',').try_fold(Set(0), |set, term| match self.term(term) {
            Some(bits) => Ok(Set(set.0 | bits)),
            None => Err(format!("has the {title} {term:?}, where {least} to {most} can stand")),
        })
    }

    fn term(&self, term: &str) -> Option<u64> {
        if term == "l" && self.title == DAY.title {
            return Some(1 << LAST_DAY);
        }
        let (range, step) = match term.split_once('/') {
            Some((range, step)) => (range, Some(step.parse().ok().filter(|step| *step > 0)?)),
            None => (term, None),
        };
        let (first, last) = match range.split_once('-') {
            Some((first, "sun")) if first != "sun" => (self.value(first)?, self.value("sun")? + 7),
            Some((first, last)) => (self.value(first)?, self.value(last)?),
            None if range == "*" => (self.least, self.most),
            None if step.is_some() => (self.value(range)?, self.most),
            None => (self.value(range)?, self.value(range)?),
        };
        (first..=last).step_by(step.unwrap_or(1)).map(|value| 1 << value).reduce(|a, b| a | b)
    }

    fn value(&self, word: &str) -> Option<i8> {
        let named = name_index(self.names, word).map(|index| index + self.least);
        named.or_else(|| word.parse().ok()).filter(|value| (self.least..=self.most).contains(value))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Cron {
    minutes: Set,
    hours: Set,
    days: Set,
    months: Set,
    weekdays: Set,
    /// When both the day and the weekday are given, either is enough.
    either_day: bool,
}

impl Cron {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        let expanded = match lower.trim() {
            "@hourly" => "0 * * * *",
            "@daily" | "@midnight" => "0 0 * * *",
            "@weekly" => "0 0 * * 0",
            "@monthly" => "0 0 1 * *",
            "@yearly" | "@annually" => "0 0 1 1 *",
            other => other,
        };
        let fields: Vec<_> = expanded.split_whitespace().collect();
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            return Err(format!("{text:?} must have five fields: minute hour day month weekday"));
        };
        let named_days = WEEKDAY.parse(weekdays)?.0;
        let cron = Self {
            minutes: MINUTE.parse(minutes)?,
            hours: HOUR.parse(hours)?,
            days: DAY.parse(days)?,
            months: MONTH.parse(months)?,
            // Both 0 and 7 are Sunday.
            weekdays: Set(named_days | named_days >> 7),
            either_day: days != "*" && weekdays != "*",
        };
        match cron.next(DateTime::constant(2000, 1, 1, 0, 0, 0, 0)) {
            Some(_) => Ok(cron),
            None => Err(format!("{text:?} names a date that never comes")),
        }
    }

    pub(crate) fn runs_every_hour(&self) -> bool {
        (0..24).all(|hour| self.hours.has(hour))
    }

    /// The first minute that matches, later than `after`.
    pub(crate) fn next(&self, after: DateTime) -> Option<DateTime> {
        days_from(after.date()).take(SEARCH_DAYS).filter(|date| self.runs_on(*date)).find_map(
            |date| {
                let passed = (date == after.date()).then(|| (after.hour(), after.minute()));
                let hours =
                    (passed.map_or(0, |(hour, _)| hour)..24).filter(|hour| self.hours.has(*hour));
                let (hour, minute) =
                    hours.flat_map(|hour| (0..60).map(move |minute| (hour, minute))).find(
                        |&(hour, minute)| self.minutes.has(minute) && Some((hour, minute)) > passed,
                    )?;
                Some(date.to_datetime(Time::new(hour, minute, 0, 0).ok()?))
            },
        )
    }

    fn runs_on(&self, date: Date) -> bool {
        let is_last = date.day() == date.days_in_month();
        let by_day = self.days.has(date.day()) || is_last && self.days.has(LAST_DAY);
        let by_weekday = self.weekdays.has(weekday(date));
        let by_days = if self.either_day { by_day || by_weekday } else { by_day && by_weekday };
        by_days && self.months.has(date.month())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_next_matching_minute() {
        let monday: DateTime = "2027-03-01T10:15:00".parse().unwrap();
        for (text, wanted) in [
            ("* * * * *", "2027-03-01T10:16"),
            ("*/15 9-17 * * *", "2027-03-01T10:30"),
            ("5/20,0 * * * *", "2027-03-01T10:25"),
            ("0 0 * * 7", "2027-03-07T00:00"),
            ("0 0 * * FRI-SUN", "2027-03-05T00:00"),
            ("0 0 13 * wed", "2027-03-03T00:00"),
            ("0 0 L apr *", "2027-04-30T00:00"),
            ("0 0 29 2 *", "2028-02-29T00:00"),
            ("@monthly", "2027-04-01T00:00"),
        ] {
            assert_eq!(Cron::parse(text).unwrap().next(monday), wanted.parse().ok(), "{text}");
        }
    }

    #[test]
    fn refuses_what_could_never_run() {
        for text in ["", "* * * *", "60 * * * *", "*/0 * * * *", "5-1 * * * *", "0 0 30 2 *"] {
            assert!(Cron::parse(text).is_err(), "{text}");
        }
    }
}
