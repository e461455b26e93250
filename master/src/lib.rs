//! The pinch master.
//!
//! Its modules are layers, grouped here from the bottom up. Each may use only lower layers, and
//! `tests/layers.rs` gives their exact order. docs/architecture.md has the picture.

// What everything stands on.
pub mod limits;
pub mod runtime;
pub mod store;

// What gateways and the coordinator both know.
pub mod fleet;
pub mod messages;

pub mod gateway;
pub mod mirror;

// The coordinator's state.
pub mod events;
pub mod jobs;

pub mod access;
pub mod agents;
pub mod returners;

// The gate.
pub mod operations;

// Those who act through the gate, or beside it.
pub mod control;
pub mod history;
pub mod housekeeping;
pub mod reactor;
pub mod schedule;

#[cfg(feature = "http")]
pub mod console;

#[cfg(feature = "http")]
pub mod api;

pub mod cluster;
pub mod coordinator;
pub mod daemon;
#[cfg(feature = "postgres")]
pub mod moving;
