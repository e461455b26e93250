//! The pinch master.
//!
//! One thread serves every connection: [`agents`] on TCP and the operator's commands on a Unix
//! socket ([`control`]). [`jobs`] decides what happens to each job, [`dispatch`] carries that out,
//! and [`store`] keeps it, on a thread of its own.

pub mod agents;
pub mod control;
pub mod daemon;
pub mod dispatch;
pub mod events;
pub mod jobs;
pub mod limits;
pub mod reactor;
pub mod runners;
pub mod schedule;
pub mod store;
