//! `file.retention_schedule`.

use std::fs::Metadata;
use std::path::Path;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use pinch_os::file_time;
use pinch_runtime::{Doing, Error, FromArg, Report, Result, fail, states};
use pinch_value::{Map, Sort, Value, map};

use super::foreseen;
use crate::disk::path::{UserPath, follow};
use crate::disk::tree;
use crate::limits::{FOUND_PATHS, LISTED_PATHS};

const RULES: [&str; 6] = [
    "most_recent",
    "first_of_hour",
    "first_of_day",
    "first_of_week",
    "first_of_month",
    "first_of_year",
];

const MONTHS: &str = "jan feb mar apr may jun jul aug sep oct nov dec";

states! {
    /// Removes from a folder the backups that no rule in `retain` keeps. The rules are most_recent
    /// and first_of_hour, _day, _week, _month and _year, each with a count or `all`. As in Salt,
    /// first_of_week keeps one more than its count.
    ///
    /// An entry's time is when it was written, in `timezone`, or else what `strptime_format` reads
    /// from its name with %Y %y %m %b %d %H %M %S and %f. Names that do not fit are left alone.
    "file.retention_schedule" fn retention_schedule(
        step, name: UserPath, retain: Map, strptime_format: Option<String> = None,
        timezone: Option<String> = None,
    ) {
        let rules = retain.iter().map(rule).collect::<Result<Vec<_>>>()?;
        if rules.is_empty() {
            return Err(Error::invalid("retain has no rule, and so would remove everything"));
        }
        let zone = timezone.map(|name| TimeZone::get(&name).doing("use the timezone", &name));
        let zone = zone.transpose()?.unwrap_or_else(TimeZone::system);
        let (folder, format) = (name.absolute()?, strptime_format.filter(|it| !it.is_empty()));
        if !follow(folder)?.1.is_some_and(|it| it.is_dir()) {
            if foreseen::may_differ(step, folder) {
                return Ok(foreseen::waiting(folder));
            }
            fail!("{} is not a directory", folder.display());
        }
        tree::refuse_root(folder)?;
        let (mut dated, mut ignored) = (Vec::new(), Vec::new());
        tree::walk(folder, &mut |path, metadata, _| {
            let name = Path::new(path.file_name().unwrap_or_default());
            let when = match &format {
                Some(format) => read_name(&name.to_string_lossy(), format)?.map(|it| (0.0, it)),
                None => Some(written(path, metadata, &zone)?),
            };
            match when {
                _ if dated.len() == FOUND_PATHS => fail!("there are more than {FOUND_PATHS} backups"),
                Some((instant, civil)) => dated.push(Backup { name: name.into(), instant, civil, is_kept: false }),
                None => ignored.extend((ignored.len() < LISTED_PATHS).then(|| Value::from(name))),
            }
            Ok(false)
        })?;
        dated.order_by(|a, b| a.instant.total_cmp(&b.instant).then(a.civil.cmp(&b.civil)));
        rules.iter().for_each(|(rule, count)| keep(&mut dated, rule, *count));
        dated.order_by(|a, b| b.name.cmp(&a.name));
        let names = |kept| dated.iter().filter(move |it| it.is_kept == kept).map(|it| &*it.name);
        let (count, shown) = (names(false).count(), folder.display());
        let listed = |kept| names(kept).take(LISTED_PATHS).collect::<Value>();
        ignored.reverse();
        let changes = map! { "retained" => listed(true), "deleted" => listed(false), "ignored" => ignored };
        if count == 0 {
            return Ok(Report::unchanged(format!("0 backups were removed from {shown}.")));
        } else if step.test {
            let comment = format!("{count} backups would have been removed from {shown}.");
            return Ok(Report::pending(comment, changes));
        }
        names(false).try_for_each(|name| tree::remove(&folder.join(name)).map(drop))?;
        Ok(Report::changed(format!("{count} backups were removed from {shown}."), changes))
    }
}

