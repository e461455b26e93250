//! A connection's streams: the buffers between its reader, which never waits, and the tasks that
//! wait for the disk. Credit and turns are the stream table's.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pinch_link::Signal;
use pinch_proto::fleet::ToAgent;
use pinch_proto::limits::{CREDIT_BYTES, REQUEST_STREAMS, RETURN_STREAMS};
use pinch_proto::streams::{self, Inflow, Series};
use pinch_proto::{Fault, Status, StreamId};

use super::turns::{Step, Turns};
use super::{Gateway, Session};
use crate::limits::{
    LEAST_STREAM_BUFFER_BYTES, LONGEST_RATION_WAIT, READ_BYTES, SMALL_TRANSFER_BYTES,
    STREAM_BUFFER_BYTES,
};
use crate::runtime::Runtime;

/// Reads a file at an offset. It may block.
pub(super) type ReadAt = Arc<dyn Fn(&mut [u8], u64) -> io::Result<usize> + Send + Sync>;

/// What the streams of all the master's connections share, whichever thread serves them.
#[derive(Clone, Default)]
pub(super) struct Traffic {
    /// Each stream that moves data holds a clone.
    moving: Arc<()>,
    /// Blobs that a stream is writing.
    claimed: Arc<Mutex<HashSet<String>>>,
}

/// The sole right to write a blob.
pub(super) struct Claim(Arc<Mutex<HashSet<String>>>, String);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.1);
    }
}

impl Traffic {
    /// Waits a moment for the stream of a connection that has just been cut to let go.
    pub(super) async fn claim(&self, name: &str, runtime: &Runtime) -> Option<Claim> {
        for _ in 0..200 {
            if self.claimed.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into()) {
                return Some(Claim(self.claimed.clone(), name.into()));
            }
            runtime.sleep(Duration::from_millis(10)).await;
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
    end: Cell<Option<End>>,
    /// A piece of a download, and the offset of its first byte.
    outgoing: RefCell<(Vec<u8>, u64)>,
    closed: Cell<bool>,
    changed: Signal,
}

impl Buffers {
    fn close(&self) {
        self.closed.set(true);
        self.changed.raise();
    }
}

/// Streams that an agent may have open, with those that it has given up and whose tasks still run.
const STREAMS: usize = RETURN_STREAMS + 2 * REQUEST_STREAMS;

/// The reader's and writer's side.
pub(super) struct Streams {
    table: streams::Streams<Rc<Buffers>>,
    /// Streams whose tasks are still running, closed ones too.
    tasks: usize,
}

impl Default for Streams {
    fn default() -> Self {
        Self { table: streams::Streams::new(Series::Master, STREAMS), tasks: 0 }
    }
}

impl Streams {
    pub fn data(&mut self, stream: StreamId, bytes: &[u8]) -> Result<(), Fault> {
        if let Some(buffers) = self.table.receive(stream, bytes.len())? {
            buffers.incoming.borrow_mut().extend_from_slice(bytes);
            buffers.changed.raise();
        }
        Ok(())
    }

    pub fn end(&mut self, stream: StreamId, end: End) {
        if let Some(stream) = self.table.get(stream) {
            stream.inflow.end();
            stream.owner.end.set(Some(end));
            stream.owner.changed.raise();
        }
    }

    pub fn credit(&mut self, stream: StreamId, offset: u64) {
        self.table.credit(stream, offset);
    }

    pub fn close(&mut self, stream: StreamId) {
        self.table.remove(stream).inspect(|buffers| buffers.close());
    }

    pub fn close_all(&mut self) {
        self.table.remove_all().iter().for_each(|stream| stream.owner.close());
    }

    /// Has each stream's task look again at what it waits for.
    pub fn wake_all(&self) {
        self.table.iter().for_each(|stream| stream.owner.changed.raise());
    }

