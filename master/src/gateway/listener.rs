//! Takes agents' connections, as fast as the master has room for them.

use std::cell::Cell;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_config::Config;
use pinch_link::within;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use smol::lock::Semaphore;
use smol::{Async, Timer, future};

use super::Cores;
use super::greeter::Arrival;
use crate::limits::{RESERVED_FILES, SURPLUS_CONNECTIONS, SURPLUS_WAIT};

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
    pub(super) cores: Rc<Cores>,
    limit: usize,
    has_warned: Cell<bool>,
}

impl Entrance {
    /// It warns at once if it could not take the `expected` number of agents.
    pub fn new(cores: Rc<Cores>, expected: usize) -> Rc<Self> {
        Rc::new(Self { cores, limit: connection_limit(expected), has_warned: Cell::new(false) })
    }

    /// Has the connections of other masters go to `masters`, unread and not blocking.
    pub fn pass_masters(&self, masters: async_channel::Sender<TcpStream>) {
        self.cores.sorting.masters.get_or_init(|| masters);
    }

    /// Serves `ret_port`.
    pub async fn listen(self: Rc<Self>, listener: Async<TcpListener>) {
        let surplus = Arc::new(Semaphore::new(SURPLUS_CONNECTIONS));
        loop {
            // A full master of a cluster must still be reached by the others. Agents are turned
            // away at once, and try another.
            let sorting = &self.cores.sorting;
            while !(self.is_full() && sorting.masters.get().is_some() || self.make_room()) {
                Timer::after(PAUSE).await;
            }
            match listener.accept().await {
                Ok((socket, _)) if self.is_full() => {
                    let (place, sorting) = (surplus.acquire_arc().await, sorting.clone());
                    self.cores.runtime.spawn(async move {
                        within(SURPLUS_WAIT, sorting.sort(socket)).await;
                        drop(place);
                    });
                }
                Ok((socket, peer)) => self.cores.admit(peer, Arrival::Socket(socket)),
                Err(error) => {
                    log::debug!("cannot accept a connection: {error}");
                    Timer::after(PAUSE).await;
                }
            }
            future::yield_now().await;
        }
    }

    /// Waits until one more connection can be admitted.
    #[cfg(feature = "http")]
    pub(super) async fn until_room(&self) {
        while !self.make_room() {
            Timer::after(PAUSE).await;
        }
    }

    fn make_room(&self) -> bool {
        !self.is_full() && self.cores.make_room_for_newcomer()
    }

    fn is_full(&self) -> bool {
        let is_full = self.cores.connections() >= self.limit;
        if is_full && !self.has_warned.replace(true) {
            warn_of_limit(self.limit);
        }
        is_full
    }
}
