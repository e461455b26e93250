//! A stream of bytes between two masters, through `ret_port` and under Noise.
//!
//! Each end proves a secret key of the cluster's, which no agent has. The first record says what
//! the tunnel is for.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::rc::Rc;
use std::time::Duration;

use pinch_link::transport::{read_some, write_all};
use pinch_link::{Connection, Peer, Signal, noise};
use pinch_proto::fleet::Hello;
use pinch_proto::keys::SecretKey;
use pinch_proto::limits::FRAME_BYTES;
use pinch_proto::{Body, Bulk, Fault, Incoming, Lane, Link, Message, StreamId, decode};
use rustix::net::sockopt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smol::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use smol::{Async, future};

use crate::control::LocalUser;
use crate::limits::{MASTER_MESSAGE_BYTES, TUNNEL_BYTES};
use crate::messages::MASTERS_FIRST_BYTE;
use crate::runtime::Runtime;

/// A message that fits in one frame is not paced, as those for slow devices are.
const PIECE_BYTES: usize = FRAME_BYTES - 64;

/// The kernel then ends a tunnel whose other machine has gone.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// The order of the variants is the format: only add at the end.
#[derive(Serialize, Deserialize)]
pub enum Purpose {
    /// A member's link.
    Link,
    /// A connection that the coordinator of this term is to serve. It is answered with a
    /// `Result<(), String>`, and then carries that connection's bytes.
    Visit(u64, Visitor),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Visitor {
    /// On the control socket. `None` is the owner.
    Command(Option<LocalUser>),
    Web(SocketAddr),
}

#[derive(Serialize, Deserialize)]
enum Piece {
    Bytes,
    End,
}

impl Body for Piece {}

#[derive(Default)]
struct Inbox {
    bytes: RefCell<Vec<u8>>,
    /// The other master has sent all, or the connection has ended.
    has_ended: Cell<bool>,
    arrived: Signal,
}

impl Bulk for &Inbox {
    fn fill(&mut self, _: &mut [u8]) -> Option<(StreamId, usize)> {
        None
    }
}

impl Peer for &Inbox {
    fn receive(&mut self, incoming: Incoming<'_>) -> Result<(), Fault> {
        let Incoming::Message(message) = incoming else { return Err(Fault::Unexpected("data")) };
        match decode(message)? {
            (Piece::Bytes, bytes) => self.bytes.borrow_mut().extend_from_slice(bytes),
            (Piece::End, _) => self.has_ended.set(true),
        }
        self.arrived.raise();
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.bytes.borrow().len() < TUNNEL_BYTES
    }
}

/// One task may send on it and one receive. Dropping it closes it.
pub struct Tunnel {
    connection: Rc<Connection>,
    inbox: Rc<Inbox>,
    /// What has been received for records, and how much of that has been read.
    records: RefCell<(Vec<u8>, usize)>,
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.connection.close("the tunnel is not needed any more");
    }
}

