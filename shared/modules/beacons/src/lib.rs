//! Beacons: watch the device and raise events.
//!
//! [`Beacons`] holds the configured ones and has no loop of its own. Its caller calls
//! [`Beacons::poll`], sends the events, and waits for [`Beacons::next_wake`] or one of
//! [`Beacons::fds`]. A reading may block, so that loop belongs in a process of its own.

mod beacon;
mod beacons;
mod board;
mod custom;
mod inotify;
pub mod limits;
mod load;
mod service;
mod settings;
mod source;
mod status;
mod usage;

pub use beacon::{Event, built_in};
pub use beacons::{BeaconError, Beacons};
pub use custom::RunCustom;
