//! Reads the events that an agent sends.

use pinch_proto::events::{NOTICE_TAG, Sent};
use pinch_proto::limits::{BATCH_EVENTS, EVENT_BYTES};
use pinch_proto::{AgentId, Fault, decode};
use pinch_value::pack::unpack;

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
    let (mut events, mut refusal, mut notices) = (Vec::new(), None, Vec::new());
    for _ in 0..BATCH_EVENTS {
        if payload.is_empty() {
            break;
        }
        let (event, rest) = decode::<Sent<'_>>(payload)?;
        payload = rest;
        notices.extend((event.tag == NOTICE_TAG).then_some(event.data));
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
    // One line for a batch, so that a device cannot flood the log.
    if let Some(first) = notices.first().and_then(|data| unpack(data, EVENT_BYTES).ok()) {
        let message = first.get("message").and_then(|it| it.as_str()).unwrap_or_default();
        log::warn!("{agent} reports: {message:.500} (1 of {} {NOTICE_TAG} events)", notices.len());
    }
    Ok(Some(events))
}
