//! The pinch agent: Salt for edge fleets, on the device.
//!
//! The [`daemon`] holds the link and the [`desk`], which decides what becomes of each job. A job
//! runs in a [`worker`] process and its return goes through the [`outbox`]. [`call`] is `pinch-call`.

pub mod call;
pub mod daemon;
pub mod desk;
pub mod limits;
pub mod outbox;
#[cfg(feature = "states")]
pub mod resident;
pub mod worker;
