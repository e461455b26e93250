//! Finds out whether a new connection would be welcomed, and disturbs none that is open.

use std::io;

use pinch_link::{Connection, Peer, within};
use pinch_proto::fleet::ToAgent;
use pinch_proto::{Bulk, Fault, Incoming, StreamId, decode};

use super::dial::{DialError, Dialled, Dialler, Step};
use super::route::Route;
use crate::limits::DIAL_DEADLINE;

pub enum Unwelcome {
    NotDialled(DialError),
    /// The master will not have this device, and says why.
    Refused(String),
}

/// Dials as a visitor, and hangs up at the master's first word.
pub async fn probe(dialler: &Dialler, route: &Route) -> Result<(), Unwelcome> {
    let Dialled { socket, mut link, .. } =
        dialler.dial(route, None).await.map_err(Unwelcome::NotDialled)?;
    let connection = Connection::default();
    let mut listener = Listener { connection: &connection, answer: None };
    let ended = within(DIAL_DEADLINE, connection.drive(&*socket, &mut link, &mut listener)).await;
    listener.answer.unwrap_or_else(|| {
        let error = ended.unwrap_or(io::ErrorKind::TimedOut.into());
        Err(Unwelcome::NotDialled(DialError::Unreachable(Step::Handshake, error)))
    })
}

struct Listener<'a> {
    connection: &'a Connection,
    answer: Option<Result<(), Unwelcome>>,
}

impl Peer for Listener<'_> {
    fn receive(&mut self, incoming: Incoming<'_>) -> Result<(), Fault> {
        let unexpected = Fault::Unexpected("a message before its welcome");
        let Incoming::Message(bytes) = incoming else { return Err(unexpected) };
        self.answer = Some(match decode(bytes)?.0 {
            ToAgent::Welcome(_) => Ok(()),
            ToAgent::Wait => Err(Unwelcome::Refused("its key is not accepted yet".into())),
            ToAgent::Refuse { reason } => Err(Unwelcome::Refused(reason)),
            _ => return Err(unexpected),
        });
        self.connection.close("it was only a probe");
        Ok(())
    }
}

impl Bulk for Listener<'_> {
    fn fill(&mut self, _: &mut [u8]) -> Option<(StreamId, usize)> {
        None
    }
}
