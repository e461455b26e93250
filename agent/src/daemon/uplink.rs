//! Keeps one connection to a master, for ever.

use std::cell::Cell;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::rc::Rc;
use std::time::Duration;

use pinch_link::tcp::{self, Socket};
use pinch_link::{Connection, Peer, now, unix_time, within};
use pinch_proto::fleet::{CAPABILITIES, Hello, ToAgent, Welcome};
use pinch_proto::keys::Fingerprint;
use pinch_proto::limits::LONGEST_HEARTBEAT;
use pinch_proto::{Bulk, Fault, Incoming, InstanceId, Link, StreamId, decode};
use smol::{Async, future};

use super::device::Device;
use super::identity;
use super::relay::is_request;
use crate::limits::{ADDRESS_DEADLINE, BUSY_HEARTBEAT, DIAL_DEADLINE, HEARTBEAT_PATIENCE};

/// Waits between tries: each up to twice the last, and random, so that a fleet does not return
/// all at once.
struct Backoff {
    first: Duration,
    longest: Duration,
    ceiling: Duration,
}

impl Backoff {
    fn next(&mut self, random: &mut fastrand::Rng) -> Duration {
        let wait = self.ceiling.mul_f32(0.5 + random.f32() / 2.0);
        self.ceiling = self.ceiling.saturating_mul(2).min(self.longest);
        wait
    }
}

/// How far a connection got.
#[derive(Clone, Copy, PartialEq)]
enum Reached {
    Nothing,
    Waiting,
    Refused,
    Welcomed,
}

pub async fn keep(device: Rc<Device>) {
    let config = &device.config;
    let instance = identity::instance(config, device.jobs.borrow().salt());
    let mut random = fastrand::Rng::with_seed(u64::from_le_bytes(pinch_link::random()));
    let mut masters: Vec<&str> = config.master().collect();
    if config.random_master() {
        random.shuffle(&mut masters);
    }
    let longest = Duration::from_millis(config.recon_max());
    let first = Duration::from_millis(config.recon_default()).min(longest);
    let mut backoff = Backoff { first, longest, ceiling: first };
    // A fault that stays the same is logged once, so that a long outage does not fill the disk.
    let mut logged = vec![String::new(); masters.len()];
    loop {
        let mut at_least = Duration::ZERO;
        for (master, logged) in masters.iter().zip(&mut logged) {
            let began = now();
            let (reached, reason) = attend(&device, master, Some(instance), &|_| {}).await;
            let fault = format!("no link to {master}: {reason}");
            let is_news = *logged != fault || reached == Reached::Welcomed;
            log::log!(if is_news { log::Level::Warn } else { log::Level::Debug }, "{fault}");
            *logged = fault;
            match reached {
                // A link that breaks at once, again and again, is backed off from like any other.
                Reached::Welcomed if now() - began > backoff.first => {
                    backoff.ceiling = backoff.first
                }
                Reached::Refused => at_least = config.acceptance_wait_time(),
                _ => continue,
            }
            if reached == Reached::Welcomed {
                break;
            }
        }
        let wait = backoff.next(&mut random).max(at_least);
        log::debug!("trying again in {} ms", wait.as_millis());
        smol::Timer::after(wait).await;
    }
}

/// Connects once, as a visitor, and calls `welcomed` when requests can be made.
pub async fn visit(device: &Rc<Device>, welcomed: &dyn Fn()) -> Result<(), String> {
    let mut fault = String::new();
    for master in device.config.master() {
        let watch = |session: &Session<'_>| match session.reached.get() {
            Reached::Welcomed => welcomed(),
            _ => session.connection.close("this device's key is not accepted yet"),
        };
        let (_, reason) = attend(device, master, None, &watch).await;
        fault = format!("no link to {master}: {reason}");
    }
    Err(fault)
}

/// One connection, from the name lookup to its end.
async fn attend(
    device: &Device,
    master: &str,
    instance: Option<InstanceId>,
    watch: &dyn Fn(&Session<'_>),
) -> (Reached, String) {
    let interval = device.config.heartbeat_interval().min(LONGEST_HEARTBEAT);
    let dialled = within(DIAL_DEADLINE, dial(device, master, instance, interval)).await;
    let (socket, mut link, key) = match dialled.unwrap_or(Err(io::ErrorKind::TimedOut.into())) {
        Ok(dialled) => dialled,
        Err(error) => {
            return match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(Fault::UntrustedKey(_)) => {
                    (Reached::Refused, format!("{error}; {}", device.trust.borrow().advice()))
                }
                _ => (Reached::Nothing, error.to_string()),
            };
        }
    };
    device.trust.borrow_mut().learn(key, None);
    let (connection, reached) = (Rc::new(Connection::default()), Cell::new(Reached::Nothing));
    let mut session = Session {
        device,
        connection: &connection,
        master,
        key,
        watch,
        reached: &reached,
        refusal: None,
        returns_go_first: false,
    };
    let heartbeat = async {
        loop {
            let hurried = device.is_expecting() || reached.get() == Reached::Nothing;
            let quiet = if hurried { interval.min(BUSY_HEARTBEAT) } else { interval };
            let next = connection.check_liveness(quiet, interval.min(HEARTBEAT_PATIENCE));
            device.expecting.wait_until(next).await;
        }
    };
    let reason = future::or(connection.drive(&socket, &mut link, &mut session), heartbeat).await;
    if device.uplink.take().is_some() {
        device.jobs.borrow_mut().link_down(now());
        device.relay.borrow_mut().link_down();
        device.events.log.borrow_mut().link_down();
        device.changed.raise();
    }
    (reached.get(), session.refusal.unwrap_or_else(|| reason.to_string()))
}

