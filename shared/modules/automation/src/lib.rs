//! The functions and states that manage a device's schedule and beacons.
//!
//! The daemon runs both. These functions edit a file and tell it to look again, so they
//! also work where no daemon runs, as in the build of an image.

mod beacons;
mod outcome;
mod schedule;
mod section;
mod states;

use pinch_runtime::Module;
pub use section::{BEACONS, SCHEDULE, Section};

pub const MODULES: &[Module] = &[
    Module::Functions(schedule::FUNCTIONS),
    Module::Functions(beacons::FUNCTIONS),
    Module::States(states::STATES),
];
