//! Gets from a route to a link on which both ends have proved their keys.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display, Formatter};
use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use async_io::Async;
use pinch_config::Config;
use pinch_link::tcp::Socket;
use pinch_link::{Transport, noise, unix_time, within};
use pinch_proto::fleet::{CAPABILITIES, Hello};
use pinch_proto::keys::Fingerprint;
use pinch_proto::limits::LONGEST_HEARTBEAT;
use pinch_proto::{Fault, InstanceId, Link};
use pinch_tunnel::command::{self, Program};
use pinch_tunnel::{Address, Host, Scheme, websocket};
use std::net::ToSocketAddrs;

use super::grains::Grains;
use super::identity::Identity;
use super::route::{Route, Routes, UNPINNED, Via};
use super::shells;
use super::trust::Trust;
use crate::limits::{ADDRESS_DEADLINE, ADDRESS_HEAD_START, DIAL_DEADLINE, SHORTEST_HEARTBEAT};

/// The steps of a dial, in their order. A route takes those that it needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Name,
    Route,
    Proxy,
    Command,
    #[cfg(feature = "wss")]
    Tls,
    WebSocket,
    Handshake,
}

pub enum DialError {
    /// Another try may well succeed.
    Unreachable(Step, io::Error),
    /// The master proved a key that this device does not trust. That lasts until somebody acts.
    Untrusted { fault: io::Error, advice: String },
    /// The config does not allow a try, for this reason.
    Unusable(String),
}

impl Display for DialError {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(_, error) => error.fmt(out),
            Self::Untrusted { fault, advice } => write!(out, "{fault}; {advice}"),
            Self::Unusable(reason) => reason.fmt(out),
        }
    }
}

pub struct Dialled {
    pub socket: Box<dyn Transport>,
    pub link: Link,
    /// The key that the master proved.
    pub key: Fingerprint,
}

pub struct Dialler {
    pub identity: Identity,
    pub trust: RefCell<Trust>,
    pub routes: Routes,
    /// The interval that the master is told of.
    pub heartbeat: Duration,
    grains: Rc<Grains>,
}

impl Dialler {
    pub fn new(config: &Config, identity: Identity, trust: Trust, grains: Rc<Grains>) -> Self {
        let heartbeat = config.heartbeat_interval().clamp(SHORTEST_HEARTBEAT, LONGEST_HEARTBEAT);
        Self { identity, trust: trust.into(), routes: Routes::load(config), heartbeat, grains }
    }

