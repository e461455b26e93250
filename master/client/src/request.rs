//! A request for a job, whoever makes it. `pinch_proto::control` gives its form on the socket.

use std::time::Duration;

use pinch_config::parse_duration;
use pinch_proto::Window;
use pinch_runtime::FromArg;
use pinch_value::{Map, Value, did_you_mean, map};

use crate::limits::LONGEST_WAIT;
pub use crate::release::ReleaseName;

/// Why `key.list` refuses a state. A runner's error has no kind, so `pinch-key` knows this mistake
/// of usage by its text.
pub const UNKNOWN_KEY_STATE: &str =
    "a state of keys is accepted, unaccepted, rejected, denied or all";

/// The one list of a job's options. It calls the macro that it is given with them, in two groups:
/// those that a stage of an orchestration takes as they are, and those that mean something else there.
#[macro_export]
macro_rules! job_options {
    ($then:ident) => {
        $then! {
            [
                /// How long a target may be silent before it is probed.
                timeout: Duration,
                /// How long the job may run on one target.
                deadline: Duration,
                /// Only this many of the matching agents, online ones first, at random.
                subset: Count,
                /// How many targets may have the job at once.
                batch: Count,
                /// How long a place in the batch stays empty after a target has ended, and how
                /// long the rest wait after the canaries.
                batch_wait: Duration,
                /// How many targets must succeed before any other starts.
                canary: Count,
                /// Which targets may be canaries, as a compound target. Without `canary`, all must be.
                canary_target: String,
                /// The job pauses when its canaries have passed.
                canary_pause: bool,
                /// How many targets of one site may be down at once.
                per_site: Count,
                /// The label that says which site a device is at.
                site_label: String,
                /// When in a device's own day the job may start there.
                window: Window,
                /// The release that the job gets its files and pillar from.
                release: ReleaseName,
                /// How many failures halt the job.
                max_failures: Count,
                /// A shell command that must succeed on a target after the job.
                health_check: String,
                /// How long that check is tried until it passes.
                health_timeout: Duration,
                /// How long it must then keep passing.
                soak: Duration,
                /// A state run is undone unless the device connects afresh within this time.
                auto_revert: Duration,
                /// The returners that get its returns, with commas between them.
                ret: String,
            ]
            [
                /// How long the job is held for targets that are away.
                queue: Duration,
                /// The first failure halts the job.
                failhard: bool,
            ]
        }
    };
}

