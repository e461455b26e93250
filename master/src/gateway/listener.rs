//! Takes agents' connections, plain or in a WebSocket, and bounds them and their handshakes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, TcpListener};
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use pinch_config::Config;
use pinch_link::tcp::Socket;
use pinch_link::{Connection, Signal, Transport, noise, now, within};
use pinch_proto::Link;
use pinch_tunnel::{TrustedProxies, websocket};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use smol::{Async, Timer, future};

use super::{Gateway, Inlet};
use crate::limits::{HANDSHAKE_DEADLINE, HANDSHAKE_GRACE, HANDSHAKES, RESERVED_FILES};

/// The kernel caps this at `net.core.somaxconn`.
const BACKLOG: i32 = 16 * 1024;
/// While no connection can be taken.
const PAUSE: Duration = Duration::from_millis(20);

pub fn address(config: &Config) -> Result<SocketAddr, String> {
    let interface = config.interface();
    let parsed: Result<IpAddr, _> = interface.trim_matches(['[', ']']).parse();
    let ip = match parsed.map_err(|_| format!("interface: {interface:?} is not an IP address"))? {
        ip if ip.is_unspecified() && config.ipv6() => Ipv6Addr::UNSPECIFIED.into(),
        ip => ip,
    };
    Ok((ip, config.ret_port()).into())
}

pub fn bind(config: &Config) -> Result<Async<TcpListener>, String> {
    let address = address(config)?;
    let listener = TcpListener::bind(address).and_then(|listener| {
        rustix::net::listen(&listener, BACKLOG)?;
        Async::new(listener)
    });
    log::info!("listening on {address}");
    listener.map_err(|error| format!("cannot listen on {address}: {error}"))
}

/// Raises the limit on open files as far as it goes, and gives the connections that it allows.
fn connection_limit(agents: usize) -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let limit = usize::try_from(files - RESERVED_FILES.min(files / 2)).unwrap_or(usize::MAX);
    if limit < agents {
        warn_of_limit(limit);
    }
    limit
}

fn warn_of_limit(limit: usize) {
    log::error!(
        "the hard limit on open files allows only {limit} agents at once; raise LimitNOFILE"
    );
}

/// The one way in for agents, whichever port they have come to.
pub struct Entrance {
    gateway: Rc<Gateway>,
    pub(super) proxies: TrustedProxies,
    limit: usize,
    connections: Cell<usize>,
    has_warned: Cell<bool>,
    /// Handshakes under way, oldest first, each with when it began and the way to end it.
    handshakes: RefCell<BTreeMap<u64, (Duration, Rc<Signal>)>>,
}

/// A connection that is ready for Noise, and the device's address.
pub(super) type Opened = (Box<dyn Transport>, IpAddr);
type Opening = Pin<Box<dyn Future<Output = io::Result<Opened>>>>;

impl Entrance {
    /// It warns at once if it could not take the `expected` number of agents.
    pub fn new(gateway: Rc<Gateway>, expected: usize) -> Result<Rc<Self>, String> {
        Ok(Rc::new(Self {
            proxies: TrustedProxies::new(gateway.config.trusted_proxies())?,
            gateway,
            limit: connection_limit(expected),
            connections: Cell::new(0),
            has_warned: Cell::new(false),
            handshakes: RefCell::default(),
        }))
    }

    /// Serves `ret_port`.
    pub async fn listen(self: Rc<Self>, listener: Async<TcpListener>) {
        loop {
            self.until_room().await;
            match listener.accept().await {
                Ok((socket, peer)) => self.admit(peer, Box::pin(self.clone().open(socket, peer))),
                Err(error) => {
                    log::debug!("cannot accept a connection: {error}");
                    Timer::after(PAUSE).await;
                }
            }
            future::yield_now().await;
        }
    }

    /// An HTTP request begins with a capital, which the link's preamble does not.
    async fn open(self: Rc<Self>, socket: Socket, peer: SocketAddr) -> io::Result<Opened> {
        socket.get_ref().set_nodelay(true)?;
        let mut first = [0];
        socket.peek(&mut first).await?;
        if !first[0].is_ascii_uppercase() {
            return Ok((Box::new(socket), peer.ip()));
        }
        let (socket, device) =
            websocket::accept(Box::new(socket), peer.ip(), &self.proxies).await?;
        Ok((Box::new(socket), device))
    }

    /// Waits until one more connection can be admitted.
    pub(super) async fn until_room(&self) {
        while !self.make_room() {
            Timer::after(PAUSE).await;
        }
    }

    fn make_room(&self) -> bool {
        if self.connections.get() >= self.limit {
            if !self.has_warned.replace(true) {
                warn_of_limit(self.limit);
            }
            return false;
        }
        let mut handshakes = self.handshakes.borrow_mut();
        if handshakes.len() >= HANDSHAKES
            && let Some(oldest) = handshakes.first_entry()
            && now() >= oldest.get().0 + HANDSHAKE_GRACE
        {
            oldest.remove().1.raise();
        }
        handshakes.len() < HANDSHAKES
    }

    /// Gives a connection from `peer` its task. `opening` counts as a part of its handshake.
    pub(super) fn admit(self: &Rc<Self>, peer: SocketAddr, opening: Opening) {
        let (number, evicted) = (self.gateway.next_serial(), Rc::new(Signal::default()));
        self.handshakes.borrow_mut().insert(number, (now(), evicted.clone()));
        self.connections.update(|count| count + 1);
        let entrance = self.clone();
        self.gateway.runtime.spawn(async move {
            // Boxed, so that an idle connection's task does not keep a handshake's room.
            let greeted = Box::pin(entrance.greet(peer, opening, evicted)).await;
            entrance.handshakes.borrow_mut().remove(&number);
            if let Some((socket, mut link, connection, mut inlet)) = greeted {
                let reason = connection.drive(&*socket, &mut link, &mut inlet).await;
                inlet.end(&reason);
            }
            entrance.connections.update(|count| count - 1);
        });
    }

    async fn greet(
        &self,
        peer: SocketAddr,
        opening: Opening,
        evicted: Rc<Signal>,
    ) -> Option<(Box<dyn Transport>, Box<Link>, Rc<Connection>, Inlet)> {
        let keys = self.gateway.keys.borrow().clone();
        let handshake = async {
            let (socket, address) = opening.await?;
            let answered = noise::answer(&*socket, &keys).await?;
            io::Result::Ok((socket, address, answered))
        };
        let answered = future::or(within(HANDSHAKE_DEADLINE, handshake), async {
            evicted.wait().await;
            None
        });
        match answered.await.unwrap_or(Err(io::ErrorKind::TimedOut.into())) {
            Ok((socket, address, (link, key, hello))) => {
                let connection = Rc::new(Connection::default());
                connection.set_peer_capabilities(hello.capabilities);
                let inlet = self.gateway.connect(connection.clone(), hello, key, address);
                Some((socket, Box::new(link), connection, inlet))
            }
            Err(error) => {
                log::debug!("no handshake with {peer}: {error}");
                None
            }
        }
    }
}
