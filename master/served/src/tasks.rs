//! Does each costly thing once, on one of two threads, and remembers what came of it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use async_channel::{Receiver, Sender};
use pinch_roots::Digest;

use crate::folder::{Folder, Name};
use crate::limits::{HUGE_BYTES, REMEMBERED_FILES, RETRY_WAIT, WAITING_TASKS};
use crate::{Subject, lock, making};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Task {
    Keep,
    /// Find the smallest form for a device that has this base, and keep the file too.
    Encode(Option<Digest>),
}

/// Work that is under way.
#[derive(Clone)]
pub struct Pending(Receiver<()>);

impl Pending {
    pub async fn over(&self) {
        let _closed = self.0.recv().await;
    }

    pub fn wait(&self) {
        let _closed = self.0.recv_blocking();
    }
}

pub(crate) enum Progress {
    Pending(Pending),
    /// With the file that it has made, if any.
    Done(Option<Name>),
}

#[derive(Clone, Copy)]
struct Outcome {
    made: Option<Name>,
    has_failed: bool,
    at: Instant,
}

#[derive(Default)]
struct Lane {
    /// Dropping the sender tells all who wait.
    waiting: VecDeque<(Subject, Task, Sender<()>)>,
    has_thread: bool,
}

#[derive(Default)]
struct State {
    lanes: [Lane; 2],
    pending: BTreeMap<(Digest, Task), Pending>,
    outcomes: BTreeMap<(Digest, Task), Outcome>,
}

pub(crate) struct Tasks {
    pub folder: Folder,
    state: Mutex<State>,
}

impl Tasks {
    pub fn new(folder: Folder) -> Self {
        Self { folder, state: Mutex::default() }
    }

    /// What has come of a task, unless it is due again. What it has made counts as used.
    fn outcome(&self, id: Digest, task: Task) -> Option<Option<Name>> {
        let Outcome { made, has_failed, at } = *lock(&self.state).outcomes.get(&(id, task))?;
        let is_good = !has_failed && made.is_none_or(|name| self.folder.open(name).is_ok());
        // Without the wait, a cache that is too small would make and drop one delta without end.
        (is_good || at.elapsed() < RETRY_WAIT).then_some(made.filter(|_| is_good))
    }

    pub fn want(self: &Arc<Self>, subject: Subject, task: Task) -> Progress {
        let (id, largest) = (subject.id, self.folder.largest());
        if largest == 0 || task == Task::Keep && subject.size > largest {
            return Progress::Done(None);
        } else if let Some(made) = self.outcome(id, task) {
            if task != Task::Keep {
                self.want(subject, Task::Keep);
            }
            return Progress::Done(made);
        }
        let base = if let Task::Encode(Some(base)) = task { Some(Name::Base(base)) } else { None };
        let size = subject.size.max(base.map_or(0, |name| self.folder.size(name)));
        let (number, state) = (usize::from(size > HUGE_BYTES), &mut *lock(&self.state));
        let lane = &mut state.lanes[number];
        if let Some(pending) = state.pending.get(&(id, task)) {
            return Progress::Pending(pending.clone());
        } else if !lane.has_thread {
            let (tasks, thread) = (self.clone(), std::thread::Builder::new().name("deltas".into()));
            lane.has_thread = thread.spawn(move || tasks.work(number)).is_ok();
        }
        if !lane.has_thread || lane.waiting.len() == WAITING_TASKS {
            return Progress::Done(None);
        }
        let (sender, receiver) = async_channel::bounded(1);
        lane.waiting.push_back((subject, task, sender));
        state.pending.insert((id, task), Pending(receiver.clone()));
        Progress::Pending(Pending(receiver))
    }

    /// The thread ends with its work, and so costs an idle master nothing.
    fn work(&self, lane: usize) {
        let next = || {
            let lane = &mut lock(&self.state).lanes[lane];
            lane.has_thread = !lane.waiting.is_empty();
            lane.waiting.pop_front()
        };
        while let Some((subject, task, sender)) = next() {
            self.perform(&subject, task);
            // A device is not kept waiting for a copy of gigabytes, which its download outlasts.
            if subject.size > HUGE_BYTES {
                sender.close();
            }
            if subject.size <= self.folder.largest() {
                self.perform(&subject, Task::Keep);
            }
        }
    }

    fn perform(&self, subject: &Subject, task: Task) {
        let key = (subject.id, task);
        // It may have ended just as it was asked for again.
        let made = self.outcome(subject.id, task).is_none().then(|| match task {
            Task::Keep => making::keep(&self.folder, subject).map(|proof| Some(Name::Base(proof))),
            Task::Encode(base) => making::smallest(&self.folder, subject, base),
        });
        if let Some(Err(error)) = &made {
            log::warn!("a file of {} bytes cannot go as a delta: {error}", subject.size);
        }
        let mut state = lock(&self.state);
        state.pending.remove(&key);
        let Some(made) = made else { return };
        if state.outcomes.len() == REMEMBERED_FILES {
            state.outcomes.clear();
        }
        let (has_failed, at) = (made.is_err(), Instant::now());
        state.outcomes.insert(key, Outcome { made: made.ok().flatten(), has_failed, at });
    }
}
