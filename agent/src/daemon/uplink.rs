//! The way to send to the master, while there is one.

use std::cell::RefCell;
use std::rc::Rc;

use pinch_link::Connection;
use pinch_proto::{Lane, Message};
use pinch_value::{Map, map};

/// The request that gives [`Uplink::state`].
pub const LINK_STATE: &str = "link.state";

/// Holds the connection from the master's welcome until it ends.
#[derive(Default)]
pub struct Uplink {
    connection: RefCell<Option<Rc<Connection>>>,
    /// What last became of the link, or of a try at one.
    news: RefCell<String>,
}

impl Uplink {
    /// Gives the connection that there was before.
    pub fn replace(&self, connection: Option<Rc<Connection>>) -> Option<Rc<Connection>> {
        self.connection.replace(connection)
    }

    pub fn connection(&self) -> Option<Rc<Connection>> {
        self.connection.borrow().clone()
    }

    pub fn is_up(&self) -> bool {
        self.connection.borrow().is_some()
    }

    pub fn note(&self, news: String) {
        self.news.replace(news);
    }

    pub fn state(&self) -> Map {
        let news = self.news.borrow();
        let news = if news.is_empty() { "still at its first try" } else { &news };
        map! { "connected" => self.is_up(), "news" => news }
    }

    /// While the link is down the message is dropped: each sender says again what still matters.
    pub fn send(&self, lane: Lane, message: Message) {
        if let Some(connection) = &*self.connection.borrow() {
            connection.send(lane, message);
        }
    }
}
