//! The master's `schedule`: runners that run by themselves. `pinch_schedule` says when.

mod intervals;

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use pinch_config::Config;
use pinch_link::{Signal, now};
use pinch_runtime::Args;
use pinch_schedule::{Clock, Job, Scheduler};
use pinch_value::map;

use self::intervals::Intervals;
use crate::limits::COMMIT_AGAIN;
use crate::operations::{Operations, Principal, RunRequest, Trace};
use crate::runtime::Runtime;
use crate::store::{Store, Write};

/// Of the file in `state_dir`, or the memo, that says when each job last fell due.
pub const NAME: &str = "schedule";

struct Schedule {
    scheduler: RefCell<Scheduler>,
    job_ended: Signal,
}

fn clock() -> Clock {
    let (wall, zone) = (jiff::Timestamp::now(), jiff::tz::TimeZone::system());
    // Agents take the master's clock to be right, and it has no better one.
    Clock { wall, monotonic: now(), zone, trusted: true }
}

/// Where it is kept when each job last fell due.
enum Place {
    File(PathBuf),
    Store(Store),
}

impl Place {
    async fn restore(&self, runtime: &Runtime) -> Scheduler {
        let (saved, shown) = match self {
            Self::File(path) => (std::fs::read(path).ok(), path.display().to_string()),
            Self::Store(store) => loop {
                match store.memo(NAME.into()).await {
                    Ok(saved) => break (saved, "the schedule in the store".into()),
                    Err(_) => runtime.sleep(COMMIT_AGAIN).await,
                }
            },
        };
        let restored = saved.map(|saved| Scheduler::restore(&String::from_utf8_lossy(&saved)));
        if let Some(Err(reason)) = &restored {
            log::warn!("{shown} is damaged, so missed runs are forgotten: {reason}");
        }
        let fresh = || Scheduler::new(u64::from_le_bytes(pinch_link::random()));
        restored.and_then(Result::ok).unwrap_or_else(fresh)
    }

    /// Only the coordinator's write is ever durable, so one that has been deposed starts nothing.
    async fn save(&self, snapshot: String) {
        let (path, value) = match self {
            Self::File(path) => (path.clone(), snapshot.into_bytes()),
            Self::Store(store) => {
                let write = Write::PutMemo { name: NAME.into(), value: snapshot.into() };
                return drop(store.write([write]).durable().await);
            }
        };
        smol::unblock(move || {
            if let Err(error) = pinch_os::durable::write(&path, &value, 0o600) {
                log::warn!(
                    "cannot write {}, so a restart may repeat a run: {error}",
                    path.display()
                );
            }
        })
        .await;
    }
}

/// `shared` is the store, if the next coordinator may be another master.
pub async fn run(
    runtime: Runtime,
    config: Config,
    shared: Option<Store>,
    operations: Rc<Operations>,
) {
    let jobs = config.schedule();
    if jobs.is_empty() {
        return;
    }
    let mut intervals = match &shared {
        Some(store) => Some(Intervals::restore(&runtime, store.clone(), jobs).await),
        None => None,
    };
    let place = shared.map_or_else(|| Place::File(config.state_dir().join(NAME)), Place::Store);
    let mut scheduler = place.restore(&runtime).await;
    for error in scheduler.set_jobs(jobs, &clock()) {
        log::error!("{error}");
    }
    let schedule = Rc::new(Schedule { scheduler: scheduler.into(), job_ended: Signal::default() });
    loop {
        let due = match &mut intervals {
            Some(intervals) => intervals.poll(&mut schedule.scheduler.borrow_mut(), &clock()),
            None => schedule.scheduler.borrow_mut().poll(&clock()),
        };
        let snapshot = schedule.scheduler.borrow_mut().take_snapshot();
        if let Some(snapshot) = snapshot {
            place.save(snapshot).await;
        }
        if let Some(intervals) = intervals.as_ref().filter(|_| !due.is_empty()) {
            intervals.save().await;
        }
        for job in due {
            runtime.spawn(run_job(operations.clone(), schedule.clone(), job));
        }
        let wait = schedule.scheduler.borrow().next_wake(&clock());
        let wait =
            wait.into_iter().chain(intervals.as_ref().and_then(|it| it.next_wake(&clock()))).min();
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
