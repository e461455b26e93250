//! The master's time, chance and threads, all of which move only when the simulator says so.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use fastrand::Rng;
use pinch_link::Signal;
use pinch_master::runtime::{Platform, Task};

use crate::scene::{START, Scene};

type Work = Box<dyn FnOnce() + Send>;

pub struct Clock {
    now: Cell<Duration>,
    skew: Duration,
    rng: RefCell<Rng>,
    timers: RefCell<Vec<(Duration, Weak<Signal>)>>,
    blocked: RefCell<Vec<(Work, Weak<Signal>)>>,
    /// Why the master has ended itself, if it has.
    pub aborted: RefCell<Option<String>>,
}

/// A task that ends when the signal is raised. The signal goes when the task is dropped.
fn waiting() -> (Weak<Signal>, Task) {
    let signal = Rc::<Signal>::default();
    (Rc::downgrade(&signal), Box::pin(async move { signal.wait().await }))
}

impl Clock {
    pub fn new(skew: Duration, scene: &mut Scene) -> Self {
        let (timers, blocked, aborted) = Default::default();
        Self { now: scene.now.into(), skew, rng: scene.rng.fork().into(), timers, blocked, aborted }
    }

    /// Moves on to `now`, and wakes those whose time has come.
    pub fn advance(&self, now: Duration) {
        self.now.set(now);
        self.timers.borrow_mut().retain(|(due, signal)| {
            let Some(signal) = signal.upgrade() else { return false };
            if *due <= now {
                signal.raise();
            }
            *due > now
        });
    }

    /// Does some of the work that waits for a thread, in any order. False if it did none.
    pub fn run_threads(&self, scene: &mut Scene) -> bool {
        let mut waiting = self.blocked.take();
        scene.rng.shuffle(&mut waiting);
        let ready: Vec<_> = waiting.extract_if(.., |_| !scene.lags()).collect();
        self.blocked.replace(waiting);
        let did_any = !ready.is_empty();
        for (work, done) in ready {
            work();
            done.upgrade().inspect(|done| done.raise());
        }
        did_any
    }
}

impl Platform for Clock {
    fn now(&self) -> Duration {
        self.now.get()
    }

    fn unix_time(&self) -> Duration {
        START + self.skew + self.now()
    }

    fn random(&self) -> u64 {
        self.rng.borrow_mut().u64(..)
    }

    fn sleep(&self, time: Duration) -> Task {
        let (signal, task) = waiting();
        self.timers.borrow_mut().push((self.now().saturating_add(time), signal));
        task
    }

    fn unblock(&self, work: Work) -> Task {
        let (signal, task) = waiting();
        self.blocked.borrow_mut().push((work, signal));
        task
    }

    fn abort(&self, reason: &str) {
        self.aborted.replace(Some(reason.into()));
    }
}
