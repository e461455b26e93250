//! The process of a master on PostgreSQL: a [`Member`] with real sockets and a real store.

mod description;
mod front;
mod host;
mod keys;
mod link;
mod settings;
mod tunnel;
mod visits;

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::net::TcpStream;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use pinch_config::Config;
use pinch_link::Signal;
use pinch_proto::Epoch;
use smol::{LocalExecutor, future};

use self::front::Front;
use self::host::{Hosting, Process, Registry};
use self::settings::Current;
use self::tunnel::{Purpose, Tunnel};
use super::STOP_WAIT;
use crate::cluster::{Member, Settings};
use crate::control;
use crate::fleet::Pillars;
use crate::fleet::keyring::{Keyring, NEW_KEY};
use crate::gateway::{self, Cores, Entrance};
use crate::limits::{MASTER_HANDSHAKES, SHORTEST_LEASE};
use crate::runtime::Runtime;
use crate::store::postgres::Server;
use crate::store::{self, Blobs};

/// Between tries at a database that is away when the master starts.
const START_AGAIN: Duration = Duration::from_secs(1);

/// The address at which the other masters reach this one, which is also its name among them.
fn name(config: &Config) -> Result<String, String> {
    let (own, port) = (gateway::address(config)?, config.ret_port());
    let Some(given) = config.cluster_address() else {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        return Ok(if own.ip().is_unspecified() {
            format!("{host}:{port}")
        } else {
            own.to_string()
        });
    };
    let is_host = |host: &str| {
        !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    };
    match (given.parse::<std::net::SocketAddr>(), given.trim_matches(['[', ']']).parse()) {
        (Ok(address), _) if !address.ip().is_unspecified() && address.port() > 0 => {
            return Ok(address.to_string());
        }
        (_, Ok::<std::net::IpAddr, _>(ip)) if !ip.is_unspecified() => {
            return Ok(std::net::SocketAddr::new(ip, port).to_string());
        }
        (Err(_), Err(_)) => match given.split_once(':') {
            None if is_host(given) => return Ok(format!("{given}:{port}")),
            Some((host, port)) if is_host(host) && matches!(port.parse::<u16>(), Ok(1..)) => {
                return Ok(given.into());
            }
            _ => {}
        },
        _ => {}
    }
    Err(format!(
        "cluster_address: {given:?} is not a HOST or HOST:PORT that other masters can dial"
    ))
}

/// For `--check-config`.
pub fn check(config: &Config) -> Result<(), String> {
    if config.cluster_lease_time() < SHORTEST_LEASE {
        return Err(format!("cluster_lease_time: it must be at least {SHORTEST_LEASE:?}"));
    }
    Server::from_config(config).and(name(config)).map(drop)
}

/// Migrates the store, and gives this master's keys if they are the cluster's.
fn prepare(server: &Server, config: &Config, epoch: Epoch, now: i64) -> store::Result<Keyring> {
    server.migrate(epoch)?;
    crate::moving::check_unmoved(config, server)?;
    keys::load(config, server, now)
}

/// This master does not listen yet, so a master that answers at its address is another. That is what
/// copying a config with its `cluster_address` leads to.
fn refuse_namesake(
    config: &Config,
    executor: &LocalExecutor<'static>,
    runtime: &Runtime,
) -> Result<(), String> {
    let (name, folder) = (name(config)?, config.pki_dir());
    // Loading would use up the consent to a new key.
    let has_keys = folder.read_dir().is_ok_and(|mut keys| keys.next().is_some())
        && !folder.join(NEW_KEY).exists();
    let Some(own) =
        has_keys.then(|| Keyring::load(&folder, true, runtime.unix_seconds()).ok()).flatten()
    else {
        return Ok(());
    };
    let dialled =
        runtime.within(START_AGAIN * 2, Tunnel::dial(runtime, &name, &own.keys, &Purpose::Link));
    match smol::block_on(executor.run(dialled)) {
        Some(Ok(_)) => {
            Err(format!("another master is at {name}; give this one a cluster_address of its own"))
        }
        _ => Ok(()),
    }
}