    pub fn fill(&mut self, room: &mut [u8]) -> Option<(StreamId, usize)> {
        self.table.fill(room, &mut |buffers, offset, into| {
            let (piece, start) = &*buffers.outgoing.borrow();
            let rest = &piece[(offset - start) as usize..];
            into.copy_from_slice(&rest[..into.len()]);
            if into.len() == rest.len() {
                buffers.changed.raise();
            }
            into.len()
        })
    }
}

/// A task's side of one stream. Dropping it closes the stream.
pub(super) struct Stream {
    pub id: StreamId,
    pub session: Rc<Session>,
    pub turns: Turns,
    buffers: Rc<Buffers>,
}

pub(super) enum Arrival {
    Bytes(Vec<u8>),
    End(End),
    /// The agent gave up, the connection has ended, or it has waited at the device's cap in vain.
    Closed,
}

impl Session {
    pub(super) fn open_stream(
        self: &Rc<Self>,
        gateway: &Rc<Gateway>,
        id: StreamId,
    ) -> Result<Stream, Fault> {
        let (mut streams, buffers) = (self.streams.borrow_mut(), Rc::<Buffers>::default());
        if streams.tasks >= STREAMS {
            return Err(Fault::Unexpected("more streams than it may open"));
        }
        streams.table.accept(id, buffers.clone())?;
        streams.tasks += 1;
        Ok(Stream { id, session: self.clone(), turns: Turns::new(gateway, id), buffers })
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
pub(super) struct Share(Arc<()>);

impl Share {
    pub fn of(traffic: &Traffic) -> Self {
        Self(traffic.moving.clone())
    }

    fn bytes(&self) -> u64 {
        let share = STREAM_BUFFER_BYTES / Arc::strong_count(&self.0) as u64;
        share.clamp(LEAST_STREAM_BUFFER_BYTES, CREDIT_BYTES)
    }
}

impl Stream {
    pub fn is_open(&self) -> bool {
        !self.buffers.closed.get()
    }

    /// Works on its entry in the table. Once it is closed, its id may be another stream's.
    fn entry<R>(&self, work: impl FnOnce(&mut streams::Stream<Rc<Buffers>>) -> R) -> Option<R> {
        self.session.streams.borrow_mut().table.get(self.id).filter(|_| self.is_open()).map(work)
    }

    /// Asks the agent to send from `offset` on.
    pub fn resume(&self, offset: u64) {
        self.entry(|stream| stream.inflow = Inflow::at(offset));
        self.session.send(&ToAgent::Resume { stream: self.id, offset });
    }

    /// Waits for what comes next. `taken` is the offset up to which bytes have been dealt with.
    pub async fn next(&self, taken: u64, share: &Share) -> Arrival {
        let buffers = &self.buffers;
        loop {
            let step = self.give_credit(taken, share);
            if !buffers.incoming.borrow().is_empty() {
                return Arrival::Bytes(buffers.incoming.replace(buffers.spare.take()));
            } else if let Some(end) = buffers.end.take() {
                return Arrival::End(end);
            } else if buffers.closed.get() {
                return Arrival::Closed;
            }
            let Step::Wait(until) = step else { return Arrival::Closed };
            self.turns.wait(&buffers.changed, until).await;
        }
    }

    /// Gives as much as the device's budget allows now. To keep the messages few, it gives none
    /// until a quarter of the window is used.
    fn give_credit(&self, taken: u64, share: &Share) -> Step {
        let session = &self.session;
        let window = session.ration.window(share.bytes(), session.wire.carried());
        while let Some(inflow) = self.entry(|it| it.inflow).filter(|it| !it.has_ended())
            && let granted = inflow.granted()
            && let wanted = (taken + window).saturating_sub(granted)
            && wanted > window / 4
        {
            let is_stopped = taken == granted;
            let offset = match self.turns.step(session, granted, wanted, is_stopped) {
                Step::Go(bytes) => granted + bytes,
                other => return other,
            };
            self.entry(|it| it.inflow.grant(offset));
            session.send(&ToAgent::Credit { stream: self.id, offset });
        }
        Step::Wait(None)
    }

    /// Waits until the device's budget lets some of the `wanted` bytes after `offset` go, and says
    /// how many. `None` if the stream has closed, or has waited at the cap in vain.
    async fn turn(&self, offset: u64, wanted: u64) -> Option<u64> {
        while self.is_open() {
            match self.turns.step(&self.session, offset, wanted, true) {
                Step::Go(bytes) => return Some(bytes),
                Step::Wait(until) => self.turns.wait(&self.buffers.changed, until).await,
                Step::GiveUp => break,
            }
        }
        None
    }

    /// Whether an answer of this size, which goes in one piece, must [`pay`](Self::pay) first.
    pub fn must_pay(&self, bytes: u64) -> bool {
        let Session { ration, wire, .. } = &*self.session;
        let is_short = ration.left(wire.carried()).is_some_and(|left| left == 0);
        bytes > SMALL_TRANSFER_BYTES && (is_short || ration.rate().is_some())
    }

    /// Waits for as long as these bytes would take as a download. False if they may not go.
    pub async fn pay(&self, mut bytes: u64, runtime: &Runtime) -> bool {
        let paying = async {
            while bytes > 0 {
                bytes -= self.turn(SMALL_TRANSFER_BYTES, bytes).await?;
            }
            Some(())
        };
        let longest = LONGEST_RATION_WAIT + Duration::from_secs(1);
        runtime.within(longest, paying).await != Some(None)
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
        self.entry(|stream| stream.outflow.start(offset));
        // At the cap, a file that cannot come whole would cost its head again at each try.
        let is_spared = self.session.ration.left(self.session.wire.carried()).is_none() || {
            let file = file.clone();
            runtime.unblock(move || file(&mut [0], SMALL_TRANSFER_BYTES)).await? == 0
        };
        let least = if is_spared { 0 } else { SMALL_TRANSFER_BYTES };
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
            while self.entry(|stream| stream.outflow.unsent() > 0) == Some(true) {
                buffers.changed.wait().await;
            }
            if piece.is_empty() {
                break;
            }
            let end = offset + piece.len() as u64;
            (spare, _) = buffers.outgoing.replace((piece, offset));
            while offset < end {
                offset += self
                    .turn(offset.max(least), end - offset)
                    .await
                    .ok_or(io::ErrorKind::Interrupted)?;
                self.entry(|stream| stream.outflow.supply(offset));
                self.session.wire.wake();
            }
        }
        Ok(())
    }
}