macro_rules! declare_options {
    ($([$($(#[$doc:meta])* $name:ident: $type:ty,)*])*) => {
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Options {
            $($($(#[$doc])* pub $name: Option<$type>,)*)*
        }

        impl Options {
            pub const NAMES: &[&str] = &[$($(stringify!($name),)*)*];

            /// Takes the options out of a mapping. Null ones count as not given.
            pub fn take(given: &mut Map) -> Result<Self, String> {
                let options = Self { $($($name: take(given, stringify!($name))?,)*)* };
                options.check().map(|()| options)
            }

            fn add_to(&self, map: &mut Map) {
                $($(map.extend(self.$name.as_ref().map(|it| (stringify!($name), it.write())));)*)*
            }
        }
    };
}

job_options!(declare_options);

impl Options {
    pub fn has_canary(&self) -> bool {
        self.canary.is_some() || self.canary_target.is_some()
    }

    /// Refuses an option that could do nothing.
    fn check(&self) -> Result<(), String> {
        let is_batched = self.batch.is_some() || self.has_canary() || self.per_site.is_some();
        let is_checked = self.health_check.as_ref().is_some_and(|command| !command.is_empty());
        let needs = [
            (
                self.batch_wait.is_some() && !is_batched,
                "batch_wait needs batch, a canary or per_site",
            ),
            (
                self.canary_pause == Some(true) && !self.has_canary(),
                "canary_pause needs canary or canary_target",
            ),
            (self.site_label.is_some() && self.per_site.is_none(), "site_label needs per_site"),
            (self.health_timeout.is_some() && !is_checked, "health_timeout needs health_check"),
            (self.soak.is_some() && !is_checked, "soak needs health_check"),
        ];
        needs
            .into_iter()
            .find(|(is_lacking, _)| *is_lacking)
            .map_or(Ok(()), |(_, why)| Err(why.into()))
    }
}

/// A number of targets, or a share of them in percent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Count {
    Number(u32),
    Share(f64),
}

impl Count {
    /// It is never zero.
    pub fn of(self, targets: usize, round: fn(f64) -> f64) -> u32 {
        match self {
            Self::Number(count) => count,
            Self::Share(share) => (round(share * targets as f64 / 100.0) as u32).max(1),
        }
    }
}

/// The type of an option.
trait Setting: Sized {
    const EXPECTED: &str;

    fn read(value: &Value) -> Option<Self>;
    fn write(&self) -> Value;
}

fn take<T: Setting>(given: &mut Map, name: &str) -> Result<Option<T>, String> {
    let read = |value: Value| {
        T::read(&value)
            .ok_or_else(|| format!("{name} must be {}, not {}", T::EXPECTED, value.repr()))
    };
    given.remove(name).filter(|value| !value.is_null()).map(read).transpose()
}

impl Setting for Duration {
    const EXPECTED: &str = "from 0 seconds to a year, such as 90 or 7d";

    fn read(value: &Value) -> Option<Self> {
        let time = match value.as_float().or_else(|| f64::from_arg(value.clone())) {
            Some(seconds) => Self::try_from_secs_f64(seconds).ok(),
            None => parse_duration(value.as_str()?).ok(),
        };
        time.filter(|time| *time <= LONGEST_WAIT)
    }

    fn write(&self) -> Value {
        self.as_secs_f64().into()
    }
}

impl Setting for Count {
    const EXPECTED: &str = "a number from 1 up, or a share such as 10%";

    fn read(value: &Value) -> Option<Self> {
        let text = value.to_string();
        match text.strip_suffix('%') {
            Some(share) => {
                share.parse().ok().filter(|it| *it > 0.0 && *it <= 100.0).map(Self::Share)
            }
            None => text.parse().ok().filter(|count| *count > 0).map(Self::Number),
        }
    }

    fn write(&self) -> Value {
        match *self {
            Self::Number(count) => count.into(),
            Self::Share(share) => format!("{share}%").into(),
        }
    }
}

impl Setting for Window {
    const EXPECTED: &str = "two different times of day, such as 02:00-05:00";

    fn read(value: &Value) -> Option<Self> {
        let second = |time: &str| {
            let (hour, minute) = time.trim().split_once(':')?;
            let is_time =
                minute.len() == 2 && [hour, minute].concat().bytes().all(|it| it.is_ascii_digit());
            let (hour, minute) = (u32::from(hour.parse::<u8>().ok()?), minute.parse::<u32>().ok()?);
            let second = hour * 3600 + minute * 60;
            (is_time && minute < 60 && second <= Self::DAY).then_some(second % Self::DAY)
        };
        let (from, to) = value.as_str()?.split_once('-')?;
        Some(Self { from: second(from)?, to: second(to)? }).filter(|it| it.from != it.to)
    }

    fn write(&self) -> Value {
        let [from, to] =
            [self.from, self.to].map(|it| format!("{:02}:{:02}", it / 3600, it / 60 % 60));
        format!("{from}-{to}").into()
    }
}

impl Setting for ReleaseName {
    const EXPECTED: &str = <Self as FromArg>::EXPECTED;

    fn read(value: &Value) -> Option<Self> {
        Self::from_arg(value.clone())
    }

    fn write(&self) -> Value {
        self.0.as_str().into()
    }
}

impl Setting for bool {
    const EXPECTED: &str = "True or False";

    fn read(value: &Value) -> Option<Self> {
        Self::from_arg(value.clone())
    }

    fn write(&self) -> Value {
        (*self).into()
    }
}

impl Setting for String {
    const EXPECTED: &str = "a string";

    fn read(value: &Value) -> Option<Self> {
        if value.truthy() { value.as_str().map(Into::into) } else { Some(Self::new()) }
    }

    fn write(&self) -> Value {
        self.into()
    }
}

/// Which agents, as Salt says it.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub expression: Value,
    pub kind: String,
    pub delimiter: String,
}

impl Target {
    pub const KEYS: [&str; 3] = ["tgt", "tgt_type", "delimiter"];

    pub fn new(expression: impl Into<Value>, kind: &str) -> Self {
        Self { expression: expression.into(), kind: kind.into(), delimiter: ":".into() }
    }

    pub fn list<'a>(ids: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(ids.into_iter().collect::<Value>(), "list")
    }

    /// Takes its [keys](Self::KEYS) out of a mapping.
    pub fn take(given: &mut Map) -> Self {
        let [expression, kind, delimiter] =
            Self::KEYS.map(|key| given.remove(key).unwrap_or_default());
        let text = |given: Value, usual: &str| match given {
            Value::Null => usual.into(),
            other => other.to_string(),
        };
        Self { expression, kind: text(kind, "glob"), delimiter: text(delimiter, ":") }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobRequest {
    pub target: Target,
    pub function: String,
    /// Salt's list, with its `__kwarg__` mapping.
    pub args: Vec<Value>,
    pub options: Options,
    /// Returns are sent on while they are being written.
    pub follow: bool,
    /// The caller's own, for the job cache.
    pub metadata: Option<Value>,
    /// Its targets are what is left of an earlier job's, which may be none of its canaries or sites.
    pub is_retry: bool,
}

impl JobRequest {
    pub fn new(target: Target, function: &str, args: Vec<Value>) -> Self {
        let (function, options) = (function.into(), Options::default());
        Self { target, function, args, options, follow: false, metadata: None, is_retry: false }
    }

    /// The keys that say where and how a job runs, as against what it runs.
    pub fn settings() -> impl Iterator<Item = &'static str> + Clone {
        Target::KEYS.into_iter().chain(Options::NAMES.iter().copied()).chain(["metadata"])
    }

    /// A key that it does not know is an error.
    pub fn from_map(mut given: Map) -> Result<Self, String> {
        let request = Self::take(&mut given)?;
        match given.keys().next().map(Value::to_string) {
            Some(key) => {
                Err(format!("a job has no option '{key}'{}", did_you_mean(&key, Self::settings())))
            }
            None => Ok(request),
        }
    }

    /// From the job cache, which keeps more with it, such as who asked.
    pub fn from_stored(mut stored: Map) -> Result<Self, String> {
        Self::take(&mut stored)
    }

    fn take(given: &mut Map) -> Result<Self, String> {
        let args = match given.remove("arg").filter(Value::truthy) {
            None => Vec::new(),
            Some(Value::List(items)) => items,
            Some(other) => return Err(format!("arg cannot be {}", other.kind())),
        };
        Ok(Self {
            target: Target::take(given),
            function: given
                .remove("fun")
                .as_ref()
                .and_then(Value::as_str)
                .unwrap_or_default()
                .into(),
            args,
            options: Options::take(given)?,
            follow: given.remove("follow").is_some_and(|flag| flag.truthy()),
            metadata: given.remove("metadata").filter(|value| !value.is_null()),
            is_retry: false,
        })
    }

    pub fn into_map(self) -> Map {
        let Self { target: Target { expression, kind, delimiter }, function, args, .. } = self;
        let mut map =
            map! { "tgt" => expression, "tgt_type" => kind, "fun" => function, "arg" => args };
        map.extend((delimiter != ":").then_some(("delimiter", delimiter)));
        self.options.add_to(&mut map);
        map.extend(self.follow.then_some(("follow", true)));
        map.extend(self.metadata.map(|metadata| ("metadata", metadata)));
        map
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_the_same_after_it_has_been_stored() {
        let values: [Value; 8] = [
            "23:30-1:05".into(),
            Value::Null,
            3.into(),
            0.25.into(),
            "12.5%".into(),
            "7".into(),
            true.into(),
            (-1).into(),
        ];
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..30_000 {
            let mut given = map! { "tgt" => "pi*", "fun" => "cmd.run", "arg" => vec!["true"] };
            for key in JobRequest::settings().filter(|_| random.u8(..4) == 0).collect::<Vec<_>>() {
                given.insert(key, &values[random.usize(..values.len())]);
            }
            if let Ok(request) = JobRequest::from_map(given) {
                assert_eq!(JobRequest::from_map(request.clone().into_map()), Ok(request));
                accepted += 1;
            }
        }
        assert!(accepted > 500, "{accepted}");
    }

    #[test]
    fn times_have_the_units_of_the_command_line() {
        let mut given = map! {
            "queue" => "1d", "timeout" => "90", "deadline" => "1h30m",
            "batch" => 1, "batch_wait" => "250ms",
        };
        let Options { queue, timeout, deadline, batch_wait, .. } =
            Options::take(&mut given).unwrap();
        let millis = [queue, timeout, deadline, batch_wait].map(|it| it.unwrap().as_millis());
        assert_eq!(millis, [86_400_000, 90_000, 5_400_000, 250]);
        for wrong in ["60w", "1 fortnight", "-1d"] {
            assert!(Options::take(&mut map! { "queue" => wrong }).unwrap_err().contains(wrong));
        }
    }

    #[test]
    fn a_mistake_is_named() {
        let error =
            |key: &str, value: Value| JobRequest::from_map(map! { key => value }).unwrap_err();
        assert!(error("canry", 1.into()).contains("canary"));
        assert!(error("batch", "0%".into()).starts_with("batch must be a number from 1 up"));
        assert!(error("queue", 1e9.into()).starts_with("queue must be from 0 seconds to a year"));
        for lonely in ["batch_wait", "canary_pause", "health_timeout", "soak"] {
            assert!(error(lonely, 1.into()).starts_with(&format!("{lonely} needs ")));
        }
        for wrong in [
            "2-5",
            "02:00",
            "02:00-02:00",
            "00:00-24:00",
            "25:00-01:00",
            "1:5-2:00",
            "1:60-3:00",
            "+1:00-2:00",
        ] {
            assert!(error("window", wrong.into()).starts_with("window must be two"), "{wrong}");
        }
        for wrong in [1.1.into(), "".into(), "../x".into(), "a b".into(), "v".repeat(101).into()] {
            assert!(error("release", wrong).starts_with("release must be a release's name"));
        }
    }
}
