//! What a working link carries: jobs and their returns, workers' requests, shell sessions and events.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use pinch_link::{Connection, Signal, now};
use pinch_proto::fleet::{ToAgent, Welcome};
use pinch_proto::{Bulk, Capabilities, Fault, StreamId};

use super::events::Events;
use super::intake::Intake;
use super::jobs::Jobs;
use super::relay::{Relay, is_request};
use super::shells::Shells;
use super::uplink::Uplink;

pub struct Traffic {
    uplink: Rc<Uplink>,
    intake: Intake,
    jobs: Rc<Jobs>,
    relay: Rc<RefCell<Relay>>,
    shells: Shells,
    events: Rc<Events>,
    /// Wakes the pump, which calls [`flush`](Self::flush).
    changed: Rc<Signal>,
    /// Raised when the master has been asked something, so that silence is noticed sooner.
    expecting: Signal,
    was_expecting: Cell<bool>,
    returns_go_first: Cell<bool>,
}

impl Traffic {
    pub fn new(
        uplink: Rc<Uplink>,
        intake: Intake,
        jobs: Rc<Jobs>,
        relay: Rc<RefCell<Relay>>,
        shells: Shells,
        events: Rc<Events>,
        changed: Rc<Signal>,
    ) -> Self {
        let (expecting, was_expecting, returns_go_first) = Default::default();
        Self {
            uplink,
            intake,
            jobs,
            relay,
            shells,
            events,
            changed,
            expecting,
            was_expecting,
            returns_go_first,
        }
    }

    pub fn link_up(&self, connection: Rc<Connection>, welcome: &Welcome) {
        connection.set_peer_capabilities(welcome.capabilities);
        self.uplink.replace(Some(connection));
        let mut jobs = self.jobs.edit();
        jobs.link_up(welcome.epoch);
        jobs.master_takes_briefs(welcome.capabilities.has(Capabilities::THRIFT));
    }

    pub fn link_down(&self) {
        if self.uplink.replace(None).is_some() {
            self.jobs.edit().link_down(now());
            self.relay.borrow_mut().link_down();
            self.shells.link_down();
            self.events.link_down();
        }
    }

    /// Takes a message that follows the welcome.
    pub fn receive(&self, message: ToAgent, payload: &[u8]) -> Result<(), Fault> {
        match message {
            _ if self.shells.take(&message)? => {}
            ToAgent::Start(start) => return self.intake.start(&start, payload),
            ToAgent::StartQueued(start) => {
                self.intake.start(&start, payload)?;
                self.jobs.edit().mark_queued(start.jid);
            }
            ToAgent::StartInWindow { start, queued, window } => {
                if !self.intake.put_off(&start, window)? {
                    let kind = if queued { ToAgent::StartQueued } else { ToAgent::Start };
                    return self.receive(kind(start), payload);
                }
            }
            ToAgent::EventsStored => self.events.stored(),
            ToAgent::Resume { stream, .. }
            | ToAgent::Credit { stream, .. }
            | ToAgent::Reply { stream, .. }
                if is_request(stream) =>
            {
                self.relay.borrow_mut().handle(stream, message, payload);
            }
            message => self.jobs.edit().handle(message, now())?,
        }
        self.changed.raise();
        Ok(())
    }

    pub fn data(&self, stream: StreamId, bytes: &[u8]) -> Result<(), Fault> {
        if self.shells.data(stream, bytes)? {
            return Ok(());
        }
        self.relay.borrow_mut().data(stream, bytes)
    }

    pub fn has_terminal(&self) -> bool {
        self.shells.has_terminal()
    }

    pub fn fill(&self, room: &mut [u8]) -> Option<(StreamId, usize)> {
        self.shells.fill(room, |room| self.fill_for_jobs(room))
    }

    /// Returns and uploads take turns.
    fn fill_for_jobs(&self, room: &mut [u8]) -> Option<(StreamId, usize)> {
        let (mut jobs, mut relay) = (self.jobs.edit_quietly(), self.relay.borrow_mut());
        self.returns_go_first.set(!self.returns_go_first.get());
        let filled = match self.returns_go_first.get() {
            true => jobs.fill(room).or_else(|| relay.fill(room)),
            false => relay.fill(room).or_else(|| jobs.fill(room)),
        };
        if jobs.wants_advance() || relay.wants_sending() {
            self.changed.raise();
        }
        filled
    }

    /// Sends the events and requests that wait.
    pub fn flush(&self) {
        self.events.forward();
        if let Some(connection) = self.uplink.connection() {
            self.relay.borrow_mut().send_waiting(&connection);
            connection.wake();
        }
        let is_expecting = self.is_expecting();
        if is_expecting & !self.was_expecting.replace(is_expecting) {
            self.expecting.raise();
        }
    }

    /// Whether the master owes this device an answer, or somebody waits on a shell session.
    pub fn is_expecting(&self) -> bool {
        self.relay.borrow().is_busy()
            || self.shells.is_busy()
            || self.events.awaits_master()
            || self.jobs.read().iter().any(|job| job.awaits_master())
    }

    /// Waits until the master comes to owe an answer, or until the time `until`.
    pub async fn until_expecting(&self, until: Option<Duration>) {
        self.expecting.wait_until(until).await;
    }
}
