//! The one thread that uses the database.
//!
//! Writes are committed in the order they were made, as many at once as have gathered. If a commit
//! fails, as on a full disk, its writes are kept and tried again until it succeeds, and reads go
//! on meanwhile. What makes writes asks [`Store::trouble`] first, which bounds the queue.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use rusqlite::ErrorCode;

use super::{Database, Result};
use crate::limits::{COMMIT_AGAIN, LAZY_COMMIT, STORE_BACKLOG_BYTES};

/// Whole operations for one transaction. It may be run more than once, but takes effect once.
pub type Write = Box<dyn Fn(&Database) -> Result<()> + Send>;

type Outcome = std::result::Result<(), String>;

/// What a write costs beside its data.
const WRITE_BYTES: usize = 256;

struct Pending {
    write: Write,
    weight: usize,
    receipt: Option<async_channel::Sender<Outcome>>,
}

enum Order {
    Write(Pending),
    Call(Box<dyn FnOnce(&Database) + Send>),
}

#[derive(Default)]
struct Health {
    backlog: AtomicUsize,
    fault: Mutex<Option<String>>,
    /// The position of the newest event that is durable.
    last_event: AtomicU64,
    new_events: event_listener::Event,
}

/// Says how a write has fared.
pub struct Receipt(async_channel::Receiver<Outcome>);

impl Receipt {
    /// `Ok` once the write is durable. After an `Err` it is still tried, and this can be asked again.
    pub async fn next(&self) -> Outcome {
        match self.0.recv().await {
            Ok(outcome) => outcome,
            // The store has stopped, and so is the master about to.
            Err(_) => std::future::pending().await,
        }
    }

    pub async fn durable(self) {
        while self.next().await.is_err() {}
    }
}

pub struct Store {
    orders: mpsc::Sender<Order>,
    health: Arc<Health>,
}

impl Store {
    pub fn start(database: Database) -> std::io::Result<Self> {
        let ((orders, inbox), health) = (mpsc::channel(), Arc::<Health>::default());
        let writer = Writer { database, health: health.clone(), pending: Vec::new() };
        std::thread::Builder::new().name("pinch-store".into()).spawn(move || writer.run(&inbox))?;
        Ok(Self { orders, health })
    }

    /// Why no new durable work should be taken on now, if it should not.
    pub fn trouble(&self) -> Option<String> {
        let fault = self.health.fault.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let is_behind = self.health.backlog.load(Ordering::Relaxed) > STORE_BACKLOG_BYTES;
        fault.or_else(|| is_behind.then(|| "the master's store has fallen behind".into()))
    }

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

    fn enqueue(&self, write: Write, bytes: usize, receipt: Option<async_channel::Sender<Outcome>>) {
        let weight = bytes + WRITE_BYTES;
        self.health.backlog.fetch_add(weight, Ordering::Relaxed);
        let _ = self.orders.send(Order::Write(Pending { write, weight, receipt }));
    }

    /// Commits soon, and keeps trying. `bytes` is the memory that the write holds.
    pub fn write(&self, bytes: usize, write: Write) -> Receipt {
        let (sender, receiver) = async_channel::bounded(1);
        self.enqueue(write, bytes, Some(sender));
        Receipt(receiver)
    }

    /// For what nothing waits for: commits within a moment, or not at all if the store is in trouble.
    pub fn write_lazily(&self, bytes: usize, write: Write) {
        if self.trouble().is_none() {
            self.enqueue(write, bytes, None);
        }
    }

    /// Runs `work` once, in a transaction of its own, after the writes made before this call.
    pub fn call<T: Send + 'static, F: FnOnce(&Database) -> Result<T> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = std::result::Result<T, String>> + use<T, F> {
        let (sender, receiver) = async_channel::bounded(1);
        let call = move |database: &Database| drop(sender.try_send(database.transaction(work)));
        let _ = self.orders.send(Order::Call(Box::new(call)));
        async move {
            let result = receiver.recv().await.map_err(|_| "the store has stopped")?;
            result.map_err(|error| describe(&error))
        }
    }
}

fn describe(error: &rusqlite::Error) -> String {
    format!("the master's store failed: {error}")
}

struct Writer {
    database: Database,
    health: Arc<Health>,
    pending: Vec<Pending>,
}

impl Writer {
    fn run(mut self, inbox: &mpsc::Receiver<Order>) {
        let (mut due, mut failing) = (None::<Instant>, false);
        self.announce_events();
        loop {
            let first = match due {
                Some(due) => inbox.recv_timeout(due.saturating_duration_since(Instant::now())),
                None => inbox.recv().map_err(RecvTimeoutError::from),
            };
            if matches!(first, Err(RecvTimeoutError::Disconnected)) {
                return;
            }
            let (mut awaited, mut call) = (false, None);
            for order in first.into_iter().chain(inbox.try_iter()) {
                match order {
                    Order::Write(pending) => {
                        awaited |= pending.receipt.is_some();
                        self.pending.push(pending);
                    }
                    Order::Call(next) => {
                        call = Some(next);
                        break;
                    }
                }
            }
            if !self.pending.is_empty() {
                let is_due =
                    Instant::now() >= *due.get_or_insert_with(|| Instant::now() + LAZY_COMMIT);
                if is_due || !failing && (awaited || call.is_some()) {
                    failing = !self.commit();
                    due = failing.then(|| Instant::now() + COMMIT_AGAIN);
                }
            }
            if let Some(call) = call {
                call(&self.database);
            }
        }
    }

    fn announce_events(&self) {
        let last = self.database.last_event().unwrap_or_default();
        if self.health.last_event.fetch_max(last, Ordering::SeqCst) < last {
            self.health.new_events.notify(usize::MAX);
        }
    }

    fn commit(&mut self) -> bool {
        let committed = self.database.transaction(|database| {
            self.pending.iter().try_for_each(|pending| match (pending.write)(database) {
                // Its job or its agent has been removed since. Trying again would not help.
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => {
                    log::warn!("a write to the store is dropped: {error}");
                    Ok(())
                }
                written => written,
            })
        });
        let outcome = committed.map_err(|error| describe(&error));
        let mut fault = self.health.fault.lock().unwrap_or_else(PoisonError::into_inner);
        match (&outcome, &*fault) {
            (Err(error), None) => {
                log::error!("{error}; agents keep their results until it has room")
            }
            (Ok(()), Some(_)) => log::warn!("the store works again"),
            _ => {}
        }
        *fault = outcome.clone().err();
        drop(fault);
        for receipt in self.pending.iter().filter_map(|pending| pending.receipt.as_ref()) {
            let _ = receipt.force_send(outcome.clone());
        }
        if outcome.is_ok() {
            let weight = std::mem::take(&mut self.pending).iter().map(|it| it.weight).sum();
            self.health.backlog.fetch_sub(weight, Ordering::Relaxed);
            self.announce_events();
        }
        outcome.is_ok()
    }
}
