//! A loaded configuration.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pinch_value::{Map, Value};

/// Salt's `opts`: every key, with defaults filled in, types checked, sizes in bytes, times in
/// seconds and paths placed under `root_dir`. So the getters cannot fail; for a key that is not
/// set they give null, zero or nothing. Clones are cheap.
#[derive(Clone, Default)]
pub struct Config(Arc<Map>);

impl From<Map> for Config {
    /// Takes the map of a configuration that was loaded before, as it is.
    fn from(map: Map) -> Self {
        Self(Arc::new(map))
    }
}

impl Config {
    pub fn map(&self) -> &Map {
        &self.0
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        Arc::make_mut(&mut self.0).insert(key, value);
    }

    pub fn get(&self, key: &str) -> &Value {
        self.0.get(key).unwrap_or(&Value::Null)
    }

    pub fn str(&self, key: &str) -> &str {
        self.get(key).as_str().unwrap_or_default()
    }

    /// A key that holds one string or a list of them.
    pub fn strings(&self, key: &str) -> impl Iterator<Item = &str> {
        let value = self.get(key);
        value.as_list().unwrap_or(std::slice::from_ref(value)).iter().filter_map(Value::as_str)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.get(key).truthy()
    }

    /// A count, a port or a size in bytes.
    pub fn number(&self, key: &str) -> u64 {
        self.get(key).as_int().and_then(|number| number.try_into().ok()).unwrap_or_default()
    }

    pub fn seconds(&self, key: &str) -> Duration {
        let seconds = self.get(key).as_float().unwrap_or_default();
        Duration::try_from_secs_f64(seconds).unwrap_or_default()
    }

    pub fn path(&self, key: &str) -> PathBuf {
        self.str(key).into()
    }
}
