//! What every actor of a run shares: the clock, chance, and the record of what has happened.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;

use crate::ledger::Ledger;
use crate::{Options, Tally};

/// `Err` is a broken promise.
pub type Verdict<T = ()> = Result<T, String>;

macro_rules! ensure {
    ($holds:expr, $($broken:tt)+) => {
        if !$holds {
            return Err(format!($($broken)+));
        }
    };
}
pub(crate) use ensure;

/// The wall clock when a run begins, in 2026.
pub const START: Duration = Duration::from_secs(1_790_000_000);

pub struct Scene {
    pub now: Duration,
    pub rng: Rng,
    pub options: Options,
    /// The storm is over, and nothing is held up any more.
    pub is_calm: bool,
    pub ledger: Ledger,
    pub tally: Tally,
}

impl Scene {
    pub fn new(seed: u64, options: Options) -> Self {
        let (rng, ledger, tally) = (Rng::with_seed(seed), Ledger::default(), Tally::default());
        Self { now: Duration::ZERO, rng, options, is_calm: false, ledger, tally }
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    /// Whether an actor misses its turn, which is what varies the order of events.
    pub fn lags(&mut self) -> bool {
        !self.is_calm && self.one_in(3)
    }

    pub fn seconds(&mut self, most: u64) -> Duration {
        Duration::from_millis(self.rng.u64(1..=most * 1000))
    }

    pub fn trace(&self, what: fmt::Arguments<'_>) {
        if self.options.trace {
            println!("{:9.3} {what}", self.now.as_secs_f64());
        }
    }

    pub fn count(&mut self, event: &'static str, subject: &dyn fmt::Display) {
        self.tally.add(event, 1);
        self.trace(format_args!("{subject}: {event}"));
    }
}
