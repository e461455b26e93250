//! Accepts TCP connections, and bounds them and their handshakes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, TcpListener};
use std::rc::Rc;
use std::time::Duration;

use pinch_config::Config;
use pinch_link::tcp::{self, Socket};
use pinch_link::{Connection, Signal, now, within};
use pinch_proto::Link;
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

/// Handshakes under way, oldest first, each with when it began and the way to end it.
type Handshakes = Rc<RefCell<BTreeMap<u64, (Duration, Rc<Signal>)>>>;

/// It warns at once if it could not take the `expected` number of agents.
pub async fn listen(gateway: Rc<Gateway>, listener: Async<TcpListener>, expected: usize) {
    let limit = connection_limit(expected);
    // Each connection holds a clone, so its count is theirs.
    let (connections, handshakes, mut warned) = (Rc::new(()), Handshakes::default(), false);
    for number in 0_u64.. {
        while Rc::strong_count(&connections) > limit || !make_room(&handshakes) {
            if Rc::strong_count(&connections) > limit && !std::mem::replace(&mut warned, true) {
                warn_of_limit(limit);
            }
            Timer::after(PAUSE).await;
        }
        let (socket, address) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                log::debug!("cannot accept a connection: {error}");
                Timer::after(PAUSE).await;
                continue;
            }
        };
        let evicted = Rc::new(Signal::default());
        handshakes.borrow_mut().insert(number, (now(), evicted.clone()));
        let (owner, handshakes, counted) =
            (gateway.clone(), handshakes.clone(), connections.clone());
        gateway.runtime.spawn(async move {
            // Boxed, so that an idle connection's task does not keep a handshake's room.
            let greeted = Box::pin(greet(&owner, &socket, address, &evicted)).await;
            handshakes.borrow_mut().remove(&number);
            if let Some((mut link, connection, mut inlet)) = greeted {
                let reason = connection.drive(&socket, &mut link, &mut inlet).await;
                inlet.end(&reason);
            }
            drop(counted);
        });
        future::yield_now().await;
    }
}

fn make_room(handshakes: &Handshakes) -> bool {
    let mut handshakes = handshakes.borrow_mut();
    if handshakes.len() >= HANDSHAKES
        && let Some(oldest) = handshakes.first_entry()
        && now() >= oldest.get().0 + HANDSHAKE_GRACE
    {
        oldest.remove().1.raise();
    }
    handshakes.len() < HANDSHAKES
}

async fn greet(
    gateway: &Rc<Gateway>,
    socket: &Socket,
    address: SocketAddr,
    evicted: &Signal,
) -> Option<(Box<Link>, Rc<Connection>, Inlet)> {
    let keys = gateway.keys.borrow().clone();
    let answered = future::or(within(HANDSHAKE_DEADLINE, tcp::answer(socket, &keys)), async {
        evicted.wait().await;
        None
    });
    match answered.await.unwrap_or(Err(std::io::ErrorKind::TimedOut.into())) {
        Ok((link, key, hello)) => {
            let connection = Rc::new(Connection::default());
            connection.set_peer_capabilities(hello.capabilities);
            let inlet = gateway.connect(connection.clone(), hello, key, address.ip());
            Some((Box::new(link), connection, inlet))
        }
        Err(error) => {
            log::debug!("no handshake with {address}: {error}");
            None
        }
    }
}
