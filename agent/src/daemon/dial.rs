//! Gets from a master's name to a link on which both ends have proved their keys.

use std::cell::RefCell;
use std::fmt::{self, Display, Formatter};
use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::rc::Rc;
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
use crate::limits::{ADDRESS_DEADLINE, DIAL_DEADLINE};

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
        let heartbeat = config.heartbeat_interval().min(LONGEST_HEARTBEAT);
        let port = config.master_port();
        Self { identity, trust: trust.into(), heartbeat, port, grains }
    }

    /// With no `instance` it dials as a visitor.
    pub async fn dial(
        &self,
        master: &str,
        instance: Option<InstanceId>,
    ) -> Result<Dialled, DialError> {
        let dialled = within(DIAL_DEADLINE, self.connect(master, instance)).await;
        let dialled =
            dialled.unwrap_or(Err(io::ErrorKind::TimedOut.into())).map_err(|error| match error
                .get_ref()
                .and_then(|inner| inner.downcast_ref())
            {
                Some(Fault::UntrustedKey(_)) => {
                    DialError::Untrusted { fault: error, advice: self.trust.borrow().advice() }
                }
                _ => DialError::Unreachable(error),
            })?;
        self.trust.borrow_mut().learn(dialled.key, None);
        Ok(dialled)
    }

    async fn connect(&self, master: &str, instance: Option<InstanceId>) -> io::Result<Dialled> {
        let mut connected = Err(io::Error::other("the name has no address"));
        for address in resolve(master, self.port).await? {
            let connecting = within(ADDRESS_DEADLINE, Async::<TcpStream>::connect(address));
            connected = connecting.await.unwrap_or(Err(io::ErrorKind::TimedOut.into()));
            if connected.is_ok() {
                break;
            }
        }
        let socket = connected?;
        let hello = Hello {
            id: self.identity.id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            capabilities: CAPABILITIES,
            instance,
            heartbeat_seconds: self.heartbeat.as_secs_f32().ceil() as u32,
            clock_seconds: unix_time().as_secs() as i64,
            grains_checksum: crc32fast::hash(&self.grains.packed()),
            token: self.trust.borrow().token().into(),
        };
        let trusted = self.trust.borrow().keys().to_vec();
        let (link, key) = tcp::dial(&socket, &self.identity.key, &trusted, &hello).await?;
        Ok(Dialled { socket, link, key })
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
