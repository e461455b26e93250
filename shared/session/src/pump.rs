//! Moves bytes between an endpoint, its attachment and its own descriptors, in one `poll` loop.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use pinch_proto::Fault;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, read, write};
use rustix::net::{SendFlags, Shutdown, send, shutdown};

use crate::Endpoint;
use crate::limits::{PIECE_BYTES, WINDOW_BYTES};
use crate::record::{Channel, Record};

#[derive(Debug, PartialEq)]
pub enum Event {
    /// Something has come from the peer.
    Heard,
    /// One of those that [`Endpoint::receive`] hands on.
    Record(Record),
    /// The attachment has ended, by itself or for a fault in what it brought.
    Detached(Option<Fault>),
    /// A sink takes no more. What comes for it from now on is dropped.
    SinkBroken(Errno),
    /// The caller's own descriptor with this index can be read.
    Ready(usize),
}

/// Lets a Unix socket that carries an attachment hold a window, or as much as the system allows.
/// The usual size has no room for two pieces, so its two processes would wake each other for each.
pub fn widen(socket: &impl AsFd) {
    let _ = rustix::net::sockopt::set_socket_send_buffer_size(socket, WINDOW_BYTES);
}

/// A source is read until its end, and dropped. A sink must not block; it is shut for writing and
/// dropped after its last byte. While a channel has no sink, what comes for it waits.
pub struct Pump {
    pub endpoint: Endpoint,
    pub sources: [Option<OwnedFd>; 2],
    pub sinks: [Option<OwnedFd>; 2],
    /// The sources must not block, and the first time that one has nothing is taken for its end.
    pub is_draining: bool,
    is_broken: [bool; 2],
    attachment: Option<UnixStream>,
    /// Records for the attachment, and how much of them it has taken.
    unsent: Vec<u8>,
    sent: usize,
    /// Fresh from the kernel, so its pages cost no memory until a large read reaches them.
    piece: Vec<u8>,
}

