//! Lists and dicts that templates share and change.
//!
//! Nothing that may run template code or visit another value is called while one is borrowed for
//! writing, since that value could be this very one.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::mem;
use std::rc::Rc;

use indexmap::IndexMap;
use pinch_value::Value;

use super::{Object, Order};
use crate::budget;
use crate::error::Result;

/// The memory of an empty container or of a dict's entry, in units of fuel.
const CONTAINER_FUEL: usize = 4;

pub struct List {
    items: RefCell<Vec<Object>>,
    /// A pair from `groupby`, whose halves have names.
    pub is_group: Cell<bool>,
}

impl List {
    pub fn new(items: Vec<Object>) -> Rc<Self> {
        budget::charge(CONTAINER_FUEL + items.len());
        Rc::new(Self { items: RefCell::new(items), is_group: Cell::new(false) })
    }

    pub fn borrow(&self) -> Ref<'_, Vec<Object>> {
        self.items.borrow()
    }

    pub fn borrow_mut(&self) -> RefMut<'_, Vec<Object>> {
        self.items.borrow_mut()
    }
}

pub struct Dict {
    entries: RefCell<IndexMap<Value, Object>>,
    pub order: Order,
}

impl Dict {
    pub fn new(order: Order) -> Self {
        budget::charge(CONTAINER_FUEL);
        Self { entries: RefCell::default(), order }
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
        self.entries.borrow().len()
    }

    pub fn borrow(&self) -> Ref<'_, IndexMap<Value, Object>> {
        self.entries.borrow()
    }

    pub fn named(&self, key: &str) -> Option<Object> {
        self.entries.borrow().get(key).cloned()
    }

    pub fn get(&self, key: &Object) -> Result<Option<Object>> {
        if let Object::Str(_) = key {
            return Ok(self.named(key.text()?));
        }
        let key = key.to_key()?;
        Ok(self.entries.borrow().get(&key).cloned())
    }

    pub fn put(&self, key: Value, value: Object) {
        budget::charge(CONTAINER_FUEL);
        budget::charge_text(key.as_bytes().map_or(0, <[u8]>::len));
        self.entries.borrow_mut().insert(key, value);
    }

    pub fn set(&self, key: &Object, value: Object) -> Result<()> {
        self.put(key.to_key()?, value);
        Ok(())
    }

    pub fn remove(&self, key: &Object) -> Result<Option<Object>> {
        let key = key.to_key()?;
        let removed = self.entries.borrow_mut().shift_remove_full(&key);
        Ok(removed.map(|(index, _, value)| {
            budget::charge_text(self.len() - index);
            value
        }))
    }

    pub fn clear(&self) {
        self.entries.take();
    }

    pub fn keys(&self) -> Vec<Object> {
        self.entries.borrow().keys().map(Object::from_key).collect()
    }

    pub fn pairs(&self) -> Vec<(Object, Object)> {
        budget::charge(self.len());
        let entries = self.entries.borrow();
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
