//! The rules of `docs/schedules.md`, under a fake clock.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use pinch_schedule::limits::{JOBS, MISSES_COUNTED, SPLAY_SECONDS, WHEN_ENTRIES};
use pinch_schedule::{Clock, Job, Scheduler, Status};
use pinch_value::{Map, Value, map};

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;
const MONDAY: &str = "2027-03-01T00:00:00Z";
/// Berlin's rules, spelt out so that the tests need no zone files.
const BERLIN: &str = "timezone: 'CET-1CEST,M3.5.0,M10.5.0/3'";

fn definition(keys: &str) -> Value {
    pinch_yaml::load(&format!("{{function: test.ping, {keys}}}")).unwrap()
}

/// A daemon with one job, named `job`, and a disk.
struct Device {
    schedule: Map,
    scheduler: Scheduler,
    clock: Clock,
    disk: Option<String>,
    writes: usize,
    runs: Vec<Timestamp>,
    runs_hang: bool,
}

impl Device {
    fn seeded(seed: u64, start: &str, keys: &str) -> Self {
        let (wall, monotonic) = (start.parse().unwrap(), Duration::ZERO);
        let mut device = Self {
            schedule: Map::new(),
            scheduler: Scheduler::new(seed),
            clock: Clock { wall, monotonic, zone: TimeZone::UTC, trusted: true },
            disk: None,
            writes: 0,
            runs: Vec::new(),
            runs_hang: false,
        };
        device.define(keys);
        device
    }

    fn new(start: &str, keys: &str) -> Self {
        Self::seeded(1, start, keys)
    }

    fn define(&mut self, keys: &str) {
        self.schedule.insert("job", definition(keys));
        assert_eq!(self.scheduler.set_jobs(&self.schedule, &self.clock), []);
    }

    fn run_for(&mut self, seconds: u64) -> &mut Self {
        let end = self.clock.monotonic + Duration::from_secs(seconds);
        loop {
            for job in self.scheduler.poll(&self.clock) {
                self.runs.push(self.clock.wall);
                if !self.runs_hang {
                    self.scheduler.finished(&job.name);
                }
            }
            if let Some(snapshot) = self.scheduler.take_snapshot() {
                self.disk = Some(snapshot);
                self.writes += 1;
            }
            let left = end - self.clock.monotonic;
            if left.is_zero() {
                return self;
            }
            let sleep = self.scheduler.next_wake(&self.clock).map_or(left, |wake| wake.min(left));
            assert!(!sleep.is_zero(), "the loop would spin");
            self.clock.monotonic += sleep;
            self.clock.wall += sleep;
        }
    }

    fn step_clock(&mut self, seconds: i64) -> &mut Self {
        self.clock.wall += SignedDuration::from_secs(seconds);
        self
    }

    /// Starts again as a real agent does: first with no jobs, since pillar has not come yet.
    fn restart_after(&mut self, seconds: u64) -> &mut Self {
        self.step_clock(seconds as i64).clock.monotonic = Duration::ZERO;
        let restored = self.disk.as_deref().map(|snapshot| Scheduler::restore(snapshot).unwrap());
        self.scheduler = restored.unwrap_or(Scheduler::new(2));
        self.scheduler.set_jobs(&Map::new(), &self.clock);
        self.run_for(0);
        self.scheduler.set_jobs(&self.schedule, &self.clock);
        self.run_for(0)
    }

    fn status(&self) -> Status {
        self.scheduler.status("job", &self.clock).unwrap()
    }

    /// The day of the month and the time of each run, in UTC.
    fn times(&self) -> Vec<String> {
        self.runs.iter().map(|run| run.to_string()[8..16].replace('T', " ")).collect()
    }
}

#[test]
fn each_kind_of_timing_runs_when_it_says() {
    let cases: [(&str, &[&str]); _] = [
        ("days: 1, hours: '12'", &["01 00:00", "02 12:00", "04 00:00"]),
        ("days: 2, run_on_start: false", &["03 00:00"]),
        ("run_on_start: true", &["01 00:00"]),
        ("when: 2:10am", &["01 02:10", "02 02:10", "03 02:10"]),
        ("when: [Wed 5:00pm, Monday 9am, 2027-03-02 08:00]", &["01 09:00", "02 08:00", "03 17:00"]),
        ("cron: '0 6,18 2 * *'", &["02 06:00", "02 18:00"]),
        ("once: '2027-03-02T20:21:00'", &["02 20:21"]),
        ("once: 02.03.27 20h, once_fmt: '%d.%m.%y %Hh'", &["02 20:00"]),
        ("once: '2027-02-01T00:00:00'", &[]),
        ("hours: 1, enabled: false, run_on_start: true", &[]),
    ];
    for (keys, wanted) in cases {
        assert_eq!(Device::new(MONDAY, keys).run_for(3 * DAY).times(), wanted, "{keys}");
    }
}

