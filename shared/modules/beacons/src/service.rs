//! `service`: whether services are running, at every reading or when that changes.

use std::path::Path;
use std::time::Duration;

use pinch_runtime::{Cx, Result, args};
use pinch_value::map;

use crate::settings::{self, Settings};
use crate::source::{Findings, Source};

struct Service {
    name: String,
    on_change_only: bool,
    emit_at_startup: bool,
    /// How long a change must last before it is reported.
    delay: Duration,
    /// Report only this state.
    only_state: Option<bool>,
    /// A file that a clean stop removes.
    pid_file: Option<String>,
    /// The state at the last reading.
    running: Option<bool>,
    /// When a change that is not yet reported was seen.
    changed: Option<Duration>,
}

pub(crate) fn build(settings: &mut Settings) -> Result<Box<dyn Source>> {
    Ok(Box::new(settings.require("services", |value| settings::each(value, Service::new))?))
}

impl Service {
    fn new(name: &str, settings: &mut Settings) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            on_change_only: settings.flag("onchangeonly", false)?,
            emit_at_startup: settings.flag("emitatstartup", true)?,
            delay: settings.take("delay", settings::time)?.unwrap_or_default(),
            only_state: settings.take("is_running_state", settings::flag)?,
            pid_file: settings.take("uncleanshutdown", settings::text)?,
            running: None,
            changed: None,
        })
    }

    fn is_news(&mut self, running: bool, now: Duration) -> bool {
        if self.running.replace(running).map_or(self.emit_at_startup, |before| before != running) {
            self.changed = Some(now);
        }
        let settled = self.changed.take_if(|changed| now >= *changed + self.delay).is_some();
        (settled || !self.on_change_only) && self.only_state.is_none_or(|state| state == running)
    }

    fn check(&mut self, cx: &Cx, now: Duration, found: &mut Findings) -> Result<()> {
        let status = cx.call("service.status", args![&self.name])?;
        // A glob gives a mapping, and counts as running while all that it matches are.
        let all = status.as_map().is_none_or(|each| each.values().all(|running| running.truthy()));
        let running = status.truthy() && all;
        if self.is_news(running, now) {
            let mut state = map! { "running" => status };
            if let Some(file) = self.pid_file.as_ref().filter(|_| !running) {
                state.insert("uncleanshutdown", Path::new(file).exists());
            }
            found.add(&self.name, map! { &self.name => state, "service_name" => &self.name });
        }
        Ok(())
    }
}

impl Source for Vec<Service> {
    fn read(&mut self, cx: &Cx, now: Duration, found: &mut Findings) -> Result<()> {
        let mut outcome = Ok(());
        for service in self {
            outcome = outcome.and(service.check(cx, now, found));
        }
        outcome
    }
}
