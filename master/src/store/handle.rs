//! The way to the store, for any task on any thread.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use super::reads::Read;
use super::writer::{Submission, Urgency};
use super::{Applied, CommitTimes, Error, Reader, Reads, Result, Write, Writer};
use crate::limits::STORE_BACKLOG_BYTES;

/// What the writer has to tell every handle.
#[derive(Default)]
pub(super) struct Health {
    /// The memory that uncommitted writes hold.
    pub backlog: AtomicUsize,
    pub is_closed: AtomicBool,
    fault: Mutex<Option<Error>>,
    commits: Mutex<CommitTimes>,
    /// The position of the newest event that is durable.
    last_event: AtomicU64,
    new_events: event_listener::Event,
}

impl Health {
    /// Why the last commit failed, if it did.
    pub fn fault(&self) -> MutexGuard<'_, Option<Error>> {
        self.fault.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn commits(&self) -> MutexGuard<'_, CommitTimes> {
        self.commits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn log_has_reached(&self, position: u64) {
        if self.last_event.fetch_max(position, Ordering::SeqCst) < position {
            self.new_events.notify(usize::MAX);
        }
    }
}

/// Says how a write has fared.
pub struct Receipt(async_channel::Receiver<Result<Applied>>);

impl Receipt {
    /// `Ok` once the write is durable. After an error that is not [final](Error::is_final) it is
    /// still tried, and this can be asked again.
    pub async fn next(&self) -> Result<()> {
        self.outcome().await.map(drop)
    }

    /// Waits out any trouble. An error is final.
    pub async fn durable(self) -> Result<()> {
        loop {
            match self.next().await {
                Err(error) if !error.is_final() => {}
                outcome => return outcome,
            }
        }
    }

    async fn outcome(&self) -> Result<Applied> {
        match self.0.recv().await {
            Ok(outcome) => outcome,
            // The store has stopped, and so is the master about to.
            Err(_) => std::future::pending().await,
        }
    }
}

/// Writes are committed in the order they are made, and those made in one call together.
#[derive(Clone)]
pub struct Store {
    writes: mpsc::Sender<Submission>,
    bell: mpsc::SyncSender<()>,
    reads: mpsc::Sender<Read>,
    health: Arc<Health>,
}

impl Store {
    /// Nothing is written or read until the other two are given a backend.
    pub fn new(newest_event: u64) -> (Self, Writer, Reader) {
        let ((writes, to_write), (reads, to_read)) = (mpsc::channel(), mpsc::channel());
        let health = Arc::<Health>::default();
        health.log_has_reached(newest_event);
        let (bell, rung) = mpsc::sync_channel(1);
        let writer = Writer::new(to_write, rung, health.clone());
        let reader = Reader(to_read, health.clone());
        (Self { writes, bell, reads, health }, writer, reader)
    }

    /// Has the writer and the reader return, whoever still holds a handle. What waits is not written.
    pub fn close(&self) {
        self.health.is_closed.store(true, Ordering::SeqCst);
        self.submit(Vec::new(), Urgency::Lazy);
        let _ = self.bell.try_send(());
        let _ = self.reads.send(Box::new(|_| {}));
    }

    /// Fails while no new work should be taken on. Whoever asks first bounds the queue of writes.
    pub fn check(&self) -> Result<()> {
        let fault = self.health.fault().clone();
        fault.or_else(|| self.is_behind().then_some(Error::Behind)).map_or(Ok(()), Err)
    }

    pub fn commit_times(&self) -> CommitTimes {
        *self.health.commits()
    }

    pub fn is_behind(&self) -> bool {
        self.health.backlog.load(Ordering::SeqCst) > STORE_BACKLOG_BYTES
    }

    /// The position of the newest event that is durable.
    pub fn last_event(&self) -> u64 {
        self.health.last_event.load(Ordering::SeqCst)
    }

    /// Waits until an event after this position is durable.
    pub async fn event_after(&self, position: u64) {
        loop {
            let grown = self.health.new_events.listen();
            if self.last_event() > position {
                return;
            }
            grown.await;
        }
    }

    fn submit(&self, writes: Vec<Write>, urgency: Urgency) -> Receipt {
        let (receipt, outcome) = async_channel::bounded(1);
        let weight = size_of::<Submission>() + writes.iter().map(Write::weight).sum::<usize>();
        self.health.backlog.fetch_add(weight, Ordering::SeqCst);
        let _ = self.writes.send(Submission { writes, urgency, weight, receipt });
        if urgency != Urgency::Lazy {
            let _ = self.bell.try_send(());
        }
        Receipt(outcome)
    }

    /// Commits soon, and keeps trying.
    pub fn write(&self, writes: impl Into<Vec<Write>>) -> Receipt {
        self.submit(writes.into(), Urgency::Awaited)
    }

    /// For what nothing waits for: commits within a moment, and keeps trying.
    pub fn write_later(&self, write: Write) {
        self.submit(vec![write], Urgency::Lazy);
    }

    /// As [`Self::write_later`], for writes that belong together.
    pub fn write_all_later(&self, writes: Vec<Write>) {
        self.submit(writes, Urgency::Lazy);
    }

    /// As [`Self::write_later`], for what may be lost: it is dropped while the store is in trouble.
    pub fn write_if_sound(&self, write: Write) {
        if self.check().is_ok() {
            self.write_later(write);
        }
    }

    /// Tries once, in a transaction of its own. While commits fail it goes ahead of the writes that
    /// are waiting, so that it can make room for them. An error means that it has not happened:
    /// if the database goes away in the middle, this waits until it is back.
    pub fn try_write<W: Into<Vec<Write>>>(
        &self,
        writes: W,
    ) -> impl Future<Output = Result<Applied>> + use<W> {
        let receipt = self.submit(writes.into(), Urgency::Once);
        async move { receipt.outcome().await }
    }

    /// Waits until every write made so far is durable, or the store has failed at that.
    pub async fn flush(&self) -> Result<()> {
        let fault = self.health.fault().clone();
        match fault {
            Some(fault) => Err(fault),
            None if self.health.backlog.load(Ordering::SeqCst) == 0 => Ok(()),
            None => self.write([]).next().await,
        }
    }

    /// For reads that see every write made so far or, while commits fail, as much as there is.
    pub async fn current(&self) -> &Self {
        let _ = self.flush().await;
        self
    }

    pub(super) fn read<T: Send + 'static, F: FnOnce(&dyn Reads) -> Result<T> + Send + 'static>(
        &self,
        read: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let (sender, answer) = async_channel::bounded(1);
        let _ = self.reads.send(Box::new(move |backend| drop(sender.try_send(read(backend)))));
        async move { answer.recv().await.map_err(|_| Error::Failed("it has stopped".into()))? }
    }
}
