//! Takes in agents' events, each once.
//!
//! An agent sends a batch again until it hears that the batch is stored. Each event has a sequence
//! number within a run of the agent's daemon, and the store keeps the last one of each run in the
//! transaction that stores the event.

use pinch_proto::AgentId;
use pinch_proto::events::Sent;
use pinch_value::pack::pack;
use pinch_value::{Map, Value, map};

use super::{Events, shape};
use crate::limits::COMMIT_AGAIN;
use crate::store::{EventRow, Write};

impl Events {
    /// The event that comes before all others of a run.
    fn start_of(&self, agent: &AgentId) -> (u64, EventRow) {
        let (tag, stamp) = (format!("salt/minion/{agent}/start"), self.runtime.unix_micros());
        let time = jiff::Timestamp::from_microsecond(stamp).unwrap_or_default();
        let said = format!("Minion {agent} started at {}", time.strftime("%a %b %e %H:%M:%S %Y"));
        let data = pack(&shape::enveloped(agent.as_str(), &tag, said.into()).into()).ok();
        (0, EventRow { tag, stamp, data, ..EventRow::default() })
    }

    /// Stores a batch, or for `None` the start of a run, and says whether it is durable. The agent
    /// keeps the batch, so this waits out trouble only as long as the agent `is_waiting`.
    pub async fn take_batch(
        &self,
        agent: &AgentId,
        run: u64,
        events: Option<Vec<(u64, EventRow)>>,
        is_waiting: impl Fn() -> bool,
    ) -> bool {
        while self.store.check().is_err() && is_waiting() {
            self.runtime.sleep(COMMIT_AGAIN).await;
        }
        let events = events.unwrap_or_else(|| vec![self.start_of(agent)]);
        let write = Write::Events { sender: Some(agent.clone()), run, events };
        self.store.check().is_ok() && self.store.write([write]).durable().await.is_ok()
    }

    /// Serves the request `event.send`, from a device whose daemon is not running. The event is a
    /// run of its own, named by its `token`.
    pub async fn take_one(&self, agent: &AgentId, mut args: Map) -> Result<(), String> {
        self.store.check()?;
        let data = args.remove("data").unwrap_or_else(|| map! {}.into());
        let data = pack(&data).map_err(|error| error.to_string())?;
        let run = args.get("token").and_then(Value::as_int).ok_or("an event needs a token")? as u64;
        let event =
            Sent { sequence: 1, jid: None, tag: args.str("tag").unwrap_or_default(), data: &data };
        let events = vec![(1, EventRow::from_agent(agent, &event, self.runtime.unix_micros())?)];
        Ok(self
            .store
            .write([Write::Events { sender: Some(agent.clone()), run, events }])
            .next()
            .await?)
    }
}
