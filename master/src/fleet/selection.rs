//! Resolves a target expression against the accepted agents.

use std::cell::Cell;

use pinch_client::request::Target as Expression;
use pinch_proto::AgentId;
use pinch_target::{Subject, Target};
use pinch_value::Map;

use super::sieve::unpack_entries;
use super::{Agent, Fleet};
use crate::messages::Facts;
use crate::store::KeyState;

/// Up to this many ids are matched on the master's own thread.
const MATCHED_IN_PLACE: usize = 256;

#[derive(Clone)]
pub struct Selection(Target);

/// What a target comes to. Every list is in order.
#[derive(Debug, Default)]
pub struct Resolved {
    pub ids: Vec<AgentId>,
    /// Ids that the expression names outright and that no accepted agent has.
    pub unknown: Vec<String>,
    /// Agents that only their pillar could decide on, and whose pillar does not render.
    pub undecided: Vec<AgentId>,
}

impl Resolved {
    /// For a caller that has no way to say that some agents were left out.
    pub fn decided(self) -> Result<Vec<AgentId>, String> {
        self.undecided.first().map_or(Ok(self.ids), |id| Err(Self::why_undecided(id)))
    }

    pub fn why_undecided(id: &AgentId) -> String {
        format!(
            "the pillar of {id} does not render, so it is not known whether {id} is a target; \
             see `pinch-run pillar.show_pillar {id}`"
        )
    }
}

/// An agent under test, which notes whether its pillar had a say.
struct Candidate<'a> {
    id: &'a AgentId,
    grains: Map,
    labels: &'a Map,
    pillar: &'a Map,
    read_pillar: Cell<bool>,
}

impl Subject for Candidate<'_> {
    fn id(&self) -> &str {
        self.id.as_str()
    }

    fn grains(&self) -> &Map {
        &self.grains
    }

    fn pillar(&self) -> &Map {
        self.read_pillar.set(true);
        self.pillar
    }

    fn labels(&self) -> Option<&Map> {
        Some(self.labels)
    }
}

type Candidates = Vec<(AgentId, Facts)>;

impl Selection {
    /// With nodegroups other than the fleet's, such as those of a config that is being checked.
    pub fn compound(expression: &str, nodegroups: &Map) -> Result<Self, String> {
        Target::parse(&expression.into(), "compound", nodegroups, ":").map(Self)
    }

    pub fn needs_pillar(&self) -> bool {
        self.0.needs_pillar()
    }

    /// Whether ids and labels alone decide it, so that no device can talk its way in.
    pub fn is_masters_word(&self) -> bool {
        !self.0.needs_pillar() && !self.0.needs_grains()
    }

    /// Whether the agent matches, and whether its pillar was read to tell.
    fn test(&self, id: &AgentId, facts: &Facts, pillar: &Map) -> Result<(bool, bool), String> {
        let is_read = |key: &[u8]| str::from_utf8(key).is_ok_and(|key| self.0.reads_grain(key));
        let grains = self.0.needs_grains().then(|| unpack_entries(&facts.grains, &is_read));
        let grains = grains.flatten().unwrap_or_default();
        let candidate =
            Candidate { id, grains, labels: facts.labels.map(), pillar, read_pillar: false.into() };
        Ok((self.0.matches(&candidate)?, candidate.read_pillar.get()))
    }

    /// Those that match whatever their pillar is, and those whose pillar is needed.
    fn sort(&self, candidates: Candidates) -> Result<(Vec<AgentId>, Candidates), String> {
        let (mut matched, mut open, no_pillar) = (Vec::new(), Vec::new(), Map::new());
        for (id, facts) in candidates {
            match self.test(&id, &facts, &no_pillar)? {
                (_, true) => open.push((id, facts)),
                (matches, false) => matched.extend(matches.then_some(id)),
            }
        }
        Ok((matched, open))
    }
}

impl Fleet {
    pub fn select(&self, target: &Expression) -> Result<Selection, String> {
        let Expression { expression, kind, delimiter } = target;
        let config = self.pillars.sources().settings().config();
        Target::parse(expression, kind, config.nodegroups(), delimiter).map(Selection)
    }

    /// Tests one agent, whatever the state of its key. It fails where only pillar could decide.
    pub fn matches(&self, selection: &Selection, id: &str) -> Result<bool, String> {
        match selection.test(&id.parse()?, &self.facts(id), &Map::new())? {
            (_, true) => Err("a target by pillar cannot be used here".into()),
            (matches, false) => Ok(matches),
        }
    }

    /// Offline agents match by the grains they last sent.
    pub async fn resolve(&self, selection: &Selection) -> Result<Resolved, String> {
        let (candidates, unknown) = self.candidates(selection);
        let (mut ids, open) = if candidates.len() <= MATCHED_IN_PLACE && !selection.0.needs_grains()
        {
            selection.sort(candidates)?
        } else {
            let selection = selection.clone();
            self.runtime.unblock(move || selection.sort(candidates)).await?
        };
        let mut undecided = Vec::new();
        for (id, facts) in open {
            let facts = Facts { tree: self.tree_of(id.as_str()), ..facts };
            match self.pillars.render(id.as_str(), &facts, None).await {
                Ok(pillar) if !pillar.contains("_errors") => {
                    ids.extend(selection.test(&id, &facts, &pillar)?.0.then_some(id));
                }
                _ => undecided.push(id),
            }
        }
        ids.sort();
        Ok(Resolved { ids, unknown, undecided })
    }

    fn candidates(&self, selection: &Selection) -> (Candidates, Vec<String>) {
        let directory = self.directory();
        let candidate = |(id, agent): (&AgentId, &Agent)| {
            let is_accepted = agent.record.state == KeyState::Accepted;
            is_accepted.then(|| (id.clone(), agent.facts()))
        };
        let Some(named) = selection.0.exact_ids() else {
            return (directory.agents.iter().filter_map(candidate).collect(), Vec::new());
        };
        let (mut candidates, mut unknown) = (Vec::new(), Vec::new());
        for id in named {
            match directory.agents.get_key_value(id).and_then(candidate) {
                Some(found) => candidates.push(found),
                None => unknown.push(id.into()),
            }
        }
        (candidates, unknown)
    }
}
