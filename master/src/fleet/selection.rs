//! Resolves a target expression against the accepted agents.

use std::cell::RefCell;
use std::sync::Arc;

use pinch_client::request::Target as Expression;
use pinch_proto::AgentId;
use pinch_target::{Partial, Target};
use pinch_value::Map;

use super::grain_index::Shortlist;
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

/// An agent under test.
struct Candidate {
    id: AgentId,
    facts: Facts,
    /// Those that the target reads, once they are unpacked.
    grains: Option<Arc<Map>>,
}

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

    /// `None` if that takes its pillar. Its grains are unpacked only if they are needed.
    fn test(&self, candidate: &Candidate, pillar: Option<&Map>) -> Result<Option<bool>, String> {
        let Candidate { id, facts, grains } = candidate;
        let decide = |grains: Option<&Map>| {
            let (id, labels) = (Some(id.as_str()), Some(facts.labels.map()));
            self.0.decide(&Partial { id, grains, labels, pillar })
        };
        match decide(grains.as_deref())? {
            None if grains.is_none() && self.0.needs_grains() => {
                let is_read =
                    |key: &[u8]| str::from_utf8(key).is_ok_and(|key| self.0.reads_grain(key));
                let unpacked = unpack_entries(&facts.grains, &is_read).unwrap_or_default();
                decide(Some(&unpacked))
            }
            verdict => Ok(verdict),
        }
    }

    /// Those that match whatever their pillar is, and those whose pillar is needed.
    fn sort(&self, candidates: Vec<Candidate>) -> Result<(Vec<AgentId>, Vec<Candidate>), String> {
        let (mut matched, mut open) = (Vec::new(), Vec::new());
        for candidate in candidates {
            match self.test(&candidate, None)? {
                None => open.push(candidate),
                Some(matches) => matched.extend(matches.then_some(candidate.id)),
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
        let candidate = Candidate { id: id.parse()?, facts: self.facts(id), grains: None };
        selection
            .test(&candidate, None)?
            .ok_or_else(|| "a target by pillar cannot be used here".into())
    }

    /// Offline agents match by the grains they last sent.
    pub async fn resolve(&self, selection: &Selection) -> Result<Resolved, String> {
        let is_large = self.directory().agents.len() > MATCHED_IN_PLACE;
        let shortlist = if is_large { self.shortlist(&selection.0).await } else { None };
        let (candidates, unknown) = self.candidates(selection, shortlist);
        let is_quick = |it: &Candidate| it.grains.is_some() || !selection.0.needs_grains();
        let (mut ids, open) =
            if candidates.len() <= MATCHED_IN_PLACE && candidates.iter().all(is_quick) {
                selection.sort(candidates)?
            } else {
                let selection = selection.clone();
                self.runtime.unblock(move || selection.sort(candidates)).await?
            };
        let mut undecided = Vec::new();
        for (Candidate { id, .. }, verdict) in
            open.iter().zip(self.by_pillar(selection, &open).await)
        {
            match verdict? {
                Some(matches) => ids.extend(matches.then(|| id.clone())),
                None => undecided.push(id.clone()),
            }
        }
        ids.sort();
        undecided.sort();
        Ok(Resolved { ids, unknown, undecided })
    }

    /// A verdict for each; `None` if its pillar does not render.
    async fn by_pillar(
        &self,
        selection: &Selection,
        open: &[Candidate],
    ) -> Vec<Result<Option<bool>, String>> {
        let verdicts = RefCell::new(vec![Ok(None); open.len()]);
        let with_tree =
            |it: &Candidate| Facts { tree: self.tree_of(it.id.as_str()), ..it.facts.clone() };
        let agents = Vec::from_iter(open.iter().map(|it| (&it.id, with_tree(it))));
        let take = |at: usize, pillar: Option<&Map>| {
            if pillar.is_some() {
                verdicts.borrow_mut()[at] = selection.test(&open[at], pillar);
            }
        };
        if !open.is_empty() {
            self.each_pillar(&agents, selection.0.pillar_names().as_deref(), &take).await;
        }
        verdicts.take()
    }

    fn candidates(
        &self,
        selection: &Selection,
        shortlist: Option<Shortlist>,
    ) -> (Vec<Candidate>, Vec<String>) {
        let directory = self.directory();
        let candidate = |(id, agent): (&AgentId, &Agent), grains| {
            let is_accepted = agent.record.state == KeyState::Accepted;
            is_accepted.then(|| Candidate { id: id.clone(), facts: agent.facts(), grains })
        };
        let named = |id: &str, grains| candidate(directory.agents.get_key_value(id)?, grains);
        let mut unknown = Vec::new();
        let candidates = match (selection.0.exact_ids(), shortlist) {
            (Some(ids), _) => (ids.into_iter())
                .filter_map(|id| {
                    let found = named(id, None);
                    unknown.extend(found.is_none().then(|| id.into()));
                    found
                })
                .collect(),
            (None, Some(list)) => {
                list.into_iter().filter_map(|(id, grains)| named(id.as_str(), grains)).collect()
            }
            (None, None) => directory.agents.iter().filter_map(|it| candidate(it, None)).collect(),
        };
        (candidates, unknown)
    }
}
