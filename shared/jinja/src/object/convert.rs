//! Between a template's shared objects and the plain values that functions and serializers take.

use pinch_value::{Map, Value};

use super::{Dict, Object};
use crate::budget;
use crate::error::Result;

/// Levels of nesting whose indentation costs no fuel.
const FREE_DEPTH: usize = 8;

/// Every dict keeps the order of its keys, but the `yaml` filter sorts those of a plain one and not
/// those of Python's `OrderedDict`, which is what pillar is made of. Config files show it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Plain,
    Kept,
}

impl Object {
    pub fn from_value(value: &Value, order: Order) -> Self {
        Self::from_value_by(value, &|_| order)
    }

    pub fn from_map(map: &Map, order: Order) -> Self {
        Self::from_map_by(map, &|_| order)
    }

    /// With each mapping's order chosen by `order`.
    pub fn from_value_by(value: &Value, order: &dyn Fn(&Map) -> Order) -> Self {
        match value {
            Value::Null => Self::None,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Int(number) => Self::Int(*number),
            Value::Float(number) => Self::Float(*number),
            Value::Str(text) => text.as_str().into(),
            Value::Bytes(bytes) => bytes.as_slice().into(),
            Value::List(items) => {
                items.iter().map(|item| Self::from_value_by(item, order)).collect::<Vec<_>>().into()
            }
            Value::Map(map) => Self::from_map_by(map, order),
        }
    }

    fn from_map_by(map: &Map, order: &dyn Fn(&Map) -> Order) -> Self {
        let dict = Dict::new(order(map));
        for (key, value) in map {
            dict.put(key.clone(), Self::from_value_by(value, order));
        }
        dict.into()
    }

    pub(super) fn from_key(key: &Value) -> Self {
        match key {
            Value::List(items) => Self::tuple(items.iter().map(Self::from_key).collect()),
            _ => Self::from_value(key, Order::Plain),
        }
    }

    pub(super) fn to_key(&self) -> Result<Value> {
        match self {
            Self::List(_) | Self::Dict(_) => Err(self.mismatch("a string or a number as a key")),
            _ => self.to_value(),
        }
    }

    pub fn to_value(&self) -> Result<Value> {
        self.export(false, 0)
    }

    /// With the keys of plain dicts sorted, as YAML is written.
    pub fn to_yaml_value(&self) -> Result<Value> {
        self.export(true, 0)
    }

    fn export(&self, sort_plain: bool, depth: usize) -> Result<Value> {
        let depth = budget::visit(depth)?;
        // Serialized, a value is indented by its depth.
        budget::charge(depth.saturating_sub(FREE_DEPTH));
        Ok(match self {
            Self::None => Value::Null,
            Self::Blank => "".into(),
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Int(number) => Value::Int(*number),
            Self::Float(number) => Value::Float(*number),
            Self::Str(_) | Self::Module(_) => (*self.to_text()?).into(),
            Self::Bytes(_) => Value::Bytes(self.bytes()?.to_vec()),
            Self::List(list) | Self::Tuple(list) => {
                let mut items = Vec::new();
                for item in list.borrow().iter() {
                    items.push(item.export(sort_plain, depth)?);
                }
                Value::List(items)
            }
            Self::Dict(dict) => {
                let mut map = Map::new();
                for (key, value) in dict.borrow().iter() {
                    budget::charge_text(key.as_bytes().map_or(0, <[u8]>::len));
                    map.insert(key, value.export(sort_plain, depth)?);
                }
                if sort_plain && dict.order == Order::Plain {
                    map.sort();
                }
                Value::Map(map)
            }
            _ => return Err(self.mismatch("data")),
        })
    }

    /// Python's `copy.deepcopy`.
    pub fn deep_copy(&self, depth: usize) -> Result<Self> {
        let depth = budget::visit(depth)?;
        match self {
            Self::List(_) => self.map(&mut |item| item.deep_copy(depth)),
            Self::Dict(dict) => {
                let copy = Dict::new(dict.order);
                for (key, value) in dict.borrow().iter() {
                    copy.put(key.clone(), value.deep_copy(depth)?);
                }
                Ok(copy.into())
            }
            _ => Ok(self.clone()),
        }
    }

    /// A text that equal data shares, so that sets of any data are found by hash.
    pub fn fingerprint(&self) -> Result<String> {
        let mut value = self.to_value()?;
        value.sort_keys();
        Ok(value.repr().to_string())
    }
}
