//! One gateway's handshakes, and the task that then drives each connection.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::OnceLock;

use pinch_link::tcp::Socket;
use pinch_link::{Connection, Signal, Transport, noise, now, within};
use pinch_tunnel::{TrustedProxies, websocket};
use smol::{LocalExecutor, future};

use super::Gateway;
use crate::limits::{HANDSHAKE_DEADLINE, HANDSHAKE_SLICE};
use crate::messages::{MASTERS_FIRST_BYTE, Post};

/// A connection that is ready for Noise, and the device's address.
pub(super) type Opened = (Box<dyn Transport>, IpAddr);

/// A connection that has just been taken. It can still go to any thread.
pub(super) enum Arrival {
    Socket(Socket),
    /// From the API's port.
    #[cfg(feature = "http")]
    Upgraded(Box<dyn FnOnce() -> Opened + Send>),
}

/// How connections that are not plain agents' are told apart.
pub(super) struct Sorting {
    pub proxies: TrustedProxies,
    /// Where other masters' connections go, in a cluster.
    pub masters: OnceLock<async_channel::Sender<TcpStream>>,
}

impl Sorting {
    /// Gives the socket back with its first byte, unless it is a master's and has been passed on.
    pub async fn sort(&self, socket: Socket) -> io::Result<(Socket, u8)> {
        socket.get_ref().set_nodelay(true)?;
        let mut first = [0];
        socket.peek(&mut first).await?;
        let Some(masters) = self.masters.get().filter(|_| first[0] == MASTERS_FIRST_BYTE) else {
            return Ok((socket, first[0]));
        };
        // One that is dropped here dials again.
        let _ = masters.try_send(socket.into_inner()?);
        Err(io::Error::other("it is another master"))
    }
}

pub(super) enum Progress {
    /// The newcomer with this number has failed, or has been answered by the coordinator.
    Settled(u64),
    Closed,
}

/// A connection's place among the newcomers.
pub(super) struct Turn {
    number: u64,
    report: Post<Progress>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        (self.report)(Progress::Settled(self.number));
    }
}

pub(super) struct Greeter {
    pub gateway: Rc<Gateway>,
    sorting: Arc<Sorting>,
    report: Post<Progress>,
    /// Handshakes have a queue of their own, so that a storm of them keeps no other task waiting.
    handshakes: LocalExecutor<'static>,
    /// The way to end each of those.
    evictions: RefCell<BTreeMap<u64, Rc<Signal>>>,
}

impl Greeter {
    pub fn start(gateway: Rc<Gateway>, sorting: Arc<Sorting>, report: Post<Progress>) -> Rc<Self> {
        let (handshakes, evictions) = Default::default();
        let greeter = Rc::new(Self { gateway, sorting, report, handshakes, evictions });
        greeter.gateway.runtime.spawn(greeter.clone().run_handshakes());
        greeter
    }

    async fn run_handshakes(self: Rc<Self>) {
        loop {
            self.handshakes.tick().await;
            let until = now() + HANDSHAKE_SLICE;
            while now() < until && self.handshakes.try_tick() {}
            future::yield_now().await;
        }
    }

    /// Drops a newcomer, unless its handshake is done.
    pub fn evict(&self, number: u64) {
        self.evictions.borrow().get(&number).inspect(|evicted| evicted.raise());
    }

    pub fn greet(self: &Rc<Self>, number: u64, peer: SocketAddr, arrival: Arrival) {
        let (greeter, evicted) = (self.clone(), Rc::<Signal>::default());
        self.evictions.borrow_mut().insert(number, evicted.clone());
        let turn = Turn { number, report: self.report.clone() };
        let greeting = async move {
            let handshake = within(HANDSHAKE_DEADLINE, greeter.shake_hands(peer, arrival, turn));
            let ending = future::or(handshake, async {
                evicted.wait().await;
                None
            });
            if let Err(error) = ending.await.unwrap_or(Err(io::ErrorKind::TimedOut.into())) {
                log::debug!("no handshake with {peer}: {error}");
                (greeter.report)(Progress::Closed);
            }
            greeter.evictions.borrow_mut().remove(&number);
        };
        self.handshakes.spawn(greeting).detach();
    }

    /// An HTTP request begins with a capital, which the link's preamble does not.
    async fn open(&self, peer: SocketAddr, socket: Socket) -> io::Result<Opened> {
        let (socket, first) = self.sorting.sort(socket).await?;
        if !first.is_ascii_uppercase() {
            return Ok((Box::new(socket), peer.ip()));
        }
        let (socket, device) =
            websocket::accept(Box::new(socket), peer.ip(), &self.sorting.proxies).await?;
        Ok((Box::new(socket), device))
    }

    async fn shake_hands(&self, peer: SocketAddr, arrival: Arrival, turn: Turn) -> io::Result<()> {
        let (socket, address) = match arrival {
            Arrival::Socket(socket) => self.open(peer, socket).await?,
            #[cfg(feature = "http")]
            Arrival::Upgraded(open) => open(),
        };
        let keys = self.gateway.keys.borrow().clone();
        let (link, key, hello) = noise::answer(&*socket, &keys).await?;
        let connection = Rc::new(Connection::default());
        connection.set_peer_capabilities(hello.capabilities);
        let mut inlet = self.gateway.connect(connection.clone(), hello, key, address);
        inlet.session.turn.set(Some(turn.into()));
        let (mut link, report) = (Box::new(link), self.report.clone());
        self.gateway.runtime.spawn(async move {
            let reason = connection.drive(&*socket, &mut link, &mut inlet).await;
            inlet.end(&reason);
            drop(socket);
            report(Progress::Closed);
        });
        Ok(())
    }
}
