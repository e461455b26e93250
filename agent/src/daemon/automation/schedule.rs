//! Drives the scheduler, and starts what falls due as jobs of the device's own.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use pinch_config::Config;
use pinch_link::{Signal, now};
use pinch_os::{damage, durable, notice};
use pinch_proto::Ticket;
use pinch_runtime::Args;
use pinch_schedule::{Job, Scheduler};
use pinch_value::{Map, map};

use super::clock::Witness;
use super::own_job::{OwnJobs, UNLISTED, UNREPORTED};
use crate::daemon::jobs::Jobs;
use crate::daemon::tasks::Tasks;

pub struct Schedule {
    config: Config,
    tasks: Tasks,
    jobs: Rc<Jobs>,
    own_jobs: Rc<OwnJobs>,
    clock: Rc<Witness>,
    /// Made when there is first a job.
    scheduler: RefCell<Option<Scheduler>>,
    changed: Signal,
    /// Nothing starts before this time.
    held_until: Cell<Duration>,
    /// Runs that have kept no result since the outbox last had room.
    dropped: Cell<u64>,
}

impl Schedule {
    pub fn new(
        config: &Config,
        tasks: &Tasks,
        jobs: &Rc<Jobs>,
        own_jobs: &Rc<OwnJobs>,
        clock: Rc<Witness>,
    ) -> Self {
        Self {
            config: config.clone(),
            tasks: tasks.clone(),
            jobs: jobs.clone(),
            own_jobs: own_jobs.clone(),
            clock,
            scheduler: RefCell::default(),
            changed: Signal::default(),
            held_until: Cell::default(),
            dropped: Cell::new(0),
        }
    }

    /// Takes the time by the master's clock, which may vouch for this device's.
    pub fn hear_time(&self, master_seconds: i64) {
        self.clock.hear(master_seconds);
        self.changed.raise();
    }

    fn snapshot_path(&self) -> PathBuf {
        self.config.state_dir().join("schedule-times")
    }

    /// Works on the scheduler, which is made and set going if need be.
    fn with<T>(self: &Rc<Self>, work: impl FnOnce(&mut Scheduler) -> T) -> T {
        work(self.scheduler.borrow_mut().get_or_insert_with(|| self.restore()))
    }

    fn restore(self: &Rc<Self>) -> Scheduler {
        self.tasks.spawn(self.clone().keep());
        let path = self.snapshot_path();
        let restored = match std::fs::read(&path) {
            Err(error) if !damage::is_damage(&error) => None,
            read => {
                let restored =
                    Scheduler::restore(&String::from_utf8_lossy(&read.unwrap_or_default()));
                restored.inspect_err(|_| damage::set_aside(&path)).ok()
            }
        };
        restored.unwrap_or_else(|| Scheduler::new(u64::from_le_bytes(pinch_link::random())))
    }

    pub fn reload(self: &Rc<Self>, pillar: &Map) {
        let jobs = pinch_automation::SCHEDULE.merged(&self.config, pillar);
        if jobs.is_empty() && self.scheduler.borrow().is_none() {
            return;
        }
        for error in self.with(|it| it.set_jobs(&jobs, &self.clock.read())) {
            log::error!("{}: {error}", self.config.id());
        }
        self.changed.raise();
    }

    /// Starts nothing for this long, or until it is called with `None`.
    pub fn hold(&self, length: Option<Duration>) {
        self.held_until.set(length.map_or(Duration::ZERO, |length| now() + length));
        self.changed.raise();
    }

    async fn keep(self: Rc<Self>) {
        loop {
            let held_until = self.held_until.get();
            if now() < held_until {
                self.changed.wait_until(Some(held_until)).await;
                continue;
            }
            let (due, snapshot) = self.with(|it| (it.poll(&self.clock.read()), it.take_snapshot()));
            if let Some(snapshot) = snapshot {
                let path = self.snapshot_path();
                let write = move || durable::write(&path, snapshot.as_bytes(), 0o600);
                if let Err(error) = blocking::unblock(write).await {
                    log::warn!("degraded: cannot save the schedule's times: {error}");
                }
            }
            for job in due {
                if let Err(why) = self.start(&job) {
                    log::warn!("{}: scheduled job {:?}: {why}", self.config.id(), job.name);
                }
            }
            let sleep = self.with(|it| it.next_wake(&self.clock.read()));
            self.changed.wait_until(sleep.map(|sleep| now() + sleep)).await;
        }
    }

    /// Starts a run that the scheduler has counted.
    fn start(self: &Rc<Self>, job: &Job) -> Result<(), String> {
        let mut notes = map! { "schedule" => &job.name };
        notes.extend((!job.metadata.is_empty()).then(|| ("metadata", job.metadata.clone())));
        notes.extend((!job.return_job || !self.has_room()).then_some((UNREPORTED, true)));
        notes.extend((!job.jid_include).then_some((UNLISTED, true)));
        let args = Args { positional: job.args.clone(), named: job.kwargs.clone() };
        self.own_jobs
            .start_with(&job.function, args, job.options.clone(), notes)
            .map(|ticket| self.follow(ticket, job.name.clone()))
            .inspect_err(|_| self.with(|it| it.finished(&job.name)))
    }

    /// However long the master is away, the schedule goes on, and the outbox keeps room for its jobs.
    fn has_room(&self) -> bool {
        // No master will ever take the results of a device that has none.
        if self.config.is_masterless() {
            return false;
        }
        let is_full = self.jobs.read().is_backed_up();
        let (id, before) = (self.config.id(), self.dropped.get());
        self.dropped.set(if is_full { before + 1 } else { 0 });
        if is_full && before == 0 {
            notice::raise(format!("{id}: the outbox is full, so scheduled jobs keep no results"));
        } else if !is_full && before > 0 {
            notice::raise(format!("{id}: the results of {before} scheduled runs were dropped"));
        }
        !is_full
    }

    fn follow(self: &Rc<Self>, ticket: Ticket, name: String) {
        let (schedule, end) = (self.clone(), self.own_jobs.end_of(ticket));
        self.tasks.spawn(async move {
            end.await;
            schedule.with(|it| it.finished(&name));
        });
    }

    /// Counts a run that an earlier daemon started.
    pub fn adopt(self: &Rc<Self>, ticket: Ticket, name: String) {
        self.with(|it| it.started(&name));
        self.follow(ticket, name);
    }

    pub fn run_now(self: &Rc<Self>, name: &str) -> Result<(), String> {
        let clock = self.clock.read();
        let found = self.with(|it| it.job(name).cloned().zip(it.status(name, &clock)));
        let (job, status) = found.ok_or("the job has an error, which is in the agent's log")?;
        if status.running >= job.max_running {
            return Err(format!("Job {name} is already running, and has reached its maxrunning."));
        }
        self.with(|it| it.started(name));
        self.start(&job)
    }

    pub fn status(self: &Rc<Self>, name: &str) -> Map {
        let clock = self.clock.read();
        let Some(status) = self.with(|it| it.status(name, &clock)) else { return Map::new() };
        let shown = |time: Timestamp| format!("{:.0}", clock.zone.to_datetime(time));
        let mut status = map! {
            "_next_fire_time" => status.next.map(shown),
            "_last_run" => status.last.map(shown),
            "_held" => status.held,
            "_running" => status.running,
            "_missed" => status.missed,
            "_skipped" => status.skipped,
        };
        status.retain(|_, value| !value.is_null());
        status
    }
}