#[test]
fn a_window_rules_runs_out() {
    let cases: [(&str, &[&str]); _] = [
        ("range: {start: 8am, end: 5pm}", &["01 12:00"]),
        ("range: {start: 8am, end: 5pm, invert: true}", &["01 06:00", "01 18:00", "02 00:00"]),
        ("range: {start: '22:00', end: '06:00'}", &["01 06:00", "02 00:00"]),
        ("skip_during_range: {start: Fri 5pm, end: Mon 1pm}", &["01 18:00", "02 00:00"]),
        ("after: 2027-03-01 7am, until: 3/1/2027 11:59pm", &["01 12:00", "01 18:00"]),
    ];
    for (window, wanted) in cases {
        for timing in ["hours: 6, run_on_start: false", "cron: '0 */6 * * *'"] {
            let mut device = Device::new(MONDAY, &format!("{timing}, {window}"));
            assert_eq!(device.run_for(DAY).times(), wanted, "{timing}, {window}");
        }
    }
}

#[test]
fn a_splayed_daily_job_runs_once_in_each_window_whatever_the_restarts() {
    let mut delays = std::collections::HashSet::new();
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut device = Device::seeded(seed, "2027-03-01T11:59:00Z", "when: 12pm, splay: 300");
        for _ in 0..3 {
            let (up, down) = (random.u64(..200), random.u64(..160));
            device
                .run_for(up)
                .restart_after(down)
                .run_for(400 - up - down)
                .restart_after(DAY - 400);
        }
        let first: Timestamp = "2027-03-01T12:00:00Z".parse().unwrap();
        let since_first = device.runs.iter().map(|run| run.duration_since(first).as_secs() as u64);
        let (days, late): (Vec<_>, Vec<_>) = since_first.map(|at| (at / DAY, at % DAY)).unzip();
        assert_eq!((days, device.status().missed), (vec![0, 1, 2], 0), "seed {seed}");
        assert!(late.iter().all(|late| *late <= 300), "seed {seed}");
        delays.extend(late);
    }
    assert!(delays.len() > 50);
}

#[test]
fn a_splay_wider_than_the_calendar_loses_no_run() {
    let mut device = Device::new(MONDAY, "cron: '* * * * *', splay: 600");
    assert_eq!(device.run_for(HOUR + 59).runs.len(), 60);
}

#[test]
fn a_splay_lengthens_each_interval_within_its_bounds() {
    let mut device = Device::new(MONDAY, "seconds: 60, splay: {start: 10, end: 15}");
    let runs = &device.run_for(HOUR).runs;
    let gaps = || runs.windows(2).map(|pair| pair[1].duration_since(pair[0]).as_secs());
    assert_eq!((gaps().min(), gaps().max()), (Some(70), Some(75)));
}

#[test]
fn a_fixed_time_runs_once_on_each_change_of_daylight_saving() {
    for timing in ["when: 2:30am", "cron: '30 2 * * *'"] {
        let keys = format!("{timing}, {BERLIN}");
        let spring = Device::new("2027-03-27T00:00:00Z", &keys).run_for(3 * DAY).times();
        assert_eq!(spring, ["27 01:30", "28 01:00", "29 00:30"]);
        let autumn = Device::new("2027-10-30T00:00:00Z", &keys).run_for(3 * DAY).times();
        assert_eq!(autumn, ["30 00:30", "31 00:30", "01 01:30"]);
    }
}

#[test]
fn an_hourly_job_keeps_its_pace_through_daylight_saving() {
    for start in ["2027-03-27T22:10:00Z", "2027-10-30T22:10:00Z"] {
        let mut device = Device::new(start, &format!("cron: '0,20,40 * * * *', {BERLIN}"));
        let runs = &device.run_for(6 * HOUR).runs;
        assert_eq!(runs.len(), 18);
        assert!(runs.windows(2).all(|pair| pair[1].duration_since(pair[0]).as_mins() == 20));
    }
}

