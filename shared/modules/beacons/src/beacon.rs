//! One configured beacon: when it is read, how many events it may raise, and how its trouble is
//! told.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use pinch_runtime::{Cx, Error, Result};
use pinch_value::{Map, Value, did_you_mean, map};

use crate::custom::Custom;
use crate::limits::{BURST_EVENTS, EVENT_COST, REPORT_INTERVAL, SHORTEST_INTERVAL};
use crate::settings::{self, Settings};
use crate::source::{Findings, Source};
use crate::{RunCustom, board, inotify, load, service, status, usage};

/// Salt's `loop_interval`.
const USUAL_INTERVAL: Duration = Duration::from_secs(1);

type Build = fn(&mut Settings) -> Result<Box<dyn Source>>;

const BUILT_IN: [(&str, Build); 7] = [
    ("board", board::build),
    ("diskusage", usage::build_disks),
    ("inotify", inotify::build),
    ("load", load::build),
    ("memusage", usage::build_memory),
    ("service", service::build),
    ("status", status::build),
];

pub fn built_in() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|(name, _)| *name)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub tag: String,
    pub data: Map,
}

pub(crate) struct Beacon {
    name: String,
    source: Box<dyn Source>,
    interval: Duration,
    due: Duration,
    /// `run_once`: stop after the first reading that works.
    once: bool,
    spent: bool,
    minds_state_runs: bool,
    paused: bool,
    /// When the events raised so far will have been earned back.
    in_debt_until: Duration,
    dropped: u64,
    next_drop_report: Duration,
    /// The error last reported, while it lasts.
    error: Option<String>,
    next_error_report: Duration,
}

impl Beacon {
    /// Nothing if the beacon is sound but disabled.
    pub(crate) fn new(
        name: &str,
        config: &Value,
        custom: Option<RunCustom>,
    ) -> Result<Option<Self>> {
        let mut settings = Settings::new(config)?;
        let module = settings.take("beacon_module", settings::text)?;
        let enabled = settings.flag("enabled", true)?;
        let beacon = Self {
            name: name.into(),
            interval: settings.take("interval", interval)?.unwrap_or(USUAL_INTERVAL),
            once: settings.flag("run_once", false)?,
            minds_state_runs: settings.flag("disable_during_state_run", false)?,
            source: source(module.as_deref().unwrap_or(name), config, settings, custom)?,
            due: Duration::ZERO,
            spent: false,
            paused: false,
            in_debt_until: Duration::ZERO,
            dropped: 0,
            next_drop_report: Duration::ZERO,
            error: None,
            next_error_report: Duration::ZERO,
        };
        Ok(enabled.then_some(beacon))
    }

    pub(crate) fn minds_state_runs(&self) -> bool {
        self.minds_state_runs
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.spent
    }

    pub(crate) fn set_state_run(&mut self, running: bool) {
        let paused = running && self.minds_state_runs;
        if paused && self.source.stop_watching() {
            self.due = Duration::ZERO;
        }
        self.paused = paused;
    }

    pub(crate) fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.source.fd()
    }

    pub(crate) fn next_wake(&self) -> Option<Duration> {
        let reading = (!self.paused && self.fd().is_none()).then_some(self.due);
        reading.into_iter().chain((self.dropped > 0).then_some(self.next_drop_report)).min()
    }

    pub(crate) fn poll(&mut self, cx: &Cx, now: Duration, events: &mut Vec<Event>) {
        if !self.paused && (now >= self.due || self.fd().is_some()) {
            self.due = now + self.interval;
            self.read(cx, now, events);
        }
        if self.dropped > 0 && now >= self.next_drop_report {
            self.next_drop_report = now + REPORT_INTERVAL;
            let count = std::mem::take(&mut self.dropped);
            log::warn!("beacon {:?} raised events too fast; {count} were dropped", self.name);
            events.push(self.notice(cx, "dropped", count.into()));
        }
    }

    fn read(&mut self, cx: &Cx, now: Duration, events: &mut Vec<Event>) {
        let mut found = Findings::default();
        let outcome = self.source.read(cx, now, &mut found);
        self.dropped += found.dropped;
        for (tag, mut data) in found.events {
            if !self.afford_event(now) {
                self.dropped += 1;
                continue;
            }
            if !data.contains("id") {
                data.insert("id", cx.id());
            }
            events
                .push(Event { tag: format!("salt/beacon/{}/{}/{tag}", cx.id(), self.name), data });
        }
        match outcome {
            Ok(()) => (self.error, self.spent) = (None, self.once),
            Err(error) => events.extend(self.report(cx, now, error.into_message())),
        }
    }

    fn afford_event(&mut self, now: Duration) -> bool {
        let debt = self.in_debt_until.saturating_sub(now) + EVENT_COST;
        let affordable = debt <= EVENT_COST * BURST_EVENTS;
        if affordable {
            self.in_debt_until = now + debt;
        }
        affordable
    }

    /// An error is told once, not at every reading.
    fn report(&mut self, cx: &Cx, now: Duration, message: String) -> Option<Event> {
        if self.error.as_ref() == Some(&message) || now < self.next_error_report {
            return None;
        }
        log::warn!("beacon {:?}: {}", self.name, message.escape_debug());
        self.next_error_report = now + REPORT_INTERVAL;
        self.error = Some(message.clone());
        Some(self.notice(cx, "error", message.into()))
    }

    /// Under a tag of its own, so that no reaction to the beacon's findings is set off by it.
    fn notice(&self, cx: &Cx, kind: &str, detail: Value) -> Event {
        let tag = format!("pinch/beacon/{}/{}/{kind}", cx.id(), self.name);
        Event { tag, data: map! { kind => detail, "id" => cx.id() } }
    }
}

fn interval(value: &Value) -> Result<Duration> {
    let interval = Some(settings::time(value)?).filter(|interval| *interval >= SHORTEST_INTERVAL);
    interval.ok_or_else(|| settings::must_be("at least 0.1 seconds", value))
}

fn source(
    module: &str,
    config: &Value,
    mut settings: Settings,
    custom: Option<RunCustom>,
) -> Result<Box<dyn Source>> {
    match (BUILT_IN.iter().find(|(name, _)| *name == module), custom) {
        (Some((_, build)), _) => {
            let source = build(&mut settings)?;
            settings.finish().map(|()| source)
        }
        (None, Some(run)) => Ok(Box::new(Custom::new(run, module, config))),
        (None, None) => {
            let near = did_you_mean(module, BUILT_IN.map(|(name, _)| name));
            Err(Error::invalid(format_args!("there is no beacon module {module:?}{near}")))
        }
    }
}
