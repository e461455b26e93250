//! The mine: an agent writes its own entries, and may read anyone's.

use pinch_client::request::Target;
use pinch_proto::AgentId;
use pinch_proto::limits::ANSWER_BYTES;
use pinch_value::pack::{Unpacker, pack};
use pinch_value::{Builder, Map, Value};

use super::Fleet;
use crate::limits::{FUNCTION_NAME_BYTES, MINE_ANSWER_BYTES, MINE_VALUE_BYTES};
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
        self.runtime.unblock(move || unpack_all(found, MINE_ANSWER_BYTES)).await
    }
}

/// All the entries, if together they fit in `limit` bytes of memory.
fn unpack_all(found: Vec<(AgentId, Vec<u8>)>, limit: usize) -> Result<Map, String> {
    let (mut values, mut room) = (Map::new(), limit);
    for (agent, packed) in found {
        let mut builder = Builder::new(room);
        let fed = Unpacker::new().feed(&packed, &mut builder);
        room = builder.room();
        let value = fed.and_then(|()| builder.finish()).map_err(|error| match room {
            0 => format!("these mine entries need over {limit} bytes of memory; target fewer"),
            _ => format!("the mine entry of {agent} cannot be read: {error}"),
        })?;
        values.insert(agent.as_str(), value);
    }
    Ok(values)
}

fn entries(agent: AgentId, mut args: Map) -> Result<Write, String> {
    let clear = args.get("clear").is_some_and(Value::truthy);
    let mut values = Vec::new();
    for (function, value) in args.remove("data").and_then(Value::into_map).unwrap_or_default() {
        let (function, packed) = (function.to_string(), pack(&value).map_err(|it| it.to_string())?);
        if function.len() > FUNCTION_NAME_BYTES {
            return Err(format!(
                "a mine entry's name is over the limit of {FUNCTION_NAME_BYTES} bytes"
            ));
        } else if packed.len() > MINE_VALUE_BYTES {
            return Err(format!("a mine entry is over the limit of {MINE_VALUE_BYTES} bytes"));
        }
        values.push((function, packed));
    }
    Ok(Write::PutMine { agent, values, clear })
}

#[cfg(test)]
mod tests {
    use pinch_value::map;

    use super::*;

    fn entry(id: &str, length: usize) -> (AgentId, Vec<u8>) {
        (id.parse().unwrap(), pack(&"x".repeat(length).into()).unwrap())
    }

    #[test]
    fn entries_share_one_total_and_none_is_left_out() {
        let found = vec![entry("a", 1), entry("large", 8000), entry("z", 1)];
        assert_eq!(unpack_all(found.clone(), 9000).unwrap().len(), 3);
        assert!(unpack_all(found, 8000).unwrap_err().contains("target fewer"));
        let damaged = vec![("pi".parse().unwrap(), vec![0])];
        assert!(unpack_all(damaged, 9000).unwrap_err().contains("of pi cannot be read"));
    }

    #[test]
    fn a_long_name_is_refused_as_that() {
        let data = map! { "f".repeat(FUNCTION_NAME_BYTES + 1) => 1 };
        let refusal = entries("pi".parse().unwrap(), map! { "data" => data }).err().unwrap();
        assert!(refusal.contains("name is over"), "{refusal}");
    }
}
