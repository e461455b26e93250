//! The parts of agents' pillars that targets read: rendered side by side, and kept until an input changes.
//!
//! The inputs are the pillar's files, the master's settings, and an agent's grains, labels and
//! release. A pillar that has read anything else, such as a command or the mine, is not kept.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use pinch_config::key;
use pinch_proto::AgentId;
use pinch_render::VARIES_KEY;
use pinch_roots::{Entry, Roots, Source};
use pinch_value::{Map, Value};
use smol::LocalExecutor;

use super::Fleet;
use super::recent::Recent;
use crate::limits::{PILLARS, TARGET_INDEX_BYTES};
use crate::messages::Facts;

/// The other turns are left to agents that ask for their own pillar.
const AT_ONCE: usize = PILLARS / 2;

#[derive(Default)]
pub(super) struct PillarIndexes {
    recent: Recent<Rc<Index>>,
    /// It remembers the hashes of the pillar's files.
    roots: RefCell<Arc<Roots>>,
}

/// What all pillars are made from.
#[derive(PartialEq)]
struct Sources {
    settings: [String; 2],
    files: Vec<Arc<BTreeMap<String, Entry>>>,
}

struct Index {
    sources: Sources,
    pillars: RefCell<HashMap<AgentId, (Facts, Rc<Map>)>>,
    bytes: Cell<usize>,
}

impl Index {
    fn get(&self, id: &AgentId, facts: &Facts) -> Option<Rc<Map>> {
        let pillars = self.pillars.borrow();
        let (then, pillar) = pillars.get(id)?;
        let is_same = Arc::ptr_eq(&then.grains, &facts.grains)
            && then.labels == facts.labels
            && then.tree == facts.tree;
        is_same.then(|| pillar.clone())
    }

    fn put(&self, id: &AgentId, facts: &Facts, pillar: &Rc<Map>) {
        let size =
            |pillar: &Map| id.as_str().len() + Value::from(pillar.clone()).repr().to_string().len();
        let mut pillars = self.pillars.borrow_mut();
        let kept = self.bytes.get() - pillars.remove(id).map_or(0, |(_, old)| size(&old));
        let fits = kept + size(pillar) <= TARGET_INDEX_BYTES;
        self.bytes.set(if fits { kept + size(pillar) } else { kept });
        pillars.extend(fits.then(|| (id.clone(), (facts.clone(), pillar.clone()))));
    }
}

impl Fleet {
    /// `None` if a change of them could pass unseen.
    async fn pillar_sources(&self) -> Option<Sources> {
        let config = self.pillars.sources().settings().config();
        let roots =
            Arc::new(Roots::pillar(&config).succeeding(&self.pillar_indexes.roots.borrow()));
        self.pillar_indexes.roots.replace(roots.clone());
        let settings = [key::pillar_roots, key::nodegroups].map(|key| config.get(key).to_string());
        let walk = move || {
            let listed = |name: &String| {
                roots.entries(name, Instant::now()).ok().filter(|_| name != "__env__")
            };
            roots.environments().iter().map(listed).collect::<Option<_>>()
        };
        Some(Sources { settings, files: self.runtime.unblock(walk).await? })
    }

    /// Gives `take` the keys `names` of each agent's pillar, or without names all of it, by the agent's
    /// place in the list. A pillar that does not render is `None`.
    pub(super) async fn each_pillar(
        &self,
        agents: &[(&AgentId, Facts)],
        names: Option<&[String]>,
        take: &dyn Fn(usize, Option<&Map>),
    ) {
        let sources = if names.is_some() { self.pillar_sources().await } else { None };
        let index = names.zip(sources).map(|(names, sources)| {
            let recent = &self.pillar_indexes.recent;
            let known = recent.get(names).filter(|index| index.sources == sources);
            let (pillars, bytes) = Default::default();
            known.unwrap_or_else(|| recent.put(names, Index { sources, pillars, bytes }.into()))
        });
        let (next, rendered) = (Cell::new(0), RefCell::new((Vec::new(), 0)));
        let lane = async || {
            while let (at, Some((id, facts))) = (next.get(), agents.get(next.get())) {
                next.set(at + 1);
                if let Some(pillar) = index.as_ref().and_then(|index| index.get(id, facts)) {
                    take(at, Some(&pillar));
                    continue;
                }
                let credential = self.pillar_credential();
                let pillar = match names {
                    Some(names) => self.pillars.pick(id.as_str(), facts, names, credential).await,
                    None => self.pillars.render(id.as_str(), facts, None, credential).await,
                };
                let pillar = pillar.ok().filter(|pillar| !pillar.contains("_errors"));
                take(at, pillar.as_ref());
                let (new, bytes) = &mut *rendered.borrow_mut();
                if let Some(pillar) =
                    pillar.filter(|it| index.is_some() && !it.contains(VARIES_KEY))
                {
                    *bytes += Value::from(pillar.clone()).repr().to_string().len();
                    new.extend((*bytes <= TARGET_INDEX_BYTES).then(|| (at, Rc::new(pillar))));
                }
            }
        };
        let lanes = LocalExecutor::new();
        let tasks = Vec::from_iter((0..AT_ONCE).map(|_| lanes.spawn(lane())));
        for task in tasks {
            lanes.run(task).await;
        }
        // They are kept only now, since a file may have been edited while they were rendered.
        let (new, _) = rendered.take();
        if let Some(index) = index.as_ref().filter(|_| !new.is_empty())
            && self.pillar_sources().await.as_ref() == Some(&index.sources)
        {
            new.iter().for_each(|(at, pillar)| index.put(agents[*at].0, &agents[*at].1, pillar));
        }
    }
}
