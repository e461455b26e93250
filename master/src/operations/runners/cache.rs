//! What the master knows of its agents without asking them: grains, pillar and the mine.

use pinch_client::request::Target;
use pinch_proto::AgentId;
use pinch_runtime::OneOrMany;
use pinch_value::pack::unpack;
use pinch_value::{Map, Value};

use super::{Context, runners};
use crate::events::weight;
use crate::limits::RUNNER_RETURN_BYTES;
use crate::operations::{Denial, Operations, Refusal};

pub(super) async fn matching(
    cx: &Context,
    tgt: Value,
    tgt_type: &str,
) -> Result<Vec<AgentId>, String> {
    Ok(cx.execute(&cx.principal, Target::new(tgt, tgt_type)).await?)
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
    on Operations;

    /// Returns the grains that each agent last sent, online or not; with `keys`, only those.
    "cache.grains" fn grains(
        cx,
        tgt: Value,
        tgt_type: String = "glob".into(),
        keys: OneOrMany<String> = OneOrMany::default(),
    ) -> Map {
        let ids = matching(cx, tgt, &tgt_type).await?;
        let grains_of = |id| Some((cx.fleet.directory().agents.get(&id)?.record.grains.clone(), id));
        let packed: Vec<_> = ids.into_iter().filter_map(grains_of).collect();
        cx.runtime.unblock(move || {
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
    "cache.pillar" fn pillar(cx, tgt: Value, tgt_type: String = "glob".into()) -> Map {
        cx.principal.may_render_pillar()?;
        let mut all = ByAgent::default();
        for id in matching(cx, tgt, &tgt_type).await? {
            if cx.principal.could_call("pillar.items", id.as_str()) {
                all.add(&id, cx.fleet.pillar_of(id.as_str(), None).await?.into())?;
            }
        }
        Ok(all.values)
    }

    /// Returns the pillar that an id would get, with the reason for each of its `_errors`. The id
    /// need not have a key.
    "pillar.show_pillar" fn show_pillar(
        cx,
        minion: String = "*".into(),
        pillarenv: Option<String> = None,
    ) -> Map {
        cx.principal.may_render_pillar()?;
        if !cx.principal.could_call("pillar.items", &minion) {
            let why = format!("{} could not call pillar.items there", cx.principal.user);
            return Err(Refusal::denied(Denial::Forbidden, &why).into());
        }
        let (facts, credential) = (cx.fleet.facts(&minion), cx.fleet.pillar_credential());
        cx.fleet.pillars().explain(&minion, &facts, pillarenv.as_deref(), credential).await
    }

    /// Returns what the matching agents have put in the mine for a function.
    "mine.get" fn mine(cx, tgt: Value, fun: String, tgt_type: String = "glob".into()) -> Map {
        cx.fleet.mine(matching(cx, tgt, &tgt_type).await?, fun).await
    }
}
