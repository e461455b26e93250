//! The one gate, and all that can be asked of the master through it.
//!
//! The command line, the reactor, the schedule, orchestration and users' runners all call
//! [`Operations::execute`] with a [`Principal`] and a [`Request`]. A request works out what it would
//! do, has exactly that authorised and audited, and then does it.

mod answer;
mod audit;
mod backup;
mod calls;
mod gate;
mod hosted;
mod indirect;
mod job;
mod listen;
mod login;
mod masters;
mod once;
mod peer;
pub mod permissions;
mod planning;
mod policy;
mod principal;
mod reload;
mod repeats;
pub mod runners;
mod shell;
mod sight;
mod staging;
pub mod views;

use std::cell::OnceCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use pinch_config::Config;

pub use self::answer::{Answer, Listening, Tree};
use self::audit::Audit;
pub use self::audit::Entry;
pub use self::calls::{Called, Nested, RunRequest, Trace};
pub use self::gate::{Action, Denial, Policy, Refusal, Request};
use self::hosted::Hosted;
pub use self::job::Admitted;
pub use self::listen::{Hook, Listen, Use};
pub use self::login::Session;
pub use self::masters::{MasterStatus, Masters};
pub use self::once::StartOnce;
pub use self::policy::Granted;
use self::principal::Credentials;
pub use self::principal::{Credential, Origin, Principal};
pub use self::reload::ConfigFiles;
use self::runners::Runners;
use self::shell::Shells;
pub use self::shell::{
    Attached, CheckShell, EndShell, OpenShell, ReplayShell, ResumeShell, share_recording,
};
pub use self::sight::Sight;
use self::staging::Staging;
pub use self::staging::{Lease, Stage, Upload};
use crate::access::Access;
pub use crate::access::Login;
use crate::agents::{Agents, Parts};
use crate::events::Events;
use crate::fleet::Fleet;
use crate::history::History;
use crate::jobs::Dispatch;
use crate::returners::Returners;
use crate::runtime::Runtime;
use crate::store::{self, Blobs, Reads, Store};

/// Its parts are for the requests and runners in this folder alone.
pub struct Operations {
    runtime: Runtime,
    config: Config,
    store: Store,
    blobs: Arc<dyn Blobs>,
    fleet: Rc<Fleet>,
    jobs: Rc<Dispatch>,
    events: Rc<Events>,
    agents: Rc<Agents>,
    pub(crate) history: Rc<History>,
    returners: Rc<Returners>,
    policy: Box<dyn Policy>,
    access: Rc<Access>,
    audit: Rc<Audit>,
    peers: peer::Peers,
    credentials: Rc<Credentials>,
    runners: Runners,
    hosted: Hosted,
    config_files: ConfigFiles,
    repeats: repeats::Repeats,
    staging: Staging,
    shells: Shells,
    once: once::Keys,
    masters: OnceCell<Weak<dyn Masters>>,
    looks: views::Looks,
    console: runners::Setup,
}

impl Operations {
    pub fn new(
        parts: Parts,
        blobs: Arc<dyn Blobs>,
        agents: Rc<Agents>,
        returners: Rc<Returners>,
        policy: Box<dyn Policy>,
        saved: &dyn Reads,
    ) -> store::Result<Rc<Self>> {
        let Parts { runtime, config, store, fleet, jobs, events, .. } = parts;
        let operations = Rc::new(Self {
            history: History::start(&runtime, &store, &blobs, &fleet),
            hosted: Hosted::new(&config, fleet.pillars().sources().settings()),
            config_files: Default::default(),
            repeats: repeats::Repeats::new(saved.last_jid()?),
            peers: peer::Peers::new(runtime.random().i64(..)),
            access: Access::start(&runtime, &config, &store, &fleet, saved)?,
            audit: Audit::new(&runtime, &store, saved.last_audit_stamp()?),
            runtime,
            config,
            store,
            blobs,
            fleet,
            jobs,
            events,
            agents,
            returners,
            policy,
            credentials: Rc::default(),
            runners: Runners::default(),
            staging: Staging::default(),
            shells: Shells::default(),
            once: once::Keys::default(),
            masters: OnceCell::new(),
            looks: views::Looks::default(),
            console: runners::Setup::default(),
        });
        runners::TABLES.iter().for_each(|table| operations.offer(&operations, table));
        let gate = Rc::downgrade(&operations);
        operations.fleet.let_pillar_call_runners(Box::new(move || {
            Some(Box::new(gate.upgrade()?.credential(&Principal::pillar())))
        }));
        let gate = Rc::downgrade(&operations);
        operations.agents.let_peers_call(Box::new(move |agent, name, call| {
            let gate = gate.upgrade().ok_or("the master is stopping");
            Box::pin(async move { gate?.serve_peer(&agent, &name, call).await })
        }));
        Ok(operations)
    }
}