    /// Makes a new connection. With no `instance` it dials as a visitor.
    pub async fn dial(
        &self,
        route: &Route,
        instance: Option<InstanceId>,
    ) -> Result<Dialled, DialError> {
        let (address, via) = route.way.as_ref().map_err(|it| DialError::Unusable(it.clone()))?;
        if route.is_wss() && self.trust.borrow().keys().is_empty() {
            return Err(DialError::Unusable(UNPINNED.into()));
        }
        let first_hop = match via {
            Via::Direct => &address.host,
            Via::Proxy(proxy) => &proxy.host,
            Via::Command(words) => {
                let started = Program::start(words, &address.host);
                let program = started.map_err(|it| DialError::Unreachable(Step::Command, it))?;
                return self.link_over(Box::new(program), address, via, instance).await;
            }
        };
        let resolved = in_time(DIAL_DEADLINE, resolve(first_hop)).await;
        let mut addresses = resolved.map_err(|it| DialError::Unreachable(Step::Name, it))?;
        let mut failure = None;
        // What answers at one address may be a captive portal, or a host that has taken it over.
        loop {
            let socket = match first_to_answer(&mut addresses).await {
                Ok(socket) => socket,
                Err(it) => return Err(failure.unwrap_or(DialError::Unreachable(Step::Route, it))),
            };
            let _ = socket.get_ref().set_nodelay(true);
            match self.link_over(Box::new(socket), address, via, instance).await {
                Ok(dialled) => return Ok(dialled),
                Err(error @ DialError::Untrusted { .. }) => failure = Some(error),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
    }

    async fn link_over(
        &self,
        socket: Box<dyn Transport>,
        address: &Address,
        via: &Via,
        instance: Option<InstanceId>,
    ) -> Result<Dialled, DialError> {
        let step = Cell::new(Step::Handshake);
        // Boxed, so that a device's idle task does not keep a handshake's room.
        let linking = Box::pin(async {
            let socket = tunnel(socket, address, via, &step).await?;
            step.set(Step::Handshake);
            self.greet(socket, instance).await
        });
        in_time(DIAL_DEADLINE, linking).await.map_err(|error| match error.get_ref() {
            Some(inner) if matches!(inner.downcast_ref(), Some(Fault::UntrustedKey(_))) => {
                DialError::Untrusted { fault: error, advice: self.trust.borrow().advice() }
            }
            Some(inner) if inner.is::<command::Ended>() => {
                DialError::Unreachable(Step::Command, error)
            }
            _ => DialError::Unreachable(step.get(), error),
        })
    }

    async fn greet(
        &self,
        socket: Box<dyn Transport>,
        instance: Option<InstanceId>,
    ) -> io::Result<Dialled> {
        let hello = Hello {
            id: self.identity.id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            capabilities: CAPABILITIES.without(shells::LACKING),
            instance,
            heartbeat_seconds: self.heartbeat.as_secs_f32().ceil() as u32,
            clock_seconds: unix_time().as_secs() as i64,
            grains_checksum: crc32fast::hash(&self.grains.packed()),
            token: self.trust.borrow().token_to_send().into(),
        };
        let trusted = self.trust.borrow().keys().to_vec();
        let (link, key) = noise::dial(&*socket, &self.identity.key, &trusted, &hello).await?;
        self.trust.borrow_mut().learn(key, None);
        Ok(Dialled { socket, link, key })
    }
}

/// Puts the route's layers on a connection, and notes in `step` which of them it has come to.
async fn tunnel(
    mut socket: Box<dyn Transport>,
    address: &Address,
    via: &Via,
    step: &Cell<Step>,
) -> io::Result<Box<dyn Transport>> {
    if let Via::Proxy(proxy) = via {
        step.set(Step::Proxy);
        proxy.join(&*socket, &address.host).await?;
    }
    #[cfg(feature = "wss")]
    if address.scheme == Scheme::Wss {
        step.set(Step::Tls);
        socket = Box::new(pinch_tunnel::tls::connect(socket, &address.host).await?);
    }
    if address.scheme != Scheme::Plain {
        step.set(Step::WebSocket);
        socket = Box::new(websocket::connect(socket, address).await?);
    }
    Ok(socket)
}

async fn in_time<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    within(limit, work).await.unwrap_or(Err(io::ErrorKind::TimedOut.into()))
}

/// Tries the addresses in order, without waiting for a silent one to time out. Those that have
/// answered or failed are taken off the list.
async fn first_to_answer(addresses: &mut Vec<SocketAddr>) -> io::Result<Socket> {
    let (mut untried, mut tries) = (addresses.clone().into_iter(), Vec::new());
    let mut last_error = io::Error::other("the name has no address");
    loop {
        if let Some(address) = untried.next() {
            let connecting = in_time(ADDRESS_DEADLINE, Async::<TcpStream>::connect(address));
            tries.push((address, Box::pin(connecting)));
        }
        if tries.is_empty() {
            return Err(last_error);
        }
        let first_end = poll_fn(|context| {
            for (at, (_, connecting)) in tries.iter_mut().enumerate() {
                if let Poll::Ready(connected) = connecting.as_mut().poll(context) {
                    return Poll::Ready((at, connected));
                }
            }
            Poll::Pending
        });
        if let Some((at, connected)) = within(ADDRESS_HEAD_START, first_end).await {
            let (ended, _) = tries.remove(at);
            addresses.retain(|address| *address != ended);
            match connected {
                Ok(socket) => return Ok(socket),
                Err(error) => last_error = error,
            }
        }
    }
}

/// Looks the name up afresh.
async fn resolve(host: &Host) -> io::Result<Vec<SocketAddr>> {
    match host.name().parse::<IpAddr>() {
        Ok(address) => Ok(vec![(address, host.port()).into()]),
        Err(_) => {
            let name = format!("{}:{}", host.name(), host.port());
            blocking::unblock(move || name.to_socket_addrs().map(Vec::from_iter)).await
        }
    }
}
