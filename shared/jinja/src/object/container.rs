//! Lists and dicts that templates share and change.
//!
//! Nothing that may run template code or visit another value is called while one is borrowed for
//! writing, since that value could be this very one.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::collections::HashSet;
use std::mem;
use std::rc::Rc;

use indexmap::IndexMap;
use pinch_value::Value;

use super::origin::Origin;
use super::{Object, Order};
use crate::budget;
use crate::error::Result;

/// The memory of an empty container or of a dict's entry, in units of fuel.
const CONTAINER_FUEL: usize = 4;

/// A shorter list is searched item by item.
const INDEXED_ITEMS: usize = 32;

pub struct List {
    items: RefCell<Vec<Object>>,
    /// Made by the first search of a long list, and kept while items are only added to its end.
    index: RefCell<Option<Box<Index>>>,
    /// A pair from `groupby`, whose halves have names.
    pub is_group: Cell<bool>,
}

/// The strings and whole numbers among a list's first items.
#[derive(Default)]
struct Index {
    keys: HashSet<Value>,
    covers: usize,
}

/// What equal strings or equal whole numbers have in common.
fn index_key(item: &Object) -> Option<Value> {
    match item {
        Object::Str(text) => Some((**text).into()),
        Object::Float(number) if number.fract() == 0.0 => Some(Value::Int(*number as i64)),
        _ => item.as_int().map(Value::Int),
    }
}

impl List {
    pub fn new(items: Vec<Object>) -> Rc<Self> {
        budget::charge(CONTAINER_FUEL + items.len());
        Rc::new(Self {
            items: RefCell::new(items),
            index: RefCell::default(),
            is_group: Cell::new(false),
        })
    }

    pub fn borrow(&self) -> Ref<'_, Vec<Object>> {
        self.items.borrow()
    }

    pub fn borrow_mut(&self) -> RefMut<'_, Vec<Object>> {
        self.index.take();
        self.items.borrow_mut()
    }

    pub fn push(&self, item: Object) {
        self.items.borrow_mut().push(item);
    }

    pub fn to_vec(&self) -> Vec<Object> {
        self.items.borrow().clone()
    }

    /// `item in self`, if an index can tell. A loop that gathers names without repeats asks this
    /// once for each name.
    pub fn has_indexed(&self, item: &Object) -> Option<bool> {
        let items = self.items.borrow();
        if items.len() < INDEXED_ITEMS || matches!(item, Object::Float(_)) {
            return None;
        }
        let (wanted, mut index) = (index_key(item)?, self.index.borrow_mut());
        let index = index.get_or_insert_default();
        for key in items[index.covers..].iter().map(index_key) {
            budget::charge(1);
            budget::charge_text(key.as_ref().and_then(Value::as_bytes).map_or(0, <[u8]>::len));
            index.keys.extend(key);
        }
        index.covers = items.len();
        budget::charge_text(wanted.as_bytes().map_or(0, <[u8]>::len));
        Some(index.keys.contains(&wanted))
    }
}

pub struct Dict {
    entries: RefCell<IndexMap<Value, Object>>,
    /// While there is one, `entries` holds only those of its entries that have been read.
    origin: RefCell<Option<Rc<Origin>>>,
    pub order: Order,
}

impl Dict {
    pub fn new(order: Order) -> Self {
        budget::charge(CONTAINER_FUEL);
        Self { entries: RefCell::default(), origin: RefCell::default(), order }
    }

    pub(super) fn view(origin: Origin, order: Order) -> Self {
        let dict = Self::new(order);
        dict.origin.replace(Some(Rc::new(origin)));
        dict
    }

    fn copy_of(&self, origin: &Rc<Origin>, key: &Value, value: &Value) -> Object {
        budget::charge(CONTAINER_FUEL);
        Object::view(value, &|| Origin::Entry(origin.clone(), key.clone()), self.order)
    }

    /// Every entry, with those that the origin still held.
    fn all(&self) -> &RefCell<IndexMap<Value, Object>> {
        if let Some(origin) = self.origin.take() {
            let read = self.entries.take();
            let entries = origin.map().into_iter().flatten().map(|(key, value)| {
                let known = read.get(key).cloned();
                (key.clone(), known.unwrap_or_else(|| self.copy_of(&origin, key, value)))
            });
            self.entries.replace(entries.collect());
        }
        &self.entries
    }

