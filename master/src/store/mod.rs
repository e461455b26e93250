//! All that the master must not lose: keys, jobs, returns, events and the mine.
//!
//! A [`Backend`] carries out named operations: every [`Write`], and the [`Reads`]. [`Store`] is the
//! handle through which the rest of the master asks for them. Data too large for a row goes through
//! [`Blobs`]. The statements are in [`sql`], for SQLite and PostgreSQL alike.

pub mod blobs;
mod error;
mod handle;
mod membership;
#[cfg(feature = "postgres")]
pub mod postgres;
mod reads;
mod records;
pub mod sql;
pub mod sqlite;
mod timing;
mod write;
mod writer;

pub use blobs::Blobs;
pub use error::{Error, Refused, Result, Unfit};
pub use handle::{Receipt, Store};
pub use membership::{Bid, Member, Membership, Roll};
pub use reads::{Reader, Reads};
pub use records::*;
pub use timing::{COMMIT_BUCKETS, CommitTimes};
pub use write::{Applied, Change, Write};
pub use writer::Writer;

/// A database that can hold a master's state. `master/tests/store` is its contract.
pub trait Backend {
    /// Reads that see what this has committed.
    fn reads(&self) -> &dyn Reads;

    /// Applies the writes in order, in one transaction, and says what they did together.
    ///
    /// After `Ok` all of them are durable. After an error either none has happened or, if the
    /// answer was lost on the way, all have: so applying them again must change nothing more.
    fn commit(&self, writes: &[&Write]) -> Result<Applied>;
}

fn warn_of_restoring(store: &dyn std::fmt::Display, paused: usize) {
    log::warn!(
        "{store} is a restored backup. Keys and tokens are as they were then: one that has been \
         deleted or rejected since counts again. {paused} open jobs are paused, since they may have \
         been cancelled: see `pinch-run jobs.active` and rollout.resume"
    );
}
