//! Drives the scheduler, and starts what falls due as jobs of the device's own.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use pinch_link::{Signal, now};
use pinch_os::durable;
use pinch_proto::Ticket;
use pinch_runtime::Args;
use pinch_schedule::{Job, Scheduler};
use pinch_value::{Map, map};

use super::own_job::{self, UNLISTED, UNREPORTED};
use crate::daemon::device::Device;

#[derive(Default)]
pub struct Schedule {
    /// Made when there is first a job.
    scheduler: RefCell<Option<Scheduler>>,
    pub changed: Signal,
    /// Nothing starts before this time.
    held_until: Cell<Duration>,
    /// Whether results are being dropped, so that it is logged once.
    is_dropping: Cell<bool>,
}

fn snapshot_path(device: &Device) -> PathBuf {
    device.config.state_dir().join("schedule-times")
}

/// Works on the scheduler, which is made and set going if need be.
fn with<T>(device: &Rc<Device>, work: impl FnOnce(&mut Scheduler) -> T) -> T {
    work(device.automation.schedule.scheduler.borrow_mut().get_or_insert_with(|| restore(device)))
}

fn restore(device: &Rc<Device>) -> Scheduler {
    device.spawn(keep(device.clone()));
    let path = snapshot_path(device);
    let restored = std::fs::read_to_string(&path).ok().and_then(|snapshot| {
        Scheduler::restore(&snapshot)
            .inspect_err(|why| log::warn!("{}: {why}", path.display()))
            .ok()
    });
    restored.unwrap_or_else(|| Scheduler::new(u64::from_le_bytes(pinch_link::random())))
}

pub fn reload(device: &Rc<Device>) {
    let automation = &device.automation;
    let jobs = pinch_automation::SCHEDULE.merged(&device.config, &automation.pillar.borrow());
    if jobs.is_empty() && automation.schedule.scheduler.borrow().is_none() {
        return;
    }
    for error in with(device, |it| it.set_jobs(&jobs, &automation.clock.read())) {
        log::error!("{}: {error}", device.id);
    }
    automation.schedule.changed.raise();
}

/// Starts nothing for this long, or until it is called with `None`.
pub fn hold(device: &Device, length: Option<Duration>) {
    device
        .automation
        .schedule
        .held_until
        .set(length.map_or(Duration::ZERO, |length| now() + length));
    device.automation.schedule.changed.raise();
}

async fn keep(device: Rc<Device>) {
    let automation = &device.automation;
    loop {
        let held_until = automation.schedule.held_until.get();
        if now() < held_until {
            automation.schedule.changed.wait_until(Some(held_until)).await;
            continue;
        }
        let (due, snapshot) =
            with(&device, |it| (it.poll(&automation.clock.read()), it.take_snapshot()));
        if let Some(snapshot) = snapshot {
            let path = snapshot_path(&device);
            let write = move || durable::write(&path, snapshot.as_bytes(), 0o600);
            if let Err(error) = smol::unblock(write).await {
                log::warn!("degraded: cannot save the schedule's times: {error}");
            }
        }
        for job in due {
            if let Err(why) = start(&device, &job) {
                log::warn!("{}: scheduled job {:?}: {why}", device.id, job.name);
            }
        }
        let sleep = with(&device, |it| it.next_wake(&automation.clock.read()));
        automation.schedule.changed.wait_until(sleep.map(|sleep| now() + sleep)).await;
    }
}

/// Starts a run that the scheduler has counted.
fn start(device: &Rc<Device>, job: &Job) -> Result<(), String> {
    let mut notes = map! { "schedule" => &job.name };
    notes.extend((!job.metadata.is_empty()).then(|| ("metadata", job.metadata.clone())));
    notes.extend((!job.return_job || !has_room(device)).then_some((UNREPORTED, true)));
    notes.extend((!job.jid_include).then_some((UNLISTED, true)));
    let args = Args { positional: job.args.clone(), named: job.kwargs.clone() };
    own_job::start(device, &job.function, args, notes)
        .map(|ticket| follow(device, ticket, job.name.clone()))
        .inspect_err(|_| with(device, |it| it.finished(&job.name)))
}

/// However long the master is away, the schedule goes on, and the outbox keeps room for its jobs.
fn has_room(device: &Device) -> bool {
    // No master will ever take the results of a device that has none.
    if device.config.is_masterless() {
        return false;
    }
    let is_full = device.jobs.borrow().is_backed_up();
    if is_full & !device.automation.schedule.is_dropping.replace(is_full) {
        log::warn!("{}: the outbox is full, so scheduled jobs keep no results for now", device.id);
    }
    !is_full
}

fn follow(device: &Rc<Device>, ticket: Ticket, name: String) {
    let (owner, end) = (device.clone(), own_job::end_of(device, ticket));
    device.spawn(async move {
        end.await;
        with(&owner, |it| it.finished(&name));
    });
}

/// Counts a run that an earlier daemon started.
pub fn adopt(device: &Rc<Device>, ticket: Ticket, name: String) {
    with(device, |it| it.started(&name));
    follow(device, ticket, name);
}

pub fn run_now(device: &Rc<Device>, name: &str) -> Result<(), String> {
    let clock = device.automation.clock.read();
    let found = with(device, |it| it.job(name).cloned().zip(it.status(name, &clock)));
    let (job, status) = found.ok_or("the job has an error, which is in the agent's log")?;
    if status.running >= job.max_running {
        return Err(format!("Job {name} is already running, and has reached its maxrunning."));
    }
    with(device, |it| it.started(name));
    start(device, &job)
}

pub fn status(device: &Rc<Device>, name: &str) -> Map {
    let clock = device.automation.clock.read();
    let Some(status) = with(device, |it| it.status(name, &clock)) else { return Map::new() };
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
