//! A map that keeps the order its keys were added in.

use std::fmt;
use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;

use crate::Value;

/// Up to this many entries, comparing the keys is quicker than hashing one.
const FEW: usize = 16;

type Entry = (Value, Value);
type Halves<'a> = std::iter::Map<std::slice::Iter<'a, Entry>, fn(&Entry) -> &Value>;

/// Keys are any value, since YAML allows `80: http`. Most are strings, so the short method names
/// take `&str` and the `_key` ones take a [`Value`].
#[derive(Clone, Default)]
pub struct Map(Option<Box<Table>>);

#[derive(Clone, Default)]
struct Table {
    entries: Vec<Entry>,
    /// There is one while there are more than [`FEW`] entries.
    index: Option<Box<Index>>,
}

/// Keys come from peers, so the hash is one that they cannot predict.
#[derive(Clone, Default)]
struct Index {
    hasher: RandomState,
    places: HashTable<usize>,
}

impl Index {
    fn add(&mut self, entries: &[Entry], place: usize) {
        let hash = |place: &usize| self.hasher.hash_one(&entries[*place].0);
        self.places.insert_unique(hash(&place), place, hash);
    }
}

impl Table {
    fn reindex(&mut self) {
        self.index = (self.entries.len() > FEW).then(|| {
            let places = HashTable::with_capacity(self.entries.capacity());
            let mut index = Box::new(Index { hasher: RandomState::new(), places });
            (0..self.entries.len()).for_each(|place| index.add(&self.entries, place));
            index
        });
    }

    fn push(&mut self, entry: Entry) -> usize {
        let place = self.entries.len();
        self.entries.push(entry);
        match &mut self.index {
            Some(index) => index.add(&self.entries, place),
            None if place >= FEW => self.reindex(),
            None => {}
        }
        place
    }

    fn remove(&mut self, place: usize) -> Value {
        if let Some(index) = &mut self.index {
            let hash = index.hasher.hash_one(&self.entries[place].0);
            let _ = index.places.find_entry(hash, |it| *it == place).map(|it| it.remove());
            if place + 1 < self.entries.len() {
                index.places.iter_mut().for_each(|it| *it -= usize::from(*it > place));
            }
        }
        let (_, value) = self.entries.remove(place);
        self.index.take_if(|_| self.entries.len() <= FEW);
        value
    }
}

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

impl Map {
    pub fn new() -> Self {
        Self::default()
    }

    #[inline(never)]
    pub fn with_capacity(entries: usize) -> Self {
        let table = || Box::new(Table { entries: Vec::with_capacity(entries), index: None });
        Self((entries > 0).then(table))
    }

    fn entries(&self) -> &[Entry] {
        self.0.as_ref().map_or(&[], |table| &table.entries)
    }

    fn table(&mut self) -> &mut Table {
        self.0.get_or_insert_default()
    }

    #[inline(never)]
    fn place_of(&self, key: &str) -> Option<usize> {
        let Table { entries, index } = self.0.as_deref()?;
        let is_it = |place: &usize| entries[*place].0.as_str() == Some(key);
        match index {
            Some(index) => index.places.find(index.hasher.hash_one(key), is_it).copied(),
            None => (0..entries.len()).find(is_it),
        }
    }

    #[inline(never)]
    fn place_of_key(&self, key: &Value) -> Option<usize> {
        if let Value::Str(text) = key {
            return self.place_of(text);
        }
        let Table { entries, index } = self.0.as_deref()?;
        let is_it = |place: &usize| entries[*place].0 == *key;
        match index {
            Some(index) => index.places.find(index.hasher.hash_one(key), is_it).copied(),
            None => (0..entries.len()).find(is_it),
        }
    }

    pub fn len(&self) -> usize {
        self.entries().len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries().is_empty()
    }

