//! What the master says a device is: its site, ring or customer.

use std::sync::{Arc, LazyLock};

use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value};

use crate::limits::{LABEL_BYTES, LABELS};

/// Text by name, in the order of the names. Clones are cheap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Option<Arc<Map>>);

impl Labels {
    /// Checks what an operator has given. A whole number or a boolean counts as its text.
    pub fn new(given: &Map) -> Result<Self, String> {
        let checked = given.iter().map(|(name, value)| checked(&name.to_string(), value));
        Self::of(checked.collect::<Result<_, _>>()?).within_limit()
    }

    fn of(mut map: Map) -> Self {
        map.sort();
        Self((!map.is_empty()).then(|| map.into()))
    }

    pub fn within_limit(self) -> Result<Self, String> {
        match self.map().len() {
            count if count > LABELS => {
                Err(format!("a device may have {LABELS} labels, not {count}"))
            }
            _ => Ok(self),
        }
    }

    pub fn map(&self) -> &Map {
        static NONE: LazyLock<Map> = LazyLock::new(Map::new);
        self.0.as_deref().unwrap_or(&NONE)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.map().str(name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// These labels with `set` laid over them, and without those named in `remove`.
    pub fn edited(&self, set: &Self, remove: &[String]) -> Self {
        if self.is_empty() && remove.is_empty() {
            return set.clone();
        }
        let mut map = self.map().clone();
        map.extend(set.map());
        remove.iter().for_each(|name| drop(map.remove(name)));
        Self::of(map)
    }

    pub fn pack(&self) -> Vec<u8> {
        pack(&self.map().clone().into()).unwrap_or_default()
    }

    /// No bytes are no labels.
    pub fn unpack(packed: &[u8]) -> Self {
        let value = unpack(packed, pinch_value::limits::WHOLE_BYTES).ok();
        Self::of(value.and_then(Value::into_map).unwrap_or_default())
    }
}

fn checked(name: &str, value: &Value) -> Result<(String, String), String> {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "_-./".contains(it);
    if !(1..=LABEL_BYTES).contains(&name.len()) || !name.chars().all(is_plain) {
        return Err(format!(
            "a label's name is 1 to {LABEL_BYTES} letters, digits or any of _-./ and {name:?} is not"
        ));
    }
    let text = match value {
        Value::Str(text) => text.clone(),
        Value::Int(number) => number.to_string(),
        Value::Bool(flag) => flag.to_string(),
        other => {
            return Err(format!("the label {name} must be text, not {}", other.kind()));
        }
    };
    // A value is put into targets, where a wildcard would make it match other devices' too.
    if !(1..=LABEL_BYTES).contains(&text.len())
        || text.contains(|it: char| it.is_control() || "*?[".contains(it))
    {
        return Err(format!(
            "the label {name} must be 1 to {LABEL_BYTES} bytes, with no control character and none \
             of *?["
        ));
    }
    Ok((name.into(), text))
}
