//! Keeps the beacons' process going while there are beacons, and passes its events on.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use futures_lite::future;
use pinch_config::{Config, key};
use pinch_link::{Signal, now};
use pinch_value::{Map, Value, map};

use super::helper::{Helper, Helpers};
use super::own_job;
use super::pillar::Pillar;
use crate::daemon::events::Events;
use crate::daemon::jobs::Jobs;
use crate::helpers::BEACONS_FLAG;
use crate::limits::{LONGEST_RESTART, RESTART};

pub struct Beacons {
    config: Config,
    jobs: Rc<Jobs>,
    events: Rc<Events>,
    pillar: Rc<Pillar>,
    helpers: Rc<Helpers>,
    settings: RefCell<Map>,
    restart: Signal,
    jobs_changed: Signal,
}

impl Beacons {
    pub fn new(
        config: &Config,
        jobs: &Rc<Jobs>,
        events: &Rc<Events>,
        pillar: &Rc<Pillar>,
        helpers: &Rc<Helpers>,
    ) -> Self {
        Self {
            config: config.clone(),
            jobs: jobs.clone(),
            events: events.clone(),
            pillar: pillar.clone(),
            helpers: helpers.clone(),
            settings: RefCell::default(),
            restart: Signal::default(),
            jobs_changed: Signal::default(),
        }
    }

    pub fn reload(&self) {
        let settings = pinch_automation::BEACONS.merged(&self.config, &self.pillar.get());
        if self.settings.replace(settings.clone()) != settings {
            self.restart();
        }
    }

    /// Has the process started afresh.
    pub fn restart(&self) {
        self.restart.raise();
    }

    /// Call it when a job starts or ends.
    pub fn jobs_have_changed(&self) {
        self.jobs_changed.raise();
    }

    pub async fn keep(self: Rc<Self>) {
        let (mut pause, mut retry_at) = (RESTART, None);
        loop {
            self.restart.wait_until(retry_at.take()).await;
            if self.settings.borrow().is_empty() {
                continue;
            }
            let began = now();
            let replaced = async {
                self.restart.wait().await;
                self.restart.raise();
                Ok(())
            };
            let ended = future::or(replaced, self.watch()).await;
            if ended.is_ok() || now() - began > LONGEST_RESTART {
                pause = RESTART;
            }
            if let Err(error) = ended {
                let (id, seconds) = (self.config.id(), pause.as_secs());
                log::warn!(
                    "{id}: the beacons' process has ended ({error}); it starts again in {seconds} s"
                );
                retry_at = Some(now() + pause);
                pause = LONGEST_RESTART.min(pause * 2);
            }
        }
    }

    /// Ends well when there is nothing left to watch.
    async fn watch(&self) -> io::Result<()> {
        let mut config = self.pillar.config_with_proxy();
        config.set(key::beacons, self.settings.borrow().clone());
        let process = self.helpers.start(BEACONS_FLAG, &config).await?;
        future::or(self.pass_events(&process), self.tell_of_state_runs(&process)).await
    }

    async fn pass_events(&self, process: &Helper) -> io::Result<()> {
        let mut last_fault = None;
        loop {
            let mut event = process.receive().await?;
            let Some(data) = event.remove("data").and_then(Value::into_map) else { return Ok(()) };
            let fault = self.events.send(event.str("tag").unwrap_or_default(), data).err();
            if let (Some(fault), None) = (&fault, &last_fault) {
                log::warn!("{}: beacons' events are dropped: {fault}", self.config.id());
            }
            last_fault = fault;
            future::yield_now().await;
        }
    }

    async fn tell_of_state_runs(&self, process: &Helper) -> io::Result<()> {
        let is_state_run = |about: &[u8]| {
            own_job::about(about).str("fun").is_some_and(|it| it.starts_with("state."))
        };
        let mut told = None;
        loop {
            let runs =
                self.jobs.read().iter().any(|job| job.is_running() && is_state_run(&job.about));
            if told.replace(runs) != Some(runs) {
                process.send(map! { "state_run" => runs }).await?;
            }
            self.jobs_changed.wait().await;
        }
    }
}
