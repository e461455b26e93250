//! Reads a job as Salt's `schedule` defines it.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use pinch_value::{Map, Value, did_you_mean};

use crate::calendar::{self, Calendar};
use crate::cron::Cron;
use crate::limits::{LONGEST_INTERVAL, SHORTEST_INTERVAL, SPLAY_SECONDS, WHEN_ENTRIES};
use crate::moment::{Day, Moment};
use crate::splay::Splay;
use crate::window::{Range, Window};

const UNITS: [(&str, f64); 4] =
    [("seconds", 1.0), ("minutes", 60.0), ("hours", 3600.0), ("days", 86_400.0)];

/// The keys that decide a job's times. While they stay the same, so does its timer.
const TIMING_KEYS: &str = "seconds minutes hours days when cron once once_fmt timezone";

const OTHER_KEYS: &str = "name function fun func args kwargs range skip_during_range after until \
                          splay run_on_start maxrunning return_job enabled metadata jid_include \
                          catch_up auto_revert health_check health_timeout soak";

/// Salt's, and not implemented: an error unless empty or false.
const UNSUPPORTED_KEYS: &str = "returner return_config return_kwargs run_after_skip_range \
                                run_explicit skip_explicit skip_function dry_run";

/// If a job cannot have this key, in Salt either, a hint at the one that was meant. It may be empty.
pub fn unknown_key(key: &str) -> Option<String> {
    let known = || TIMING_KEYS.split(' ').chain(OTHER_KEYS.split(' '));
    // Salt saves its own notes on a job under keys that start with an underscore.
    let is_known =
        key.starts_with('_') || known().chain(UNSUPPORTED_KEYS.split(' ')).any(|it| it == key);
    (!is_known).then(|| did_you_mean(key, known()))
}

/// Entries of a schedule that are settings for all its jobs, and not jobs.
const SHARED_KEYS: [&str; 3] = ["enabled", "splay", "skip_during_range"];

/// Salt saves jobs of its own, such as `__mine_interval`, among the user's. They are passed over.
pub fn is_job_name(name: &str) -> bool {
    !SHARED_KEYS.contains(&name) && !name.starts_with("__")
}

/// Why one job was refused. The others go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobError {
    pub job: String,
    /// Starts with the key at fault, if there is one.
    pub message: String,
}

impl Display for JobError {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "scheduled job {:?}: {}", self.job, self.message)
    }
}

impl std::error::Error for JobError {}

#[derive(Clone, Debug)]
pub(crate) enum Timing {
    /// Only at the start, or by hand.
    Never,
    Interval(Duration),
    Calendar(Calendar),
}

#[derive(Clone, Debug)]
pub struct Job {
    pub name: String,
    pub function: String,
    pub args: Vec<Value>,
    pub kwargs: Map,
    /// `auto_revert` and the health check, as a job's payload has them.
    pub options: Map,
    /// Goes into each return as it is.
    pub metadata: Map,
    /// Whether the result is sent to the master.
    pub return_job: bool,
    /// Whether a run is listed among the running jobs.
    pub jid_include: bool,
    pub enabled: bool,
    pub(crate) timing: Timing,
    /// A checksum of the [`TIMING_KEYS`].
    pub(crate) timing_id: u32,
    pub(crate) zone: Option<TimeZone>,
    pub(crate) window: Window,
    pub(crate) splay: Splay,
    pub(crate) run_on_start: bool,
    pub(crate) catch_up: bool,
    pub max_running: u32,
}

impl Job {
    /// Checks one definition, as `schedule.add` must before it stores it.
    pub fn parse(name: &str, definition: &Value) -> Result<Self, JobError> {
        Self::parse_in(&Map::new(), name, definition)
    }

    pub(crate) fn parse_in(
        schedule: &Map,
        name: &str,
        definition: &Value,
    ) -> Result<Self, JobError> {
        let job = mapping(definition).and_then(|own| Fields { own, schedule }.job(name));
        job.map_err(|message| JobError { job: name.into(), message })
    }

    pub(crate) fn zone<'a>(&'a self, usual: &'a TimeZone) -> &'a TimeZone {
        self.zone.as_ref().unwrap_or(usual)
    }

    pub(crate) fn may_start(&self, second: i64, usual: &TimeZone) -> bool {
        calendar::local(second, self.zone(usual)).is_some_and(|now| self.window.allows(now))
    }
}

struct Fields<'a> {
    own: &'a Map,
    schedule: &'a Map,
}

