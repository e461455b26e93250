//! The master's `schedule`: runners that run by themselves. `pinch_schedule` says when.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use pinch_config::Config;
use pinch_link::{Signal, now};
use pinch_runtime::Args;
use pinch_schedule::{Clock, Job, Scheduler};
use pinch_value::map;

use crate::operations::{Operations, Principal, RunRequest, Trace};
use crate::runtime::Runtime;

/// In `state_dir`: when each job last fell due.
const FILE_NAME: &str = "schedule";

struct Schedule {
    scheduler: RefCell<Scheduler>,
    job_ended: Signal,
}

fn clock() -> Clock {
    let (wall, zone) = (jiff::Timestamp::now(), jiff::tz::TimeZone::system());
    // Agents take the master's clock to be right, and it has no better one.
    Clock { wall, monotonic: now(), zone, trusted: true }
}

fn restore(path: &Path) -> Scheduler {
    let restored = std::fs::read_to_string(path).ok().map(|saved| Scheduler::restore(&saved));
    if let Some(Err(reason)) = &restored {
        log::warn!("{} is damaged, so missed runs are forgotten: {reason}", path.display());
    }
    let fresh = || Scheduler::new(u64::from_le_bytes(pinch_link::random()));
    restored.and_then(Result::ok).unwrap_or_else(fresh)
}

async fn save(path: PathBuf, snapshot: String) {
    smol::unblock(move || {
        if let Err(error) = pinch_os::durable::write(&path, snapshot.as_bytes(), 0o600) {
            log::warn!("cannot write {}, so a restart may repeat a run: {error}", path.display());
        }
    })
    .await;
}

pub async fn run(runtime: Runtime, config: Config, operations: Rc<Operations>) {
    let jobs = config.schedule();
    if jobs.is_empty() {
        return;
    }
    let path = config.state_dir().join(FILE_NAME);
    let mut scheduler = restore(&path);
    for error in scheduler.set_jobs(jobs, &clock()) {
        log::error!("{error}");
    }
    let schedule = Rc::new(Schedule { scheduler: scheduler.into(), job_ended: Signal::default() });
    loop {
        let due = schedule.scheduler.borrow_mut().poll(&clock());
        let snapshot = schedule.scheduler.borrow_mut().take_snapshot();
        if let Some(snapshot) = snapshot {
            save(path.clone(), snapshot).await;
        }
        for job in due {
            runtime.spawn(run_job(operations.clone(), schedule.clone(), job));
        }
        let wait = schedule.scheduler.borrow().next_wake(&clock());
        schedule.job_ended.wait_until(wait.map(|wait| now() + wait)).await;
    }
}

async fn run_job(operations: Rc<Operations>, schedule: Rc<Schedule>, job: Arc<Job>) {
    match call(&operations, &job).await {
        Ok(0) => {}
        Ok(code) => {
            log::warn!("scheduled job {:?}: {} ended with code {code}", job.name, job.function)
        }
        Err(reason) => log::error!("scheduled job {:?} failed: {reason}", job.name),
    }
    schedule.scheduler.borrow_mut().finished(&job.name);
    schedule.job_ended.raise();
}

/// Gives the runner's return code.
async fn call(operations: &Rc<Operations>, job: &Job) -> Result<i32, String> {
    if let Some(key) = job.options.keys().next() {
        return Err(format!("{key} is for a device's schedule, and not for a runner"));
    }
    let args = Args { positional: job.args.clone(), named: job.kwargs.clone() };
    let mut about = map! { "schedule" => &job.name };
    about.extend((!job.metadata.is_empty()).then(|| ("metadata", job.metadata.clone())));
    let trace = if job.return_job { Trace::Job(about) } else { Trace::Nothing };
    let request = RunRequest { function: job.function.clone(), args, trace };
    let called = operations.execute(&Principal::schedule(), request).await?;
    called.answer().await.map(|answer| answer.retcode)
}