#[test]
fn missed_runs_are_counted_and_made_up_once_on_request() {
    for (catch_up, runs) in [(true, 1), (false, 0)] {
        let mut device = Device::new(MONDAY, &format!("when: 3am, catch_up: {catch_up}"));
        device.run_for(60).restart_after(3 * DAY).restart_after(0).run_for(HOUR);
        assert_eq!((device.runs.len(), device.status().missed), (runs, 3));
    }
}

#[test]
fn counting_misses_is_bounded() {
    let mut device = Device::new(MONDAY, "cron: '* * * * *'");
    device.run_for(0).restart_after(3650 * DAY);
    assert_eq!((device.runs.len(), device.status().missed), (1, MISSES_COUNTED as u64 + 2));
}

#[test]
fn an_interval_ignores_the_wall_clock_and_writes_nothing() {
    let mut device = Device::new("1970-01-01T00:00:00Z", "minutes: 10, run_on_start: false");
    device
        .run_for(HOUR)
        .step_clock(-7200)
        .run_for(HOUR)
        .step_clock(60 * 365 * 86_400)
        .run_for(HOUR);
    assert_eq!((device.runs.len(), device.writes), (18, 0));
}

#[test]
fn an_interval_runs_once_after_a_long_sleep() {
    let mut device = Device::new(MONDAY, "minutes: 10, run_on_start: false");
    device.clock.monotonic += Duration::from_secs(HOUR);
    device.run_for(599);
    assert_eq!((device.runs.len(), device.status().missed), (1, 5));
}

#[test]
fn a_calendar_job_writes_when_defined_and_when_due_and_never_else() {
    let mut device = Device::new(MONDAY, "when: 3am");
    device.run_for(HOUR).restart_after(60).define("when: 3am, args: [1]");
    assert_eq!(device.run_for(HOUR).writes, 1);
    assert_eq!(device.run_for(DAY).writes, 2);
}

#[test]
fn a_step_back_repeats_no_fixed_time_and_stalls_no_hourly_job() {
    for (keys, runs) in [("when: 3am", 1), ("cron: '*/30 * * * *'", 10)] {
        let mut device = Device::new("2027-03-01T01:10:00Z", keys);
        device.run_for(2 * HOUR).step_clock(-7200).run_for(3 * HOUR);
        assert_eq!(device.runs.len(), runs, "{keys}");
    }
}

#[test]
fn a_clock_that_was_a_year_ahead_does_not_silence_a_job_for_a_year() {
    let mut device = Device::new(MONDAY, "when: 3am");
    device.run_for(60).step_clock(365 * 86_400).run_for(60).step_clock(-365 * 86_400);
    assert_eq!(device.run_for(DAY).times(), ["01 03:00"]);
}

#[test]
fn jobs_that_need_the_date_wait_for_a_clock_that_can_be_believed() {
    for keys in ["cron: '0 * * * *', catch_up: true", "run_on_start: true, after: 1/1/1960"] {
        let mut device = Device::new("1970-01-01T00:00:00Z", keys);
        assert!(device.run_for(DAY).status().held);
        (device.clock.wall, device.clock.trusted) = (MONDAY.parse().unwrap(), false);
        assert_eq!(device.run_for(DAY).runs, []);
        device.clock.trusted = true;
        device.run_for(HOUR);
        assert_eq!((device.runs.len(), device.status().missed), (1, 0), "{keys}");
    }
}

#[test]
fn maxrunning_holds_until_a_run_ends_even_across_a_redefinition() {
    let mut device = Device::new(MONDAY, "minutes: 1, maxrunning: 2, run_on_start: false");
    device.runs_hang = true;
    device.scheduler.started("job");
    assert_eq!(device.run_for(300).status().skipped, 4);
    device.scheduler.set_jobs(&Map::new(), &device.clock);
    device.define("minutes: 1, maxrunning: 2, run_on_start: false");
    device.run_for(60).scheduler.finished("job");
    assert_eq!(device.run_for(300).times(), ["01 00:01", "01 00:07"]);
}

#[test]
fn only_a_change_of_timing_restarts_the_timer() {
    let mut device = Device::new(MONDAY, "hours: 2");
    device.run_for(HOUR).define("hours: 2, args: [new]");
    device.run_for(2 * HOUR).define("minutes: 120");
    assert_eq!(device.run_for(2 * HOUR).times(), ["01 00:00", "01 02:00", "01 05:00"]);
}