    fn read_from_origin(&self, key: &dyn Fn() -> Value) -> Option<Object> {
        let origin = self.origin.borrow().clone()?;
        let key = key();
        let value = self.copy_of(&origin, &key, origin.map()?.get_key(&key)?);
        self.entries.borrow_mut().insert(key, value.clone());
        Some(value)
    }

    /// A plain dict of these entries.
    pub fn of(entries: &[(&str, Object)]) -> Self {
        let dict = Self::new(Order::Plain);
        for (key, value) in entries {
            dict.put((*key).into(), value.clone());
        }
        dict
    }

    pub fn len(&self) -> usize {
        let unread = self.origin.borrow().as_ref().and_then(|origin| Some(origin.map()?.len()));
        unread.unwrap_or_else(|| self.entries.borrow().len())
    }

    pub fn borrow(&self) -> Ref<'_, IndexMap<Value, Object>> {
        self.all().borrow()
    }

    pub fn named(&self, key: &str) -> Option<Object> {
        let known = self.entries.borrow().get(key).cloned();
        known.or_else(|| self.read_from_origin(&|| key.into()))
    }

    pub fn get(&self, key: &Object) -> Result<Option<Object>> {
        if let Object::Str(_) = key {
            return Ok(self.named(key.text()?));
        }
        let key = key.to_key()?;
        let known = self.entries.borrow().get(&key).cloned();
        Ok(known.or_else(|| self.read_from_origin(&|| key.clone())))
    }

    pub fn put(&self, key: Value, value: Object) {
        budget::charge(CONTAINER_FUEL);
        budget::charge_text(key.as_bytes().map_or(0, <[u8]>::len));
        self.all().borrow_mut().insert(key, value);
    }

    pub fn set(&self, key: &Object, value: Object) -> Result<()> {
        self.put(key.to_key()?, value);
        Ok(())
    }

    pub fn remove(&self, key: &Object) -> Result<Option<Object>> {
        let key = key.to_key()?;
        let removed = self.all().borrow_mut().shift_remove_full(&key);
        Ok(removed.map(|(index, _, value)| {
            budget::charge_text(self.len() - index);
            value
        }))
    }

    pub fn clear(&self) {
        self.origin.take();
        self.entries.take();
    }

    pub fn keys(&self) -> Vec<Object> {
        self.borrow().keys().map(Object::from_key).collect()
    }

    pub fn last_key(&self) -> Option<Object> {
        self.borrow().keys().next_back().map(Object::from_key)
    }

    pub fn pairs(&self) -> Vec<(Object, Object)> {
        budget::charge(self.len());
        let entries = self.borrow();
        entries.iter().map(|(key, value)| (Object::from_key(key), value.clone())).collect()
    }

    /// Python's `dict.items`.
    pub fn tuples(&self) -> Vec<Object> {
        self.pairs().into_iter().map(|(key, value)| Object::tuple(vec![key, value])).collect()
    }

    /// Python's `dict.update`: from a dict, or from a list of pairs.
    pub fn update(&self, from: &Object) -> Result<()> {
        if let Object::Dict(other) = from {
            return other.pairs().into_iter().try_for_each(|(key, value)| self.set(&key, value));
        }
        from.length().map_err(|_| from.mismatch("a dict or a list of pairs"))?;
        for pair in from.items()? {
            match &pair.items()?[..] {
                [key, value] => self.set(key, value.clone())?,
                _ => return Err(pair.mismatch("a pair")),
            }
        }
        Ok(())
    }
}

impl Drop for List {
    fn drop(&mut self) {
        release(mem::take(self.items.get_mut()));
    }
}

impl Drop for Dict {
    fn drop(&mut self) {
        release(mem::take(self.entries.get_mut()).into_values().collect());
    }
}

/// Frees a container's items without recursion: a loop can nest lists deeper than any stack.
fn release(items: Vec<Object>) {
    thread_local! {
        /// Present while an outer call is at work, which then frees what is put here.
        static WAITING: RefCell<Option<Vec<Vec<Object>>>> = const { RefCell::new(None) };
    }
    // While the thread is ending the queue may be gone, and the items are freed where they are.
    let _ = WAITING.try_with(|waiting| {
        if let Some(queue) = waiting.borrow_mut().as_mut() {
            return queue.push(items);
        }
        waiting.replace(Some(Vec::new()));
        let mut next = Some(items);
        while let Some(items) = next {
            drop(items);
            next = waiting.borrow_mut().as_mut().and_then(Vec::pop);
        }
        waiting.take();
    });
}
