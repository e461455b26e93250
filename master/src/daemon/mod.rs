//! Starts and stops the master, and holds what its tasks share.

pub mod backup;
mod housekeeping;
pub mod keyring;

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_config::{Config, Role};
use pinch_link::{Signal, unix_time, within};
use pinch_proto::Epoch;
use pinch_render::Pool;
use pinch_roots::Roots;
use smol::LocalExecutor;

use self::keyring::Keyring;
use crate::agents::{self, Fleet, Traffic};
use crate::control::{self, Staged};
use crate::dispatch::{self, Watchers};
use crate::events::{Cause, Unlogged, caused_by};
use crate::jobs::Jobs;
use crate::limits::FILE_THREADS;
use crate::reactor::{self, Rule};
use crate::runners::hosted::Hosted;
use crate::runners::recorded;
use crate::store::{DATABASE_NAME, Database, Store, returns};

const PROGRAM: &str = "pinch-master";

/// How long stopping waits for the store's last writes. Nothing that was promised depends on them.
const STOP_WAIT: Duration = Duration::from_secs(3);

/// No borrow of a field is held across an `await`.
pub struct Master {
    pub config: Config,
    pub keyring: RefCell<Rc<Keyring>>,
    pub store: Store,
    pub fleet: RefCell<Fleet>,
    /// Changed only through [`Master::change_jobs`].
    pub jobs: RefCell<Jobs>,
    pub jobs_changed: Signal,
    pub watchers: Watchers,
    pub traffic: Traffic,
    pub staged: Staged,
    pub files: Arc<Roots>,
    pub render: Pool,
    pub hosted: Hosted,
    pub unlogged: Unlogged,
    pub rules: Vec<Rc<Rule>>,
    executor: Rc<LocalExecutor<'static>>,
}

impl Master {
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        match Cause::current() {
            Some(cause) => self.executor.spawn(caused_by(cause, task)).detach(),
            None => self.executor.spawn(task).detach(),
        }
    }

    pub fn returns_folder(&self) -> PathBuf {
        self.config.state_dir().join(returns::FOLDER_NAME)
    }
}

pub fn unix_seconds() -> i64 {
    unix_time().as_secs() as i64
}

pub fn main() -> ExitCode {
    let check =
        |config: &Config| agents::address(config).and(reactor::configured(config)).map(drop);
    pinch_daemon::main(PROGRAM, Role::Master, check, run)
}

fn run(config: Config) -> Result<(), String> {
    let stop =
        pinch_link::stop_signal().map_err(|error| format!("cannot catch signals: {error}"))?;
    // Keys, returns and the store's side files are for this user alone.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    blocking::set_max_blocking_threads(
        NonZeroUsize::new(FILE_THREADS).unwrap_or(NonZeroUsize::MIN),
    );
    let executor = Rc::new(LocalExecutor::new());
    let master = open(config, executor.clone())?;
    // The port opens last: whoever finds it open may take the master to be ready.
    let commands = control::bind(&master.config)?;
    let port = agents::bind(&master.config).inspect_err(|_| control::unbind(&master.config))?;
    master.spawn(dispatch::pump(master.clone()));
    master.spawn(control::listen(master.clone(), commands));
    master.spawn(agents::listen(master.clone(), port));
    master.spawn(agents::watch_links(master.clone()));
    master.spawn(crate::schedule::run(master.clone()));
    master.spawn(housekeeping::run(master.clone()));
    reactor::start(&master);
    smol::block_on(executor.run(async {
        stop.await;
        log::info!("stopping");
        control::unbind(&master.config);
        agents::save_sightings(&master);
        within(STOP_WAIT, master.store.call(|_| Ok(()))).await;
    }));
    Ok(())
}

fn open(config: Config, executor: Rc<LocalExecutor<'static>>) -> Result<Rc<Master>, String> {
    let keyring = Keyring::load(&config.pki_dir())?;
    let path = config.state_dir().join(DATABASE_NAME);
    let database = Database::open(&path, Epoch(u64::from_le_bytes(pinch_link::random())))?;
    let unreadable = |error| format!("cannot read the store {}: {error}", path.display());
    let fleet = Fleet::load(&database).map_err(unreadable)?;
    recorded::mark_interrupted(&database).map_err(unreadable)?;
    let jobs = dispatch::recover(&database, &config).map_err(unreadable)?;
    let rules =
        reactor::load(&database, &config, reactor::configured(&config)?).map_err(unreadable)?;
    Ok(Rc::new(Master {
        keyring: RefCell::new(Rc::new(keyring)),
        store: Store::start(database).map_err(|error| format!("cannot start a thread: {error}"))?,
        fleet: RefCell::new(fleet),
        jobs: RefCell::new(jobs),
        jobs_changed: Signal::default(),
        watchers: Watchers::default(),
        traffic: Traffic::default(),
        staged: Staged::default(),
        files: Arc::new(Roots::files(&config)),
        render: Pool::new(&config),
        hosted: Hosted::new(&config),
        unlogged: Unlogged::default(),
        rules,
        config,
        executor,
    }))
}
