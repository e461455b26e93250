//! All the beacons of one device.

use std::fmt::{self, Display, Formatter};
use std::os::fd::BorrowedFd;
use std::time::Duration;

use pinch_runtime::{Cx, Error};
use pinch_value::Map;

use crate::beacon::Beacon;
use crate::limits::BEACONS;
use crate::{Event, RunCustom};

/// Why one beacon was refused. The others go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BeaconError {
    pub beacon: String,
    pub message: String,
}

impl Display for BeaconError {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "beacon {:?}: {}", self.beacon, self.message)
    }
}

impl std::error::Error for BeaconError {}

/// Times are measured from any fixed point on a clock that never steps.
pub struct Beacons(Vec<Beacon>);

impl Beacons {
    /// Checks the `beacons` mapping, and touches nothing on the device. `custom` serves each beacon
    /// that is not built in; without it those are errors.
    pub fn new(config: &Map, custom: Option<RunCustom>) -> (Self, Vec<BeaconError>) {
        let (mut beacons, mut errors) = (Vec::new(), Vec::new());
        let enabled = config.get("enabled").is_none_or(|enabled| enabled.truthy());
        for (name, settings) in config {
            let name = name.to_string();
            let beacon = match name.as_str() {
                "enabled" => continue,
                _ if beacons.len() == BEACONS => {
                    Err(Error::invalid(format_args!("a device has at most {BEACONS} beacons")))
                }
                _ => Beacon::new(&name, settings, custom),
            };
            match beacon {
                Ok(beacon) => beacons.extend(beacon.filter(|_| enabled)),
                Err(error) => {
                    errors.push(BeaconError { beacon: name, message: error.into_message() })
                }
            }
        }
        (Self(beacons), errors)
    }

    /// Whether there is nothing to watch, and so no need of a loop.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether any beacon has `disable_during_state_run`.
    pub fn minds_state_runs(&self) -> bool {
        self.0.iter().any(Beacon::minds_state_runs)
    }

    /// Say so before a state run starts and after the last one ends. Changes that the run made are
    /// then never reported by the beacons that mind.
    pub fn set_state_run(&mut self, running: bool) {
        self.0.iter_mut().for_each(|beacon| beacon.set_state_run(running));
    }

    /// Takes the readings that are due.
    pub fn poll(&mut self, cx: &Cx, now: Duration) -> Vec<Event> {
        let mut events = Vec::new();
        for beacon in &mut self.0 {
            beacon.poll(cx, now, &mut events);
        }
        self.0.retain(|beacon| !beacon.is_spent());
        events
    }

    /// How long to wait before the next poll; nothing if only a descriptor can bring news.
    pub fn next_wake(&self, now: Duration) -> Option<Duration> {
        Some(self.0.iter().filter_map(Beacon::next_wake).min()?.saturating_sub(now))
    }

    /// Descriptors that call for a poll when they are readable. They change from poll to poll.
    pub fn fds(&self) -> Vec<BorrowedFd<'_>> {
        self.0.iter().filter_map(Beacon::fd).collect()
    }
}
