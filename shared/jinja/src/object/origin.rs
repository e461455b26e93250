//! Where in the pillar or the grains a dict comes from, so that only what is read is copied.

use std::rc::Rc;
use std::sync::Arc;

use pinch_value::{Map, Value};

use super::{Dict, Object, Order};

pub enum Origin {
    Root(Arc<Map>),
    Entry(Rc<Origin>, Value),
    Item(Rc<Origin>, usize),
}

impl Origin {
    pub fn map(&self) -> Option<&Map> {
        if let Self::Root(map) = self { Some(map) } else { self.value()?.as_map() }
    }

    fn value(&self) -> Option<&Value> {
        match self {
            Self::Root(_) => None,
            Self::Entry(parent, key) => parent.map()?.get_key(key),
            Self::Item(parent, index) => parent.value()?.as_list()?.get(*index),
        }
    }
}

impl Object {
    /// As [`Self::from_map`], at no cost until an entry is read.
    pub fn view_of(map: Arc<Map>, order: Order) -> Self {
        Dict::view(Origin::Root(map), order).into()
    }

    /// `value`, which lies at `origin`.
    pub(super) fn view(value: &Value, origin: &dyn Fn() -> Origin, order: Order) -> Self {
        match value {
            Value::Map(_) => Dict::view(origin(), order).into(),
            Value::List(items) => {
                let list = Rc::new(origin());
                let view =
                    |(index, item)| Self::view(item, &|| Origin::Item(list.clone(), index), order);
                items.iter().enumerate().map(view).collect::<Vec<_>>().into()
            }
            _ => Self::from_value(value, order),
        }
    }
}
