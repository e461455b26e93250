//! The keys of the last sound pillar that concern the daemon. They outlast a restart and an outage.

use std::cell::{Ref, RefCell};
use std::path::PathBuf;

use pinch_config::{Config, key};
use pinch_os::notice;
use pinch_runtime::saved;
use pinch_value::{Map, Value};

pub struct Pillar {
    config: Config,
    in_force: RefCell<Map>,
}

impl Pillar {
    pub fn new(config: &Config) -> Self {
        Self { config: config.clone(), in_force: RefCell::default() }
    }

    fn path(&self) -> PathBuf {
        self.config.state_dir().join("pillar-duties")
    }

    pub fn load(&self) {
        let loaded = saved::load_with_spare(&self.path()).unwrap_or_else(|error| {
            notice::raise(format!(
                "{error}; the pillar's schedule, beacons and blackout wait for the next refresh"
            ));
            None
        });
        self.in_force.replace(loaded.and_then(Value::into_map).unwrap_or_default());
    }

    pub fn get(&self) -> Ref<'_, Map> {
        self.in_force.borrow()
    }

    /// Puts a pillar in force, and gives the one that was.
    pub fn replace(&self, pillar: Map) -> Map {
        let storable = |pillar: &Map| {
            let mut pillar = pillar.clone();
            // A device's passwords stay off the disk unless the whole pillar may be there.
            if !self.config.minion_pillar_cache() {
                pillar.remove("proxy");
            }
            pillar
        };
        let to_store = storable(&pillar);
        let before = self.in_force.replace(pillar);
        if storable(&before) != to_store {
            saved::save_with_spare(&self.path(), &to_store.into())
                .unwrap_or_else(|error| log::warn!("{error}"));
        }
        before
    }

    /// The device's `proxy` mapping: its pillar's, or else its config's.
    pub fn proxy(&self) -> Value {
        self.get().get("proxy").unwrap_or(self.config.get(key::proxy)).clone()
    }

    /// The config that a device's own processes get.
    pub fn config_with_proxy(&self) -> Config {
        let mut config = self.config.clone();
        if config.is_proxied() {
            config.set(key::proxy, self.proxy());
        }
        config
    }
}