    #[inline(never)]
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.place_of(key).map(|place| &self.entries()[place].1)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        self.place_of(key).map(|place| &mut self.table().entries[place].1)
    }

    pub fn get_key(&self, key: &Value) -> Option<&Value> {
        self.place_of_key(key).map(|place| &self.entries()[place].1)
    }

    pub fn get_key_mut(&mut self, key: &Value) -> Option<&mut Value> {
        self.place_of_key(key).map(|place| &mut self.table().entries[place].1)
    }

    /// The entry under `key`, if it is a string.
    pub fn str(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub fn contains(&self, key: &str) -> bool {
        self.place_of(key).is_some()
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
        match self.place_of_key(&key) {
            Some(place) => Some(std::mem::replace(&mut self.table().entries[place].1, value)),
            None => {
                self.table().push((key, value));
                None
            }
        }
    }

    /// The entry under `key`, added as null if it is missing.
    pub fn slot(&mut self, key: impl Into<Value>) -> &mut Value {
        self.slot_of(key.into())
    }

    fn slot_of(&mut self, key: Value) -> &mut Value {
        let place =
            self.place_of_key(&key).unwrap_or_else(|| self.table().push((key, Value::Null)));
        &mut self.table().entries[place].1
    }

    /// Takes an entry out; the others keep their order.
    pub fn remove(&mut self, key: &str) -> Option<Value> {
        self.place_of(key).map(|place| self.table().remove(place))
    }

    pub fn remove_key(&mut self, key: &Value) -> Option<Value> {
        self.place_of_key(key).map(|place| self.table().remove(place))
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Value, &mut Value) -> bool) {
        self.keep_only(&mut keep);
    }

    fn keep_only(&mut self, keep: &mut dyn FnMut(&Value, &mut Value) -> bool) {
        let Some(table) = &mut self.0 else { return };
        let before = table.entries.len();
        table.entries.retain_mut(|(key, value)| keep(key, value));
        if table.entries.len() < before {
            table.reindex();
        }
    }

    /// Orders the keys: numbers by size, then everything else by its text.
    pub fn sort(&mut self) {
        let Some(table) = &mut self.0 else { return };
        table.entries.sort_unstable_by(|(a, _), (b, _)| match (a, b, a.as_float(), b.as_float()) {
            (Value::Str(a), Value::Str(b), ..) => a.cmp(b),
            (.., Some(a), Some(b)) => a.total_cmp(&b),
            (.., None, None) => a.to_string().cmp(&b.to_string()),
            (.., a, b) => b.is_some().cmp(&a.is_some()),
        });
        table.reindex();
    }

    pub fn iter(&self) -> Iter<'_> {
        Iter(self.entries().iter())
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Value, &mut Value)> {
        let entries = self.0.as_mut().map_or(&mut [][..], |table| &mut table.entries);
        entries.iter_mut().map(|(key, value)| (&*key, value))
    }

    pub fn keys(&self) -> Halves<'_> {
        self.entries().iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> Halves<'_> {
        self.entries().iter().map(|(_, value)| value)
    }
}

/// The order of the keys does not count.
impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().all(|(key, it)| other.get_key(key) == Some(it))
    }
}

impl Eq for Map {}

impl fmt::Debug for Map {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_map().entries(self).finish()
    }
}

#[derive(Clone)]
pub struct Iter<'a>(std::slice::Iter<'a, Entry>);

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a Value, &'a Value);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|(key, value)| (key, value))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl DoubleEndedIterator for Iter<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back().map(|(key, value)| (key, value))
    }
}

impl ExactSizeIterator for Iter<'_> {}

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
    type IntoIter = std::vec::IntoIter<Entry>;

    #[inline(never)]
    fn into_iter(self) -> Self::IntoIter {
        self.0.map(|table| table.entries).unwrap_or_default().into_iter()
    }
}

impl<'a> IntoIterator for &'a Map {
    type Item = (&'a Value, &'a Value);
    type IntoIter = Iter<'a>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_behaves_as_a_list_of_pairs_at_any_size() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut map, mut model, keys) = (Map::new(), Vec::<Entry>::new(), rng.i64(1..60));
            let key_for = |n: i64| if n % 3 == 0 { Value::from(n) } else { n.to_string().into() };
            for step in 0..150 {
                let key = key_for(rng.i64(0..keys));
                let place = model.iter().position(|(it, _)| *it == key);
                match (rng.u8(..20), place) {
                    (0, _) => {
                        map.retain(|_, value| value.as_int().is_some_and(|n| n % 7 != 0));
                        model.retain(|(_, value)| value.as_int().is_some_and(|n| n % 7 != 0));
                    }
                    (1, _) => {
                        let before = map.clone();
                        map.sort();
                        assert_eq!(map, before);
                        model = map.clone().into_iter().collect();
                    }
                    (2..7, _) => {
                        assert_eq!(map.remove_key(&key), place.map(|at| model.remove(at).1))
                    }
                    (_, Some(at)) => {
                        let old = std::mem::replace(&mut model[at].1, step.into());
                        assert_eq!(map.insert(key, step), Some(old));
                    }
                    (_, None) => {
                        *map.slot(&key) = step.into();
                        model.push((key, step.into()));
                    }
                }
                assert!(map.iter().eq(model.iter().map(|(key, value)| (key, value))), "{seed}");
                for key in (0..keys).map(key_for) {
                    let kept = model.iter().find(|(it, _)| *it == key).map(|(_, value)| value);
                    assert_eq!(map.get_key(&key), kept, "{seed}");
                }
            }
        }
    }
}
