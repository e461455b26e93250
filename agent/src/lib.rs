//! The pinch agent: Salt for edge fleets, on the device.
//!
//! The [`daemon`] holds the link and the table of [`jobs`], which decides what becomes of each job.
//! A job runs in a [`worker`] process and its return goes through the [`outbox`]. Beacons and the
//! drivers of proxied devices run in the processes of `helpers`, and each shell session in a
//! `holder`. [`call`] is `pinch-call`.

pub mod call;
pub mod daemon;
#[cfg(feature = "states")]
pub mod helpers;
#[cfg(feature = "shell")]
pub mod holder;
pub mod jobs;
pub mod limits;
pub mod outbox;
pub mod worker;
