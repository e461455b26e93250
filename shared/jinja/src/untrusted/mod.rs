//! Keeps a device's text from giving shape to a file that the master renders.
//!
//! While a [`Distrust`] lives, each string that holds a device's text has a *shadow*: the same
//! string with [`GAP`] in place of that text. An operation on such strings is done again on their
//! shadows ([`follow`]), so the output has a shadow too, which only its author has written. The
//! output is accepted if it parses to the same shape as its shadow ([`check`]). It is then read
//! just as Salt would read it.
//!
//! Shadows are found by a string's contents, so they survive being a dict's key or passing through
//! a function. When in doubt a string counts as the device's from end to end, which can only refuse
//! a file and never let one through.

mod check;
mod follow;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::hash::BuildHasher;
use std::rc::{Rc, Weak};

pub use check::{Checked, check, is_more_than_words};
pub(crate) use check::{check_import, check_source};
pub(crate) use follow::{follow, follow_call, follow_parts};
use pinch_value::{Map, Value};

use crate::limits::SHADOW_BYTES;

/// A letter that has no case, no meaning in any syntax, and next to no use.
const GAP: &str = "\u{a66e}";

thread_local! {
    /// Apart from the table, so that an agent, which never sets it, carries none of this code.
    static IS_ON: Cell<bool> = const { Cell::new(false) };
    static TABLE: RefCell<Table> = RefCell::default();
}

#[derive(Default)]
struct Table {
    /// By a keyed hash of the string. `None` is a string that is all the device's.
    shadows: HashMap<u64, Option<Mixed>>,
    /// Literals of the template that read the same as a device's string, by their address.
    literals: HashMap<*const u8, Rc<str>>,
    /// Bytes added since the last sweep.
    added: usize,
}

/// A string with both an author's text and a device's.
struct Mixed {
    text: Weak<str>,
    shadow: Rc<str>,
}

impl Table {
    fn key(&self, text: &str) -> u64 {
        self.shadows.hasher().hash_one(text)
    }

    /// A loop that builds a long string leaves a shadow for each round.
    fn sweep(&mut self) {
        self.added = 0;
        for mixed in self.shadows.values_mut() {
            mixed.take_if(|it| it.text.strong_count() == 0);
        }
    }
}

/// While this lives, templates on this thread are guarded against a device's data.
pub struct Distrust {
    outer: (bool, Table),
}

impl Distrust {
    /// `data` is what the device has written: its grains, or an event.
    pub fn of(data: &Map) -> Self {
        let guard = Self { outer: (IS_ON.replace(true), TABLE.take()) };
        data.iter().flat_map(|(key, value)| [key, value]).for_each(|it| mark_all(it, &|_| true));
        guard
    }

    /// With one more text that the device has chosen.
    pub fn and(self, text: &str) -> Self {
        mark(text);
        self
    }
}

impl Drop for Distrust {
    fn drop(&mut self) {
        IS_ON.set(self.outer.0);
        TABLE.set(std::mem::take(&mut self.outer.1));
    }
}

#[inline]
pub fn is_on() -> bool {
    IS_ON.get()
}

/// The shadow of a string, if any of it is a device's.
#[inline]
pub(crate) fn shadow_of(text: &str) -> Option<Rc<str>> {
    let find = |table: &Table| {
        if table.literals.get(&text.as_ptr()).is_some_and(|it| it.len() == text.len()) {
            return None;
        }
        let found = table.shadows.get(&table.key(text))?;
        Some(found.as_ref().map_or_else(|| GAP.into(), |mixed| mixed.shadow.clone()))
    };
    if is_on() { TABLE.with_borrow(find) } else { None }
}

/// Notes that the author wrote this very string.
#[inline]
pub(crate) fn trust_literal(text: &Rc<str>) {
    if shadow_of(text).is_some() {
        TABLE.with_borrow_mut(|table| table.literals.insert(text.as_ptr(), text.clone()));
    }
}

/// Notes a string as all the device's.
fn mark(text: &str) {
    if !text.is_empty() {
        TABLE.with_borrow_mut(|table| table.shadows.insert(table.key(text), None));
    }
}

fn mark_all(value: &Value, wanted: &dyn Fn(&str) -> bool) {
    match value {
        Value::Str(text) if wanted(text) => mark(text),
        Value::List(items) => items.iter().for_each(|item| mark_all(item, wanted)),
        Value::Map(map) => {
            map.iter().flat_map(|(key, value)| [key, value]).for_each(|it| mark_all(it, wanted));
        }
        _ => {}
    }
}

/// Notes a string's shadow. One that the device has also given whole stays the device's.
pub(crate) fn set_shadow(text: &Rc<str>, shadow: &str) {
    if !is_on() {
        return;
    }
    if shadow == GAP {
        return mark(text);
    }
    TABLE.with_borrow_mut(|table| {
        table.added += text.len() + shadow.len();
        if table.added > SHADOW_BYTES {
            table.sweep();
        }
        let key = table.key(text);
        if !matches!(table.shadows.get(&key), Some(None)) {
            let mixed = Mixed { text: Rc::downgrade(text), shadow: shadow.into() };
            table.shadows.insert(key, Some(mixed));
        }
    });
}

/// Whether a text means nothing to YAML, Jinja or a path, wherever it is put.
fn is_word(text: &str) -> bool {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    text.starts_with(is_letter) && text.chars().all(|c| is_letter(c) || matches!(c, '.' | '-'))
}
