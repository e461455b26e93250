//! Agents by the values of some grains, so that a target tests each value once and not each agent.
//!
//! An index is made when a target first reads those grains. Agents whose grains have changed since
//! are tested one by one.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;

use pinch_proto::{AgentId, Payload};
use pinch_target::{Partial, Target};
use pinch_value::{Map, Value};

use super::Fleet;
use super::sieve::unpack_entries;
use crate::limits::TARGET_INDEX_BYTES;

/// Fewer agents than this are not worth a thread.
const LEAST_SHARE: usize = 2000;

type Groups = Vec<(Arc<Map>, Vec<AgentId>)>;

pub(super) struct GrainIndex {
    /// The directory's count of changes when it was made.
    changes: u64,
    /// `None` if the values are too large to keep.
    groups: Option<Groups>,
}

/// Agents that may match, each with the grains that count if those are at hand.
pub(super) type Shortlist = Vec<(AgentId, Option<Arc<Map>>)>;

fn group(agents: &[(AgentId, Payload)], names: &[String], most_bytes: usize) -> Option<Groups> {
    let (mut groups, mut bytes) = (HashMap::<String, (Arc<Map>, Vec<AgentId>)>::new(), 0);
    let is_named = |key: &[u8]| names.iter().any(|name| name.as_bytes() == key);
    for (id, packed) in agents {
        let grains = unpack_entries(packed, &is_named).unwrap_or_default();
        // By their text, since 1 and True are equal as values and differ in a match.
        let text = Value::from(grains.clone()).repr().to_string();
        bytes += if groups.contains_key(&text) { 0 } else { text.len() };
        if bytes > most_bytes {
            return None;
        }
        groups.entry(text).or_insert_with(|| (grains.into(), Vec::new())).1.push(id.clone());
    }
    Some(groups.into_values().collect())
}

/// Inflating each agent's grains takes most of the time, so the cores share the agents. A value may
/// then have a group from each.
fn group_on_all_cores(agents: &[(AgentId, Payload)], names: &[String]) -> Option<Groups> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut shares = agents.chunks(agents.len().div_ceil(cores).max(LEAST_SHARE));
    let most_bytes = TARGET_INDEX_BYTES / shares.len().max(1);
    let own = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let others = shares.map(|share| {
            thread::Builder::new().spawn_scoped(scope, move || group(share, names, most_bytes))
        });
        let others = Vec::from_iter(others);
        let mut groups = group(own, names, most_bytes)?;
        for other in others {
            groups.extend(other.ok()?.join().ok()??);
        }
        Some(groups)
    })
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
        let (changes, agents): (_, Vec<_>) = {
            let directory = self.directory();
            let agents =
                directory.agents.iter().map(|(id, it)| (id.clone(), it.record.grains.clone()));
            (directory.grain_changes, agents.collect())
        };
        let groups = self.runtime.unblock(move || group_on_all_cores(&agents, &names)).await;
        GrainIndex { changes, groups }
    }
}

#[test]
fn every_agent_of_a_large_fleet_is_in_one_group_with_its_own_value() {
    let grains = |number: usize| pinch_value::map! { "ring" => number % 3 };
    let agent = |number: usize| {
        let packed = pinch_value::pack::pack(&grains(number).into()).unwrap();
        (number.to_string().parse().unwrap(), packed.into())
    };
    let agents = Vec::from_iter((0..2 * LEAST_SHARE + 1).map(agent));
    let mut numbers = Vec::new();
    for (value, ids) in group_on_all_cores(&agents, &["ring".into()]).unwrap() {
        for number in ids.iter().map(|id| id.as_str().parse().unwrap()) {
            assert_eq!(*value, grains(number));
            numbers.push(number);
        }
    }
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..agents.len()));
}
