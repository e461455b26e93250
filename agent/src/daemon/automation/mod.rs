//! What a device does unasked: its schedule, its beacons, a proxied device's driver, and the
//! refreshes that keep its pillar and mine current.
//!
//! A device with none of them runs one worker when it connects, to fetch its pillar. After that it
//! has no process, no timer and nothing on disk for them.

mod beacons;
mod clock;
mod driver;
mod helper;
mod own_job;
mod pillar;
mod places;
mod refresh;
mod schedule;

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::time::Duration;

use pinch_config::Config;
use pinch_link::Signal;
use pinch_proto::Ticket;
use pinch_proto::fleet::Welcome;
use pinch_value::{Map, Value};

use self::beacons::Beacons;
use self::driver::Driver;
use self::helper::Helpers;
use self::own_job::OwnJobs;
use self::pillar::Pillar;
use self::places::Places;
pub use self::places::Pool;
use self::refresh::Refresh;
use self::schedule::Schedule;
use crate::daemon::environment::Environment;
use crate::daemon::events::Events;
use crate::daemon::grains::Grains;
use crate::daemon::jobs::Jobs;
use crate::daemon::tasks::Tasks;
use crate::daemon::uplink::Uplink;
use crate::jobs::SETTLE;
use crate::limits::LONGEST_RESTART;

/// Owns the parts in this folder, and passes the daemon's news and requests on to them.
pub struct Automation {
    config: Config,
    tasks: Tasks,
    jobs: Rc<Jobs>,
    own_jobs: Rc<OwnJobs>,
    pillar: Rc<Pillar>,
    schedule: Rc<Schedule>,
    beacons: Rc<Beacons>,
    driver: Rc<Driver>,
    refresh: Rc<Refresh>,
    has_had_pillar: Cell<bool>,
    new_pillar: Signal,
    /// Set for a device that another fronts.
    places: OnceCell<Rc<Places>>,
}

/// Whether `saltutil.running` shows a job with this description.
pub fn is_listed(job: &Map) -> bool {
    !job.contains(own_job::UNLISTED)
}

impl Automation {
    pub fn new(
        config: &Config,
        tasks: &Tasks,
        uplink: &Rc<Uplink>,
        grains: &Rc<Grains>,
        environment: &Rc<Environment>,
        jobs: &Rc<Jobs>,
        events: &Rc<Events>,
    ) -> Self {
        let clock = Rc::default();
        let (own_jobs, pillar) =
            (Rc::new(OwnJobs::new(config, jobs, &clock)), Rc::new(Pillar::new(config)));
        let helpers = Rc::new(Helpers::new(tasks, grains, environment));
        let schedule = Rc::new(Schedule::new(config, tasks, jobs, &own_jobs, clock));
        Self {
            beacons: Rc::new(Beacons::new(config, jobs, events, &pillar, &helpers)),
            driver: Rc::new(Driver::new(&own_jobs, &pillar, &helpers, &schedule)),
            refresh: Rc::new(Refresh::new(config, uplink, &own_jobs, &pillar)),
            config: config.clone(),
            tasks: tasks.clone(),
            jobs: jobs.clone(),
            own_jobs,
            pillar,
            schedule,
            has_had_pillar: Cell::new(false),
            new_pillar: Signal::default(),
            places: OnceCell::new(),
        }
    }

    /// Call it once the job table has recovered.
    pub fn open(&self) {
        self.pillar.load();
        pinch_automation::SCHEDULE.start_afresh(&self.config);
        pinch_automation::BEACONS.start_afresh(&self.config);
        for (ticket, name) in self.own_jobs.adopt() {
            self.schedule.adopt(ticket, name);
        }
        if self.config.is_proxied() {
            let jobs = self.jobs.read();
            self.driver
                .open(jobs.iter().filter(|it| it.is_running()).map(|it| it.ticket).collect());
            self.tasks.spawn(self.driver.clone().keep());
        }
        self.settle_what_is_left();
        self.reload();
        self.tasks.spawn(self.beacons.clone().keep());
        self.refresh.open(&self.tasks);
    }

    pub fn welcomed(&self, welcome: &Welcome) {
        self.schedule.hear_time(welcome.clock_seconds);
        // A refresh may have been missed while the link was down.
        self.refresh_pillar();
    }

    pub fn refresh_pillar(&self) {
        self.refresh.want_pillar();
    }

