//! The streams of one connection: their ids, their credit, and whose turn it is to send.
//!
//! The table holds no bytes and sends no message. Its user keeps to this contract:
//!
//! - One side [`open`](Streams::open)s a stream and names it in a message, and the other
//!   [`accept`](Streams::accept)s it. Each direction then runs, and is half-closed, by itself.
//! - A sender `start`s its [`Outflow`], `supply`s it and passes on the peer's `credit`. The link
//!   calls [`fill`](Streams::fill) when it has room. After `close`, `take_end` says when to tell
//!   the peer.
//! - A receiver sends the credit that its [`Inflow`] gives, and passes data through
//!   [`receive`](Streams::receive).
//! - Either side ends or resets a stream with [`remove`](Streams::remove). What the peer then still
//!   says of it has crossed with that, and is ignored.

mod flow;

pub use flow::{Inflow, Outflow};

use crate::{Fault, StreamId};

/// Set in the ids of streams that the master opens.
const MASTERS_BIT: StreamId = 1 << 31;

/// The ids that one opener uses, so that no two ever choose the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Series {
    /// The agent's, even.
    Returns,
    /// The agent's, odd.
    Requests,
    /// The master's. Only an agent that declares a capability for it may be sent one.
    Master,
}

impl Series {
    pub fn of(id: StreamId) -> Self {
        match (id & MASTERS_BIT, id % 2) {
            (0, 0) => Self::Returns,
            (0, _) => Self::Requests,
            _ => Self::Master,
        }
    }

    fn after(self, id: StreamId) -> StreamId {
        match self {
            Self::Returns => id.wrapping_add(2) & !MASTERS_BIT & !1,
            Self::Requests => id.wrapping_add(2) & !MASTERS_BIT | 1,
            Self::Master => id.wrapping_add(1) | MASTERS_BIT,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Priority {
    /// Takes turns with the rest, a frame each.
    #[default]
    Bulk,
    /// Also goes out of turn, while it has less than a frame to send. No two frames in a row go out
    /// of turn, so a flood on such a stream starves no other.
    Interactive,
}

#[derive(Debug)]
pub struct Stream<T> {
    id: StreamId,
    pub priority: Priority,
    pub outflow: Outflow,
    pub inflow: Inflow,
    /// Whatever tells the table's user where the bytes come from and go.
    pub owner: T,
}

impl<T> Stream<T> {
    pub fn id(&self) -> StreamId {
        self.id
    }
}

/// Fills all it can of the buffer with an owner's bytes from an offset, and says how many. Zero
/// passes the turn on.
pub type Source<'a, T> = dyn FnMut(&mut T, u64, &mut [u8]) -> usize + 'a;

pub struct Streams<T> {
    /// Oldest first. It is short enough to search, and takes no memory while it is empty.
    open: Vec<Stream<T>>,
    limit: usize,
    series: Series,
    last_opened: StreamId,
    /// Where the search for a sender starts: in turn, and out of turn.
    turn: usize,
    early_turn: usize,
    was_out_of_turn: bool,
}

impl<T> Streams<T> {
    /// A table that opens streams in `series`, and holds at most `limit` of both sides'.
    pub fn new(series: Series, limit: usize) -> Self {
        let (turn, early_turn, was_out_of_turn) = (0, 0, false);
        Self { open: Vec::new(), limit, series, last_opened: 0, turn, early_turn, was_out_of_turn }
    }

    pub fn is_full(&self) -> bool {
        self.open.len() >= self.limit
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Stream<T>> {
        self.open.iter()
    }

    pub fn iter_mut(&mut self) -> std::slice::IterMut<'_, Stream<T>> {
        self.open.iter_mut()
    }

    pub fn get(&mut self, id: StreamId) -> Option<&mut Stream<T>> {
        self.open.iter_mut().find(|stream| stream.id == id)
    }

    /// Opens a stream from this side, unless the table is full. Ids rise, so that what crosses with
    /// the end of one stream is not taken for part of the next.
    pub fn open(&mut self, owner: T) -> Option<&mut Stream<T>> {
        while !self.is_full() {
            self.last_opened = self.series.after(self.last_opened);
            if self.get(self.last_opened).is_none() {
                return Some(self.insert(self.last_opened, owner));
            }
        }
        None
    }

    /// Takes a stream that the peer has opened.
    pub fn accept(&mut self, id: StreamId, owner: T) -> Result<&mut Stream<T>, Fault> {
        if self.is_full() {
            return Err(Fault::Unexpected("more streams than it may open"));
        } else if self.get(id).is_some() {
            return Err(Fault::Unexpected("the id of a stream that is open"));
        }
        Ok(self.insert(id, owner))
    }

    fn insert(&mut self, id: StreamId, owner: T) -> &mut Stream<T> {
        let (at, (priority, outflow, inflow)) = (self.open.len(), Default::default());
        self.open.push(Stream { id, priority, outflow, inflow, owner });
        &mut self.open[at]
    }

    /// Forgets a stream, whether it has run to its end or either side has reset it.
    pub fn remove(&mut self, id: StreamId) -> Option<T> {
        let at = self.open.iter().position(|stream| stream.id == id)?;
        let stream = self.open.remove(at);
        self.turn -= usize::from(at < self.turn);
        self.early_turn -= usize::from(at < self.early_turn);
        if self.open.is_empty() {
            self.open = Vec::new();
        }
        Some(stream.owner)
    }

    /// Forgets them all, when the connection has ended.
    pub fn remove_all(&mut self) -> Vec<Stream<T>> {
        (self.turn, self.early_turn) = (0, 0);
        std::mem::take(&mut self.open)
    }

    /// Counts a data frame against its stream's credit, and says whose it is. `None` for a stream
    /// that has ended here.
    pub fn receive(&mut self, id: StreamId, bytes: usize) -> Result<Option<&mut T>, Fault> {
        let Some(stream) = self.get(id) else { return Ok(None) };
        stream.inflow.receive(bytes)?;
        Ok(Some(&mut stream.owner))
    }

    /// The peer has room for this stream up to `offset`.
    pub fn credit(&mut self, id: StreamId, offset: u64) {
        if let Some(stream) = self.get(id) {
            stream.outflow.credit(offset);
        }
    }

    /// Whether sending data has left a stream whose peer is to be told of its end.
    pub fn is_end_due(&self) -> bool {
        self.open.iter().any(|stream| stream.outflow.is_end_due())
    }

    /// Chooses the stream that sends next, and has `source` put its bytes in `room`.
    pub fn fill(
        &mut self,
        room: &mut [u8],
        source: &mut Source<'_, T>,
    ) -> Option<(StreamId, usize)> {
        let passes: &[bool] = if self.was_out_of_turn { &[false] } else { &[true, false] };
        for &out_of_turn in passes {
            let turn = if out_of_turn { &mut self.early_turn } else { &mut self.turn };
            for at in (*turn..self.open.len()).chain(0..*turn) {
                let Stream { id, priority, outflow, owner, .. } = &mut self.open[at];
                let is_brief =
                    *priority == Priority::Interactive && outflow.unsent() < room.len() as u64;
                let allowed = outflow.allowance(room.len());
                if allowed > 0
                    && (is_brief || !out_of_turn)
                    && let length @ 1.. = source(owner, outflow.sent(), &mut room[..allowed])
                {
                    outflow.advance(length);
                    (*turn, self.was_out_of_turn) = (at + 1, out_of_turn);
                    return Some((*id, length));
                }
            }
        }
        self.was_out_of_turn = false;
        None
    }
}

#[cfg(test)]
mod tests;
