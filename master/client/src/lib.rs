//! A connection to the master's control socket.
//!
//! The operator's commands use [`Master`], which streams what the master says. Programs that want
//! whole values, such as orchestration, use [`Client`].

mod client;
pub mod limits;
mod master;
mod release;
pub mod request;
mod resume;
mod stop;
pub mod value;

pub use client::{Client, Ended, Job};
pub use master::{Dial, Master, unexpected};
pub use stop::{Result, Stop};
