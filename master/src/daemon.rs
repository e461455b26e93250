//! The master's process: the coordinator, its gateways, and the store's two threads.

#[cfg(feature = "postgres")]
mod cluster;
mod memory;

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_config::Config;
use pinch_proto::Epoch;
use pinch_tunnel::TrustedProxies;
use smol::LocalExecutor;

use crate::control::{self, Control};
use crate::coordinator::{Coordinator, Surroundings};
use crate::fleet::Pillars;
use crate::fleet::keyring::Keyring;
use crate::gateway::{self, Cores, Entrance};
use crate::limits::FILE_THREADS;
use crate::operations::Granted;
use crate::reactor::{self, Workers};
use crate::runtime::{Machine, Runtime};
use crate::store::blobs::Folders;
use crate::store::sqlite::{DATABASE_NAME, Database};
use crate::store::{Backend, Blobs, Reader, Reads, Store, Writer};

const PROGRAM: &str = "pinch-master";

/// How long stopping waits for the store's last writes. Nothing that was promised depends on them.
const STOP_WAIT: Duration = Duration::from_secs(3);

pub fn main() -> ExitCode {
    let check = |config: &Config| {
        #[cfg(feature = "http")]
        crate::api::check(config)?;
        #[cfg(not(feature = "http"))]
        if !config.rest_cherrypy().is_empty() {
            return Err("rest_cherrypy: this master was built without the `http` feature".into());
        }
        #[cfg(feature = "postgres")]
        cluster::check(config)?;
        #[cfg(not(feature = "postgres"))]
        if config.store_url().is_some() {
            return Err("store: this master was built without the `postgres` feature".into());
        }
        gateway::address(config)
            .and(TrustedProxies::new(config.trusted_proxies()))
            .and(reactor::configured(config))
            .and(crate::access::Rules::read(config).map(drop))
            .and(pinch_render::check(config))
            .map(drop)
    };
    #[cfg(feature = "postgres")]
    let move_store = crate::moving::move_store;
    #[cfg(not(feature = "postgres"))]
    let move_store =
        |_: &Config| Err("this master was built without the `postgres` feature".into());
    pinch_daemon::master_main(PROGRAM, check, run, move_store)
}

fn run(config: Config) -> Result<(), String> {
    let config = pinch_render::with_sdb_values(&config)?;
    let stop =
        pinch_link::stop_signal().map_err(|error| format!("cannot catch signals: {error}"))?;
    // Keys, returns and the store's side files are for this user alone.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    blocking::set_max_blocking_threads(
        NonZeroUsize::new(FILE_THREADS).unwrap_or(NonZeroUsize::MIN),
    );
    let executor = Rc::new(LocalExecutor::new());
    let runtime = Runtime::new(Rc::new(Machine), &executor);
    runtime.spawn(memory::give_back());
    #[cfg(feature = "postgres")]
    match crate::store::postgres::Server::from_config(&config)? {
        Some(server) => cluster::run(&config, server, &executor, &runtime, stop)?,
        None => run_alone(&config, &executor, &runtime, stop)?,
    }
    #[cfg(not(feature = "postgres"))]
    run_alone(&config, &executor, &runtime, stop)?;
    // The process is about to end, and need not take its tasks apart first.
    std::mem::forget(executor);
    Ok(())
}

/// On SQLite. The gateways and the coordinator hand each other their messages at once.
fn run_alone(
    config: &Config,
    executor: &LocalExecutor<'static>,
    runtime: &Runtime,
    stop: impl Future<Output = ()>,
) -> Result<(), String> {
    let blobs: Arc<dyn Blobs> = Arc::new(Folders::new(&config.state_dir(), &config.cachedir()));
    let pillars = Pillars::new(config);
    let coordinator = open(runtime, config, &blobs, &pillars)?;
    let Coordinator { store, fleet, agents, operations, .. } = &coordinator;
    let to = agents.clone();
    let gateway =
        Cores::new(runtime, config, blobs.clone(), pillars, Rc::new(move |it| to.receive(it)))?;
    let to = gateway.clone();
    gateway.start(agents.add_gateway(Rc::new(move |message| to.receive(message))));
    let entrance = Entrance::new(gateway, fleet.directory().accepted().count());
    // The port opens last: whoever finds it open may take the master to be ready.
    let commands = control::bind(config)?;
    runtime.spawn(operations.clone().follow_config());
    let control = control(runtime, &blobs, &coordinator);
    #[cfg(feature = "http")]
    crate::api::start(api_parts(config, &control, &coordinator, &entrance))
        .inspect_err(|_| control::unbind(config))?;
    let port = gateway::bind(config).inspect_err(|_| control::unbind(config))?;
    runtime.spawn(control::listen(runtime.clone(), control, commands, config.clone()));
    runtime.spawn(entrance.listen(port));
    smol::block_on(executor.run(async {
        stop.await;
        log::info!("stopping");
        control::unbind(config);
        agents.save_sightings();
        runtime.within(STOP_WAIT, store.flush()).await;
    }));
    if let Err(error) = Database::fold_log(&config.state_dir().join(DATABASE_NAME)) {
        log::debug!("the store keeps its log: {error}");
    }
    Ok(())
}

