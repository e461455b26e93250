//! Puts together all of the master that is not a gateway or a socket.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use pinch_config::Config;
use pinch_runtime::Declaration;

use crate::agents::{Agents, Parts};
use crate::events::Events;
use crate::fleet::keyring::Keyring;
use crate::fleet::{Fleet, Pillars};
use crate::housekeeping::Housekeeping;
use crate::jobs::{self, Dispatch};
use crate::messages::Gateways;
use crate::operations::{self, Operations, Policy};
use crate::reactor::{self, Reactor, Renderer};
use crate::returners::Returners;
use crate::runtime::Runtime;
use crate::store::{self, Backend, Blobs, RuleKey, Store, Write};

/// What a coordinator is given. The daemon's are real, and the simulator's are models.
pub struct Surroundings {
    pub runtime: Runtime,
    pub config: Config,
    pub store: Store,
    pub blobs: Arc<dyn Blobs>,
    pub keyring: Keyring,
    pub pillars: Pillars,
    pub policy: Box<dyn Policy>,
    pub rules: Vec<RuleKey>,
    pub renderer: Box<dyn Renderer>,
    /// Where rules note which of their runners have started. Without it, they do so in the store.
    pub progress_folder: Option<PathBuf>,
}

/// Its parts, for whoever serves it: gateways speak to `agents`, and all else to `operations`.
pub struct Coordinator {
    pub store: Store,
    pub fleet: Rc<Fleet>,
    pub jobs: Rc<Dispatch>,
    pub events: Rc<Events>,
    pub agents: Rc<Agents>,
    pub operations: Rc<Operations>,
    pub reactor: Rc<Reactor>,
}

impl Coordinator {
    /// Takes up where the store left off. Its writer must not be running on `backend` yet.
    pub fn start(given: Surroundings, backend: &dyn Backend) -> store::Result<Self> {
        let Surroundings { runtime, config, store, blobs, .. } = given;
        // New rules get their cursors before anything can be logged.
        backend.commit(&[&Write::SetRules(given.rules.clone())])?;
        let saved = backend.reads();
        let fleet = Rc::new(Fleet::load(&runtime, &store, saved, given.pillars)?);
        let (machine, gateways) =
            (jobs::recover(saved, &config, &runtime)?, Rc::<Gateways>::default());
        let jobs = Dispatch::start(&runtime, &store, &fleet, &gateways, machine);
        end_jobs_of_lost_keys(&jobs, &fleet);
        let events = Rc::new(Events::new(&runtime, &store, &blobs));
        let parts = Parts {
            runtime: runtime.clone(),
            config: config.clone(),
            store: store.clone(),
            fleet: fleet.clone(),
            jobs: jobs.clone(),
            events: events.clone(),
            gateways,
        };
        let agents = Rc::new(Agents::new(parts.clone(), given.keyring));
        agents.keep_meters();
        let returners = Returners::start(&runtime, &config, &store, &events, saved)?;
        let operations = Operations::new(
            parts.clone(),
            blobs.clone(),
            agents.clone(),
            returners,
            given.policy,
            saved,
        )?;
        operations.keep_shells(saved.shells(false)?);
        let rules = reactor::load(saved, given.rules, given.progress_folder.as_deref())?;
        let reactor = Reactor::start(parts, &operations, given.renderer, rules);
        let shared = blobs.shared().map(|_| store.clone());
        runtime.spawn(crate::schedule::run(
            runtime.clone(),
            config.clone(),
            shared,
            operations.clone(),
        ));
        let (owed, held) = (jobs.clone(), operations.clone());
        let housekeeping = Housekeeping {
            runtime: runtime.clone(),
            config,
            store: store.clone(),
            blobs,
            jobs: owed,
            operations: held,
            sources: fleet.pillars().sources().clone(),
        };
        runtime.spawn(housekeeping.run());
        Ok(Self { store, fleet, jobs, events, agents, operations, reactor })
    }
}

/// The last master may have stopped between storing a key's removal and the end of its jobs.
fn end_jobs_of_lost_keys(jobs: &Rc<Dispatch>, fleet: &Fleet) {
    let lost: BTreeSet<_> = {
        let (machine, directory) = (jobs.machine(), fleet.directory());
        let accepted: BTreeSet<_> = directory.accepted().map(|(id, _)| id).collect();
        let on_devices = machine.open_jobs().filter(|(_, job)| !job.spec.on_master);
        let targets = on_devices.flat_map(|(_, job)| &job.targets).map(|target| &target.agent);
        targets.filter(|id| !accepted.contains(id)).cloned().collect()
    };
    for id in &lost {
        jobs.change(|machine, now| machine.forget_agent(id, now));
    }
}

/// The runners that the daemon runs itself.
pub fn runners() -> impl Iterator<Item = &'static Declaration> {
    let own = operations::runners::TABLES.iter().copied().flatten().map(|it| &it.declaration);
    own.chain(reactor::RUNNERS.iter().map(|it| &it.declaration))
}