impl Pump {
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            sources: [None, None],
            sinks: [None, None],
            is_draining: false,
            is_broken: [false; 2],
            attachment: None,
            unsent: Vec::new(),
            sent: 0,
            piece: vec![0; PIECE_BYTES],
        }
    }

    /// Takes the place of any attachment that there is.
    pub fn attach(&mut self, socket: UnixStream) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        widen(&socket);
        self.detach();
        self.attachment = Some(socket);
        Ok(())
    }

    fn detach(&mut self) {
        self.endpoint.detach();
        self.unsent.clear();
        (self.attachment, self.sent) = (None, 0);
    }

    pub fn is_attached(&self) -> bool {
        self.attachment.is_some()
    }

    /// Sends what it can, waits up to `patience` for anything to do, and does it. `own` are up to
    /// three more descriptors to wait for. What happened is added to `events`.
    pub fn turn(
        &mut self,
        own: &[Option<BorrowedFd<'_>>],
        patience: Option<Duration>,
        events: &mut Vec<Event>,
    ) -> io::Result<()> {
        self.send();
        let ready = self.wait(own, patience)?;
        if ready[0] {
            self.receive(events);
        }
        for (at, channel) in Channel::BOTH.into_iter().enumerate() {
            if ready[1 + at] || self.is_draining {
                self.fill(channel);
            }
            self.deliver(channel, events);
        }
        events.extend((0..own.len()).filter(|at| ready[5 + at]).map(Event::Ready));
        Ok(())
    }

    /// Which are ready: the attachment, the sources, the sinks, and the caller's own.
    fn wait(
        &self,
        own: &[Option<BorrowedFd<'_>>],
        mut patience: Option<Duration>,
    ) -> io::Result<[bool; 8]> {
        let (mut wanted, mut ready) = ([None; 8], [false; 8]);
        let both =
            PollFlags::IN | if self.unsent.is_empty() { PollFlags::IN } else { PollFlags::OUT };
        wanted[0] = self.attachment.as_ref().map(|socket| (socket.as_fd(), both));
        for (at, channel) in Channel::BOTH.into_iter().enumerate() {
            let source = self.sources[at].as_ref().filter(|_| self.endpoint.room(channel) > 0);
            let sink =
                self.sinks[at].as_ref().filter(|_| !self.endpoint.waiting(channel).is_empty());
            wanted[1 + at] = source.map(|source| (source.as_fd(), PollFlags::IN));
            wanted[3 + at] = sink.map(|sink| (sink.as_fd(), PollFlags::OUT));
            let is_due_to_close = self.sinks[at].is_some() && self.endpoint.is_drained(channel);
            if is_due_to_close || self.is_draining && source.is_some() {
                patience = Some(Duration::ZERO);
            }
        }
        for (wanted, own) in wanted[5..].iter_mut().zip(own) {
            *wanted = own.map(|own| (own, PollFlags::IN));
        }
        let mut polled = Vec::with_capacity(wanted.len());
        for (fd, flags) in wanted.iter().flatten() {
            polled.push(PollFd::from_borrowed_fd(*fd, *flags));
        }
        // Old kernels take only a time that fits 32 bits.
        let patience = patience.map(|time| time.min(Duration::from_secs(86_400)));
        match poll(&mut polled, patience.and_then(|it| Timespec::try_from(it).ok()).as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut polled = polled.iter();
        for (ready, wanted) in ready.iter_mut().zip(wanted) {
            *ready = wanted.and_then(|_| polled.next()).is_some_and(|it| !it.revents().is_empty());
        }
        Ok(ready)
    }

    /// A failure shows at the next read, after all that the peer had sent.
    fn send(&mut self) {
        let Some(socket) = &self.attachment else { return };
        loop {
            if self.sent == self.unsent.len() {
                self.unsent.clear();
                self.sent = 0;
                self.endpoint.transmit(&mut self.unsent, PIECE_BYTES);
            }
            if self.unsent.is_empty() {
                return;
            }
            let Ok(length) = send(socket, &self.unsent[self.sent..], SendFlags::NOSIGNAL) else {
                return;
            };
            self.sent += length;
        }
    }

    fn receive(&mut self, events: &mut Vec<Event>) {
        let Some(socket) = &self.attachment else { return };
        let fault = match read(socket, &mut self.piece[..]) {
            Err(Errno::AGAIN | Errno::INTR) => return,
            Ok(0) | Err(_) => None,
            Ok(length) => {
                events.push(Event::Heard);
                let heed = &mut |record| events.push(Event::Record(record));
                let Err(fault) = self.endpoint.receive(&self.piece[..length], heed) else { return };
                Some(fault)
            }
        };
        self.detach();
        events.push(Event::Detached(fault));
    }

    fn fill(&mut self, channel: Channel) {
        let room = self.endpoint.room(channel).min(PIECE_BYTES);
        let Some(source) = self.sources[channel as usize].as_ref().filter(|_| room > 0) else {
            return;
        };
        match read(source, &mut self.piece[..room]) {
            Ok(length @ 1..) => _ = self.endpoint.write(channel, &self.piece[..length]),
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) if !self.is_draining => {}
            // A terminal that nothing has open any more ends with EIO.
            Ok(0) | Err(_) => {
                self.sources[channel as usize] = None;
                self.endpoint.close(channel);
            }
        }
    }

    fn deliver(&mut self, channel: Channel, events: &mut Vec<Event>) {
        let at = channel as usize;
        while let bytes @ [_, ..] = self.endpoint.waiting(channel) {
            match self.sinks[at].as_ref().map(|sink| write(sink, bytes)) {
                None if self.is_broken[at] => self.endpoint.take(channel, bytes.len()),
                None | Some(Ok(0) | Err(Errno::AGAIN | Errno::INTR)) => return,
                Some(Ok(length)) => self.endpoint.take(channel, length),
                Some(Err(error)) => {
                    self.drop_sink(channel);
                    events.push(Event::SinkBroken(error));
                }
            }
        }
        if let Some(sink) = self.sinks[at].take_if(|_| self.endpoint.is_drained(channel)) {
            // It may be a socket, whose other direction goes on.
            let _ = shutdown(sink, Shutdown::Write);
        }
    }

    /// What comes for this channel is dropped from now on.
    pub fn drop_sink(&mut self, channel: Channel) {
        (self.sinks[channel as usize], self.is_broken[channel as usize]) = (None, true);
    }
}