fn control(runtime: &Runtime, blobs: &Arc<dyn Blobs>, coordinator: &Coordinator) -> Rc<Control> {
    Rc::new(Control {
        runtime: runtime.clone(),
        store: coordinator.store.clone(),
        blobs: blobs.clone(),
        jobs: coordinator.jobs.clone(),
        operations: coordinator.operations.clone(),
    })
}

#[cfg(feature = "http")]
fn api_parts(
    config: &Config,
    control: &Rc<Control>,
    coordinator: &Coordinator,
    entrance: &Rc<Entrance>,
) -> crate::api::Parts {
    let entrance = entrance.clone();
    crate::api::Parts {
        config: config.clone(),
        control: control.clone(),
        events: coordinator.events.clone(),
        fleet: coordinator.fleet.clone(),
        reactor: coordinator.reactor.clone(),
        agents: Rc::new(move |request| entrance.upgrade(request)),
    }
}

fn open(
    runtime: &Runtime,
    config: &Config,
    blobs: &Arc<dyn Blobs>,
    pillars: &Pillars,
) -> Result<Coordinator, String> {
    let path = config.state_dir().join(DATABASE_NAME);
    let unreadable = |error| format!("cannot use {}: {error}", path.display());
    if !path.exists() && config.pki_dir().read_dir().is_ok_and(|mut keys| keys.next().is_some()) {
        log::warn!(
            "this master has keys of its own and no store, so it knows no agent and no job; if it \
             had any, stop it and restore {} from a backup",
            path.display()
        );
    }
    let database = Database::open(&path, Epoch(runtime.random().u64(..)))?;
    let knows_agents = database.has_agents().map_err(unreadable)?;
    let keyring = Keyring::load(&config.pki_dir(), knows_agents, runtime.unix_seconds())?;
    let (store, writer, reader) = Store::new(database.newest_event().map_err(unreadable)?);
    let given = surroundings(runtime, config, &store, blobs, pillars, keyring)?;
    let coordinator = Coordinator::start(given, &database).map_err(unreadable)?;
    start_threads(database, Database::reader(&path)?, writer, reader)?;
    Ok(coordinator)
}

fn surroundings(
    runtime: &Runtime,
    config: &Config,
    store: &Store,
    blobs: &Arc<dyn Blobs>,
    pillars: &Pillars,
    keyring: Keyring,
) -> Result<Surroundings, String> {
    let (rules, renderer) =
        (reactor::configured(config)?, Workers::new(config, pillars.sources().settings()));
    if !rules.is_empty() {
        runtime.spawn(renderer.find_grains());
    }
    Ok(Surroundings {
        runtime: runtime.clone(),
        config: config.clone(),
        store: store.clone(),
        blobs: blobs.clone(),
        keyring,
        pillars: pillars.clone(),
        policy: Box::new(Granted),
        rules,
        renderer: Box::new(renderer),
        progress_folder: blobs
            .shared()
            .is_none()
            .then(|| config.state_dir().join(reactor::PROGRESS_FOLDER)),
    })
}

fn start_threads(
    database: impl Backend + Send + 'static,
    second: impl Reads + Send + 'static,
    writer: Writer,
    reader: Reader,
) -> Result<(), String> {
    let thread = |name: &str| std::thread::Builder::new().name(name.into());
    let started = thread("pinch-store").spawn(move || writer.run(&database));
    let started = started.and_then(|_| thread("pinch-reads").spawn(move || reader.run(&second)));
    started.map(drop).map_err(|error| format!("cannot start a thread: {error}"))
}
