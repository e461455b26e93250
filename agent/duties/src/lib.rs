//! A device's duties, which are its schedule and its beacons, and the functions that manage them.
//!
//! The daemon carries the duties out. These functions edit a file and tell it to look again, so they
//! also work where no daemon runs, as in the build of an image.

mod beacons;
mod duty;
mod outcome;
mod schedule;
mod states;

pub use duty::{BEACONS, Duty, SCHEDULE};
use pinch_runtime::Module;

pub const MODULES: &[Module] = &[
    Module::Functions(schedule::FUNCTIONS),
    Module::Functions(beacons::FUNCTIONS),
    Module::States(states::STATES),
];
