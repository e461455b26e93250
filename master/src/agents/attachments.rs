//! The coordinator's ends of the streams that join shell sessions to their devices.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use pinch_link::Signal;
use pinch_proto::fleet::SessionKind;

use super::Agents;
use crate::limits::UNSENT_SESSION_BYTES;
use crate::messages::{ConnectionId, FromAttachment, ToAttachment, ToConnection};

/// Why an attachment has ended.
#[derive(Clone, Debug)]
pub enum Detached {
    /// The link has ended, so what was sent may not have arrived.
    Cut,
    /// The device has let go of it. Another may succeed.
    Released,
    /// The device says that the session cannot go on, in its own words.
    Refused(String),
}

#[derive(Default)]
struct State {
    /// The stream's credit bounds it.
    incoming: RefCell<Vec<u8>>,
    unsent: Cell<usize>,
    detached: RefCell<Option<Detached>>,
    arrived: Signal,
    has_room: Signal,
}

impl State {
    fn close(&self, why: Detached) {
        self.detached.borrow_mut().get_or_insert(why);
        self.arrived.raise();
    }
}

#[derive(Default)]
pub(super) struct Attachments {
    open: RefCell<BTreeMap<(ConnectionId, u64), Rc<State>>>,
    serial: Cell<u64>,
}

impl Attachments {
    /// It calls nothing, so a gateway may tell it this in the middle of its own work.
    pub fn take(&self, connection: ConnectionId, number: u64, news: FromAttachment) {
        let Some(state) = self.open.borrow().get(&(connection, number)).cloned() else { return };
        match news {
            FromAttachment::Bytes(bytes) => {
                state.incoming.borrow_mut().extend_from_slice(&bytes);
                state.arrived.raise();
            }
            FromAttachment::Sent(bytes) => {
                state.unsent.update(|unsent| unsent.saturating_sub(bytes));
                state.has_room.raise();
            }
            FromAttachment::Closed { refusal } => {
                state.close(refusal.map_or(Detached::Released, Detached::Refused));
            }
        }
    }

    pub fn cut(&self, connection: ConnectionId) {
        let open = self.open.borrow();
        let all = open.range((connection, 0)..=(connection, u64::MAX));
        all.for_each(|(_, state)| state.close(Detached::Cut));
    }
}

/// One task may send on it and one receive. Dropping it ends it, after what has been sent.
pub struct Attachment {
    agents: Rc<Agents>,
    key: (ConnectionId, u64),
    state: Rc<State>,
    given: Cell<u64>,
}

impl Agents {
    /// The connection must be present, and have declared `Capabilities::SHELL`.
    pub fn attach(
        self: &Rc<Self>,
        connection: ConnectionId,
        session: u64,
        kind: SessionKind,
        may_start: bool,
    ) -> Attachment {
        let Attachments { open, serial } = &self.attachments;
        let (key, state) = ((connection, serial.replace(serial.get() + 1)), Rc::<State>::default());
        open.borrow_mut().insert(key, state.clone());
        let attachment = Attachment { agents: self.clone(), key, state, given: Cell::new(0) };
        attachment.order(ToAttachment::Open { session, kind, may_start });
        attachment
    }
}

impl Attachment {
    fn order(&self, order: ToAttachment) {
        self.agents.gateways.tell(self.key.0, ToConnection::Attachment(self.key.1, order));
    }

    /// Waits afterwards while too much is unsent, and for ever if the attachment has ended then.
    pub async fn send(&self, bytes: Vec<u8>) {
        self.state.unsent.update(|unsent| unsent + bytes.len());
        self.order(ToAttachment::Bytes(bytes));
        while self.state.unsent.get() >= UNSENT_SESSION_BYTES {
            self.state.has_room.wait().await;
        }
    }

    /// Puts what has come in the place of `bytes`, which are thereby dealt with.
    pub async fn receive(&self, bytes: &mut Vec<u8>) -> Result<(), Detached> {
        self.order(ToAttachment::Taken(self.given.get()));
        bytes.clear();
        loop {
            std::mem::swap(bytes, &mut self.state.incoming.borrow_mut());
            if !bytes.is_empty() {
                self.given.update(|given| given + bytes.len() as u64);
                return Ok(());
            } else if let Some(why) = self.state.detached.borrow().clone() {
                return Err(why);
            }
            self.state.arrived.wait().await;
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.agents.attachments.open.borrow_mut().remove(&self.key);
        self.order(ToAttachment::Close);
    }
}