impl<'a> Fields<'a> {
    fn get(&self, key: &str) -> Option<&'a Value> {
        let shared = self.schedule.get(key).filter(|_| SHARED_KEYS.contains(&key));
        [self.own.get(key), shared].into_iter().flatten().find(|value| !value.is_null())
    }

    fn read<T>(
        &self,
        key: &str,
        reader: impl FnOnce(&'a Value) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        self.get(key).map(reader).transpose().map_err(|problem| format!("{key} {problem}"))
    }

    fn job(&self, name: &str) -> Result<Job, String> {
        self.check_keys()?;
        let mut names =
            ["function", "fun", "func"].into_iter().filter(|key| self.get(key).is_some());
        let function = self.read(names.next().unwrap_or("function"), text)?;
        if let Some(second) = names.next() {
            return Err(format!("{second} names the function a second time"));
        }
        let timing = self.timing()?;
        let catch_up = self.read("catch_up", flag)?.unwrap_or(false);
        if catch_up && !matches!(timing, Timing::Calendar(_)) {
            return Err("catch_up needs when, cron or once".into());
        }
        let by_interval = matches!(timing, Timing::Interval(_));
        let run_on_start = self.read("run_on_start", flag)?.unwrap_or(by_interval);
        let timing_values: Value = TIMING_KEYS.split(' ').map(|key| self.get(key)).collect();
        let function = function.ok_or("function is missing")?;
        Ok(Job {
            name: name.into(),
            function: function.into(),
            options: self.options(function)?,
            args: self.read("args", list)?.unwrap_or_default().to_vec(),
            kwargs: self.read("kwargs", mapping)?.cloned().unwrap_or_default(),
            metadata: self.read("metadata", mapping)?.cloned().unwrap_or_default(),
            return_job: self.read("return_job", flag)?.unwrap_or(true),
            jid_include: self.read("jid_include", flag)?.unwrap_or(true),
            enabled: self.read("enabled", flag)?.unwrap_or(true) && self.schedule_is_enabled()?,
            timing,
            timing_id: crc32fast::hash(timing_values.to_string().as_bytes()),
            zone: self.read("timezone", zone)?,
            window: self.window()?,
            splay: self.read("splay", splay)?.unwrap_or_default(),
            run_on_start,
            catch_up,
            max_running: self.read("maxrunning", count)?.unwrap_or(1),
        })
    }

    fn options(&self, function: &str) -> Result<Map, String> {
        let mut options = Map::new();
        options.extend(self.read("health_check", text)?.map(|command| ("health_check", command)));
        for key in ["auto_revert", "health_timeout", "soak"] {
            let Some(time) = self.read(key, time)? else { continue };
            if key == "auto_revert" {
                pinch_undo::check(function, time)?;
            } else if !options.contains("health_check") {
                return Err(format!("{key} needs health_check"));
            }
            options.insert(key, time.as_millis() as u64);
        }
        Ok(options)
    }

    fn schedule_is_enabled(&self) -> Result<bool, String> {
        Ok(Fields { own: self.schedule, ..*self }.read("enabled", flag)?.unwrap_or(true))
    }

    fn check_keys(&self) -> Result<(), String> {
        for (key, value) in self.own {
            let key = key.to_string();
            if let Some(hint) = unknown_key(&key) {
                return Err(format!("{key:?} is not a known key{hint}"));
            } else if value.truthy() && UNSUPPORTED_KEYS.split(' ').any(|it| it == key) {
                let instead = if key.starts_with("return") {
                    ", and set event_return on the master"
                } else {
                    ""
                };
                return Err(format!("{key} is not supported; remove it{instead}"));
            }
        }
        Ok(())
    }

    fn timing(&self) -> Result<Timing, String> {
        let format = self.read("once_fmt", text)?;
        if format.is_some() && self.get("once").is_none() {
            return Err("once_fmt needs once".into());
        }
        let moments = |moments| Timing::Calendar(Calendar::Moments(moments));
        let cron = |cron| Timing::Calendar(Calendar::Cron(cron));
        let all = [
            ("an interval", self.interval()?.map(Timing::Interval)),
            ("when", self.read("when", when)?.map(moments)),
            ("cron", self.read("cron", |value| Cron::parse(text(value)?))?.map(cron)),
            ("once", self.read("once", |value| once(value, format))?.map(|at| moments(vec![at]))),
        ];
        let mut given = all.into_iter().filter_map(|(key, timing)| Some((key, timing?)));
        match (given.next(), given.next()) {
            (Some((first, _)), Some((second, _))) => {
                Err(format!("{second} cannot go with {first}"))
            }
            (only, _) => Ok(only.map_or(Timing::Never, |(_, timing)| timing)),
        }
    }

    fn interval(&self) -> Result<Option<Duration>, String> {
        let Some((first, _)) = UNITS.iter().find(|(key, _)| self.get(key).is_some()) else {
            return Ok(None);
        };
        let mut seconds = 0.0;
        for (key, unit) in UNITS {
            seconds += self.read(key, number)?.unwrap_or_default() * unit;
        }
        match Duration::try_from_secs_f64(seconds) {
            Ok(every) if (SHORTEST_INTERVAL..=LONGEST_INTERVAL).contains(&every) => Ok(Some(every)),
            _ => Err(format!("{first} must make an interval from 0.1 seconds to 100 years")),
        }
    }

    fn window(&self) -> Result<Window, String> {
        let wanted = self.read("range", |value| range(value, false))?;
        let skipped = self.read("skip_during_range", |value| range(value, true))?;
        Ok(Window {
            ranges: wanted.into_iter().chain(skipped).collect(),
            after: self.read("after", moment)?,
            until: self.read("until", moment)?,
        })
    }
}

