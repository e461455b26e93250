//! When scheduled jobs fall due.
//!
//! A [`Scheduler`] is a state machine with no clock, thread or file of its own: the time is an
//! argument, and what must outlast a restart comes out as a snapshot. Its rules for daylight
//! saving, clock jumps and missed runs are stated in `docs/schedules.md`.

mod calendar;
mod clock;
mod cron;
mod definition;
mod entry;
pub mod limits;
mod moment;
mod scheduler;
mod snapshot;
mod splay;
mod timer;
mod window;

pub use clock::Clock;
pub use definition::{Job, JobError, is_job_name, unknown_key};
pub use scheduler::{Scheduler, Status};
