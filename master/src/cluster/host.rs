//! What a member needs of the store, the network and its own process.

use std::time::Duration;

use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value, map};

use super::{Down, Line, Up};
use crate::coordinator::Coordinator;
use crate::limits::MEMBER_CARD_BYTES;
use crate::runtime::{Runtime, Task};
pub use crate::store::Bid;

pub trait Host {
    /// In one transaction: publishes the card, makes the bid, and reads the lease and all members.
    /// After an error the bid may have been made. Calls are carried out in their order.
    fn attend(&self, bid: Bid, card: Card) -> Task<Result<Roll, String>>;

    /// Links to the member of this name, which proves that it is a master of this cluster.
    fn dial(&self, name: &str) -> Task<Result<Line<Up, Down>, String>>;

    /// Starts a coordinator whose commits fail once `term` is over. Its tasks go on `runtime`.
    fn coordinate(&self, term: u64, runtime: &Runtime) -> Task<Result<Coordinator, String>>;

    /// A hash, by name, of each thing that should be the same on all masters.
    fn describe(&self) -> Task<Map> {
        Box::pin(std::future::ready(Map::new()))
    }

    /// Removes a member from the store.
    fn forget(&self, _name: &str) -> Task<Result<(), String>> {
        Box::pin(std::future::ready(Ok(())))
    }
}

/// The lease and the members, as the store has them.
#[derive(Clone, Debug, Default)]
pub struct Roll {
    pub term: u64,
    /// `None` once the lease has lapsed or been released.
    pub holder: Option<String>,
    pub members: Vec<Attendance>,
}

#[derive(Clone, Debug)]
pub struct Attendance {
    pub name: String,
    /// Since it last attended, on the store's clock.
    pub age: Duration,
    pub card: Card,
}

impl Attendance {
    pub fn is_running(&self, lease: Duration) -> bool {
        self.age < lease && !self.card.has_stopped
    }
}

/// What a member publishes of itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Card {
    pub version: String,
    pub is_draining: bool,
    pub has_stopped: bool,
    /// The fingerprints of its keys.
    pub keys: Vec<String>,
}

impl Card {
    /// A mapping, so that masters of other versions can read it.
    pub fn pack(&self) -> Vec<u8> {
        let card = map! {
            "version" => &self.version,
            "draining" => self.is_draining,
            "stopped" => self.has_stopped,
            "keys" => self.keys.clone(),
        };
        pack(&card.into()).unwrap_or_default()
    }

    pub fn unpack(packed: &[u8]) -> Self {
        let card = unpack(packed, MEMBER_CARD_BYTES).ok().and_then(Value::into_map);
        let card = card.unwrap_or_default();
        let keys = card.get("keys").and_then(Value::as_list).unwrap_or_default();
        Self {
            version: card.str("version").unwrap_or_default().into(),
            is_draining: card.get("draining").is_some_and(Value::truthy),
            has_stopped: card.get("stopped").is_some_and(Value::truthy),
            keys: keys.iter().map(ToString::to_string).collect(),
        }
    }
}
