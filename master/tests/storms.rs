//! A fleet that returns all at once is let in by turns, so that no command waits behind all of it.

use std::cell::Cell;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_client::request::{JobRequest, Target};
use pinch_config::{Config, key};
use pinch_master::coordinator::{Coordinator, Surroundings};
use pinch_master::fleet::Pillars;
use pinch_master::fleet::keyring::Keyring;
use pinch_master::limits::ADMISSIONS;
use pinch_master::messages::{
    Caller, ConnectionId, FromAgent, ToConnection, ToCoordinator, ToGateway,
};
use pinch_master::operations::{Granted, Principal};
use pinch_master::reactor::Workers;
use pinch_master::runtime::{Machine, Platform, Runtime, Task};
use pinch_master::store::blobs::Folders;
use pinch_master::store::sqlite::Database;
use pinch_master::store::{Backend, KeyState, Store, Write};
use pinch_proto::fleet::ToAgent;
use pinch_proto::keys::{PublicKey, SecretKey};
use pinch_proto::{AgentId, Capabilities, Epoch, InstanceId};
use smol::{LocalExecutor, future};

const AGENTS: usize = 5 * ADMISSIONS;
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

fn caller(number: usize) -> Box<Caller> {
    Box::new(Caller {
        id: id(number),
        key: KEY,
        address: Ipv4Addr::LOCALHOST.into(),
        instance: Some(InstanceId(1)),
        capabilities: Capabilities::NONE,
        token: None,
        version: String::new(),
        clock_skew: 0,
        grains_checksum: 0,
    })
}

#[test]
fn a_job_that_comes_in_a_storm_waits_for_one_commit_of_one_turn() {
    let (folder, executor) = (tempfile::tempdir().unwrap(), Rc::new(LocalExecutor::new()));
    let (mut config, (store, mut writer, _reader)) = (Config::default(), Store::new(0));
    config.set(key::cachedir, folder.path());
    let database = Database::in_memory(Epoch(1)).unwrap();
    for id in (0..AGENTS).map(id) {
        database.commit(&[&Write::PutKey { id, state: KeyState::Accepted, key: KEY }]).unwrap();
    }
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
    let master = Coordinator::start(surroundings, &database).unwrap();
    let (welcomed, started) = (Rc::new(Cell::new(0)), Rc::new(Cell::new(0)));
    let counts = (welcomed.clone(), started.clone());
    let gateway = master.agents.add_gateway(Rc::new(move |message| match message {
        ToGateway::To(_, ToConnection::Welcome(_)) => counts.0.update(|it| it + 1),
        ToGateway::To(_, ToConnection::Send { message: ToAgent::Start(_), .. }) => {
            counts.1.update(|it| it + 1)
        }
        _ => {}
    }));
    let connection = |number: usize| ConnectionId { gateway, serial: number as u64 };
    let settle = || while executor.try_tick() {};

    for number in 0..AGENTS {
        master.agents.receive(ToCoordinator::Connected(connection(number), caller(number)));
    }
    settle();
    assert_eq!(welcomed.get(), ADMISSIONS);

    let grains = FromAgent::Grains(Err("it has none".into()));
    master.agents.receive(ToCoordinator::From(connection(0), grains));
    let (root, job) = (
        Principal::console("root"),
        JobRequest::new(Target::list(["pi-0"]), "cmd.run", Vec::new()),
    );
    let admitted = future::block_on(executor.run(master.operations.execute(&root, job)));
    admitted.map_err(|refusal| refusal.message).unwrap().submit().unwrap();
    for turns in 2..=AGENTS / ADMISSIONS {
        settle();
        writer.turn(&database, Duration::ZERO);
        settle();
        assert_eq!((started.get(), welcomed.get()), (1, turns * ADMISSIONS));
    }
}
