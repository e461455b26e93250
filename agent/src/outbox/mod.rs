//! What the agent keeps on disk for the master: one journal of jobs, one spool for each return it
//! owes, and the events that it has not delivered.
//!
//! The journal's "started" record is synced before a durable job runs, which is what makes it run
//! at most once. A spool holds the part of a return that the master has not acknowledged. All of
//! it goes through [`Disk`], so that the simulator can cut the power.

pub mod aside;
mod disk;
mod events;
mod journal;
pub mod records;
pub mod spool;

pub use disk::{Blob, Disk, Folder};
pub use events::{Batch, EventLog};
pub use journal::{Entry, JOURNAL_NAME, Journal};
