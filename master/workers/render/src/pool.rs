//! Hands tasks to a bounded set of workers, started on demand and ended when idle.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use pinch_config::Config;
use pinch_value::{Map, Value};
use smol::Timer;
use smol::future::FutureExt;
use smol::lock::Semaphore;

use crate::limits::{Limits, TASK_OVERHEAD_BYTES};
use crate::process::Worker;
use crate::{WORKER_FLAG, message};

/// Clones share the workers, which end with the last of them.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    flag: &'static str,
    config: Config,
    limits: Limits,
    turns: Semaphore,
    queued_bytes: AtomicUsize,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// Longest idle first. Tasks take the last, so that spare workers run out their time.
    workers: Vec<(Worker, Instant)>,
    is_watched: bool,
}

/// A task's share of the queue, given back when the task ends or is dropped.
struct Room<'a>(&'a AtomicUsize, usize);

impl Drop for Room<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

impl Shared {
    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reserve(&self, bytes: usize) -> Option<Room<'_>> {
        let before = self.queued_bytes.fetch_add(bytes, Ordering::Relaxed);
        let room = Room(&self.queued_bytes, bytes);
        (before + bytes <= self.limits.queue_bytes).then_some(room)
    }

    async fn worker(&self) -> Result<Worker, String> {
        let next_idle = || self.idle().workers.pop();
        while let Some((mut worker, _)) = next_idle() {
            if worker.is_alive() {
                return Ok(worker);
            }
        }
        let started = Worker::start(self.flag, &self.config, &self.limits).await;
        started.map_err(|error| format!("cannot start a worker: {error}"))
    }

    /// Ends the workers that have been idle too long, and says when the next will have been.
    fn end_idle_workers(&self) -> Option<Duration> {
        let mut idle = self.idle();
        idle.workers.retain(|(_, since)| since.elapsed() < self.limits.idle);
        idle.is_watched = !idle.workers.is_empty();
        idle.workers.first().map(|(_, since)| self.limits.idle.saturating_sub(since.elapsed()))
    }
}

async fn watch_idle_workers(pool: Weak<Shared>) {
    while let Some(wait) = pool.upgrade().and_then(|pool| pool.end_idle_workers()) {
        Timer::after(wait).await;
    }
}

impl Pool {
    /// Starts no worker yet.
    pub fn new(config: &Config) -> Self {
        Self::with_limits(config, Limits::default())
    }

    pub fn with_limits(config: &Config, limits: Limits) -> Self {
        Self::of(WORKER_FLAG, config, limits)
    }

    /// A pool whose workers are this program with `flag` as its one argument.
    pub fn of(flag: &'static str, config: &Config, limits: Limits) -> Self {
        Self(Arc::new(Shared {
            flag,
            config: config.clone(),
            limits,
            turns: Semaphore::new(limits.workers),
            queued_bytes: AtomicUsize::new(0),
            idle: Mutex::default(),
        }))
    }

    /// Runs a task when a worker is free. Dropping the future cancels it.
    ///
    /// The task `pillar` takes `id`, `grains` and `pillarenv`, and returns the pillar.
    pub async fn run(&self, task: &str, args: Map) -> Result<Value, String> {
        // Packed, the grains of thousands of waiting agents take a small part of the memory.
        let request = message::encode(&Value::List(vec![task.into(), args.into()]))
            .map_err(|error| format!("cannot hand {task} to a worker: {error}"))?;
        let Some(_room) = self.0.reserve(request.len() + TASK_OVERHEAD_BYTES) else {
            return Err(format!("the master has too much waiting to take on {task}; try again"));
        };
        let _turn = self.0.turns.acquire().await;
        let time = self.0.limits.time;
        let overdue = async {
            Timer::after(time).await;
            Err(format!("{task} took more than {} seconds", time.as_secs_f64()))
        };
        self.ask(task, &request).or(overdue).await
    }

    async fn ask(&self, task: &str, request: &[u8]) -> Result<Value, String> {
        let Limits { output_bytes, memory_bytes, .. } = self.0.limits;
        let mut worker = self.0.worker().await?;
        let answer =
            worker.ask(request, output_bytes).await.map_err(|error| match error.kind() {
                ErrorKind::InvalidData => format!("the result of {task} is refused: {error}"),
                _ => format!(
                    "the worker for {task} ended; it may have needed more than \
                     {memory_bytes} bytes of memory"
                ),
            })?;
        self.rest(worker);
        match message::pair(answer) {
            Some([Value::Bool(true), result]) => Ok(result),
            Some([_, Value::Str(reason)]) => Err(reason),
            _ => Err(format!("the worker for {task} gave a malformed answer")),
        }
    }

    fn rest(&self, worker: Worker) {
        let mut idle = self.0.idle();
        idle.workers.push((worker, Instant::now()));
        if !std::mem::replace(&mut idle.is_watched, true) {
            smol::spawn(watch_idle_workers(Arc::downgrade(&self.0))).detach();
        }
    }
}
