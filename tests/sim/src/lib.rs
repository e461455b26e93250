//! A seeded simulator of masters and their agents, through crashes, partitions and power loss.
//!
//! The link, the agent's job table, journal and spool, and the whole master from its gateway to its
//! database, with its elections and its links to other masters, are the product's own. What stands
//! around them is modelled: the clock, the network, the disks, the lease's row, threads, workers'
//! processes and the device's queue of events. Every choice comes from one seed, so a run replays
//! exactly. A run is a storm of faults under jobs and events and then a calm, in which all must end.

mod audit;
mod cluster;
mod device;
mod disk;
mod events;
mod ledger;
mod master;
mod releases;
mod scene;
mod script;
mod storm;
mod takeover;
mod wire;
mod worker;
mod world;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use self::world::World;

/// A safeguard that the surroundings take away, to show that the simulator would miss it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// The disk ignores a worker's sync of the journal.
    JournalSync,
    /// The disk ignores a worker's sync of its result.
    ResultSync,
    /// A daemon that restarts knows nothing of the jobs that the device has run.
    DuplicateCheck,
    /// The store says that a commit is durable before it is.
    Commit,
    /// The store forgets where the reactor's rules have got to.
    Cursor,
    /// The store does not keep which release a device is on.
    Joining,
    /// A worker takes the first pass of a health check for the whole soak.
    Soak,
    /// The store takes the commits of a term that is over.
    TermCheck,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub sabotage: Option<Sabotage>,
    /// Print every event.
    pub trace: bool,
}

/// The promise that a run broke, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub seed: u64,
    pub broken: String,
}

impl Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, broken } = self;
        write!(out, "seed {seed}: {broken}\nreplay: cargo run --example sim -- --seed {seed}")
    }
}

/// How often each kind of event happened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally(pub BTreeMap<&'static str, u64>);

impl Tally {
    fn add(&mut self, event: &'static str, count: u64) {
        *self.0.entry(event).or_default() += count;
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(event, count)| self.add(event, *count));
    }
}

/// Runs one seed. A panic in the product is a failure like any other.
pub fn run(seed: u64, options: Options) -> Result<Tally, Failure> {
    let ran = catch_unwind(AssertUnwindSafe(|| World::new(seed, options).run()));
    ran.unwrap_or_else(|_| Err("something panicked".into()))
        .map_err(|broken| Failure { seed, broken })
}

/// Runs seeds on every core, and gives the lowest that fails if any does.
pub fn run_all(seeds: Range<u64>, options: Options) -> Result<Tally, Failure> {
    let (seeds, failed) = (Mutex::new(seeds), AtomicBool::new(false));
    let next = || seeds.lock().unwrap().next().filter(|_| !failed.load(Ordering::Relaxed));
    let work = || {
        let mut tally = Tally::default();
        while let Some(seed) = next() {
            let ran = run(seed, options).inspect_err(|_| failed.store(true, Ordering::Relaxed));
            tally.merge(&ran?);
        }
        Ok(tally)
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let results: Vec<Result<Tally, Failure>> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|thread| thread.join().expect("panics are caught")).collect()
    });
    let mut total = Tally::default();
    results.iter().flatten().for_each(|tally| total.merge(tally));
    results.into_iter().filter_map(Result::err).min_by_key(|it| it.seed).map_or(Ok(total), Err)
}