async fn dial(
    device: &Device,
    master: &str,
    instance: Option<InstanceId>,
    interval: Duration,
) -> io::Result<(Socket, Link, Fingerprint)> {
    let mut connected = Err(io::Error::other("the name has no address"));
    for address in resolve(master, device.config.master_port()).await? {
        let connecting = within(ADDRESS_DEADLINE, Async::<TcpStream>::connect(address));
        connected = connecting.await.unwrap_or(Err(io::ErrorKind::TimedOut.into()));
        if connected.is_ok() {
            break;
        }
    }
    let socket = connected?;
    let hello = Hello {
        id: device.id.clone(),
        version: env!("CARGO_PKG_VERSION").into(),
        capabilities: CAPABILITIES,
        instance,
        heartbeat_seconds: interval.as_secs_f32().ceil() as u32,
        clock_seconds: unix_time().as_secs() as i64,
        grains_checksum: crc32fast::hash(&device.grains.borrow().packed),
        token: device.trust.borrow().token(&device.config).into(),
    };
    let trusted = device.trust.borrow().keys().to_vec();
    let (link, key) = tcp::dial(&socket, &device.key, &trusted, &hello).await?;
    Ok((socket, link, key))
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

struct Session<'a> {
    device: &'a Device,
    connection: &'a Rc<Connection>,
    master: &'a str,
    key: Fingerprint,
    watch: &'a dyn Fn(&Session<'_>),
    reached: &'a Cell<Reached>,
    refusal: Option<String>,
    returns_go_first: bool,
}

impl Session<'_> {
    fn welcome(&self, welcome: &Welcome) {
        let device = self.device;
        log::info!("connected to {} as {}", self.master, device.id);
        device.trust.borrow_mut().learn(self.key, Some(welcome));
        device.uplink.replace(Some(self.connection.clone()));
        device.jobs.borrow_mut().link_up(welcome.epoch);
        if welcome.wants_grains {
            device.send_grains();
        }
        super::automation::welcomed(device, welcome);
        self.reached.set(Reached::Welcomed);
        (self.watch)(self);
    }
}

impl Peer for Session<'_> {
    fn receive(&mut self, incoming: Incoming<'_>) -> Result<(), Fault> {
        let device = self.device;
        let (message, payload) = match incoming {
            Incoming::Message(bytes) => decode(bytes)?,
            Incoming::Data(stream, bytes) => return device.relay.borrow_mut().data(stream, bytes),
        };
        device.has_worked.raise();
        match (message, self.reached.get() == Reached::Welcomed) {
            (ToAgent::Welcome(welcome), false) => self.welcome(&welcome),
            (ToAgent::Welcome(welcome), true) => {
                device.trust.borrow_mut().learn(self.key, Some(&welcome))
            }
            (ToAgent::Wait, false) => {
                let (id, key) = (&device.id, device.key.public().fingerprint());
                log::warn!(
                    "waiting for `pinch-key -a {id}` on the master; this device's key is {key}"
                );
                self.reached.set(Reached::Waiting);
                (self.watch)(self);
            }
            (ToAgent::Refuse { reason }, _) => {
                self.reached.set(Reached::Refused);
                self.refusal = Some(format!("the master refuses this device: {reason}"));
                self.connection.close("refused");
            }
            (_, false) => return Err(Fault::Unexpected("a message before its welcome")),
            (ToAgent::EventsStored, true) => device.events.log.borrow_mut().stored(),
            (ToAgent::Start(start), true) => return device.start(&start, payload),
            (
                message @ (ToAgent::Resume { stream, .. }
                | ToAgent::Credit { stream, .. }
                | ToAgent::Reply { stream, .. }),
                true,
            ) if is_request(stream) => device.relay.borrow_mut().handle(stream, message, payload),
            (message, true) => device.jobs.borrow_mut().handle(message, now())?,
        }
        device.changed.raise();
        Ok(())
    }
}

impl Bulk for Session<'_> {
    fn fill(&mut self, room: &mut [u8]) -> Option<(StreamId, usize)> {
        let (mut jobs, mut relay) = (self.device.jobs.borrow_mut(), self.device.relay.borrow_mut());
        self.returns_go_first = !self.returns_go_first;
        let filled = match self.returns_go_first {
            true => jobs.fill(room).or_else(|| relay.fill(room)),
            false => relay.fill(room).or_else(|| jobs.fill(room)),
        };
        if jobs.wants_advance() || relay.wants_sending() {
            self.device.changed.raise();
        }
        filled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_their_ceiling_and_differ_between_agents() {
        let waits = |seed| {
            let (first, longest) = (Duration::from_secs(1), Duration::from_secs(60));
            let mut backoff = Backoff { first, longest, ceiling: first };
            let mut random = fastrand::Rng::with_seed(seed);
            (0..1000).map(|_| backoff.next(&mut random).as_millis()).collect::<Vec<_>>()
        };
        let one = waits(1);
        assert!(one[0] <= 1000 && one[6..].iter().all(|wait| (30_000..=60_000).contains(wait)));
        assert_ne!(one, waits(2));
    }
}
