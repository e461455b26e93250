//! The event log: all that happens in the fleet, in order, each event at a position of its own.
//!
//! Events are only ever read back from the store, through a [`Reader`]. So there is no buffer for
//! each listener, a slow one delays nobody, and nothing is seen that a crash could take back.

mod cause;
mod intake;
mod reader;
mod secrets;
mod shape;

use std::cell::Cell;
use std::sync::Arc;

use pinch_proto::events::check_tag;
use pinch_proto::limits::EVENT_BYTES;
use pinch_value::Map;
use pinch_value::pack::{pack, unpack};

pub use self::cause::Cause;
pub use self::reader::{Page, Reader, Screen};
pub use self::secrets::{has_senders_secret, hide_pillar, hide_secrets, hide_senders_secret};
pub use self::shape::{Event, Source};
use crate::runtime::Runtime;
use crate::store::{Blobs, EventRow, Receipt, Store, Write};
pub use pinch_value::weight;

pub struct Events {
    runtime: Runtime,
    store: Store,
    blobs: Arc<dyn Blobs>,
    /// With a sequence number, this tells each of this master's events from any other.
    run: u64,
    sequence: Cell<u64>,
    unlogged: Cell<u64>,
}

impl Events {
    pub fn new(runtime: &Runtime, store: &Store, blobs: &Arc<dyn Blobs>) -> Self {
        let (runtime, store, blobs) = (runtime.clone(), store.clone(), blobs.clone());
        let run = runtime.random().u64(..);
        Self { runtime, store, blobs, run, sequence: 0.into(), unlogged: 0.into() }
    }

    /// How many of the master's own events were too large, or came while the store was in trouble.
    pub fn unlogged(&self) -> u64 {
        self.unlogged.get()
    }

    fn write(&self, tag: &str, data: Map, cause: Option<&Cause>) -> Result<Write, String> {
        self.store.check()?;
        check_tag(tag)?;
        let data = pack(&data.into()).map_err(|error| error.to_string())?;
        unpack(&data, EVENT_BYTES).map_err(|error| format!("the event is too large: {error}"))?;
        let (stamp, cause, data) = (self.runtime.unix_micros(), cause.map(Cause::pack), Some(data));
        let row = EventRow { tag: tag.into(), stamp, cause, data, ..EventRow::default() };
        self.sequence.update(|last| last + 1);
        Ok(Write::Events { sender: None, run: self.run, events: vec![(self.sequence.get(), row)] })
    }

    /// Logs an event of the master's own. The receipt says when it is durable.
    pub fn try_fire(&self, tag: &str, data: Map, cause: Option<&Cause>) -> Result<Receipt, String> {
        Ok(self.store.write([self.write(tag, data, cause)?]))
    }

    /// As [`Self::try_fire`], where nobody can be told of a failure: it is counted.
    pub fn fire(&self, tag: &str, data: Map, cause: Option<&Cause>) {
        if let Err(reason) = self.try_fire(tag, data, cause) {
            self.unlogged.update(|count| count + 1);
            log::debug!("the event {tag} is not logged: {reason}");
        }
    }

    /// As [`Self::try_fire`], for an event that is not worth a sync of its own.
    pub fn fire_later(&self, tag: &str, data: Map, cause: Option<&Cause>) -> Result<(), String> {
        self.write(tag, data, cause).map(|write| self.store.write_later(write))
    }
}
