//! Takes in agents' events, each once.
//!
//! An agent sends a batch again until it hears that the batch is stored. Each event has a sequence
//! number within a run of the agent's daemon, and the store keeps the last one of each run in the
//! transaction that stores the event.

use std::rc::Rc;

use pinch_proto::events::{Sent, check_agent_tag};
use pinch_proto::fleet::ToAgent;
use pinch_proto::limits::{BATCH_EVENTS, EVENT_BYTES};
use pinch_proto::{AgentId, Fault, decode};
use pinch_value::pack::pack;
use pinch_value::{Map, Value, map};

use crate::agents::Session;
use crate::daemon::Master;
use crate::limits::COMMIT_AGAIN;
use crate::store::{EventRow, Kind, Receipt, stamp};

type Numbered = (u64, EventRow);

fn row(agent: &AgentId, event: &Sent<'_>) -> Result<Numbered, String> {
    check_agent_tag(agent, event.tag)?;
    if event.data.len() > EVENT_BYTES {
        return Err(format!("its data is over {EVENT_BYTES} bytes"));
    }
    let row = EventRow {
        tag: event.tag.into(),
        stamp: stamp(),
        kind: Kind::Agent,
        agent: Some(agent.to_string()),
        jid: event.jid,
        cause: None,
        data: Some(event.data.into()),
    };
    Ok((event.sequence, row))
}

/// The event that comes before all others of a run.
fn start(agent: &AgentId) -> Numbered {
    let tag = format!("salt/minion/{agent}/start");
    let time = jiff::Timestamp::now().strftime("%a %b %e %H:%M:%S %Y");
    let data = super::shape::enveloped(
        agent.as_str(),
        &tag,
        format!("Minion {agent} started at {time}").into(),
    );
    (0, EventRow { tag, stamp: stamp(), data: pack(&data.into()).ok(), ..EventRow::default() })
}

fn store(master: &Master, agent: &AgentId, run: u64, events: Vec<Numbered>) -> Receipt {
    let size = |(_, row): &Numbered| size_of::<Numbered>() + row.data.as_ref().map_or(0, Vec::len);
    let (agent, bytes) = (agent.clone(), events.iter().map(size).sum());
    master
        .store
        .write(bytes, Box::new(move |database| database.put_agent_events(&agent, run, &events)))
}

/// Handles `ToMaster::Events`.
pub fn take_batch(
    master: &Rc<Master>,
    session: &Rc<Session>,
    run: u64,
    mut payload: &[u8],
) -> Result<(), Fault> {
    if session.has_unstored_events.replace(true) {
        return Err(Fault::Unexpected("events before the last ones were stored"));
    }
    let mut events = Vec::from_iter(payload.is_empty().then(|| start(&session.id)));
    let mut refusal = None;
    for _ in 0..BATCH_EVENTS {
        if payload.is_empty() {
            break;
        }
        let (event, rest) = decode(payload)?;
        payload = rest;
        match row(&session.id, &event) {
            Ok(event) => events.push(event),
            Err(reason) => refusal = Some(reason),
        }
    }
    if !payload.is_empty() {
        return Err(Fault::Unexpected("too many events at once"));
    }
    if let Some(reason) = refusal {
        log::warn!("an event from {} is dropped: {reason}", session.id);
    }
    let (held, session) = (master.clone(), session.clone());
    master.spawn(async move {
        // The agent keeps the batch, so it need not add to a backlog.
        while held.store.trouble().is_some() {
            smol::Timer::after(COMMIT_AGAIN).await;
            if !session.connection.is_open() {
                return;
            }
        }
        store(&held, &session.id, run, events).durable().await;
        session.has_unstored_events.set(false);
        session.send(&ToAgent::EventsStored);
    });
    Ok(())
}

/// Serves the request `event.send`, from a device whose daemon is not running. The event is a run
/// of its own, named by its `token`.
pub async fn take_one(master: &Master, agent: &AgentId, mut args: Map) -> Result<Value, String> {
    master.store.trouble().map_or(Ok(()), Err)?;
    let data = args.remove("data").unwrap_or_else(|| map! {}.into());
    let data = pack(&data).map_err(|error| error.to_string())?;
    let run = args.get("token").and_then(Value::as_int).ok_or("an event needs a token")? as u64;
    let event =
        Sent { sequence: 1, jid: None, tag: args.str("tag").unwrap_or_default(), data: &data };
    store(master, agent, run, vec![row(agent, &event)?]).next().await.map(|()| true.into())
}
