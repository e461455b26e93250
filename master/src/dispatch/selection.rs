//! Resolves a target expression against the accepted agents.

use pinch_config::Config;
use pinch_proto::{AgentId, Payload};
use pinch_target::{Known, Target};
use pinch_value::{Map, Value};

use super::sieve::unpack_entries;
use crate::agents::{Agent, pillar_of};
use crate::daemon::Master;
use crate::store::KeyState;

/// Up to this many ids are matched on the master's own thread.
const MATCHED_IN_PLACE: usize = 256;

#[derive(Clone)]
pub struct Selection(Target);

impl Selection {
    /// Takes `tgt`, `tgt_type` and `delimiter` out of a request.
    pub fn take(request: &mut Map, config: &Config) -> Result<Self, String> {
        let [expression, kind, delimiter] =
            ["tgt", "tgt_type", "delimiter"].map(|key| request.remove(key).unwrap_or_default());
        let text = |given: Value, usual: &str| match given {
            Value::Null => usual.into(),
            other => other.to_string(),
        };
        Self::new(&expression, &text(kind, "glob"), &text(delimiter, ":"), config)
    }

    pub fn new(
        expression: &Value,
        kind: &str,
        delimiter: &str,
        config: &Config,
    ) -> Result<Self, String> {
        Target::parse(expression, kind, config.nodegroups(), delimiter).map(Self)
    }

    pub fn needs_pillar(&self) -> bool {
        self.0.needs_pillar()
    }

    /// Ids that the expression names outright and that no accepted agent has.
    pub fn unknown_ids(&self, master: &Master) -> Vec<String> {
        let fleet = master.fleet.borrow();
        let named = self.0.exact_ids().unwrap_or_default().into_iter();
        named.filter(|id| fleet.key(id, KeyState::Accepted).is_none()).map(Into::into).collect()
    }

    fn matches(&self, id: &AgentId, grains: &[u8], pillar: &Map) -> Result<bool, String> {
        let is_read = |key: &[u8]| str::from_utf8(key).is_ok_and(|key| self.0.reads_grain(key));
        let grains = self.0.needs_grains().then(|| unpack_entries(grains, &is_read));
        self.0.matches(&Known {
            id: id.as_str(),
            grains: &grains.flatten().unwrap_or_default(),
            pillar,
        })
    }

    fn candidates(&self, master: &Master) -> Vec<(AgentId, Payload)> {
        let fleet = master.fleet.borrow();
        let candidate = |(id, agent): (&AgentId, &Agent)| {
            (agent.record.state == KeyState::Accepted)
                .then(|| (id.clone(), agent.record.grains.clone()))
        };
        match self.0.exact_ids() {
            Some(ids) => {
                ids.iter().filter_map(|id| candidate(fleet.agents.get_key_value(*id)?)).collect()
            }
            None => fleet.agents.iter().filter_map(candidate).collect(),
        }
    }

    fn filter(&self, candidates: Vec<(AgentId, Payload)>) -> Result<Vec<AgentId>, String> {
        let (mut matched, no_pillar) = (Vec::new(), Map::new());
        for (id, grains) in candidates {
            matched.extend(self.matches(&id, &grains, &no_pillar)?.then_some(id));
        }
        Ok(matched)
    }

    /// The matching ids, in order. Offline agents match by the grains they last sent.
    pub async fn resolve(&self, master: &Master) -> Result<Vec<AgentId>, String> {
        let candidates = self.candidates(master);
        if self.needs_pillar() {
            let mut matched = Vec::new();
            for (id, grains) in candidates {
                let pillar = pillar_of(master, id.as_str(), Value::Null).await?;
                matched.extend(self.matches(&id, &grains, &pillar)?.then_some(id));
            }
            Ok(matched)
        } else if candidates.len() <= MATCHED_IN_PLACE && !self.0.needs_grains() {
            self.filter(candidates)
        } else {
            let selection = self.clone();
            smol::unblock(move || selection.filter(candidates)).await
        }
    }
}
