//! One link on one transport.
//!
//! Reading and writing never wait for each other, and a connection yields after each buffer's
//! worth, so neither a stalled peer nor a busy one holds up the rest. All connections of a thread
//! share its two fixed buffers.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::task::{Context, Poll};
use std::time::Duration;

use pinch_proto::limits::FRAME_BYTES;
use pinch_proto::{
    Beat, Bulk, Capabilities, Fault, Frame, Incoming, Lane, Link, Liveness, Message,
};

use crate::transport::{closed, unless_blocked};
use crate::{Signal, Transport, now};

/// Eight frames a system call keeps its cost small beside the cipher's.
const WIRE_BYTES: usize = 8 * (FRAME_BYTES + 2);

const SILENT: &str = "the peer has gone silent";

struct Buffers {
    plain: Box<Frame>,
    /// Fresh from the kernel, so its pages cost no memory until a large transfer reaches them.
    wire: Box<[u8]>,
}

thread_local! {
    static BUFFERS: RefCell<Buffers> =
        RefCell::new(Buffers { plain: Box::new([0; _]), wire: vec![0; WIRE_BYTES].into() });
}

/// What stands behind a connection. Neither method may wait.
pub trait Peer: Bulk {
    fn receive(&mut self, incoming: Incoming<'_>) -> Result<(), Fault>;

    /// False while the peer's input should stay in the socket.
    fn has_room(&self) -> bool {
        true
    }
}

/// The handle through which other tasks send on a connection, watch it and close it.
pub struct Connection {
    /// Messages wait here, and not in the link, so that a [`Peer`] can send while it is called.
    queue: RefCell<VecDeque<(Lane, Message)>>,
    backlog: Cell<usize>,
    /// Bytes that have been read from the transport, and written to it.
    carried: Cell<(u64, u64)>,
    liveness: Cell<Liveness>,
    wants_ping: Cell<bool>,
    admitted: Cell<bool>,
    peer_capabilities: Cell<Capabilities>,
    closing: Cell<Option<&'static str>>,
    work: Signal,
    drained: Signal,
}

impl Default for Connection {
    fn default() -> Self {
        Self {
            queue: RefCell::default(),
            backlog: Cell::new(0),
            carried: Cell::default(),
            liveness: Cell::new(Liveness::new(now())),
            wants_ping: Cell::new(false),
            admitted: Cell::new(false),
            peer_capabilities: Cell::default(),
            closing: Cell::new(None),
            work: Signal::default(),
            drained: Signal::default(),
        }
    }
}

impl Connection {
    /// Keeps what the peer's `Hello` or `Welcome` declares. Until then it has declared nothing.
    pub fn set_peer_capabilities(&self, declared: Capabilities) {
        self.peer_capabilities.set(declared);
    }

    /// Ask this before sending a kind that is newer than the first release, and fall back or refuse.
    pub fn peer_has(&self, needed: Capabilities) -> bool {
        self.peer_capabilities.get().has(needed)
    }

    /// A message that the peer has not declared is left out, since it would end the connection. A
    /// peer that lets too much pile up loses its connection.
    pub fn send(&self, lane: Lane, message: Message) {
        if !self.peer_has(message.needs()) {
            log::error!("a message is not sent: the peer lacks capability {}", message.needs());
        } else if self.is_open() {
            self.queue.borrow_mut().push_back((lane, message));
            self.wake();
        }
    }

    /// Waits until all that was sent has been handed to the socket. One task at a time may wait.
    pub async fn flushed(&self) {
        while self.is_open() && (self.backlog.get() > 0 || !self.queue.borrow().is_empty()) {
            self.drained.wait().await;
        }
    }

    /// Says that the [`Peer`] has bulk data, or room again.
    pub fn wake(&self) {
        self.work.raise();
    }

    /// Lets the peer send more than pings.
    pub fn admit(&self) {
        self.admitted.set(true);
    }

    /// Closes after one last try at sending what waits.
    pub fn close(&self, reason: &'static str) {
        self.closing.set(self.closing.get().or(Some(reason)));
        self.wake();
        self.drained.raise();
    }

    pub fn is_open(&self) -> bool {
        self.closing.get().is_none()
    }

    /// Whether it was closed for want of an answer.
    pub fn went_silent(&self) -> bool {
        self.closing.get() == Some(SILENT)
    }

    pub fn last_heard(&self) -> Duration {
        self.liveness.get().last_heard()
    }

    /// The bytes of all frames that have come, and of all that have gone.
    pub fn carried(&self) -> (u64, u64) {
        self.carried.get()
    }

    pub fn ping(&self) {
        self.wants_ping.set(true);
        self.wake();
    }

    /// Probes the peer if it has been `quiet`, and closes if `patience` brings no answer. Returns
    /// when to call again, or `None` once it has closed.
    pub fn check_liveness(&self, quiet: Duration, patience: Duration) -> Option<Duration> {
        let mut liveness = self.liveness.get();
        loop {
            match liveness.check(now(), quiet, patience) {
                Beat::Probe => self.ping(),
                Beat::Wait(until) => {
                    self.liveness.set(liveness);
                    return Some(until);
                }
                Beat::Dead => {
                    self.close(SILENT);
                    return None;
                }
            }
        }
    }

