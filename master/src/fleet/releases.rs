//! Which tree of files and pillar each device is served.
//!
//! That is the first of: the tree of the job that asks, the release that the device is on, a default
//! release for one of its labels, the fleet's default, and the live tree.

use std::cell::Ref;
use std::collections::{BTreeMap, BTreeSet};

use pinch_proto::{AgentId, Jid};
use pinch_roots::Digest;

use super::Fleet;
use crate::messages::Asker;
use crate::store::{DefaultRelease, Labels, Pin, Release, ReleaseChange};

/// It is what the store has, but for writes that are on their way there.
#[derive(Default)]
pub struct Releases {
    pub all: BTreeMap<String, Release>,
    /// The most recently set first.
    pub defaults: Vec<DefaultRelease>,
    pub devices: BTreeMap<AgentId, String>,
    pub pins: BTreeMap<AgentId, BTreeMap<Jid, Pin>>,
}

/// The case of a label's value is ignored, as in a target.
fn is_same_value(one: &str, other: &str) -> bool {
    one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

/// Of defaults under their labels, the one for a device.
pub fn default_for<'a, T>(
    defaults: impl Iterator<Item = (&'a str, T)>,
    labels: &Labels,
) -> Option<T> {
    let mut for_the_fleet = None;
    for (label, default) in defaults {
        match label.split_once(':') {
            Some((name, value)) if labels.get(name).is_some_and(|it| is_same_value(it, value)) => {
                return Some(default);
            }
            Some(_) => {}
            None => for_the_fleet = Some(default),
        }
    }
    for_the_fleet
}

impl Releases {
    pub(super) fn apply(&mut self, change: ReleaseChange) {
        match change {
            ReleaseChange::Release(name, Some(release)) => drop(self.all.insert(name, release)),
            ReleaseChange::Release(name, None) => drop(self.all.remove(&name)),
            ReleaseChange::Defaults(defaults) => self.defaults = defaults,
            ReleaseChange::Device(agent, Some(name)) => drop(self.devices.insert(agent, name)),
            ReleaseChange::Device(agent, None) => drop(self.devices.remove(&agent)),
            ReleaseChange::Pin(agent, jid, Some(pin)) => {
                self.pins.entry(agent).or_default().insert(jid, pin);
            }
            ReleaseChange::Pin(agent, jid, None) => {
                let Some(pins) = self.pins.get_mut(&agent) else { return };
                pins.remove(&jid);
                if pins.is_empty() {
                    self.pins.remove(&agent);
                }
            }
        }
    }

    pub fn find(&self, name: &str) -> Result<&Release, String> {
        let hint = || pinch_value::did_you_mean(name, self.all.keys().map(String::as_str));
        self.all.get(name).ok_or_else(|| format!("there is no release '{name}'{}", hint()))
    }

    /// Only a damaged store names a release that it lacks. The devices that have it then get a tree
    /// that cannot be opened, and never the live one.
    pub fn tree(&self, name: &str) -> Digest {
        self.all.get(name).map(|release| release.tree).unwrap_or_default()
    }

    pub fn pin(&self, agent: &AgentId, jid: Jid) -> Option<&Pin> {
        self.pins.get(agent)?.get(&jid)
    }

    /// What removes the pins of a device's lost jobs, whose late results then change nothing.
    pub fn without_lost(&self, agent: &AgentId) -> Vec<ReleaseChange> {
        let lost = self.pins.get(agent).into_iter().flatten().filter(|(_, pin)| pin.lost.is_some());
        lost.map(|(jid, _)| ReleaseChange::Pin(agent.clone(), *jid, None)).collect()
    }

    pub fn trees(&self) -> BTreeSet<Digest> {
        let pinned = self.pins.values().flat_map(BTreeMap::values).map(|pin| pin.tree);
        self.all.values().map(|release| release.tree).chain(pinned).collect()
    }
}

impl Fleet {
    /// It must not be held across an `await`.
    pub fn releases(&self) -> Ref<'_, Releases> {
        self.releases.borrow()
    }

    /// The caller has it stored, in the order of these calls.
    pub fn change_release(&self, change: &ReleaseChange) {
        self.releases.borrow_mut().apply(change.clone());
    }

    /// For an id whose rows the store has removed already.
    pub fn forget_release_of(&self, id: &AgentId) {
        let mut releases = self.releases.borrow_mut();
        releases.devices.remove(id);
        releases.pins.remove(id);
    }

    /// The release that a device is on, or else the default that serves it. `None` is the live tree.
    pub fn release_of(&self, id: &str) -> Option<String> {
        let releases = self.releases();
        let defaults = releases.defaults.iter().map(|it| (&*it.label, &it.release));
        let default = || default_for(defaults, &self.labels(id));
        releases.devices.get(id).or_else(default).cloned()
    }

    pub fn tree_of(&self, id: &str) -> Option<Digest> {
        self.release_of(id).map(|name| self.releases().tree(&name))
    }

    /// The tree for one of an agent's requests.
    pub fn tree_for(&self, id: &AgentId, asker: Asker) -> Result<Option<Digest>, String> {
        let releases = self.releases();
        let pinned = match asker {
            Asker::Device => None,
            Asker::Job(jid) => releases.pin(id, jid).map(|pin| pin.tree),
            // A lost job may never have arrived, and must not bind the device's own runs.
            Asker::Unknown => {
                let pins = releases.pins.get(id).into_iter().flat_map(BTreeMap::values);
                let mut trees = pins.filter(|pin| pin.lost.is_none()).map(|pin| pin.tree);
                let first = trees.next();
                if trees.any(|other| Some(other) != first) {
                    return Err("this device is running jobs that have different trees, and its \
                                agent is too old to say which one asks; run them one at a time"
                        .into());
                }
                first
            }
        };
        Ok(pinned.or_else(|| self.tree_of(id.as_str())))
    }
}
