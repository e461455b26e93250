//! A map that keeps the order its keys were added in.

use indexmap::{Equivalent, IndexMap};

use crate::Value;

/// Keys are any value, since YAML allows `80: http`. Most are strings, so the short method names
/// take `&str` and the `_key` ones take a [`Value`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Map(Box<IndexMap<Value, Value>>);

/// Builds a [`Map`]: `map! { "name" => name, "size" => 3 }`.
#[macro_export]
macro_rules! map {
    () => {
        $crate::Map::new()
    };
    ($($key:expr => $value:expr),+ $(,)?) => {{
        let mut map = $crate::Map::with_capacity([$(stringify!($key)),+].len());
        $(map.set($key, $value);)+
        map
    }};
}

impl Equivalent<Value> for str {
    fn equivalent(&self, key: &Value) -> bool {
        key.as_str() == Some(self)
    }
}

impl Map {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with_capacity(entries: usize) -> Self {
        Self(Box::new(IndexMap::with_capacity(entries)))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        self.0.get_mut(key)
    }

    pub fn get_key(&self, key: &Value) -> Option<&Value> {
        self.0.get(key)
    }

    pub fn get_key_mut(&mut self, key: &Value) -> Option<&mut Value> {
        self.0.get_mut(key)
    }

    /// The entry under `key`, if it is a string.
    pub fn str(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub fn contains(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// Sets an entry and returns the old value. A key already there keeps its place.
    pub fn insert(&mut self, key: impl Into<Value>, value: impl Into<Value>) -> Option<Value> {
        self.put(key.into(), value.into())
    }

    /// For [`map!`]: a call of this is a fraction of the code of an inlined `insert`.
    #[doc(hidden)]
    #[inline(never)]
    pub fn set(&mut self, key: impl Into<Value>, value: impl Into<Value>) {
        self.insert(key, value);
    }

    #[inline(never)]
    fn put(&mut self, key: Value, value: Value) -> Option<Value> {
        self.0.insert(key, value)
    }

    /// The entry under `key`, added as null if it is missing.
    pub fn slot(&mut self, key: impl Into<Value>) -> &mut Value {
        self.0.entry(key.into()).or_default()
    }

    /// Takes an entry out; the others keep their order.
    pub fn remove(&mut self, key: &str) -> Option<Value> {
        self.0.shift_remove(key)
    }

    pub fn remove_key(&mut self, key: &Value) -> Option<Value> {
        self.0.shift_remove(key)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Value, &mut Value) -> bool) {
        self.0.retain(|key, value| keep(key, value));
    }

    /// Orders the keys: numbers by size, then everything else by its text.
    pub fn sort(&mut self) {
        self.0.sort_unstable_by(|a, _, b, _| match (a, b, a.as_float(), b.as_float()) {
            (Value::Str(a), Value::Str(b), ..) => a.cmp(b),
            (.., Some(a), Some(b)) => a.total_cmp(&b),
            (.., None, None) => a.to_string().cmp(&b.to_string()),
            (.., a, b) => b.is_some().cmp(&a.is_some()),
        });
    }

    pub fn iter(&self) -> indexmap::map::Iter<'_, Value, Value> {
        self.0.iter()
    }

    pub fn iter_mut(&mut self) -> indexmap::map::IterMut<'_, Value, Value> {
        self.0.iter_mut()
    }

    pub fn keys(&self) -> indexmap::map::Keys<'_, Value, Value> {
        self.0.keys()
    }

    pub fn values(&self) -> indexmap::map::Values<'_, Value, Value> {
        self.0.values()
    }
}

impl<K: Into<Value>, V: Into<Value>> Extend<(K, V)> for Map {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        for (key, value) in entries {
            self.insert(key, value);
        }
    }
}

impl<K: Into<Value>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut map = Self::new();
        map.extend(entries);
        map
    }
}

impl IntoIterator for Map {
    type Item = (Value, Value);
    type IntoIter = indexmap::map::IntoIter<Value, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Map {
    type Item = (&'a Value, &'a Value);
    type IntoIter = indexmap::map::Iter<'a, Value, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}