    /// Moves frames both ways until the connection ends, and says why it did.
    pub async fn drive(
        &self,
        socket: &dyn Transport,
        link: &mut Link,
        peer: &mut dyn Peer,
    ) -> io::Error {
        let mut pump = Pump { connection: self, link, peer, unsent: Vec::new(), readable: true };
        let reason = poll_fn(|context| {
            BUFFERS.with_borrow_mut(|buffers| match pump.turn(socket, buffers, context) {
                Ok(()) => Poll::Pending,
                Err(reason) => Poll::Ready(reason),
            })
        })
        .await;
        self.close("the connection has ended");
        self.queue.take();
        reason
    }
}

struct Pump<'a> {
    connection: &'a Connection,
    link: &'a mut Link,
    peer: &'a mut dyn Peer,
    /// Frames that the socket would not take.
    unsent: Vec<u8>,
    /// Whether the socket may have input that the reactor will not announce again.
    readable: bool,
}

impl Pump<'_> {
    fn turn(
        &mut self,
        socket: &dyn Transport,
        buffers: &mut Buffers,
        context: &mut Context<'_>,
    ) -> io::Result<()> {
        let mut busy = false;
        if self.connection.is_open() && self.peer.has_room() {
            if self.readable || socket.poll_readable(context)?.is_ready() {
                self.readable = self.read(socket, buffers)?;
                self.readable = self.readable || socket.poll_readable(context)?.is_ready();
            }
            busy = self.readable;
        }
        // Whatever was raised up to here is dealt with by this write.
        let _ = self.connection.work.poll(context);
        busy |= self.write(socket, buffers)?;
        // If this is pending, the transport wakes the task to go on with it.
        let _ = socket.poll_flush(context)?;
        if !self.unsent.is_empty() {
            busy =
                socket.poll_writable(context)?.is_ready() || self.readable && self.peer.has_room();
        }
        if let Some(reason) = self.connection.closing.get() {
            return Err(io::Error::new(ErrorKind::ConnectionAborted, reason));
        }
        if self.connection.work.poll(context).is_ready() || busy {
            context.waker().wake_by_ref();
        }
        Ok(())
    }

    /// Returns whether more may be waiting.
    fn read(&mut self, socket: &dyn Transport, buffers: &mut Buffers) -> io::Result<bool> {
        let length = match unless_blocked(socket.read(&mut buffers.wire))? {
            Some(0) => return Err(closed()),
            Some(length) => length,
            None => return Ok(false),
        };
        let now = now();
        self.connection.liveness.set(Liveness::new(now));
        self.connection.carried.update(|(read, written)| (read + length as u64, written));
        if self.connection.admitted.get() {
            self.link.admit(true);
        }
        let mut wire = &buffers.wire[..length];
        while self.connection.is_open()
            && let Some(incoming) = self.link.receive(now, &mut wire, &mut buffers.plain)?
        {
            self.peer.receive(incoming)?;
        }
        Ok(length == WIRE_BYTES)
    }

    /// Returns whether more may be waiting.
    fn write(&mut self, socket: &dyn Transport, buffers: &mut Buffers) -> io::Result<bool> {
        self.take_queue()?;
        if !self.unsent.is_empty() {
            let sent = send(socket, &self.unsent)?;
            self.unsent.drain(..sent);
            self.unsent.shrink_to_fit();
        }
        let (now, mut length, mut more) = (now(), 0, self.unsent.is_empty());
        while more && length + FRAME_BYTES + 2 <= WIRE_BYTES {
            let room = &mut buffers.wire[length..];
            let frame = self.link.transmit(now, self.peer, &mut buffers.plain, room)?;
            length += frame;
            more = self.take_queue()? || frame > 0;
        }
        if length > 0 {
            self.connection.carried.update(|(read, written)| (read, written + length as u64));
            let sent = send(socket, &buffers.wire[..length])?;
            self.unsent.extend_from_slice(&buffers.wire[sent..length]);
        }
        self.connection.backlog.set(self.link.backlog() + self.unsent.len());
        if self.connection.backlog.get() == 0 {
            self.connection.drained.raise();
        }
        Ok(more)
    }

    /// Returns whether there was anything to take.
    fn take_queue(&mut self) -> Result<bool, Fault> {
        if self.connection.wants_ping.take() {
            self.link.ping();
        }
        let mut queue = self.connection.queue.borrow_mut();
        let any = !queue.is_empty();
        queue.drain(..).try_for_each(|(lane, message)| self.link.send(lane, message))?;
        queue.shrink_to(4);
        Ok(any)
    }
}

fn send(socket: &dyn Transport, bytes: &[u8]) -> io::Result<usize> {
    unless_blocked(socket.write(bytes)).map(Option::unwrap_or_default)
}