struct Backup {
    name: Box<Path>,
    /// Seconds since 1970, which order the hour that a clock repeats; 0 for a time from a name.
    instant: f64,
    civil: DateTime,
    is_kept: bool,
}

fn rule((name, count): (&Value, &Value)) -> Result<(&'static str, u64)> {
    let rule = RULES.into_iter().find(|rule| name.as_str() == Some(rule));
    let count =
        if count.as_str() == Some("all") { Some(u64::MAX) } else { u64::from_arg(count.clone()) };
    rule.zip(count).ok_or_else(|| {
        let rules = RULES.join(", ");
        Error::invalid(format!("retain takes a count or 'all' for {rules}, unlike its '{name}'"))
    })
}

/// Marks the first backup in each of the latest periods that have any.
fn keep(dated: &mut [Backup], rule: &str, count: u64) {
    let period = |it: &Backup| {
        let (year, month, day) = (it.civil.year(), it.civil.month(), it.civil.day());
        match rule {
            "first_of_year" => (year, 0, 0, 0),
            "first_of_month" => (year, month, 0, 0),
            "first_of_week" => {
                let week = it.civil.date().iso_week_date();
                (week.year(), week.week(), 0, 0)
            }
            "first_of_day" => (year, month, day, 0),
            _ => (year, month, day, it.civil.hour()),
        }
    };
    let count = count.saturating_add((rule == "first_of_week").into());
    let periods = dated.chunk_by_mut(|a, b| rule != "most_recent" && period(a) == period(b));
    periods.rev().zip(0..count).for_each(|(backups, _)| backups[0].is_kept = true);
}

fn written(path: &Path, metadata: &Metadata, zone: &TimeZone) -> Result<(f64, DateTime)> {
    let mtime = file_time::seconds(file_time::modified(metadata));
    let instant = jiff::Timestamp::from_second(mtime as i64).doing("date", path.display())?;
    Ok((mtime, zone.to_datetime(instant)))
}

/// The time in a name, if all of it fits the format.
fn read_name(mut name: &str, format: &str) -> Result<Option<DateTime>> {
    let (mut fields, mut format) = ([1900, 1, 1, 0, 0, 0, 0], format.chars());
    while let Some(c) = format.next() {
        let letter = if c == '%' { format.next() } else { None };
        let (field, most, largest) = match letter {
            None | Some('%') => {
                let Some(rest) = name.strip_prefix(c) else { return Ok(None) };
                name = rest;
                continue;
            }
            Some('Y') => (0, 4, 9999),
            Some('y') => (0, 2, 99),
            Some('m') => (1, 2, 12),
            Some('b') => (1, 3, 12),
            Some('d') => (2, 2, 31),
            Some('H') => (3, 2, 23),
            Some('M') => (4, 2, 59),
            Some('S') => (5, 2, 59),
            Some('f') => (6, 6, 999_999),
            Some(other) => return Err(Error::invalid(format!("strptime_format has no %{other}"))),
        };
        let read = |length: usize| {
            let text = name.get(..length)?;
            let number = match letter {
                Some('b') => {
                    MONTHS.split(' ').position(|it| it.eq_ignore_ascii_case(text))? as i32 + 1
                }
                _ => text.parse().ok().filter(|_| text.bytes().all(|it| it.is_ascii_digit()))?,
            };
            Some((number, length)).filter(|_| number <= largest && (field > 0 || length == most))
        };
        let Some((number, length)) = (1..=most).rev().find_map(read) else { return Ok(None) };
        name = &name[length..];
        fields[field] = match letter {
            Some('y') => number + if number < 69 { 2000 } else { 1900 },
            Some('f') => number * 10_i32.pow(9 - length as u32),
            _ => number,
        };
    }
    let [_, month, day, hour, minute, second, _] = fields.map(|field| field as i8);
    let when = DateTime::new(fields[0] as i16, month, day, hour, minute, second, fields[6]);
    Ok(when.ok().filter(|_| name.is_empty()))
}
