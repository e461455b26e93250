//! The same framing over Unix sockets that only their owner can open.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use pinch_proto::limits::{ANSWER_BYTES, FRAME_BYTES};
use pinch_proto::{Bulk, Fault, Frame, Incoming, Lane, Link, Message, NoBulk, StreamId, decode};
use rustix::buffer::spare_capacity;
use rustix::net::SendFlags;
use serde::de::DeserializeOwned;

/// `sun_path`, less its final zero.
const ADDRESS_BYTES: usize = 107;
const READ_BYTES: usize = 128 * 1024;

/// Runs `open` on a socket's path, or on a shorter name for it if that is too long an address.
fn at<T>(folder: &Path, name: &str, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = folder.join(name);
    if path.as_os_str().len() <= ADDRESS_BYTES {
        return open(&path);
    }
    let folder = File::open(folder)?;
    open(Path::new(&format!("/proc/self/fd/{}/{name}", folder.as_raw_fd())))
}

/// Replaces any socket that an earlier daemon left: the caller holds the folder's lock.
pub fn listen(folder: &Path, name: &str) -> io::Result<UnixListener> {
    pinch_os::durable::private_folder(folder)?;
    let path = folder.join(name);
    if path.exists() {
        fs::remove_file(&path)?;
    }
    let listener = at(folder, name, |path| UnixListener::bind(path))?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
    Ok(listener)
}

/// Whether the other end runs as this user or as root. The socket's mode says the same, but only
/// from a moment after it is bound.
pub fn is_owner(socket: &UnixStream) -> bool {
    rustix::net::sockopt::socket_peercred(socket)
        .is_ok_and(|peer| peer.uid.is_root() || peer.uid == rustix::process::geteuid())
}

pub enum Received<'a, T> {
    /// A message and its payload.
    Message(T, &'a [u8]),
    Data(StreamId, &'a [u8]),
}

/// The blocking end of a local link. The daemon's closing it is `UnexpectedEof`; a signal whose
/// handler does not restart calls is `Interrupted`, and the call can be made again.
pub struct Client {
    socket: UnixStream,
    link: Link,
    plain: Box<Frame>,
    input: Vec<u8>,
    unread: std::ops::Range<usize>,
    /// The last thing received.
    held: Vec<u8>,
}

impl Client {
    pub fn connect(folder: &Path, name: &str) -> io::Result<Self> {
        at(folder, name, |path| UnixStream::connect(path)).map(Self::new)
    }

    pub fn new(socket: UnixStream) -> Self {
        Self {
            socket,
            link: Link::local(ANSWER_BYTES),
            plain: Box::new([0; _]),
            input: Vec::with_capacity(READ_BYTES),
            unread: 0..0,
            held: Vec::new(),
        }
    }

    /// For time-outs, and for `poll` when [`has_input`](Self::has_input) is false.
    pub fn socket(&self) -> &UnixStream {
        &self.socket
    }

    /// Whether bytes have been read that `receive` has not looked at yet.
    pub fn has_input(&self) -> bool {
        !self.unread.is_empty()
    }

    pub fn send(&mut self, message: Message) -> io::Result<()> {
        self.link.send(Lane::Ordered, message)?;
        self.transmit(&mut NoBulk)
    }

    /// Sends all that `bulk` has.
    pub fn transmit(&mut self, bulk: &mut dyn Bulk) -> io::Result<()> {
        let mut wire = [0; FRAME_BYTES + 2];
        while let length @ 1.. =
            self.link.transmit(Duration::ZERO, bulk, &mut self.plain, &mut wire)?
        {
            let mut frame = &wire[..length];
            while !frame.is_empty() {
                let send = || rustix::net::send(&self.socket, frame, SendFlags::NOSIGNAL);
                frame = &frame[rustix::io::retry_on_intr(send)?..];
            }
        }
        Ok(())
    }

    /// The next message and its payload, on a link that carries no streams.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<(T, &[u8])> {
        match self.receive_any()? {
            Received::Message(message, payload) => Ok((message, payload)),
            Received::Data(..) => Err(Fault::Unexpected("a stream's data").into()),
        }
    }

    pub fn receive_any<T: DeserializeOwned>(&mut self) -> io::Result<Received<'_, T>> {
        loop {
            let mut wire = &self.input[self.unread.clone()];
            let incoming = self.link.receive(Duration::ZERO, &mut wire, &mut self.plain)?;
            self.unread.start = self.unread.end - wire.len();
            let (stream, bytes) = match incoming {
                Some(Incoming::Message(bytes)) => (None, bytes),
                Some(Incoming::Data(stream, bytes)) => (Some(stream), bytes),
                None => {
                    // Only as much of the buffer is touched as arrives.
                    self.input.clear();
                    self.unread = 0..0;
                    self.unread.end =
                        rustix::io::read(&self.socket, spare_capacity(&mut self.input))?;
                    if self.unread.is_empty() {
                        return Err(ErrorKind::UnexpectedEof.into());
                    }
                    continue;
                }
            };
            bytes.clone_into(&mut self.held);
            return Ok(match stream {
                Some(stream) => Received::Data(stream, &self.held),
                None => decode(&self.held).map(|(body, rest)| Received::Message(body, rest))?,
            });
        }
    }
}
