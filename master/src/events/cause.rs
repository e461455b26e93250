//! Which reactions led to an event, so that a chain which feeds itself can be stopped.
//!
//! A reaction acts as a principal that carries its cause. Whatever it does on the master then has
//! the cause too: the events it fires, and the jobs it starts, whose events have it in turn.

use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Value, map};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cause {
    /// The position of the event that began the chain.
    pub root: u64,
    /// The rules that have reacted since, in order.
    pub rules: Vec<String>,
}

impl Cause {
    pub fn to_value(&self) -> Value {
        map! { "root" => self.root, "rules" => self.rules.clone() }.into()
    }

    pub fn from_value(value: &Value) -> Option<Self> {
        let rules = value.get("rules")?.as_list()?.iter().map(ToString::to_string).collect();
        Some(Self { root: value.get("root")?.as_int()? as u64, rules })
    }

    pub fn pack(&self) -> Vec<u8> {
        pack(&self.to_value()).unwrap_or_default()
    }

    pub fn unpack(packed: &[u8]) -> Option<Self> {
        Self::from_value(&unpack(packed, WHOLE_BYTES).ok()?)
    }
}