    /// Calls `launch` to start a job's worker, once there is a place for it.
    pub fn in_turn(&self, ticket: Ticket, launch: impl FnOnce() + 'static) {
        self.beacons.jobs_have_changed();
        let Some(places) = self.places.get().cloned() else { return launch() };
        let (jobs, end) = (self.jobs.clone(), self.own_jobs.end_of(ticket));
        self.tasks.spawn(async move {
            let _place = places.acquire().await;
            if !jobs.edit().end_if_stopping(ticket) {
                launch();
                end.await;
            }
        });
    }

    pub fn finished(&self, ticket: Ticket) {
        self.beacons.jobs_have_changed();
        self.own_jobs.finished(ticket);
        if self.jobs.read().has_undo_marker(ticket) {
            self.settle_what_is_left();
        }
    }

    /// Keeps or undoes a state run that no job will come back to.
    fn settle_what_is_left(&self) {
        let jobs = self.jobs.read();
        let mut running = jobs.iter().filter(|job| job.is_running());
        if pinch_states::undo::is_open(&self.config)
            && !running.any(|job| jobs.has_undo_marker(job.ticket))
        {
            let own_jobs = self.own_jobs.clone();
            self.tasks.spawn(async move { own_jobs.run_internal(SETTLE).await });
        }
    }

    /// A proxied device's config for its workers, which changes with its pillar.
    pub fn proxied_config(&self) -> Option<Config> {
        self.config.is_proxied().then(|| self.pillar.config_with_proxy())
    }

    /// The `proxy` mapping in force.
    pub fn proxy(&self) -> Value {
        self.pillar.proxy()
    }

    /// Waits until a pillar comes, or until the time `until`.
    pub async fn until_new_pillar(&self, until: Option<Duration>) {
        self.new_pillar.wait_until(until).await;
    }

    /// Makes this device's workers take their places from a pool that other devices use too.
    pub fn share_workers(&self, pool: Rc<Pool>) {
        self.places.get_or_init(|| Rc::new(Places::new(pool)));
    }

    /// For a device that is about to be closed.
    pub fn hold_schedule(&self) {
        self.schedule.hold(Some(LONGEST_RESTART));
    }

    /// `None` if the request is not one of these parts'.
    pub async fn answer(
        &self,
        caller: Option<Ticket>,
        name: &str,
        args: Map,
    ) -> Option<Result<Value, String>> {
        let job = args.str("name").unwrap_or_default();
        match name {
            "pillar.in_force" => return Some(Ok(self.pillar.get().clone().into())),
            "schedule.status" => return Some(Ok(self.schedule.status(job).into())),
            "schedule.run" => return Some(self.schedule.run_now(job).map(Value::from)),
            "proxy.try" => return Some(self.driver.call(caller, args).await.map(Value::from)),
            "proxy.call" => return Some(self.driver.call_for_return(caller, args).await),
            "pillar.refresh" => self.take_pillar(args),
            "duties.reload" => self.reload(),
            "modules.changed" => self.restart_helpers(&args),
            "proxy.connected" => self.driver.has_connected(),
            _ => return None,
        }
        Some(Ok(Value::Null))
    }

    fn reload(&self) {
        self.jobs.follow_blackout(&self.pillar.get());
        self.schedule.reload(&self.pillar.get());
        self.beacons.reload();
    }

    /// `changed` says of each kind of module whether a sync has changed it.
    fn restart_helpers(&self, changed: &Map) {
        if changed.get("beacons").is_some_and(Value::truthy) {
            self.beacons.restart();
        }
        if changed.get("proxy").is_some_and(Value::truthy) {
            self.driver.restart();
        }
    }

    fn take_pillar(&self, pillar: Map) {
        // A slip on the master must not cost the device its schedule.
        if pillar.contains("_errors") {
            let id = self.config.id();
            return log::warn!("{id}: the pillar has errors, so the last one stays in force");
        }
        self.refresh.pillar_has_come();
        self.new_pillar.raise();
        let is_first = !self.has_had_pillar.replace(true);
        let before = self.pillar.replace(pillar);
        let after = self.pillar.get();
        if self.config.is_proxied() && (before.get("proxy") != after.get("proxy") || is_first) {
            self.driver.restart();
        }
        if before != *after {
            self.reload();
        }
    }
}
