//! A connection's streams: the buffers between its reader, which never waits, and the tasks that
//! wait for the disk.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use pinch_link::Signal;
use pinch_proto::fleet::ToAgent;
use pinch_proto::limits::{CREDIT_BYTES, REQUEST_STREAMS, RETURN_STREAMS};
use pinch_proto::{Fault, Status, StreamId};

use super::Session;
use crate::limits::{LEAST_STREAM_BUFFER_BYTES, READ_BYTES, STREAM_BUFFER_BYTES};
use crate::runtime::Runtime;

/// Reads a file at an offset. It may block.
pub(super) type ReadAt = Arc<dyn Fn(&mut [u8], u64) -> io::Result<usize> + Send + Sync>;

/// What all connections' streams share.
#[derive(Default)]
pub(super) struct Traffic {
    /// Each stream that moves data holds a clone.
    moving: Rc<()>,
    /// Blobs that a stream is writing.
    claimed: Rc<RefCell<HashSet<String>>>,
}

/// The sole right to write a blob.
pub(super) struct Claim(Rc<RefCell<HashSet<String>>>, String);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.borrow_mut().remove(&self.1);
    }
}

impl Traffic {
    /// Waits a moment for the stream of a connection that has just been cut to let go.
    pub(super) async fn claim(&self, name: &str, runtime: &Runtime) -> Option<Claim> {
        for _ in 0..200 {
            if self.claimed.borrow_mut().insert(name.into()) {
                return Some(Claim(self.claimed.clone(), name.into()));
            }
            runtime.sleep(std::time::Duration::from_millis(10)).await;
        }
        None
    }
}

pub(super) struct End {
    pub length: u64,
    pub checksum: u32,
    pub status: Status,
}

#[derive(Default)]
struct Buffers {
    incoming: RefCell<Vec<u8>>,
    /// Takes the place of `incoming` while that is being written out.
    spare: Cell<Vec<u8>>,
    /// How much more the agent may send.
    allowed: Cell<u64>,
    end: Cell<Option<End>>,
    outgoing: RefCell<(Vec<u8>, usize)>,
    /// The offset of the next byte to send, and how far the agent has room.
    sent: Cell<u64>,
    credit: Cell<u64>,
    closed: Cell<bool>,
    changed: Signal,
}

/// The reader's and writer's side. What comes for a stream that is closed has crossed with its
/// closing, and is dropped.
#[derive(Default)]
pub(super) struct Streams {
    open: BTreeMap<StreamId, Rc<Buffers>>,
    /// Streams whose tasks are still running, closed ones too.
    tasks: usize,
    last_filled: StreamId,
}

impl Streams {
    pub fn data(&self, stream: StreamId, bytes: &[u8]) -> Result<(), Fault> {
        let Some(buffers) = self.open.get(&stream) else { return Ok(()) };
        let left = buffers.allowed.get().checked_sub(bytes.len() as u64);
        buffers.allowed.set(left.ok_or(Fault::Unexpected("data past its credit"))?);
        buffers.incoming.borrow_mut().extend_from_slice(bytes);
        buffers.changed.raise();
        Ok(())
    }

    pub fn end(&self, stream: StreamId, end: End) {
        if let Some(buffers) = self.open.get(&stream) {
            buffers.end.set(Some(end));
            buffers.changed.raise();
        }
    }

    pub fn credit(&self, stream: StreamId, offset: u64) {
        if let Some(buffers) = self.open.get(&stream) {
            buffers.credit.set(offset);
        }
    }

    pub fn close(&mut self, stream: StreamId) {
        if let Some(buffers) = self.open.remove(&stream) {
            buffers.closed.set(true);
            buffers.changed.raise();
        }
    }

    pub fn close_all(&mut self) {
        while let Some(&stream) = self.open.keys().next() {
            self.close(stream);
        }
    }

    /// Streams take turns, a frame each.
    pub fn fill(&mut self, room: &mut [u8]) -> Option<(StreamId, usize)> {
        let next = self.last_filled.wrapping_add(1);
        let filled = self.open.range(next..).chain(self.open.range(..next)).find_map(
            |(stream, buffers)| {
                let (bytes, at) = &mut *buffers.outgoing.borrow_mut();
                let allowed = buffers.credit.get().saturating_sub(buffers.sent.get());
                let length = allowed.min(room.len().min(bytes.len() - *at) as u64) as usize;
                room[..length].copy_from_slice(&bytes[*at..*at + length]);
                *at += length;
                buffers.sent.set(buffers.sent.get() + length as u64);
                if length > 0 && *at == bytes.len() {
                    buffers.changed.raise();
                }
                (length > 0).then_some((*stream, length))
            },
        )?;
        self.last_filled = filled.0;
        Some(filled)
    }
}

