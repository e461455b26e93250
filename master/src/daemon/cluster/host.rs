//! The real store, network and coordinator beneath a member.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use pinch_value::Map;

use super::settings::Current;
use super::tunnel::{Purpose, Tunnel};
use super::visits::Door;
use super::{description, link};
use crate::cluster::{Attendance, Bid, Card, Down, Host, Line, Roll, Up};
use crate::coordinator::Coordinator;
use crate::daemon::{start_threads, surroundings};
use crate::fleet::Pillars;
use crate::fleet::keyring::Keyring;
use crate::limits::LOADING_TIME;
use crate::runtime::{Runtime, Task};
use crate::store::postgres::Server;
use crate::store::{self, Blobs, Membership, Reads, Store};

type Call = Box<dyn FnOnce(&dyn Membership) + Send>;

/// The lease has a thread and a connection of its own, so that no other work delays it.
#[derive(Clone)]
pub struct Registry(mpsc::SyncSender<Call>);

impl Registry {
    pub fn start(server: &Server, lease: Duration) -> Result<Self, String> {
        let ((calls, made), server) = (mpsc::sync_channel::<Call>(2), server.clone());
        let serve = move || {
            let membership = server.membership(lease / 3);
            made.iter().for_each(|call| call(&membership));
        };
        let started = std::thread::Builder::new().name("pinch-lease".into()).spawn(serve);
        started.map(|_| Self(calls)).map_err(|error| format!("cannot start a thread: {error}"))
    }

    /// Renews the lease from another thread until what it gives is dropped, or `LOADING_TIME` is over.
    fn keep(&self, name: &str, about: Vec<u8>, term: u64, lease: Duration) -> mpsc::Sender<()> {
        let (calls, name, (keeping, dropped)) = (self.0.clone(), name.to_owned(), mpsc::channel());
        let ends = pinch_link::now() + LOADING_TIME;
        let renew = move || {
            while dropped.recv_timeout(lease / 5) == Err(mpsc::RecvTimeoutError::Timeout)
                && pinch_link::now() < ends
            {
                let (name, about) = (name.clone(), about.clone());
                let _ = calls.try_send(Box::new(move |membership| {
                    let _ = membership.attend(&name, &about, Bid::Renew(term), lease);
                }));
            }
        };
        // Without the thread, a store that is read within the lease's time still serves.
        let _ = std::thread::Builder::new().name("pinch-loading".into()).spawn(renew);
        keeping
    }

    fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn Membership) -> store::Result<T> + Send + 'static,
    ) -> Task<Result<T, String>> {
        let (sender, answer) = async_channel::bounded(1);
        let _ = self.0.try_send(Box::new(move |membership| {
            if !sender.is_closed() {
                let _ = sender.try_send(call(membership));
            }
        }));
        Box::pin(
            async move { Ok(answer.recv().await.map_err(|_| "the database does not answer")??) },
        )
    }
}

pub struct Process {
    pub runtime: Runtime,
    pub name: String,
    pub lease: Duration,
    pub server: Server,
    pub registry: Registry,
    /// The last that was published, packed.
    pub card: RefCell<Vec<u8>>,
    pub keyring: Rc<RefCell<Keyring>>,
    pub current: Rc<Current>,
    pub blobs: Arc<dyn Blobs>,
    pub pillars: Pillars,
    pub door: Rc<Door>,
}

pub struct Hosting(pub Rc<Process>);

impl Process {
    async fn coordinate(&self, term: u64, runtime: &Runtime) -> Result<Coordinator, String> {
        let config = self.current.config().await;
        // What follows holds up this thread, which would otherwise renew the lease.
        let _keeping = self.registry.keep(&self.name, self.card.borrow().clone(), term, self.lease);
        let server = self.server.waiting(self.lease);
        let database = server.writer(term);
        database.hold_jobs_if_restored()?;
        let (store, writer, reader) = Store::new(database.newest_event()?);
        let keyring = self.keyring.borrow().clone();
        let given = surroundings(runtime, &config, &store, &self.blobs, &self.pillars, keyring)?;
        let coordinator = Coordinator::start(given, &database)?;
        self.door.open(term, runtime, &config, &self.blobs, &coordinator)?;
        runtime.spawn(coordinator.operations.clone().follow_config());
        start_threads(database, server.reader(), writer, reader).inspect_err(|_| store.close())?;
        Ok(coordinator)
    }
}

impl Host for Hosting {
    fn attend(&self, bid: Bid, card: Card) -> Task<Result<Roll, String>> {
        let (name, lease) = (self.0.name.clone(), self.0.lease);
        self.0.card.replace(card.pack());
        self.0.registry.call(move |membership| {
            let store::Roll { term, holder, members } =
                membership.attend(&name, &card.pack(), bid, lease)?;
            let attendance = |store::Member { name, about, age }| Attendance {
                name,
                age,
                card: Card::unpack(&about),
            };
            Ok(Roll { term, holder, members: members.into_iter().map(attendance).collect() })
        })
    }

    fn dial(&self, name: &str) -> Task<Result<Line<Up, Down>, String>> {
        let (runtime, name) = (self.0.runtime.clone(), name.to_owned());
        let keys = self.0.keyring.borrow().keys.clone();
        Box::pin(async move {
            let tunnel = Tunnel::dial(&runtime, &name, &keys, &Purpose::Link).await;
            Ok(link::over(&runtime, tunnel.map_err(|error| error.to_string())?))
        })
    }

    fn coordinate(&self, term: u64, runtime: &Runtime) -> Task<Result<Coordinator, String>> {
        let (process, runtime) = (self.0.clone(), runtime.clone());
        Box::pin(async move { process.coordinate(term, &runtime).await })
    }

    fn describe(&self) -> Task<Map> {
        let process = self.0.clone();
        Box::pin(async move {
            let (config, sources) =
                (process.current.config().await, process.pillars.sources().clone());
            process.runtime.unblock(move || description::describe(&config, &sources)).await
        })
    }

    fn forget(&self, name: &str) -> Task<Result<(), String>> {
        let name = name.to_owned();
        self.0.registry.call(move |membership| membership.forget(&name))
    }
}
