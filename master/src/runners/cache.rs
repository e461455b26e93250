//! What the master knows of its agents without asking them: grains, pillar and the mine.

use pinch_proto::AgentId;
use pinch_runtime::OneOrMany;
use pinch_value::pack::unpack;
use pinch_value::{Map, Value};

use super::runners;
use crate::agents::{mine_lookup, pillar_of};
use crate::daemon::Master;
use crate::dispatch::Selection;
use crate::events::weight;
use crate::limits::RUNNER_RETURN_BYTES;

fn select(master: &Master, tgt: &Value, tgt_type: &str) -> Result<Selection, String> {
    Selection::new(tgt, tgt_type, ":", &master.config)
}

/// A value for each of many agents, within the bound on a runner's return.
#[derive(Default)]
struct ByAgent {
    values: Map,
    bytes: usize,
}

impl ByAgent {
    fn add(&mut self, id: &AgentId, value: Value) -> Result<(), String> {
        self.bytes += weight(&value);
        if self.bytes > RUNNER_RETURN_BYTES {
            return Err(format!("the answer is over {RUNNER_RETURN_BYTES} bytes; target fewer"));
        }
        self.values.insert(id.as_str(), value);
        Ok(())
    }
}

runners! {
    /// Returns the grains that each agent last sent, online or not; with `keys`, only those.
    "cache.grains" fn grains(
        master,
        tgt: Value,
        tgt_type: String = "glob".into(),
        keys: OneOrMany<String> = OneOrMany::default(),
    ) -> Map {
        let ids = select(master, &tgt, &tgt_type)?.resolve(master).await?;
        let grains_of = |id| Some((master.fleet.borrow().agents.get(&id)?.record.grains.clone(), id));
        let packed: Vec<_> = ids.into_iter().filter_map(grains_of).collect();
        smol::unblock(move || {
            let mut all = ByAgent::default();
            for (packed, id) in packed {
                let grains = unpack(&packed, RUNNER_RETURN_BYTES).ok().and_then(Value::into_map);
                let mut grains = grains.unwrap_or_default();
                grains.retain(|key, _| keys.0.is_empty() || keys.0.iter().any(|it| key.as_str() == Some(it)));
                all.add(&id, grains.into())?;
            }
            Ok(all.values)
        })
        .await
    }

    /// Returns each agent's pillar, rendered now from the grains that it last sent.
    "cache.pillar" fn pillar(master, tgt: Value, tgt_type: String = "glob".into()) -> Map {
        let mut all = ByAgent::default();
        for id in select(master, &tgt, &tgt_type)?.resolve(master).await? {
            all.add(&id, pillar_of(master, id.as_str(), Value::Null).await?.into())?;
        }
        Ok(all.values)
    }

    /// Returns the pillar that an id would get. The id need not have a key.
    "pillar.show_pillar" fn show_pillar(
        master,
        minion: String = "*".into(),
        pillarenv: Option<String> = None,
    ) -> Map {
        pillar_of(master, &minion, pillarenv.into()).await
    }

    /// Returns what the matching agents have put in the mine for a function.
    "mine.get" fn mine(master, tgt: Value, fun: String, tgt_type: String = "glob".into()) -> Map {
        mine_lookup(master, &select(master, &tgt, &tgt_type)?, fun).await
    }
}
