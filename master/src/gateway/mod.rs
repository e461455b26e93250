//! Agents' sockets and streams: handshakes, large returns, files and pillar.
//!
//! A gateway decides nothing about keys or jobs. It checks what agents send against its bounds,
//! passes that to the coordinator as [messages](crate::messages), and does as it is told.

mod answers;
mod attachments;
mod briefs;
mod cores;
mod credential;
mod events;
mod files;
mod greeter;
mod intake;
mod listener;
mod mail;
mod pillar;
mod push;
mod ration;
mod requests;
mod session;
mod streams;
mod turns;
#[cfg(feature = "http")]
mod web;
mod wire;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_config::Config;
use pinch_proto::fleet::Hello;
use pinch_proto::keys::{PublicKey, SecretKey};

use self::answers::Answers;
pub use self::cores::Cores;
pub use self::listener::{Entrance, address, bind};
use self::requests::Sources;
pub use self::session::Inlet;
use self::session::Session;
use self::streams::Traffic;
pub use self::wire::Wire;
use crate::fleet::Pillars;
use crate::limits::{SHELL_PATIENCE, SHELL_QUIET};
use crate::messages::{Answer, ConnectionId, FromAgent, Post, Question, ToCoordinator, ToGateway};
use crate::runtime::Runtime;
use crate::store::Blobs;

/// Between looks at every link.
const WATCH_INTERVAL: Duration = Duration::from_secs(2);

/// Serial numbers step by this, so that the remainder says which gateway thread issued one.
const SERIAL_STEP: u64 = 256;

/// What all the gateways of one master have in common: its disks, its workers and its bounds.
#[derive(Clone)]
struct Common {
    config: Config,
    blobs: Arc<dyn Blobs>,
    traffic: Traffic,
    answers: Answers,
    sources: Arc<Sources>,
}

impl Common {
    fn new(config: &Config, blobs: Arc<dyn Blobs>, pillars: Pillars) -> Self {
        Self {
            config: config.clone(),
            blobs,
            traffic: Traffic::default(),
            answers: Answers::default(),
            sources: Sources::new(pillars, config).into(),
        }
    }
}

pub struct Gateway {
    runtime: Runtime,
    config: Config,
    blobs: Arc<dyn Blobs>,
    coordinator: Post<ToCoordinator>,
    number: Cell<u16>,
    keys: RefCell<Arc<[SecretKey]>>,
    /// Numbers connections and questions.
    serial: Cell<u64>,
    sessions: RefCell<BTreeMap<u64, Rc<Session>>>,
    /// Questions that the coordinator has yet to answer. Each belongs to an open stream, which
    /// bounds them.
    questions: RefCell<BTreeMap<u64, async_channel::Sender<Answer>>>,
    traffic: Traffic,
    answers: Answers,
    sources: Arc<Sources>,
}

impl Gateway {
    /// A master's only gateway. The daemon has [`Cores`].
    pub fn new(
        runtime: &Runtime,
        config: &Config,
        blobs: Arc<dyn Blobs>,
        pillars: Pillars,
        coordinator: Post<ToCoordinator>,
    ) -> Rc<Self> {
        Self::on_core(0, runtime, Common::new(config, blobs, pillars), coordinator)
    }

    fn on_core(
        core: usize,
        runtime: &Runtime,
        common: Common,
        coordinator: Post<ToCoordinator>,
    ) -> Rc<Self> {
        let Common { config, blobs, traffic, answers, sources } = common;
        Rc::new(Self {
            runtime: runtime.clone(),
            config,
            blobs,
            coordinator,
            number: Cell::new(0),
            keys: RefCell::new(Arc::new([])),
            serial: Cell::new(core as u64),
            sessions: RefCell::default(),
            questions: RefCell::default(),
            traffic,
            answers,
            sources,
        })
    }

    /// Begins to work, under the number that the coordinator has given it.
    pub fn start(self: &Rc<Self>, number: u16) {
        self.number.set(number);
        self.runtime.spawn(self.clone().watch_links());
    }

    /// Takes a connection whose handshake is done. All that arrives on it goes to the inlet.
    pub fn connect(
        self: &Rc<Self>,
        wire: Rc<dyn Wire>,
        hello: Hello,
        key: PublicKey,
        address: IpAddr,
    ) -> Inlet {
        let id = ConnectionId { gateway: self.number.get(), serial: self.next_serial() };
        let (session, caller) = Session::new(id, wire, hello, key, address, &self.runtime);
        let session = Rc::new(session);
        self.sessions.borrow_mut().insert(id.serial, session.clone());
        (self.coordinator)(ToCoordinator::Connected(id, Box::new(caller)));
        Inlet { gateway: self.clone(), session }
    }

    pub fn receive(self: &Rc<Self>, message: ToGateway) {
        let session = |id: ConnectionId| self.sessions.borrow().get(&id.serial).cloned();
        match message {
            ToGateway::To(id, order) => {
                if let Some(session) = session(id) {
                    session.obey(self, order);
                }
            }
            ToGateway::ToMany(ids, order) => {
                ids.into_iter().filter_map(session).for_each(|it| it.obey(self, order.clone()));
            }
            ToGateway::Answer(number, answer) => {
                if let Some(asker) = self.questions.borrow_mut().remove(&number) {
                    let _ = asker.try_send(answer);
                }
            }
            ToGateway::Expect(owing) => {
                for (id, quiet) in owing {
                    session(id)
                        .inspect(|it| it.wire.check(quiet, self.config.gather_job_timeout()));
                }
            }
            ToGateway::Keys(keys) => drop(self.keys.replace(keys)),
        }
    }

    fn next_serial(&self) -> u64 {
        self.serial.replace(self.serial.get() + SERIAL_STEP)
    }

    fn tell(&self, session: &Session, message: FromAgent) {
        (self.coordinator)(ToCoordinator::From(session.connection, message));
    }

    async fn ask(&self, session: &Session, question: Question) -> Answer {
        let (number, (sender, answer)) = (self.next_serial(), async_channel::bounded(1));
        self.questions.borrow_mut().insert(number, sender);
        self.tell(session, FromAgent::Ask(number, question));
        answer.recv().await.unwrap_or_else(|_| Answer::Failed("the master is stopping".into()))
    }

    fn report_use(&self) {
        let mut used = Vec::new();
        for session in self.sessions.borrow().values() {
            used.extend(session.used());
            session.credit_pulls(self);
        }
        if !used.is_empty() {
            (self.coordinator)(ToCoordinator::Used(used));
        }
    }

    /// One task watches every link, so that an idle connection needs no timer.
    async fn watch_links(self: Rc<Self>) {
        loop {
            let since = self.runtime.now();
            self.runtime.sleep(WATCH_INTERVAL).await;
            let (now, mut heard) = (self.runtime.now(), Vec::new());
            for session in self.sessions.borrow().values() {
                // The agent's own heartbeat comes first, so a healthy link is never probed.
                session.wire.check(session.heartbeat * 3 / 2, session.heartbeat);
                if !session.attachments.borrow().is_empty() {
                    session.wire.check(SHELL_QUIET, SHELL_PATIENCE);
                }
                let last = session.wire.last_heard();
                heard.extend(
                    (last >= since).then(|| (session.connection, now.saturating_sub(last))),
                );
            }
            if !heard.is_empty() {
                (self.coordinator)(ToCoordinator::Heard(heard));
            }
            self.report_use();
            self.answers.let_go_of_sent();
        }
    }
}
