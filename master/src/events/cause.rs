//! Which reactions led to an event, so that a chain which feeds itself can be stopped.
//!
//! A reaction runs inside [`caused_by`]. Whatever it does on the master then carries the cause:
//! the events it fires, the tasks it spawns, and the jobs it starts, whose events have it in turn.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;

use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Value, map};

thread_local! {
    /// The cause of the task that is being polled.
    static CURRENT: RefCell<Option<Rc<Cause>>> = const { RefCell::new(None) };
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cause {
    /// The position of the event that began the chain.
    pub root: u64,
    /// The rules that have reacted since, in order.
    pub rules: Vec<String>,
}

impl Cause {
    pub fn current() -> Option<Rc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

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

pub async fn caused_by<T>(cause: Rc<Cause>, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| {
        let outer = CURRENT.replace(Some(cause.clone()));
        let polled = work.as_mut().poll(context);
        CURRENT.set(outer);
        polled
    })
    .await
}
