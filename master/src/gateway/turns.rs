//! A stream's waits for its connection's [ration](super::ration).

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use pinch_link::Signal;
use pinch_proto::fleet::ToAgent;
use pinch_proto::{StreamId, Ticket};

use super::ration::Turn;
use super::{Gateway, Session};
use crate::limits::LONGEST_RATION_WAIT;
use crate::messages::{FromAgent, Wait};

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// This many bytes may move.
    Go(u64),
    /// Ask again when the ration changes, or at this time.
    Wait(Option<Duration>),
    /// It has waited at the cap for as long as it may.
    GiveUp,
}

pub(super) struct Turns {
    gateway: Rc<Gateway>,
    stream: StreamId,
    /// Set for a return, which stays in the device's outbox however long it waits.
    pub ticket: Cell<Option<Ticket>>,
    /// The rate at which bytes were booked, for when, and how many.
    booked: Cell<Option<(u64, Duration, u64)>>,
    told: Cell<Option<Wait>>,
    /// Since when it has been at the cap, as the time at which it gives up.
    give_up_at: Cell<Option<Duration>>,
    pub has_given_up: Cell<bool>,
}

impl Turns {
    pub fn new(gateway: &Rc<Gateway>, stream: StreamId) -> Self {
        let (ticket, booked, told, give_up_at, has_given_up) = Default::default();
        Self { gateway: gateway.clone(), stream, ticket, booked, told, give_up_at, has_given_up }
    }

    fn tell(&self, session: &Session, wait: Wait) {
        if self.told.replace(Some(wait)) != Some(wait) {
            self.gateway.tell(session, FromAgent::Waits(wait));
        }
    }

    /// Asks to move `wanted` bytes from `offset` on. Unless the transfer `is_stopped` without them,
    /// it may be about to end, and so does not count as waiting at the cap.
    pub fn step(&self, session: &Session, offset: u64, wanted: u64, is_stopped: bool) -> Step {
        let (ration, now) = (&session.ration, self.gateway.runtime.now());
        let turn = match self.booked.take().filter(|(rate, ..)| Some(*rate) == ration.rate()) {
            Some((_, time, bytes)) if time <= now => Turn::Now(bytes.min(wanted)),
            Some((_, time, bytes)) => Turn::At(time, bytes),
            None => ration.book(offset, wanted, session.wire.carried(), now),
        };
        match turn {
            Turn::Now(bytes) => {
                self.give_up_at.set(None);
                Step::Go(bytes)
            }
            Turn::At(time, bytes) => {
                self.booked.set(ration.rate().map(|rate| (rate, time, bytes)));
                if is_stopped {
                    self.tell(session, Wait::Rate);
                }
                Step::Wait(Some(time))
            }
            Turn::Capped if is_stopped => self.at_cap(session, now),
            Turn::Capped => Step::Wait(None),
        }
    }

    fn at_cap(&self, session: &Session, now: Duration) -> Step {
        let wait = self.gateway.config.data_cap_wait().min(LONGEST_RATION_WAIT);
        let end = self.give_up_at.get().unwrap_or_else(|| session.ration.give_up_at(now, wait));
        self.give_up_at.set(Some(end));
        if now < end {
            self.tell(session, Wait::Cap);
            Step::Wait(Some(end))
        } else if let Some(ticket) = self.ticket.get() {
            self.tell(session, Wait::Overdue(ticket));
            // An older agent would offer it again every few seconds, so its stream stays open.
            let Some(has_put_off) = &session.has_put_off else { return Step::Wait(None) };
            has_put_off.set(true);
            session.send(&ToAgent::PutOff { stream: self.stream });
            Step::GiveUp
        } else {
            self.has_given_up.set(true);
            Step::GiveUp
        }
    }

    /// Waits until the stream has `changed`, or at most `until` a time.
    pub async fn wait(&self, changed: &Signal, until: Option<Duration>) {
        let runtime = &self.gateway.runtime;
        match until {
            Some(time) => {
                _ = runtime.within(time.saturating_sub(runtime.now()), changed.wait()).await
            }
            None => changed.wait().await,
        }
    }
}
