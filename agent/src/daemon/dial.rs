//! Gets from a master's name to a link on which both ends have proved their keys.

use std::cell::RefCell;
use std::fmt::{self, Display, Formatter};
use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use pinch_config::Config;
use pinch_link::tcp::{self, Socket};
use pinch_link::{unix_time, within};
use pinch_proto::fleet::{CAPABILITIES, Hello};
use pinch_proto::keys::Fingerprint;
use pinch_proto::limits::LONGEST_HEARTBEAT;
use pinch_proto::{Fault, InstanceId, Link};
use smol::Async;

use super::grains::Grains;
use super::identity::Identity;
use super::trust::Trust;
use crate::limits::{ADDRESS_DEADLINE, ADDRESS_HEAD_START, DIAL_DEADLINE, SHORTEST_HEARTBEAT};

pub enum DialError {
    /// The name, the network or the handshake failed. Another try may well succeed.
    Unreachable(io::Error),
    /// The master proved a key that this device does not trust. That lasts until somebody acts.
    Untrusted { fault: io::Error, advice: String },
}

impl Display for DialError {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(error) => error.fmt(out),
            Self::Untrusted { fault, advice } => write!(out, "{fault}; {advice}"),
        }
    }
}

pub struct Dialled {
    pub socket: Socket,
    pub link: Link,
    /// The key that the master proved.
    pub key: Fingerprint,
}

pub struct Dialler {
    pub identity: Identity,
    pub trust: RefCell<Trust>,
    /// The interval that the master is told of.
    pub heartbeat: Duration,
    port: u16,
    grains: Rc<Grains>,
}

impl Dialler {
    pub fn new(config: &Config, identity: Identity, trust: Trust, grains: Rc<Grains>) -> Self {
        let heartbeat = config.heartbeat_interval().clamp(SHORTEST_HEARTBEAT, LONGEST_HEARTBEAT);
        let port = config.master_port();
        Self { identity, trust: trust.into(), heartbeat, port, grains }
    }

    /// With no `instance` it dials as a visitor.
    pub async fn dial(
        &self,
        master: &str,
        instance: Option<InstanceId>,
    ) -> Result<Dialled, DialError> {
        let resolved = in_time(DIAL_DEADLINE, resolve(master, self.port)).await;
        let (mut addresses, mut failure) = (resolved.map_err(DialError::Unreachable)?, None);
        // What answers at one address may be a captive portal, or a host that has taken it over.
        loop {
            let socket = match first_to_answer(&mut addresses).await {
                Ok(socket) => socket,
                Err(error) => return Err(failure.unwrap_or(DialError::Unreachable(error))),
            };
            let error = match in_time(DIAL_DEADLINE, self.greet(socket, instance)).await {
                Ok(dialled) => return Ok(dialled),
                Err(error) => error,
            };
            let fault = error.get_ref().and_then(|inner| inner.downcast_ref());
            if let Some(Fault::UntrustedKey(_)) = fault {
                let advice = self.trust.borrow().advice();
                failure = Some(DialError::Untrusted { fault: error, advice });
            } else {
                failure.get_or_insert(DialError::Unreachable(error));
            }
        }
    }

    async fn greet(&self, socket: Socket, instance: Option<InstanceId>) -> io::Result<Dialled> {
        let hello = Hello {
            id: self.identity.id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            capabilities: CAPABILITIES,
            instance,
            heartbeat_seconds: self.heartbeat.as_secs_f32().ceil() as u32,
            clock_seconds: unix_time().as_secs() as i64,
            grains_checksum: crc32fast::hash(&self.grains.packed()),
            token: self.trust.borrow().token_to_send().into(),
        };
        let trusted = self.trust.borrow().keys().to_vec();
        let (link, key) = tcp::dial(&socket, &self.identity.key, &trusted, &hello).await?;
        self.trust.borrow_mut().learn(key, None);
        Ok(Dialled { socket, link, key })
    }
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

/// Looks the name up afresh. It may carry its own port, as `host:4506` or `[::1]:4506`.
async fn resolve(master: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    if let Ok(address) = master.parse() {
        return Ok(vec![address]);
    }
    if let Ok(address) = master.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok(vec![(address, port).into()]);
    }
    let name = if master.contains(':') { master.to_owned() } else { format!("{master}:{port}") };
    smol::net::resolve(name).await
}