pub fn run(
    config: &Config,
    server: Server,
    executor: &LocalExecutor<'static>,
    runtime: &Runtime,
    stop: impl Future<Output = ()>,
) -> Result<(), String> {
    refuse_namesake(config, executor, runtime)?;
    let (mut stop, mut told, epoch) = (pin!(stop), String::new(), Epoch(runtime.random().u64(..)));
    let keyring = loop {
        match prepare(&server, config, epoch, runtime.unix_seconds()) {
            Err(away @ store::Error::Away(_)) => {
                if std::mem::replace(&mut told, away.to_string()) != told {
                    log::error!("{away}; this master starts when it is there");
                }
                if smol::block_on(runtime.within(START_AGAIN, &mut stop)).is_some() {
                    return Ok(());
                }
            }
            Err(store::Error::Setup(advice)) => return Err(advice),
            prepared => break prepared.map_err(|error| format!("cannot use {server}: {error}"))?,
        }
    };
    let (name, lease) = (name(config)?, config.cluster_lease_time());
    let keyring = Rc::new(RefCell::new(keyring));
    let blobs: Arc<dyn Blobs> = Arc::new(store::postgres::Chunks::new(&server.waiting(lease)));
    let pillars = Pillars::new(config);
    crate::mirror::start(runtime, config, &blobs, &pillars);
    let process = Rc::new(Process {
        runtime: runtime.clone(),
        name: name.clone(),
        lease,
        registry: Registry::start(&server, lease)?,
        card: RefCell::default(),
        server,
        keyring: keyring.clone(),
        current: Current::follow(runtime, config, pillars.sources().settings())?,
        blobs: blobs.clone(),
        pillars: pillars.clone(),
        door: Rc::default(),
    });
    let later = Rc::<OnceCell<Rc<Member>>>::default();
    let to = later.clone();
    let post = Rc::new(move |message| _ = to.get().map(|member| member.receive(message)));
    let gateway = Cores::new(runtime, config, blobs, pillars, post)?;
    gateway.start(0);
    let (host, to) = (Rc::new(Hosting(process.clone())), gateway.clone());
    let settings = Settings { name, lease, keyring };
    let member = Member::start(runtime, settings, host, Rc::new(move |it| to.receive(it)));
    later.get_or_init(|| member.clone());
    let entrance = Entrance::new(gateway, 0);
    process.door.entrance.get_or_init(|| entrance.clone());
    let (masters, dialling) = async_channel::bounded(MASTER_HANDSHAKES);
    entrance.pass_masters(masters);
    let front = Rc::new(Front { process, member: member.clone() });
    let commands = control::bind(config)?;
    #[cfg(feature = "http")]
    {
        let entrance = entrance.clone();
        let agents = Rc::new(move |request: &mut _| entrance.upgrade(request));
        crate::api::open_front(runtime, config, agents, front.clone())
            .inspect_err(|_| control::unbind(config))?;
    }
    let port = gateway::bind(config).inspect_err(|_| control::unbind(config))?;
    runtime.spawn(control::listen(runtime.clone(), front.clone(), commands, config.clone()));
    runtime.spawn(answer_masters(front, dialling));
    runtime.spawn(entrance.listen(port));
    smol::block_on(executor.run(async {
        stop.await;
        log::info!("stopping");
        control::unbind(config);
        runtime.within(2 * STOP_WAIT, member.stop()).await;
    }));
    Ok(())
}

/// Anyone can begin a handshake, so the oldest makes way when there are too many.
async fn answer_masters(front: Rc<Front>, dialling: async_channel::Receiver<TcpStream>) {
    let mut handshakes = VecDeque::<Weak<Signal>>::new();
    while let Ok(socket) = dialling.recv().await {
        handshakes.retain(|it| it.strong_count() > 0);
        if handshakes.len() >= MASTER_HANDSHAKES {
            handshakes.pop_front().and_then(|it| it.upgrade()).inspect(|oldest| oldest.raise());
        }
        let evicted = Rc::<Signal>::default();
        handshakes.push_back(Rc::downgrade(&evicted));
        front.process.runtime.spawn(answer_master(front.clone(), socket, evicted));
    }
}

async fn answer_master(front: Rc<Front>, socket: TcpStream, evicted: Rc<Signal>) {
    let Front { process, member } = &*front;
    let (runtime, peer) = (&process.runtime, socket.peer_addr());
    let keys = process.keyring.borrow().keys.clone();
    let handshake = runtime.within(process.lease, Tunnel::answer(runtime, socket, &keys));
    let answered = future::or(handshake, async move {
        evicted.wait().await;
        None
    });
    match (answered.await, peer) {
        (Some(Ok((tunnel, Purpose::Link))), _) => member.accept(link::over(runtime, tunnel)),
        (Some(Ok((tunnel, Purpose::Visit(term, visitor)))), _) => {
            process.door.take(member, tunnel, term, visitor).await;
        }
        (Some(Err(error)), Ok(peer)) => log::info!("{peer} is not taken for a master: {error}"),
        _ => {}
    }
}
