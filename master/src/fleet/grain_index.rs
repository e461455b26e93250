//! Agents by the values of some grains, so that a target tests each value once and not each agent.
//!
//! An index is made when a target first reads those grains. Agents whose grains have changed since
//! are tested one by one.

use std::collections::HashMap;
use std::sync::Arc;

use pinch_proto::{AgentId, Payload};
use pinch_target::{Partial, Target};
use pinch_value::{Map, Value};

use super::Fleet;
use super::sieve::unpack_entries;
use crate::limits::TARGET_INDEX_BYTES;

pub(super) struct GrainIndex {
    /// The directory's count of changes when it was made.
    changes: u64,
    /// `None` if the values are too large to keep.
    groups: Option<Vec<(Arc<Map>, Vec<AgentId>)>>,
}

/// Agents that may match, each with the grains that count if those are at hand.
pub(super) type Shortlist = Vec<(AgentId, Option<Arc<Map>>)>;

fn group(
    agents: Vec<(AgentId, Payload)>,
    names: &[String],
) -> Option<Vec<(Arc<Map>, Vec<AgentId>)>> {
    let (mut groups, mut bytes) = (HashMap::<String, (Arc<Map>, Vec<AgentId>)>::new(), 0);
    let is_named = |key: &[u8]| names.iter().any(|name| name.as_bytes() == key);
    for (id, packed) in agents {
        let grains = unpack_entries(&packed, &is_named).unwrap_or_default();
        // By their text, since 1 and True are equal as values and differ in a match.
        let text = Value::from(grains.clone()).repr().to_string();
        bytes += if groups.contains_key(&text) { 0 } else { text.len() };
        if bytes > TARGET_INDEX_BYTES {
            return None;
        }
        groups.entry(text).or_insert_with(|| (grains.into(), Vec::new())).1.push(id);
    }
    Some(groups.into_values().collect())
}

impl Fleet {
    /// Leaves out the agents that a target's grains rule out. `None` if no index can tell.
    pub(super) async fn shortlist(&self, target: &Target) -> Option<Shortlist> {
        let names = target.grain_names().filter(|names| !names.is_empty())?;
        let is_fresh =
            |index: &Arc<GrainIndex>| self.directory().new_grains_since(index.changes).is_some();
        let index = match self.grain_indexes.get(&names).filter(is_fresh) {
            Some(index) => index,
            None => self.grain_indexes.put(&names, self.index_grains(names.clone()).await.into()),
        };
        let (changes, target) = (index.changes, target.clone());
        let survivors = move || {
            let mut survivors = Vec::new();
            for (grains, ids) in index.groups.as_ref()? {
                if target.decide(&Partial { grains: Some(grains), ..Partial::default() })
                    != Ok(Some(false))
                {
                    survivors.extend(ids.iter().map(|id| (id.clone(), Some(grains.clone()))));
                }
            }
            Some(survivors)
        };
        let mut survivors = self.runtime.unblock(survivors).await?;
        let changed = self.directory().new_grains_since(changes)?;
        survivors.retain(|(id, _)| !changed.contains(id));
        survivors.extend(changed.into_iter().map(|id| (id, None)));
        Some(survivors)
    }

    async fn index_grains(&self, names: Vec<String>) -> GrainIndex {
        let (changes, agents) = {
            let directory = self.directory();
            let agents =
                directory.agents.iter().map(|(id, it)| (id.clone(), it.record.grains.clone()));
            (directory.grain_changes, agents.collect())
        };
        GrainIndex { changes, groups: self.runtime.unblock(move || group(agents, &names)).await }
    }
}
