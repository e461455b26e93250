//! The mine: an agent writes its own entries, and may read anyone's.

use pinch_client::request::Target;
use pinch_proto::AgentId;
use pinch_proto::limits::{ANSWER_BYTES, UNPACKED_ARGUMENT_BYTES};
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value};

use super::Fleet;
use crate::limits::{FUNCTION_NAME_BYTES, MINE_VALUE_BYTES};
use crate::store::Write;

impl Fleet {
    /// Answers an agent's `mine.get`, `mine.delete` or `mine.set`.
    pub async fn serve_mine(
        &self,
        agent: &AgentId,
        name: &str,
        mut args: Map,
    ) -> Result<Value, String> {
        let (agent, function) = (agent.clone(), args.str("fun").unwrap_or_default().to_owned());
        let write = match name {
            "mine.get" => {
                let selection = self.select(&Target::take(&mut args))?;
                // Matching on pillar would let an agent guess at the others' secrets.
                if selection.needs_pillar() {
                    return Err("mine.get cannot target by pillar".into());
                }
                let agents = self.resolve(&selection).await?.ids;
                return self.mine(agents, function).await.map(Value::from);
            }
            "mine.delete" => Write::DeleteMine { agent, function },
            _ => entries(agent, args)?,
        };
        self.store.try_write([write]).await?;
        Ok(true.into())
    }

    /// What these agents have in the mine for a function.
    pub async fn mine(&self, agents: Vec<AgentId>, function: String) -> Result<Map, String> {
        let found = self.store.mine(agents, function, ANSWER_BYTES).await?;
        let found = found
            .ok_or(format!("these mine entries are over {ANSWER_BYTES} bytes; target fewer"))?;
        let each = (8 * UNPACKED_ARGUMENT_BYTES / found.len().max(1)).min(UNPACKED_ARGUMENT_BYTES);
        let entry = move |(agent, packed): (AgentId, Vec<u8>)| {
            Some((agent.to_string(), unpack(&packed, each).ok()?))
        };
        Ok(self.runtime.unblock(move || found.into_iter().filter_map(entry).collect()).await)
    }
}

fn entries(agent: AgentId, mut args: Map) -> Result<Write, String> {
    let clear = args.get("clear").is_some_and(Value::truthy);
    let mut values = Vec::new();
    for (function, value) in args.remove("data").and_then(Value::into_map).unwrap_or_default() {
        let (function, packed) = (function.to_string(), pack(&value).map_err(|it| it.to_string())?);
        if function.len() > FUNCTION_NAME_BYTES || packed.len() > MINE_VALUE_BYTES {
            return Err(format!("a mine entry is over the limit of {MINE_VALUE_BYTES} bytes"));
        }
        values.push((function, packed));
    }
    Ok(Write::PutMine { agent, values, clear })
}