#[test]
fn nothing_is_missed_while_the_schedule_is_disabled() {
    let mut device = Device::new(MONDAY, "when: 3am, catch_up: true");
    for enabled in [false, true] {
        device.schedule.insert("enabled", enabled);
        device.define("when: 3am, catch_up: true, enabled: true");
        device.run_for(DAY).restart_after(0);
    }
    assert_eq!((device.times(), device.status().missed), (vec!["02 03:00".into()], 0));
}

#[test]
fn an_error_names_the_job_and_the_key() {
    let many = format!("when: [{}]", "1am,".repeat(WHEN_ENTRIES + 1));
    let wide = format!("splay: {}", SPLAY_SECONDS + 1);
    for (keys, wanted) in [
        ("secnds: 5", "\"secnds\" is not a known key (did you mean \"seconds\"?)"),
        ("seconds: 0", "seconds must make an interval"),
        ("days: .inf", "days must make an interval"),
        ("hours: 1, when: 3am", "when cannot go with an interval"),
        ("when: 22:00", "when is the number 1320; put quotes"),
        ("cron: '61 * * * *'", "cron has the minute \"61\""),
        ("hours: 1, once_fmt: '%Y'", "once_fmt needs once"),
        ("hours: 1, fun: test.true", "fun names the function a second time"),
        ("once: 3am", "once needs a date"),
        ("once: x, once_fmt: '%Y'", "once \"x\" does not fit"),
        ("range: {start: 1am}", "range needs both"),
        ("range: {start: 1am, end: soon}", "range end \"soon\" is not a time"),
        ("splay: {start: 5, end: 1}", "splay must end after"),
        ("timezone: Mars/Olympus", "timezone \"Mars/Olympus\" is not a known zone"),
        ("maxrunning: 0", "maxrunning must be an integer from 1, not 0"),
        ("returner: mysql", "returner is not supported"),
        ("hours: 1, catch_up: true", "catch_up needs"),
        (&many, "when must have from 1 to"),
        (&wide, "splay must end after"),
    ] {
        let message = Job::parse("tidy", &definition(keys)).unwrap_err().to_string();
        assert!(message.starts_with(&format!("scheduled job \"tidy\": {wanted}")), "{message}");
    }
}

#[test]
fn a_bad_job_or_one_too_many_leaves_the_others_running() {
    let mut device = Device::new(MONDAY, "hours: 1");
    let mut schedule = map! { "bad" => 1 };
    schedule.extend((0..=JOBS).map(|number| (number, definition("run_on_start: true"))));
    let errors = device.scheduler.set_jobs(&schedule, &device.clock);
    assert_eq!(errors.iter().map(|it| &*it.job).collect::<Vec<_>>(), ["bad", &JOBS.to_string()]);
    assert_eq!(device.scheduler.poll(&device.clock).len(), JOBS);
}

#[test]
fn a_damaged_or_newer_snapshot_is_refused() {
    let snapshot = Device::new(MONDAY, "when: 3am").run_for(0).disk.take().unwrap();
    assert!((0..snapshot.len()).all(|end| Scheduler::restore(&snapshot[..end]).is_err()));
    assert!(Scheduler::restore(r#"{"version": 2}"#).err().unwrap().contains("version 2"));
}

#[test]
fn no_definition_panics_at_any_date() {
    let pieces = [
        "1", "12", "31", "9999", "0000", "-", "/", ":", " ", " ", "*", "* ", ",", "pm", "T", "sun",
        "feb", "L", "é", "%Y", "%",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    let mut device = Device::new(MONDAY, "hours: 1");
    for _ in 0..20_000 {
        let mut job = map! { "function" => "test.ping" };
        for _ in 0..random.usize(1..3) {
            let key = random.choice(["when", "cron", "once", "once_fmt", "until", "days", "splay"]);
            let text: String =
                (0..random.usize(..8)).filter_map(|_| random.choice(pieces)).collect();
            job.insert(key, text);
        }
        device.clock.wall = random.choice([Timestamp::MAX, MONDAY.parse().unwrap()]).unwrap();
        let errors = device.scheduler.set_jobs(&map! { "job" => job }, &device.clock);
        device.run_for(0);
        assert_eq!(device.scheduler.status("job", &device.clock).is_some(), errors.is_empty());
    }
}
