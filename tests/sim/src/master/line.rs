//! The gateway's end of one connection.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use pinch_link::Peer;
use pinch_master::gateway::{Inlet, Wire};
use pinch_master::runtime::Platform;
use pinch_proto::{Beat, Lane, Liveness, Message};

use super::clock::Clock;
use crate::scene::{Scene, Verdict};
use crate::wire::End;

const SILENT: &str = "silent";

/// What the gateway has asked of the connection.
pub struct Orders {
    clock: Rc<Clock>,
    queue: RefCell<Vec<(Lane, Message)>>,
    liveness: Cell<Liveness>,
    wants_ping: Cell<bool>,
    closing: Cell<Option<&'static str>>,
}

impl Orders {
    pub fn new(clock: &Rc<Clock>) -> Rc<Self> {
        let (liveness, (queue, wants_ping, closing)) =
            (Liveness::new(clock.now()).into(), Default::default());
        Rc::new(Self { clock: clock.clone(), queue, liveness, wants_ping, closing })
    }
}

impl Wire for Orders {
    fn send(&self, lane: Lane, message: Message) {
        if self.is_open() {
            self.queue.borrow_mut().push((lane, message));
        }
    }

    fn wake(&self) {}

    fn admit(&self) {}

    fn ping(&self) {
        self.wants_ping.set(true);
    }

    fn check(&self, quiet: Duration, patience: Duration) {
        let mut liveness = self.liveness.get();
        match liveness.check(self.clock.now(), quiet, patience) {
            Beat::Probe => self.ping(),
            Beat::Dead => self.close(SILENT),
            Beat::Wait(_) => {}
        }
        self.liveness.set(liveness);
    }

    fn close(&self, reason: &'static str) {
        self.closing.set(self.closing.get().or(Some(reason)));
    }

    fn is_open(&self) -> bool {
        self.closing.get().is_none()
    }

    fn went_silent(&self) -> bool {
        self.closing.get() == Some(SILENT)
    }

    fn last_heard(&self) -> Duration {
        self.liveness.get().last_heard()
    }
}

pub struct Line {
    pub end: End,
    pub orders: Rc<Orders>,
    pub inlet: Inlet,
}

impl Line {
    /// Hands the gateway what has arrived. No agent here may break the protocol.
    pub fn receive(&mut self, scene: &mut Scene) -> Verdict {
        let Self { end, orders, inlet } = self;
        let is_open = orders.is_open()
            && end.receive(scene, &mut |incoming, _| match orders.is_open() {
                true => inlet
                    .receive(incoming)
                    .map_err(|fault| format!("the master refuses its agent: {fault}")),
                false => Ok(()),
            })?;
        if !is_open {
            orders.close("the peer closed it");
        } else if end.last_heard() > orders.last_heard() {
            orders.liveness.set(Liveness::new(end.last_heard()));
        }
        Ok(())
    }

    /// Sends what waits, and gives the line back unless it has been closed.
    pub fn transmit(mut self, now: Duration) -> Verdict<Option<Self>> {
        if self.orders.wants_ping.take() {
            self.end.ping();
        }
        self.orders
            .queue
            .take()
            .into_iter()
            .try_for_each(|(lane, message)| self.end.send(lane, message))?;
        self.end.transmit(now, &mut self.inlet)?;
        let Some(reason) = self.orders.closing.get() else { return Ok(Some(self)) };
        self.inlet.end(&io::Error::other(reason));
        Ok(None)
    }
}
