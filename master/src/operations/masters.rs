//! What the runners and the metrics know of the cluster that this coordinator leads.

use std::rc::{Rc, Weak};
use std::time::Duration;

use pinch_value::Map;

use super::Operations;
use crate::runtime::Task;

#[derive(Clone, Debug)]
pub struct MasterStatus {
    pub name: String,
    pub version: String,
    pub is_coordinator: bool,
    /// To the coordinator.
    pub is_linked: bool,
    /// The coordinator or the store has lately heard from it.
    pub is_running: bool,
    /// It has said so itself.
    pub has_stopped: bool,
    pub is_draining: bool,
    pub agents: usize,
    /// The fingerprints of its keys.
    pub keys: Vec<String>,
    /// Since the store last heard from it.
    pub silent_for: Duration,
}

impl MasterStatus {
    pub fn state(&self) -> &'static str {
        match self {
            Self { is_linked: true, is_draining: false, .. } => "up",
            Self { is_linked: true, agents: 0, is_coordinator: false, .. } => "drained",
            Self { is_linked: true, .. } => "draining",
            Self { has_stopped: true, .. } => "stopped",
            Self { is_running: true, .. } => "unlinked",
            _ => "down",
        }
    }
}

pub trait Masters {
    fn term(&self) -> u64;
    /// As of the last look at the store.
    fn list(&self) -> Vec<MasterStatus>;
    /// Looks at the store again.
    fn refresh(&self) -> Task;
    /// A hash, by name, of each thing that should be the same on all. `None` if it does not say.
    fn describe(&self, name: &str) -> Task<Option<Map>>;
    fn drain(&self, name: &str, is_draining: bool);
    fn forget(&self, name: &str) -> Task<Result<(), String>>;
}

impl Operations {
    pub fn join(&self, masters: Weak<dyn Masters>) {
        self.masters.get_or_init(|| masters);
    }

    /// `None` for a master on SQLite.
    pub fn masters(&self) -> Option<Rc<dyn Masters>> {
        self.masters.get()?.upgrade()
    }
}
