//! A reaction that is recorded and has not ended, and the ways in which it ends.

use std::rc::Rc;

use pinch_render::reactor::Action;
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value};

use super::Reactor;
use crate::events::{Cause, Event};
use crate::limits::REASON_BYTES;
use crate::operations::Principal;
use crate::store::{Failure, ReactionRow, Write};

pub(super) struct Open {
    pub row: ReactionRow,
    /// Set if it is a replay, which acts as whoever asked for it.
    pub caller: Option<Rc<Principal>>,
}

fn unpack_map(packed: &[u8]) -> Option<Map> {
    unpack(packed, WHOLE_BYTES).ok().and_then(Value::into_map)
}

pub(super) fn pack_event(event: &Event) -> Option<Vec<u8>> {
    pack(&event.data.clone().into()).ok()
}

/// The event of a failed reaction. It has no cause, so a replay begins a chain of its own.
pub(super) fn unpack_event(row: &ReactionRow) -> Option<Event> {
    let data = unpack_map(row.event.as_ref()?)?;
    Some(Event {
        position: row.position,
        tag: row.event_tag.clone(),
        data,
        cause: None,
        source: Default::default(),
    })
}

pub(super) fn failure(state: &str, mut reason: String) -> Failure {
    reason.truncate(reason.floor_char_boundary(REASON_BYTES));
    Failure { state: state.into(), reason }
}

impl Open {
    /// It is kept packed, since thousands may be open.
    pub fn action(&self) -> Action {
        Action::from_map(unpack_map(&self.row.action).unwrap_or_default())
    }

    pub fn principal(&self) -> Principal {
        let cause = Some(Cause::unpack(&self.row.cause).unwrap_or_default());
        match &self.caller {
            Some(caller) => caller.caused_by(cause, true),
            None => Principal::reactor(cause),
        }
    }

    /// After a failed attempt: waits until the next is due, or says that there is none.
    pub async fn await_retry(&mut self, reactor: &Reactor) -> bool {
        let retry = self.action().retry;
        if self.row.attempt >= retry.attempts {
            return false;
        }
        self.row.attempt += 1;
        reactor
            .runtime
            .sleep(retry.interval + retry.splay.mul_f64(reactor.runtime.random().f64()))
            .await;
        true
    }

    /// If this write is lost, the next master finds out again how the reaction ended.
    pub fn succeed(&self, reactor: &Reactor) {
        reactor.store.write_later(Write::RemoveReaction(self.row.id));
    }

    /// Lists it as failed, with a copy of its event.
    pub async fn fail(self, reactor: &Reactor, state: &str, reason: String) {
        let mut row = self.row;
        if row.event.is_none() {
            let event = reactor.events.at(row.position).await.ok().flatten();
            row.event = event.as_ref().and_then(pack_event);
        }
        row.failure = Some(failure(state, reason));
        let _ = reactor.store.write([Write::PutReaction(row)]).durable().await;
    }
}
