//! Times as people write them in schedules: `2:10am`, `Monday 5:00pm`, `2027-03-01 17:00`.

use jiff::civil::{Date, DateTime, Time};

pub(crate) const WEEKDAYS: [&str; 7] =
    ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

pub(crate) const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// The place of a lower-case name, or of its first three or more letters.
pub(crate) fn name_index(names: &[&str], word: &str) -> Option<i8> {
    names.iter().position(|name| word.len() >= 3 && name.starts_with(word))?.try_into().ok()
}

pub(crate) fn weekday(date: Date) -> i8 {
    date.weekday().to_sunday_zero_offset()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Day {
    Every,
    /// Sunday is 0.
    Weekday(i8),
    Date(Date),
}

/// A local time of day, on one day or on many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Moment {
    pub(crate) day: Day,
    pub(crate) time: Time,
}

impl From<DateTime> for Moment {
    fn from(at: DateTime) -> Self {
        Self { day: Day::Date(at.date()), time: at.time() }
    }
}

impl Moment {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        read(&text.to_ascii_lowercase()).ok_or_else(|| {
            format!("{text:?} is not a time such as 2:10am, Monday 17:00 or 2027-03-01 17:00")
        })
    }

    /// Its first occurrence later than `after`.
    pub(crate) fn next(self, after: DateTime) -> Option<DateTime> {
        let later = |date: Date| Some(date.to_datetime(self.time)).filter(|at| *at > after);
        let mut week = days_from(after.date()).take(8);
        match self.day {
            Day::Every => week.find_map(later),
            Day::Weekday(wanted) => week.filter(|date| weekday(*date) == wanted).find_map(later),
            Day::Date(date) => later(date),
        }
    }

    /// Orders moments of one kind: within the day, within the week from Monday, or for ever.
    pub(crate) fn rank(self) -> (i16, i16, Time) {
        match self.day {
            Day::Every => (0, 0, self.time),
            Day::Weekday(day) => (0, i16::from(day + 6) % 7, self.time),
            Day::Date(date) => (date.year(), date.day_of_year(), self.time),
        }
    }

    /// The rank of `now` as a moment of this kind.
    pub(crate) fn rank_of(self, now: DateTime) -> (i16, i16, Time) {
        let day = match self.day {
            Day::Every => Day::Every,
            Day::Weekday(_) => Day::Weekday(weekday(now.date())),
            Day::Date(_) => Day::Date(now.date()),
        };
        Self { day, time: now.time() }.rank()
    }
}

pub(crate) fn days_from(first: Date) -> impl Iterator<Item = Date> {
    std::iter::successors(Some(first), |date| date.tomorrow().ok())
}

fn read(text: &str) -> Option<Moment> {
    // The `T` of `2027-03-01T17:00` is a separator, as the one in `Sat` is not.
    let iso = text.split_once('t').filter(|(date, _)| date.ends_with(|c: char| c.is_ascii_digit()));
    let text = iso.map_or_else(|| text.to_owned(), |(date, time)| format!("{date} {time}"));
    let text = text.replace(" am", "am").replace(" pm", "pm");
    let is_time = |word: &&str| word.contains(':') || word.ends_with("am") || word.ends_with("pm");
    let words = text.split([' ', '\t', ',']).filter(|word| !matches!(*word, "" | "at"));
    let (times, days): (Vec<_>, Vec<_>) = words.partition(is_time);
    let time = match times[..] {
        [] if !days.is_empty() => Time::midnight(),
        [time] => time_of_day(time)?,
        _ => return None,
    };
    let day = match (days.first().and_then(|word| name_index(&WEEKDAYS, word)), &days[..]) {
        (_, []) => Day::Every,
        (Some(named), [_]) => Day::Weekday(named),
        (Some(named), [_, rest @ ..]) => Day::Date(date(rest).filter(|it| weekday(*it) == named)?),
        (None, words) => Day::Date(date(words)?),
    };
    Some(Moment { day, time })
}

fn time_of_day(word: &str) -> Option<Time> {
    let half = [("am", 0), ("pm", 12)]
        .into_iter()
        .find_map(|(suffix, hours)| Some((word.strip_suffix(suffix)?, hours)));
    let digits = half.map_or(word, |(digits, _)| digits);
    let fields: Vec<u8> =
        digits.split(':').map(|field| field.parse().ok()).collect::<Option<_>>()?;
    let (hour, minute, second) = match fields[..] {
        [hour] => (hour, 0, 0),
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let hour = match half {
        Some((_, 0)) if hour > 12 => return None,
        Some((_, hours)) if hour <= 12 => hour % 12 + hours,
        _ => hour,
    };
    Time::new(hour.try_into().ok()?, minute.try_into().ok()?, second.try_into().ok()?, 0).ok()
}

/// `2027-03-01`, `3/1/2027` with the month first as Salt has it, `March 1 2027` or `1 March 2027`.
fn date(words: &[&str]) -> Option<Date> {
    let fields: Vec<_> = words.iter().flat_map(|word| word.split(['-', '/'])).collect();
    let (year, month, day) = match fields[..] {
        [year, month, day] if year.len() == 4 && year.parse::<u16>().is_ok() => (year, month, day),
        [day, month, year] if name_index(&MONTHS, month).is_some() => (year, month, day),
        [month, day, year] => (year, month, day),
        _ => return None,
    };
    let month = name_index(&MONTHS, month).map(|index| index + 1).or_else(|| month.parse().ok())?;
    Date::new(year.parse().ok().filter(|_| year.len() == 4)?, month, day.parse().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use jiff::civil::{date, time};

    use super::*;

    #[test]
    fn reads_the_usual_spellings() {
        let march = Day::Date(date(2027, 3, 1));
        for (text, day, hour, minute) in [
            ("2:10am", Day::Every, 2, 10),
            ("12am", Day::Every, 0, 0),
            ("12:30 PM", Day::Every, 12, 30),
            ("Monday 5:00pm", Day::Weekday(1), 17, 0),
            ("Sat at 17:00:00", Day::Weekday(6), 17, 0),
            ("2027-03-01", march, 0, 0),
            ("2027-03-01T17:05:00", march, 17, 5),
            ("3/1/2027 11:59pm", march, 23, 59),
            ("Monday, March 1, 2027 5pm", march, 17, 0),
            ("1 Mar 2027 05:00", march, 5, 0),
        ] {
            let time = time(hour, minute, 0, 0);
            assert_eq!(Moment::parse(text), Ok(Moment { day, time }), "{text}");
        }
    }

    #[test]
    fn refuses_what_it_would_have_to_guess() {
        let vague = ["", "5", "13am", "24:00", "1am 2am", "March 1", "3/1/27", "2027-02-30"];
        for text in vague.into_iter().chain(["Tue 2027-03-01", "17:00 UTC", "17:00+01:00"]) {
            assert!(Moment::parse(text).is_err(), "{text}");
        }
    }
}