async fn connect(name: &str) -> io::Result<Async<TcpStream>> {
    let addresses = match name.parse() {
        Ok(address) => vec![address],
        Err(_) => {
            let name = name.to_owned();
            smol::unblock(move || name.to_socket_addrs().map(Vec::from_iter)).await?
        }
    };
    let mut failure = io::Error::other("its name has no address");
    for address in addresses {
        match Async::<TcpStream>::connect(address).await {
            Ok(socket) => return Ok(socket),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// Adds a record to what is to be sent: its length in four bytes, and its postcard.
pub fn add_record(bytes: &mut Vec<u8>, record: &impl Serialize) -> io::Result<()> {
    let start = bytes.len();
    bytes.extend([0; 4]);
    postcard::serialize_with_flavor(record, pinch_value::pack::Append(bytes))
        .map_err(io::Error::other)?;
    let length = (bytes.len() - start - 4) as u32;
    bytes[start..][..4].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

impl Tunnel {
    /// The caller bounds the wait. `keys` are oldest first.
    pub async fn dial(
        runtime: &Runtime,
        name: &str,
        keys: &[SecretKey],
        purpose: &Purpose,
    ) -> io::Result<Self> {
        let trusted: Vec<_> = keys.iter().map(|key| key.public().fingerprint()).collect();
        let hello = Hello {
            id: "master".parse().expect("it is a plain id"),
            version: env!("CARGO_PKG_VERSION").into(),
            capabilities: Default::default(),
            instance: None,
            heartbeat_seconds: 0,
            clock_seconds: 0,
            grains_checksum: 0,
            token: String::new(),
        };
        let mut key = keys.last();
        while let Some(own) = key {
            let socket = connect(name).await?;
            write_all(&socket, &[MASTERS_FIRST_BYTE]).await?;
            let (link, theirs) = pinch_link::tcp::dial(&socket, own, &trusted, &hello).await?;
            if theirs == own.public().fingerprint() {
                let tunnel = Self::start(runtime, socket, link)?;
                return tunnel.send_record(purpose).await.map(|()| tunnel);
            }
            // It answers under the newest key that both have, and has not heard of this one yet.
            let older = keys.iter().take_while(|key| key.public() != own.public());
            key = older.zip(&trusted).find(|(_, it)| **it == theirs).map(|(key, _)| key);
        }
        Err(io::Error::other("its keys have changed meanwhile"))
    }

    /// The caller bounds the wait.
    pub async fn answer(
        runtime: &Runtime,
        socket: TcpStream,
        keys: &[SecretKey],
    ) -> io::Result<(Self, Purpose)> {
        let socket = Async::new(socket)?;
        read_some(&socket, &mut [MASTERS_FIRST_BYTE]).await?;
        let (link, proved, _) = noise::answer(&socket, keys).await?;
        if !keys.iter().any(|key| key.public() == proved) {
            return Err(io::Error::new(
                ErrorKind::PermissionDenied,
                "it has no key of this cluster",
            ));
        }
        let tunnel = Self::start(runtime, socket, link)?;
        tunnel.record().await.map(|purpose| (tunnel, purpose))
    }

    fn start(runtime: &Runtime, socket: Async<TcpStream>, mut link: Link) -> io::Result<Self> {
        socket.get_ref().set_nodelay(true)?;
        sockopt::set_socket_keepalive(&socket, true)?;
        sockopt::set_tcp_keepidle(&socket, KEEP_ALIVE)?;
        sockopt::set_tcp_keepintvl(&socket, KEEP_ALIVE)?;
        let (connection, inbox) = (Rc::<Connection>::default(), Rc::<Inbox>::default());
        connection.admit();
        let tunnel = Self { connection, inbox, records: RefCell::default() };
        let (connection, inbox) = (tunnel.connection.clone(), tunnel.inbox.clone());
        runtime.spawn(async move {
            let reason = connection.drive(&socket, &mut link, &mut &*inbox).await;
            log::trace!("a tunnel between masters has ended: {reason}");
            inbox.has_ended.set(true);
            inbox.arrived.raise();
        });
        Ok(tunnel)
    }

    /// Waits until the socket has taken them.
    pub async fn send(&self, bytes: &[u8]) -> io::Result<()> {
        for part in bytes.chunks(TUNNEL_BYTES) {
            for piece in part.chunks(PIECE_BYTES) {
                self.connection.send(Lane::Ordered, Message::new(&Piece::Bytes).with(piece));
            }
            self.connection.flushed().await;
        }
        if self.connection.is_open() { Ok(()) } else { Err(ErrorKind::BrokenPipe.into()) }
    }

    pub async fn send_record(&self, record: &impl Serialize) -> io::Result<()> {
        let mut bytes = Vec::new();
        add_record(&mut bytes, record)?;
        self.send(&bytes).await
    }

    /// What has come since the last call. It is empty once the tunnel has ended.
    async fn receive(&self) -> Vec<u8> {
        while self.inbox.bytes.borrow().is_empty() && !self.inbox.has_ended.get() {
            self.inbox.arrived.wait().await;
        }
        self.connection.wake();
        self.inbox.bytes.take()
    }

    pub async fn record<T: DeserializeOwned>(&self) -> io::Result<T> {
        loop {
            if let Some(record) = self.whole_record()? {
                return Ok(record);
            }
            let more = self.receive().await;
            if more.is_empty() {
                return Err(pinch_link::transport::closed());
            }
            let (bytes, read) = &mut *self.records.borrow_mut();
            bytes.drain(..std::mem::take(read));
            if bytes.is_empty() { *bytes = more } else { bytes.extend(more) }
        }
    }

    fn whole_record<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        let (bytes, read) = &mut *self.records.borrow_mut();
        let Some((length, rest)) = bytes[*read..].split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(*length) as usize;
        if length > MASTER_MESSAGE_BYTES {
            return Err(Fault::Oversized { bytes: length, limit: MASTER_MESSAGE_BYTES }.into());
        }
        let Some(record) = rest.get(..length) else { return Ok(None) };
        *read += 4 + length;
        postcard::from_bytes(record).map(Some).map_err(|_| Fault::Malformed.into())
    }

    /// Joins it to a connection, until that can be given nothing more.
    pub async fn carry(self, io: impl AsyncRead + AsyncWrite + Unpin) {
        let (mut reading, mut writing) = smol::io::split(io);
        let outward = async {
            let mut buffer = vec![0; 4 * PIECE_BYTES];
            while let Ok(length @ 1..) = reading.read(&mut buffer).await
                && self.send(&buffer[..length]).await.is_ok()
            {}
            self.connection.send(Lane::Ordered, Message::new(&Piece::End));
            future::pending().await
        };
        let inward = async {
            let (mut bytes, read) = self.records.take();
            bytes.drain(..read);
            let mut is_open = true;
            loop {
                // What nobody takes is still read, or closing would reset the other direction.
                is_open = is_open
                    && writing.write_all(&bytes).await.is_ok()
                    && writing.flush().await.is_ok();
                bytes = self.receive().await;
                if bytes.is_empty() {
                    break;
                }
            }
            let _ = writing.close().await;
        };
        // Neither a command nor an HTTP client goes on after closing its half. So the master that
        // hears `End` closes the tunnel, and that ends `inward` at the master that sent it.
        future::or(inward, outward).await;
    }
}
