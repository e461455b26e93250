//! The way to send to the master, while there is one.

use std::cell::RefCell;
use std::rc::Rc;

use pinch_link::Connection;
use pinch_proto::{Lane, Message};

/// Holds the connection from the master's welcome until it ends.
#[derive(Default)]
pub struct Uplink(RefCell<Option<Rc<Connection>>>);

impl Uplink {
    /// Gives the connection that there was before.
    pub fn replace(&self, connection: Option<Rc<Connection>>) -> Option<Rc<Connection>> {
        self.0.replace(connection)
    }

    pub fn connection(&self) -> Option<Rc<Connection>> {
        self.0.borrow().clone()
    }

    pub fn is_up(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// While the link is down the message is dropped: each sender says again what still matters.
    pub fn send(&self, lane: Lane, message: Message) {
        if let Some(connection) = &*self.0.borrow() {
            connection.send(lane, message);
        }
    }
}