fn must_be(wanted: &str, found: &Value) -> String {
    match found {
        Value::Int(_) | Value::Float(_) => format!("must be {wanted}, not {found}"),
        _ => format!("must be {wanted}, not {}", found.kind()),
    }
}

fn text(value: &Value) -> Result<&str, String> {
    value.as_str().ok_or_else(|| must_be("a string", value))
}

fn flag(value: &Value) -> Result<bool, String> {
    match value {
        Value::Bool(_) | Value::Int(0 | 1) => Ok(value.truthy()),
        _ => Err(must_be("true or false", value)),
    }
}

fn list(value: &Value) -> Result<&[Value], String> {
    value.as_list().ok_or_else(|| must_be("a list", value))
}

fn mapping(value: &Value) -> Result<&Map, String> {
    value.as_map().ok_or_else(|| must_be("a mapping", value))
}

/// Templates often leave a number in quotes.
fn number(value: &Value) -> Result<f64, String> {
    let number = value.as_float().or_else(|| value.as_str()?.trim().parse().ok());
    number.filter(|number| *number >= 0.0).ok_or_else(|| must_be("a number from 0", value))
}

fn time(value: &Value) -> Result<Duration, String> {
    let time = pinch_config::parse_duration(&value.to_string()).ok();
    time.filter(|time| *time <= LONGEST_INTERVAL)
        .ok_or_else(|| format!("must be a time such as 90 or 5m, not {}", value.repr()))
}

fn count(value: &Value) -> Result<u32, String> {
    let count = number(value).ok().filter(|count| *count >= 1.0 && count.fract() == 0.0);
    count.map(|count| count as u32).ok_or_else(|| must_be("an integer from 1", value))
}

fn zone(value: &Value) -> Result<TimeZone, String> {
    let name = text(value)?;
    TimeZone::get(name).or_else(|_| TimeZone::posix(name)).map_err(|_| {
        format!("{name:?} is not a known zone, such as Europe/Berlin (is tzdata installed?)")
    })
}

fn moment(value: &Value) -> Result<Moment, String> {
    match value {
        Value::Int(number) => {
            Err(format!("is the number {number}; put quotes round a time such as '22:00'"))
        }
        _ => Moment::parse(text(value)?),
    }
}

fn when(value: &Value) -> Result<Vec<Moment>, String> {
    let entries = value.as_list().unwrap_or(std::slice::from_ref(value));
    if !(1..=WHEN_ENTRIES).contains(&entries.len()) {
        return Err(format!("must have from 1 to {WHEN_ENTRIES} entries"));
    }
    entries.iter().map(moment).collect()
}

fn once(value: &Value, format: Option<&str>) -> Result<Moment, String> {
    let Some(format) = format else {
        let at = Some(moment(value)?).filter(|at| matches!(at.day, Day::Date(_)));
        return at.ok_or_else(|| "needs a date, as in 2027-03-01T17:00:00".into());
    };
    let text = value.to_string();
    let mismatch = |error| format!("{text:?} does not fit once_fmt {format:?}: {error}");
    let fields = strtime::parse(format, &text).map_err(mismatch)?;
    if fields.offset().is_some() {
        return Err("cannot hold an offset; name the zone with timezone".into());
    }
    fields.to_datetime().map(Moment::from).map_err(mismatch)
}

/// The fields of a small mapping that may hold only `keys`.
fn only<'a>(value: &'a Value, keys: &[&str]) -> Result<Fields<'a>, String> {
    let own = mapping(value)?;
    match own.keys().find(|key| !key.as_str().is_some_and(|key| keys.contains(&key))) {
        Some(key) => Err(format!("has {}, and takes only {}", key.repr(), keys.join(", "))),
        None => Ok(Fields { own, schedule: own }),
    }
}

fn range(value: &Value, invert: bool) -> Result<Range, String> {
    let fields = only(value, &["start", "end", "invert"])?;
    let ends = fields.read("start", moment)?.zip(fields.read("end", moment)?);
    let (start, end) = ends.ok_or("needs both start and end")?;
    Range::new(start, end, invert != fields.read("invert", flag)?.unwrap_or(false))
}

fn splay(value: &Value) -> Result<Splay, String> {
    let (least, most) = match value {
        Value::Map(_) => {
            let fields = only(value, &["start", "end"])?;
            let ends = fields.read("start", number)?.zip(fields.read("end", number)?);
            ends.ok_or("needs both start and end")?
        }
        _ => (0.0, number(value)?),
    };
    if least > most || most > SPLAY_SECONDS as f64 {
        return Err(format!("must end after it starts, and within {SPLAY_SECONDS} seconds"));
    }
    Ok(Splay { least: least as i64, most: most as i64 })
}
