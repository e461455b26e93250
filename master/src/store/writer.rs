//! Commits writes in the order they were made, as many at once as have gathered.
//!
//! If a commit fails, as on a full disk, its writes are kept and tried again until it succeeds.
//! Writes that can never succeed are undone together and refused, and the others go on without them.
//! Nothing passes a commit that may have happened: it is repeated until the store says that it has.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::handle::Health;
use super::{Applied, Backend, Error, Result, Write};
use crate::limits::{COMMIT_AGAIN, LAZY_COMMIT};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    Lazy,
    Awaited,
    Once,
}

/// Writes that are stored together or not at all.
pub(super) struct Submission {
    pub writes: Vec<Write>,
    pub urgency: Urgency,
    pub weight: usize,
    pub receipt: async_channel::Sender<Result<Applied>>,
}

pub struct Writer {
    inbox: mpsc::Receiver<Submission>,
    /// Rung for a submission that cannot wait until the next commit is due.
    bell: mpsc::Receiver<()>,
    health: Arc<Health>,
    pending: VecDeque<Submission>,
    /// One that was to be tried once, and may have happened. It came before all that is pending.
    doubtful: Option<Submission>,
    /// When the pending writes are committed at the latest, or tried again.
    due: Option<Duration>,
    is_failing: bool,
}

impl Writer {
    pub(super) fn new(
        inbox: mpsc::Receiver<Submission>,
        bell: mpsc::Receiver<()>,
        health: Arc<Health>,
    ) -> Self {
        Self {
            inbox,
            bell,
            health,
            pending: VecDeque::new(),
            doubtful: None,
            due: None,
            is_failing: false,
        }
    }

    /// Returns when every [`Store`](super::Store) is gone, or one is closed.
    pub fn run(mut self, backend: &dyn Backend) {
        loop {
            let first = match self.due {
                // Waking this thread for each lazy write would cost more than storing it does.
                Some(due) => self.inbox.try_recv().or_else(|_| {
                    self.bell.recv_timeout(due.saturating_sub(pinch_link::now()))?;
                    self.inbox.recv_timeout(Duration::ZERO)
                }),
                None => self.inbox.recv().map_err(RecvTimeoutError::from),
            };
            if self.is_closed() || matches!(first, Err(RecvTimeoutError::Disconnected)) {
                return;
            }
            self.take(first.ok(), backend, pinch_link::now());
        }
    }

    /// Does what is to be done at `now`, and says whether anything new had been submitted.
    pub fn turn(&mut self, backend: &dyn Backend, now: Duration) -> bool {
        let first = self.inbox.try_recv().ok();
        let is_new = first.is_some();
        self.take(first, backend, now);
        is_new
    }

    pub fn is_closed(&self) -> bool {
        self.health.is_closed.load(Ordering::SeqCst)
    }

    pub fn is_idle(&self) -> bool {
        self.health.backlog.load(Ordering::SeqCst) == 0
    }

    fn take(&mut self, first: Option<Submission>, backend: &dyn Backend, now: Duration) {
        let (mut is_awaited, mut alone) = (false, None);
        for submission in first.into_iter().chain(self.inbox.try_iter()) {
            is_awaited |= submission.urgency != Urgency::Lazy;
            if submission.urgency == Urgency::Once {
                alone = Some(submission);
                break;
            }
            self.pending.push_back(submission);
        }
        if let Some(doubtful) = self.doubtful.take_if(|_| Some(now) >= self.due) {
            self.commit_alone(doubtful, backend, now);
        }
        if self.doubtful.is_none() && !self.pending.is_empty() {
            let is_due = now >= *self.due.get_or_insert(now + LAZY_COMMIT);
            if is_due || is_awaited && !self.is_failing {
                self.commit(backend);
                self.due = self.is_failing.then_some(now + COMMIT_AGAIN);
            }
        }
        match (alone, self.doubt()) {
            (Some(alone), Some(doubt)) => self.settle(&alone, Err(doubt)),
            (Some(alone), None) => self.commit_alone(alone, backend, now),
            (None, _) => {}
        }
    }

    /// The last commit's error, if that commit may have happened. One that ends as deposed may have
    /// on an earlier try.
    fn doubt(&self) -> Option<Error> {
        self.health.fault().clone().filter(|fault| matches!(fault, Error::Away(_) | Error::Deposed))
    }

    /// Whoever is told that a write has failed leaves the master's memory as it was, so the store
    /// must not have it.
    fn commit_alone(&mut self, alone: Submission, backend: &dyn Backend, now: Duration) {
        let doubt = match (backend.commit(&Vec::from_iter(&alone.writes)), self.doubt()) {
            (Err(doubt @ (Error::Away(_) | Error::Deposed)), _) => doubt,
            (Err(error), Some(doubt)) if !error.is_final() => doubt,
            (outcome, None) => return self.settle(&alone, outcome),
            (outcome, Some(_)) => {
                self.note(None);
                self.due = (!self.pending.is_empty()).then_some(now);
                return self.settle(&alone, outcome);
            }
        };
        self.note(Some(doubt.clone()));
        self.pending.iter().for_each(|it| drop(it.receipt.force_send(Err(doubt.clone()))));
        (self.doubtful, self.due) = (Some(alone), Some(now + COMMIT_AGAIN));
    }

    fn commit(&mut self, backend: &dyn Backend) {
        let writes: Vec<_> = self.pending.iter().flat_map(|it| &it.writes).collect();
        let began = Instant::now();
        let outcome = match backend.commit(&writes) {
            Err(error) if error.is_final() => self.commit_singly(backend),
            outcome => outcome.map(drop),
        };
        self.health.commits().add(began.elapsed());
        // Before any receipt, so that whoever it wakes finds the log and the health as they now are.
        if !matches!(outcome, Err(Error::Away(_)))
            && let Ok(position) = backend.reads().newest_event()
        {
            self.health.log_has_reached(position);
        }
        self.note(outcome.clone().err());
        match outcome {
            Ok(()) => {
                for submission in std::mem::take(&mut self.pending) {
                    self.settle(&submission, Ok(Applied::default()));
                }
            }
            Err(error) => {
                self.pending.iter().for_each(|it| drop(it.receipt.force_send(Err(error.clone()))));
            }
        }
    }

    /// Finds the submissions that are at fault. It stops at trouble that is not any one's.
    fn commit_singly(&mut self, backend: &dyn Backend) -> Result<()> {
        while let Some(next) = self.pending.front() {
            match backend.commit(&Vec::from_iter(&next.writes)) {
                Err(error) if !error.is_final() => return Err(error),
                outcome => {
                    if let Err(error) = &outcome {
                        log::warn!("{error}");
                    }
                    self.settle(next, outcome);
                    self.pending.pop_front();
                }
            }
        }
        Ok(())
    }

    fn settle(&self, submission: &Submission, outcome: Result<Applied>) {
        self.health.backlog.fetch_sub(submission.weight, Ordering::SeqCst);
        let _ = submission.receipt.force_send(outcome);
    }

    fn note(&mut self, fault: Option<Error>) {
        match (&fault, self.is_failing) {
            (Some(error @ Error::Full), false) => {
                log::error!("{error}; agents keep their results until it has room")
            }
            (Some(error), false) => log::error!("{error}; agents keep their results meanwhile"),
            (None, true) => log::warn!("the store works again"),
            _ => {}
        }
        self.is_failing = fault.is_some();
        *self.health.fault() = fault;
    }
}
