//! What a session needs of the link beneath it.

use std::time::Duration;

use pinch_link::Connection;
use pinch_proto::{Lane, Message};

use crate::messages::Volume;

/// The daemon's is a [`Connection`], which says what each method does; the simulator has its own.
/// None of them waits, or calls back into the session.
pub trait Wire {
    fn send(&self, lane: Lane, message: Message);
    fn wake(&self);
    fn admit(&self);
    fn ping(&self);
    /// Probes the peer if it has been `quiet`, and closes if `patience` brings no answer.
    fn check(&self, quiet: Duration, patience: Duration);
    fn close(&self, reason: &'static str);
    fn is_open(&self) -> bool;
    fn went_silent(&self) -> bool;
    fn last_heard(&self) -> Duration;
    fn carried(&self) -> Volume {
        Volume::default()
    }
}

impl Wire for Connection {
    fn send(&self, lane: Lane, message: Message) {
        Connection::send(self, lane, message);
    }

    fn wake(&self) {
        Connection::wake(self);
    }

    fn admit(&self) {
        Connection::admit(self);
    }

    fn ping(&self) {
        Connection::ping(self);
    }

    fn check(&self, quiet: Duration, patience: Duration) {
        self.check_liveness(quiet, patience);
    }

    fn close(&self, reason: &'static str) {
        Connection::close(self, reason);
    }

    fn is_open(&self) -> bool {
        Connection::is_open(self)
    }

    fn went_silent(&self) -> bool {
        Connection::went_silent(self)
    }

    fn last_heard(&self) -> Duration {
        Connection::last_heard(self)
    }

    fn carried(&self) -> Volume {
        let (sent, received) = Connection::carried(self);
        Volume { sent, received }
    }
}
