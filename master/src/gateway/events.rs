//! Reads the events that an agent sends.

use pinch_proto::events::Sent;
use pinch_proto::limits::BATCH_EVENTS;
use pinch_proto::{AgentId, Fault, decode};

use crate::store::EventRow;

/// Each event with its sequence number, less those that the agent may not send. `None` for the
/// empty batch that begins a run.
pub(super) fn batch(
    agent: &AgentId,
    mut payload: &[u8],
    stamp: i64,
) -> Result<Option<Vec<(u64, EventRow)>>, Fault> {
    if payload.is_empty() {
        return Ok(None);
    }
    let (mut events, mut refusal) = (Vec::new(), None);
    for _ in 0..BATCH_EVENTS {
        if payload.is_empty() {
            break;
        }
        let (event, rest) = decode::<Sent<'_>>(payload)?;
        payload = rest;
        match EventRow::from_agent(agent, &event, stamp) {
            Ok(row) => events.push((event.sequence, row)),
            Err(reason) => refusal = Some(reason),
        }
    }
    if !payload.is_empty() {
        return Err(Fault::Unexpected("too many events at once"));
    }
    if let Some(reason) = refusal {
        log::warn!("an event from {agent} is dropped: {reason}");
    }
    Ok(Some(events))
}
