//! Who the agents are: their keys, whether they are there, and what is known of each.
//!
//! Nothing here knows of jobs or events. [`agents`](crate::agents) makes the changes that touch those.

mod directory;
mod freezing;
mod grain_index;
mod holds;
pub mod keyring;
mod labels;
mod meter;
mod mine;
mod pillar;
mod pillar_index;
mod recent;
mod releases;
mod selection;
mod sieve;
mod status;

use std::cell::{OnceCell, Ref, RefCell, RefMut};

use pinch_value::Map;

pub use self::directory::{Agent, Connection, Directory, Stage};
use self::freezing::Freezing;
pub use self::freezing::{Freezer, Held};
pub use self::meter::{Meter, date_of, day_at};
pub use self::pillar::{Credential, Pillars};
use self::recent::Recent;
pub use self::releases::{Releases, default_for};
pub use self::selection::{Resolved, Selection};
pub use self::status::{Census, Condition};
use crate::messages::Facts;
use crate::runtime::Runtime;
use crate::store::{self, Reads, Store};

type IssueCredential = Box<dyn Fn() -> Option<Credential>>;

pub struct Fleet {
    runtime: Runtime,
    store: Store,
    pillars: Pillars,
    issue_credential: OnceCell<IssueCredential>,
    directory: RefCell<Directory>,
    grain_indexes: Recent<std::sync::Arc<grain_index::GrainIndex>>,
    pillar_indexes: pillar_index::PillarIndexes,
    releases: RefCell<Releases>,
    freezing: Freezing,
}

impl Fleet {
    pub fn load(
        runtime: &Runtime,
        store: &Store,
        saved: &dyn Reads,
        pillars: Pillars,
    ) -> store::Result<Self> {
        let directory = Directory::load(saved, runtime)?.into();
        let (mut releases, freezing) = (Releases::default(), Freezing::default());
        saved.releases()?.into_iter().for_each(|change| releases.apply(change));
        let (runtime, store) = (runtime.clone(), store.clone());
        let (grain_indexes, pillar_indexes) = Default::default();
        Ok(Self {
            grain_indexes,
            pillar_indexes,
            runtime,
            store,
            pillars,
            issue_credential: OnceCell::new(),
            directory,
            releases: releases.into(),
            freezing,
        })
    }

    /// It must not be held across an `await`.
    pub fn directory(&self) -> Ref<'_, Directory> {
        self.directory.borrow()
    }

    pub(crate) fn directory_mut(&self) -> RefMut<'_, Directory> {
        self.directory.borrow_mut()
    }

    pub fn pillars(&self) -> &Pillars {
        &self.pillars
    }

    /// Until this is called, the templates of pillar can call no runner.
    pub fn let_pillar_call_runners(&self, issue: IssueCredential) {
        self.issue_credential.get_or_init(|| issue);
    }

    /// For one render. It is issued when it is awaited.
    pub async fn pillar_credential(&self) -> Option<Credential> {
        self.issue_credential.get()?()
    }

    /// What an id's pillar is rendered from. An id with no key has no grains, labels or hold.
    pub fn facts(&self, id: &str) -> Facts {
        let (directory, tree) = (self.directory(), self.tree_of(id));
        let Some(agent) = directory.agents.get(id) else {
            return Facts { tree, ..Facts::default() };
        };
        let hold = agent.held(self.runtime.unix_seconds()).map(|hold| hold.words());
        Facts { hold, tree, ..agent.facts() }
    }

    /// Renders the pillar of an id, from the grains that it last sent.
    pub async fn pillar_of(&self, id: &str, pillarenv: Option<&str>) -> Result<Map, String> {
        self.pillars.render(id, &self.facts(id), pillarenv, self.pillar_credential()).await
    }
}