/// A task's side of one stream. Dropping it closes the stream.
pub(super) struct Stream {
    pub id: StreamId,
    pub session: Rc<Session>,
    buffers: Rc<Buffers>,
}

pub(super) enum Arrival {
    Bytes(Vec<u8>),
    End(End),
    /// The agent gave up, or the connection has ended.
    Closed,
}

impl Session {
    pub(super) fn open_stream(self: &Rc<Self>, id: StreamId) -> Result<Stream, Fault> {
        let (mut streams, buffers) = (self.streams.borrow_mut(), Rc::<Buffers>::default());
        if streams.tasks >= RETURN_STREAMS + 2 * REQUEST_STREAMS || streams.open.contains_key(&id) {
            return Err(Fault::Unexpected("more streams than it may open"));
        }
        streams.tasks += 1;
        streams.open.insert(id, buffers.clone());
        Ok(Stream { id, session: self.clone(), buffers })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let mut streams = self.session.streams.borrow_mut();
        streams.tasks -= 1;
        if !self.buffers.closed.get() {
            streams.close(self.id);
        }
    }
}

/// One stream's share of the buffers, for as long as it moves data.
pub(super) struct Share(Rc<()>);

impl Share {
    pub fn of(traffic: &Traffic) -> Self {
        Self(traffic.moving.clone())
    }

    fn bytes(&self) -> u64 {
        let share = STREAM_BUFFER_BYTES / Rc::strong_count(&self.0) as u64;
        share.clamp(LEAST_STREAM_BUFFER_BYTES, CREDIT_BYTES)
    }
}

impl Stream {
    pub fn is_open(&self) -> bool {
        !self.buffers.closed.get()
    }

    /// Asks the agent to send from `offset` on.
    pub fn resume(&self, offset: u64) {
        self.session.send(&ToAgent::Resume { stream: self.id, offset });
    }

    /// Waits for what comes next. `taken` is the offset up to which bytes have been dealt with.
    pub async fn next(&self, taken: u64, share: &Share) -> Arrival {
        let buffers = &self.buffers;
        let (window, waiting) = (share.bytes(), buffers.incoming.borrow().len() as u64);
        if waiting + buffers.allowed.get() < window * 3 / 4 {
            buffers.allowed.set(window - waiting);
            self.session.send(&ToAgent::Credit { stream: self.id, offset: taken + window });
        }
        loop {
            if !buffers.incoming.borrow().is_empty() {
                return Arrival::Bytes(buffers.incoming.replace(buffers.spare.take()));
            } else if let Some(end) = buffers.end.take() {
                return Arrival::End(end);
            } else if buffers.closed.get() {
                return Arrival::Closed;
            }
            buffers.changed.wait().await;
        }
    }

    /// Gives back what `next` gave, to be filled again.
    pub fn recycle(&self, mut bytes: Vec<u8>, share: &Share) {
        bytes.clear();
        bytes.shrink_to(share.bytes() as usize);
        self.buffers.spare.set(bytes);
    }

    /// Sends a file from `offset` to its end, or until the stream is closed.
    pub async fn send_file(
        &self,
        file: ReadAt,
        mut offset: u64,
        share: &Share,
        runtime: &Runtime,
    ) -> io::Result<()> {
        let buffers = &self.buffers;
        buffers.sent.set(offset);
        let mut spare = Vec::new();
        while !buffers.closed.get() {
            // The next piece is read while the last is being sent.
            let file = file.clone();
            spare.resize(READ_BYTES.min(share.bytes() as usize / 2), 0);
            let piece = runtime.unblock(move || {
                let length = file(&mut spare, offset)?;
                spare.truncate(length);
                io::Result::Ok(spare)
            });
            let piece = piece.await?;
            while buffers.sent.get() < offset && !buffers.closed.get() {
                buffers.changed.wait().await;
            }
            if piece.is_empty() {
                break;
            }
            offset += piece.len() as u64;
            (spare, _) = buffers.outgoing.replace((piece, 0));
            self.session.wire.wake();
        }
        Ok(())
    }
}
