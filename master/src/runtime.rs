//! Time, chance, tasks and threads, as the rest of the master gets them.
//!
//! Nothing that decides anything reads a clock or starts a thread by another way, so the simulator
//! can run the whole master on a [`Platform`] of its own, and a seed replays it exactly.

use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::time::Duration;

use smol::{LocalExecutor, future};

pub type Task<T = ()> = Pin<Box<dyn Future<Output = T>>>;

pub trait Platform {
    /// Time since boot. No step of the wall clock moves it.
    fn now(&self) -> Duration;
    fn unix_time(&self) -> Duration;
    fn random(&self) -> u64;
    fn sleep(&self, time: Duration) -> Task;
    /// Begins work that waits for a disk or takes long, away from the master's own thread.
    fn unblock(&self, work: Box<dyn FnOnce() + Send>) -> Task;
    /// Ends the master at once, as a crash would.
    fn abort(&self, reason: &str);
}

/// The machine that the master runs on.
pub struct Machine;

impl Platform for Machine {
    fn now(&self) -> Duration {
        pinch_link::now()
    }

    fn unix_time(&self) -> Duration {
        pinch_link::unix_time()
    }

    fn random(&self) -> u64 {
        u64::from_le_bytes(pinch_link::random())
    }

    fn sleep(&self, time: Duration) -> Task {
        let timer = smol::Timer::after(time);
        Box::pin(async move { _ = timer.await })
    }

    fn unblock(&self, work: Box<dyn FnOnce() + Send>) -> Task {
        Box::pin(smol::unblock(work))
    }

    fn abort(&self, reason: &str) {
        log::error!("stopping: {reason}");
        std::process::exit(1);
    }
}

#[derive(Clone)]
pub struct Runtime {
    platform: Rc<dyn Platform>,
    /// Weak, so that dropping the executor drops every task.
    executor: Weak<LocalExecutor<'static>>,
}

impl Runtime {
    pub fn new(platform: Rc<dyn Platform>, executor: &Rc<LocalExecutor<'static>>) -> Self {
        Self { platform, executor: Rc::downgrade(executor) }
    }

    /// The same, with its tasks on another executor.
    pub fn on(&self, executor: &Rc<LocalExecutor<'static>>) -> Self {
        Self::new(self.platform.clone(), executor)
    }

    pub fn now(&self) -> Duration {
        self.platform.now()
    }

    pub fn unix_time(&self) -> Duration {
        self.platform.unix_time()
    }

    pub fn unix_seconds(&self) -> i64 {
        self.unix_time().as_secs() as i64
    }

    pub fn unix_micros(&self) -> i64 {
        self.unix_time().as_micros() as i64
    }

    pub fn random(&self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.platform.random())
    }

    pub fn abort(&self, reason: &str) {
        self.platform.abort(reason);
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        if let Some(executor) = self.executor.upgrade() {
            executor.spawn(task).detach();
        }
    }

    pub fn sleep(&self, time: Duration) -> Task {
        self.platform.sleep(time)
    }

    /// Runs `work` for at most `limit`.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let overdue = async {
            self.sleep(limit).await;
            None
        };
        future::or(async { Some(work.await) }, overdue).await
    }

    /// The work begins at once, not when its result is first awaited.
    pub fn unblock<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = T> + use<T, F> {
        let (sender, result) = std::sync::mpsc::sync_channel(1);
        let done = self.platform.unblock(Box::new(move || drop(sender.send(work()))));
        async move {
            done.await;
            result.try_recv().expect("work that has ended has left its result")
        }
    }
}
