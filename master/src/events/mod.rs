//! The event log: all that happens in the fleet, in order, each event at a position of its own.
//!
//! Events are only ever read back from the store, through a [`Reader`]. So there is no buffer for
//! each listener, a slow one delays nobody, and nothing is seen that a crash could take back.

mod cause;
mod intake;
mod reader;
mod runs;
mod shape;

use std::cell::Cell;

use pinch_proto::AgentId;
use pinch_proto::events::check_tag;
use pinch_proto::keys::PublicKey;
use pinch_proto::limits::EVENT_BYTES;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value, map};

pub use self::cause::{Cause, caused_by};
pub use self::intake::{take_batch, take_one};
pub use self::reader::{Page, Reader, Tags, event_at};
pub use self::runs::Run;
pub use self::shape::{Event, weight};
use crate::daemon::Master;
use crate::store::{EventRow, Receipt, stamp};

/// Events of the master's own that were not logged, because they were too large or the store was
/// in trouble.
#[derive(Default)]
pub struct Unlogged(pub Cell<u64>);

fn master_row(tag: &str, data: Map) -> Result<EventRow, String> {
    check_tag(tag)?;
    let data = pack(&data.into()).map_err(|error| error.to_string())?;
    unpack(&data, EVENT_BYTES).map_err(|error| format!("the event is too large: {error}"))?;
    let cause = Cause::current().map(|cause| cause.pack());
    Ok(EventRow { tag: tag.into(), stamp: stamp(), cause, data: Some(data), ..EventRow::default() })
}

impl Master {
    /// Logs an event of the master's own. The receipt says when it is durable.
    pub fn try_fire(&self, tag: &str, data: Map) -> Result<Receipt, String> {
        self.store.trouble().map_or(Ok(()), Err)?;
        let row = master_row(tag, data)?;
        let bytes = row.data.as_ref().map_or(0, Vec::len);
        Ok(self.store.write(bytes, Box::new(move |database| database.put_event(&row))))
    }

    /// As [`Self::try_fire`], where nobody can be told of a failure: it is counted.
    pub fn fire(&self, tag: &str, data: Map) {
        if let Err(reason) = self.try_fire(tag, data) {
            self.unlogged.0.update(|count| count + 1);
            log::debug!("the event {tag} is not logged: {reason}");
        }
    }

    /// `act` is `accept`, `pend`, `reject` or `denied`.
    pub fn fire_auth(&self, id: &AgentId, key: PublicKey, act: &str) {
        let result = matches!(act, "accept" | "pend");
        let data = map! { "result" => result, "act" => act, "id" => id.as_str(), "pub" => key.to_string() };
        self.fire("salt/auth", data);
    }

    pub fn fire_presence(&self, id: &AgentId, is_present: bool) {
        let listed = |is_it: bool| is_it.then(|| id.as_str()).into_iter().collect::<Value>();
        let data = map! { "new" => listed(is_present), "lost" => listed(!is_present) };
        self.fire("salt/presence/change", data);
    }
}
