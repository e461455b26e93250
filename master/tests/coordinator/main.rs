//! A coordinator with no gateway, whose tasks and commits the tests run step by step.

mod lost_keys;
mod storms;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_client::request::JobRequest;
use pinch_config::{Config, key};
use pinch_master::coordinator::{Coordinator, Surroundings};
use pinch_master::fleet::Pillars;
use pinch_master::fleet::keyring::Keyring;
use pinch_master::operations::{Granted, Principal};
use pinch_master::reactor::Workers;
use pinch_master::runtime::{Machine, Platform, Runtime, Task};
use pinch_master::store::blobs::Folders;
use pinch_master::store::sqlite::Database;
use pinch_master::store::{Backend, KeyState, Reader, Store, Write, Writer};
use pinch_proto::keys::{PublicKey, SecretKey};
use pinch_proto::{AgentId, Epoch, Jid};
use smol::{LocalExecutor, future};
use tempfile::TempDir;

const KEY: PublicKey = PublicKey([1; 32]);

/// No wait ever runs out.
struct Timeless;

impl Platform for Timeless {
    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn unix_time(&self) -> Duration {
        Machine.unix_time()
    }

    fn random(&self) -> u64 {
        1
    }

    fn sleep(&self, _: Duration) -> Task {
        Box::pin(future::pending())
    }

    fn unblock(&self, work: Box<dyn FnOnce() + Send>) -> Task {
        work();
        Box::pin(future::ready(()))
    }

    fn abort(&self, reason: &str) {
        panic!("{reason}");
    }
}

fn id(number: usize) -> AgentId {
    format!("pi-{number}").parse().unwrap()
}

/// A store with this many accepted keys.
fn database(agents: usize) -> Database {
    let database = Database::in_memory(Epoch(1)).unwrap();
    for id in (0..agents).map(id) {
        database.commit(&[&Write::PutKey { id, state: KeyState::Accepted, key: KEY }]).unwrap();
    }
    database
}

struct Running<'a> {
    master: Coordinator,
    executor: Rc<LocalExecutor<'static>>,
    database: &'a Database,
    writer: RefCell<Writer>,
    _reader: Reader,
    _folder: TempDir,
}

impl<'a> Running<'a> {
    fn on(database: &'a Database) -> Self {
        let (folder, executor) = (tempfile::tempdir().unwrap(), Rc::new(LocalExecutor::new()));
        let (mut config, (store, writer, _reader)) = (Config::default(), Store::new(0));
        config.set(key::cachedir, folder.path());
        let pillars = Pillars::new(&config);
        let surroundings = Surroundings {
            runtime: Runtime::new(Rc::new(Timeless), &executor),
            store,
            blobs: Arc::new(Folders::new(folder.path(), folder.path())),
            keyring: Keyring::of(SecretKey::from_random([1; 32])),
            renderer: Box::new(Workers::new(&config, pillars.sources().settings())),
            pillars,
            config,
            policy: Box::new(Granted),
            rules: Vec::new(),
            progress_folder: None,
        };
        let master = Coordinator::start(surroundings, database).unwrap();

        Self { master, executor, database, writer: writer.into(), _reader, _folder: folder }
    }

    fn submit(&self, job: JobRequest) -> Jid {
        let root = Principal::console("root");
        let admitted =
            future::block_on(self.executor.run(self.master.operations.execute(&root, job)));
        admitted.map_err(|refusal| refusal.message).unwrap().submit().unwrap()
    }

    fn settle(&self) {
        while self.executor.try_tick() {}
    }

    fn commit(&self) {
        self.settle();
        self.writer.borrow_mut().turn(self.database, Duration::ZERO);
        self.settle();
    }
}
