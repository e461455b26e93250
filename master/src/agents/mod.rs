//! The coordinator's side of agents: who is let in, and what follows from what each one says.
//!
//! It hears of agents from [gateways](crate::gateway), by message, and keeps the fleet, the job
//! machine and the event log in step with them.

mod admission;
mod attachments;
mod budgets;
mod inbox;
mod keys;
mod moving;
mod presence;
mod tokens;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use pinch_config::Config;
use pinch_proto::AgentId;
use pinch_value::{Map, Value};

use self::attachments::Attachments;
pub use self::attachments::{Attachment, Detached};
pub use self::keys::Key;
use crate::events::Events;
use crate::fleet::keyring::Keyring;
use crate::fleet::{Connection, Fleet};
use crate::jobs::Dispatch;
use crate::messages::{ConnectionId, Gateways, Post, ToGateway};
use crate::runtime::{Runtime, Task};
use crate::store::Store;

/// The layers beneath, from which each part above takes what it works with.
#[derive(Clone)]
pub struct Parts {
    pub runtime: Runtime,
    pub config: Config,
    pub store: Store,
    pub fleet: Rc<Fleet>,
    pub jobs: Rc<Dispatch>,
    pub events: Rc<Events>,
    pub gateways: Rc<Gateways>,
}

/// Takes an agent's request, by its name, to the gate above.
type ServePeer = Box<dyn Fn(AgentId, String, Map) -> Task<Result<Value, String>>>;

pub struct Agents {
    serve_peer: OnceCell<ServePeer>,
    runtime: Runtime,
    config: Config,
    store: Store,
    fleet: Rc<Fleet>,
    jobs: Rc<Dispatch>,
    events: Rc<Events>,
    gateways: Rc<Gateways>,
    keyring: RefCell<Rc<Keyring>>,
    /// Every connection that a gateway has announced and not yet said is gone.
    connections: RefCell<BTreeMap<ConnectionId, Rc<Connection>>>,
    /// Ids for which a token is being looked at.
    redeeming: RefCell<BTreeSet<AgentId>>,
    /// Connections that have been considered since the store last caught up.
    considered: smol::lock::Mutex<usize>,
    /// Agents whose gateway has gone, by its number, and whose loss is not in the event log yet.
    unreported: RefCell<BTreeMap<AgentId, u16>>,
    /// Agents whose record waits until the store is out of trouble.
    unsaved: Rc<RefCell<BTreeSet<AgentId>>>,
    attachments: Attachments,
    books: RefCell<budgets::Books>,
}

impl Agents {
    pub fn new(parts: Parts, keyring: Keyring) -> Self {
        let Parts { runtime, config, store, fleet, jobs, events, gateways } = parts;
        let (keyring, connections, redeeming) =
            (RefCell::new(keyring.into()), RefCell::default(), RefCell::default());
        Self {
            serve_peer: OnceCell::new(),
            runtime,
            config,
            store,
            fleet,
            jobs,
            events,
            gateways,
            keyring,
            connections,
            redeeming,
            considered: 0.into(),
            unreported: RefCell::default(),
            unsaved: Rc::default(),
            attachments: Attachments::default(),
            books: RefCell::default(),
        }
    }

    pub fn let_peers_call(&self, serve: ServePeer) {
        self.serve_peer.get_or_init(|| serve);
    }

    /// Gives the number that the gateway goes by.
    pub fn add_gateway(&self, post: Post<ToGateway>) -> u16 {
        post(ToGateway::Keys(self.keyring().keys.clone()));
        self.gateways.add(post)
    }

    pub fn keyring(&self) -> Rc<Keyring> {
        self.keyring.borrow().clone()
    }

    /// Tells the gateways and the connected agents what the master's keys now are.
    pub fn set_keyring(&self, keyring: Keyring) {
        self.keyring.replace(keyring.into());
        for gateway in self.gateways.numbers() {
            self.gateways.post(gateway, ToGateway::Keys(self.keyring().keys.clone()));
        }
        let directory = self.fleet.directory();
        let connections = directory.agents.values().filter_map(|agent| agent.connection.as_ref());
        connections.filter(|it| it.is_welcomed()).for_each(|it| self.welcome(it, false));
    }
}
