//! A loaded configuration.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use pinch_value::{Map, Value};

use crate::limits::LONGEST_TIME;
use crate::{Name, key};

/// Every key, with defaults filled in, types checked, sizes in bytes, times in seconds and paths
/// placed under `root_dir`. So the accessors, one for each row of `keys.rs`, cannot fail.
///
/// Beneath them it is Salt's `opts`, a map that also holds the user's own keys. That is the form
/// which templates see and workers are sent. Clones are cheap.
#[derive(Clone, Default)]
pub struct Config(Arc<Map>, Option<Arc<String>>);

/// What the map has for a `store` that is set. The URL may hold a password, and is kept beside it.
const HIDDEN_STORE: &str = "postgresql";

impl std::fmt::Debug for Config {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

impl From<Map> for Config {
    /// Takes the map of a configuration that was loaded before, as it is.
    fn from(map: Map) -> Self {
        Self(Arc::new(map), None)
    }
}

impl Config {
    /// For templates, and for keys that a user names.
    pub fn map(&self) -> &Map {
        &self.0
    }

    /// This configuration with another map, from which the URL of the store is taken out.
    pub fn with_map(&self, map: Map) -> Self {
        let mut config = Self(Arc::new(map), self.1.clone());
        config.hide_store();
        config
    }

    pub(crate) fn hide_store(&mut self) {
        // One that is still to be looked up is no secret.
        if let Some(url) =
            self.store().filter(|it| !["", HIDDEN_STORE].contains(it) && !it.starts_with("sdb://"))
        {
            self.1 = Some(Arc::new(url.into()));
            self.set(key::store, HIDDEN_STORE);
        }
    }

    /// `store` as it was written. No template or worker has it.
    pub fn store_url(&self) -> Option<&str> {
        self.store()
            .filter(|it| !it.is_empty())
            .map(|shown| self.1.as_deref().map_or(shown, String::as_str))
    }

    pub fn set(&mut self, key: Name, value: impl Into<Value>) {
        Arc::make_mut(&mut self.0).insert(key.0, value);
    }

    /// A key as templates see it; null if it is not set.
    pub fn get(&self, key: Name) -> &Value {
        key.in_opts(&self.0)
    }

    /// The folder that the files were read from.
    pub fn conf_dir(&self) -> PathBuf {
        self.path(key::conf_dir)
    }

    /// The main file, which need not exist.
    pub fn conf_file(&self) -> PathBuf {
        self.path(key::conf_file)
    }

    /// Whether states and pillar come from this machine's own folders.
    pub fn is_masterless(&self) -> bool {
        self.file_client() == "local"
    }

    pub fn is_proxied(&self) -> bool {
        self.flag(key::__proxied)
    }

    pub(crate) fn flag(&self, key: Name) -> bool {
        self.get(key).truthy()
    }

    pub(crate) fn int(&self, key: Name) -> Option<i64> {
        self.get(key).as_int()
    }

    pub(crate) fn count(&self, key: Name) -> u64 {
        self.int(key).and_then(|number| number.try_into().ok()).unwrap_or_default()
    }

    pub(crate) fn port(&self, key: Name) -> u16 {
        self.count(key).try_into().unwrap_or_default()
    }

    pub(crate) fn time(&self, key: Name) -> Duration {
        let seconds = self.get(key).as_float().unwrap_or_default();
        Duration::try_from_secs_f64(seconds).unwrap_or_default().min(LONGEST_TIME)
    }

    pub(crate) fn optional_text(&self, key: Name) -> Option<&str> {
        self.get(key).as_str()
    }

    pub(crate) fn text(&self, key: Name) -> &str {
        self.optional_text(key).unwrap_or_default()
    }

    pub(crate) fn texts(&self, key: Name) -> impl Iterator<Item = &str> {
        let value = self.get(key);
        value.as_list().unwrap_or(std::slice::from_ref(value)).iter().filter_map(Value::as_str)
    }

    pub(crate) fn path(&self, key: Name) -> PathBuf {
        self.text(key).into()
    }

    pub(crate) fn optional_path(&self, key: Name) -> Option<PathBuf> {
        self.optional_text(key).filter(|path| !path.is_empty()).map(PathBuf::from)
    }

    pub(crate) fn list(&self, key: Name) -> &[Value] {
        self.get(key).as_list().unwrap_or_default()
    }

    pub(crate) fn mapping(&self, key: Name) -> &Map {
        static EMPTY: LazyLock<Map> = LazyLock::new(Map::new);
        self.get(key).as_map().unwrap_or_else(|| &EMPTY)
    }
}
