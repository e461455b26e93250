//! The settings that a running master takes up again.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pinch_config::{Config, Name, key};

const KEYS: [Name; 3] = [key::file_roots, key::nodegroups, key::pillar_roots];

/// The master's configuration as it is now, and how often it has changed. Clones share it.
#[derive(Clone)]
pub struct Reloaded(Arc<Mutex<(u64, Config)>>);

impl Reloaded {
    pub fn new(config: &Config) -> Self {
        Self(Arc::new(Mutex::new((0, config.clone()))))
    }

    fn lock(&self) -> MutexGuard<'_, (u64, Config)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn config(&self) -> Config {
        self.lock().1.clone()
    }

    pub(crate) fn generation(&self) -> u64 {
        self.lock().0
    }

    /// Takes from a newly loaded configuration what can change, and names what has.
    pub fn take(&self, newer: &Config) -> Vec<&'static str> {
        let (generation, config) = &mut *self.lock();
        let changed = copy(newer, config);
        *generation += u64::from(!changed.is_empty());
        changed
    }

    /// Another configuration with these settings in it.
    pub(crate) fn laid_over(&self, config: &Config) -> Config {
        let mut config = config.clone();
        copy(&self.config(), &mut config);
        config
    }
}

fn copy(from: &Config, to: &mut Config) -> Vec<&'static str> {
    // As text, since the order of environments counts.
    let differs = |key: &Name| from.get(*key).to_string() != to.get(*key).to_string();
    let changed: Vec<Name> = KEYS.into_iter().filter(differs).collect();
    changed.iter().for_each(|key| to.set(*key, from.get(*key)));
    changed.iter().map(|key| key.as_str()).collect()
}
