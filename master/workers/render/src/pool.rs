//! Hands tasks to a bounded set of workers, started on demand and ended when idle.

use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use pinch_config::Config;
use pinch_value::{Map, Value};
use rustix::process::Signal;
use smol::Timer;
use smol::channel::Sender;
use smol::future::FutureExt;
use smol::lock::Semaphore;

use crate::limits::{Limits, SLOW_TASK, TASK_OVERHEAD_BYTES};
use crate::process::Worker;
use crate::{Reloaded, WORKER_FLAG, message, plaintexts};

/// Clones share the workers, which end with the last of them.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    flag: &'static str,
    config: Config,
    reloaded: OnceLock<Reloaded>,
    limits: Limits,
    turns: Semaphore,
    slow_turns: Semaphore,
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
        let generation = self.reloaded.get().map_or(0, Reloaded::generation);
        let next_idle = || self.idle().workers.pop();
        while let Some((mut worker, _)) = next_idle() {
            if worker.is_alive() && worker.generation == generation {
                return Ok(worker);
            }
        }
        let config = self.reloaded.get().map(|it| it.laid_over(&self.config));
        let started =
            Worker::start(self.flag, config.as_ref().unwrap_or(&self.config), &self.limits);
        let mut worker =
            started.await.map_err(|error| format!("cannot start a worker: {error}"))?;
        worker.generation = generation;
        Ok(worker)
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
            reloaded: OnceLock::new(),
            limits,
            turns: Semaphore::new(limits.workers),
            slow_turns: Semaphore::new(limits.slow_workers),
            queued_bytes: AtomicUsize::new(0),
            idle: Mutex::default(),
        }))
    }

    /// Has each task done by a worker that knows the settings as they are when it begins.
    pub fn following(self, reloaded: &Reloaded) -> Self {
        self.0.reloaded.get_or_init(|| reloaded.clone());
        self
    }

    /// Runs a task when a worker is free. Dropping the future cancels it.
    ///
    /// The task `pillar` takes `id`, `grains` and `pillarenv`, and returns the pillar. With
    /// `explain`, for an operator, its `_errors` give their reasons.
    pub async fn run(&self, task: &str, args: Map) -> Result<Value, String> {
        self.run_in_parts(task, args, None).await
    }

    /// As [`run`](Self::run), and sends to `parts` what the task [hands over](crate::hand_over).
    pub async fn run_in_parts(
        &self,
        task: &str,
        args: Map,
        parts: Option<Sender<Vec<u8>>>,
    ) -> Result<Value, String> {
        // Packed, the grains of thousands of waiting agents take a small part of the memory.
        let request = message::encode(&Value::List(vec![task.into(), args.into()]))
            .map_err(|error| format!("cannot hand {task} to a worker: {error}"))?;
        let Some(_room) = self.0.reserve(request.len() + TASK_OVERHEAD_BYTES) else {
            return Err(format!("the master has too much waiting to take on {task}; try again"));
        };
        let turn = self.0.turns.acquire().await;
        let make_way = async {
            Timer::after(SLOW_TASK).await;
            let _slow_turn = self.0.slow_turns.acquire().await;
            drop(turn);
            std::future::pending().await
        };
        self.ask(task, request, parts).or(make_way).await
    }

    async fn ask(
        &self,
        task: &str,
        mut request: Vec<u8>,
        parts: Option<Sender<Vec<u8>>>,
    ) -> Result<Value, String> {
        let Limits { output_bytes, time, .. } = self.0.limits;
        let failed = |error: io::Error| format!("cannot answer the worker for {task}: {error}");
        let (mut worker, mut left) = (self.0.worker().await?, time);
        let mut plaintexts = plaintexts::Client::default();
        loop {
            let (began, overdue) = (Instant::now(), async {
                Timer::after(left).await;
                Err(ErrorKind::TimedOut.into())
            });
            let message = match worker.ask(&request, output_bytes).or(overdue).await {
                Ok(message) => message,
                Err(error) => return Err(self.explain(task, error, worker).await),
            };
            // A first render may decrypt hundreds of secrets, each under a limit of its own.
            if !plaintexts.is_decrypting() {
                left = left.saturating_sub(began.elapsed());
            }
            let result = match message::pair(message) {
                Some([Value::Null, Value::Bytes(part)]) => {
                    let is_taken = match &parts {
                        Some(parts) => parts.send(part).await.is_ok(),
                        None => false,
                    };
                    request = message::encode(&is_taken.into()).map_err(failed)?;
                    continue;
                }
                Some([Value::Null, question]) => {
                    request =
                        message::encode(&plaintexts.answer(question).await).map_err(failed)?;
                    continue;
                }
                Some([Value::Bool(true), result]) => Ok(result),
                Some([_, Value::Str(reason)]) => Err(reason),
                _ => return Err(format!("the worker for {task} gave a malformed answer")),
            };
            worker.is_busy = false;
            self.rest(worker);
            return result;
        }
    }

    /// Says why a worker gave no answer, and ends it.
    async fn explain(&self, task: &str, error: io::Error, mut worker: Worker) -> String {
        let Limits { memory_bytes, time, .. } = self.0.limits;
        match error.kind() {
            ErrorKind::InvalidData => format!("the result of {task} is refused: {error}"),
            ErrorKind::TimedOut => format!("{task} took more than {} seconds", time.as_secs_f64()),
            _ => match worker.status().await {
                // A program aborts when it is refused memory.
                Some(status) if status.signal() == Some(Signal::ABORT.as_raw()) => format!(
                    "the worker for {task} ended; it may have needed more than {memory_bytes} \
                     bytes of memory"
                ),
                Some(status) => format!("the worker for {task} ended with {status}"),
                None => format!("the worker for {task} broke off: {error}"),
            },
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
