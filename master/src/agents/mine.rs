//! The mine: an agent writes its own entries, and may read anyone's.

use pinch_proto::AgentId;
use pinch_proto::limits::{ANSWER_BYTES, UNPACKED_ARGUMENT_BYTES};
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value};

use crate::daemon::Master;
use crate::dispatch::Selection;
use crate::limits::{FUNCTION_NAME_BYTES, MINE_FUNCTIONS, MINE_VALUE_BYTES};

pub(super) async fn serve(
    master: &Master,
    agent: &AgentId,
    name: &str,
    mut args: Map,
) -> Result<Value, String> {
    let (agent, function) = (agent.clone(), args.str("fun").unwrap_or_default().to_owned());
    match name {
        "mine.get" => {
            let selection = Selection::take(&mut args, &master.config)?;
            // Matching on pillar would let an agent guess at the others' secrets.
            if selection.needs_pillar() {
                return Err("mine.get cannot target by pillar".into());
            }
            lookup(master, &selection, function).await.map(Value::from)
        }
        "mine.delete" => {
            master.store.call(move |database| database.delete_mine(&agent, &function)).await?;
            Ok(true.into())
        }
        _ => set(master, agent, args).await.map(|()| true.into()),
    }
}

async fn set(master: &Master, agent: AgentId, mut args: Map) -> Result<(), String> {
    let clear = args.get("clear").is_some_and(Value::truthy);
    let mut values = Vec::new();
    for (function, value) in args.remove("data").and_then(Value::into_map).unwrap_or_default() {
        let (function, packed) = (function.to_string(), pack(&value).map_err(|it| it.to_string())?);
        if function.len() > FUNCTION_NAME_BYTES || packed.len() > MINE_VALUE_BYTES {
            return Err(format!("a mine entry is over the limit of {MINE_VALUE_BYTES} bytes"));
        }
        values.push((function, packed));
    }
    let stored = master
        .store
        .call(move |database| database.put_mine(&agent, &values, clear, MINE_FUNCTIONS));
    stored
        .await?
        .then_some(())
        .ok_or(format!("an agent's mine holds at most {MINE_FUNCTIONS} functions"))
}

pub async fn lookup(
    master: &Master,
    selection: &Selection,
    function: String,
) -> Result<Map, String> {
    let agents = selection.resolve(master).await?;
    let found =
        master.store.call(move |database| database.mine(agents, &function, ANSWER_BYTES)).await?;
    let found =
        found.ok_or(format!("these mine entries are over {ANSWER_BYTES} bytes; target fewer"))?;
    let each = (8 * UNPACKED_ARGUMENT_BYTES / found.len().max(1)).min(UNPACKED_ARGUMENT_BYTES);
    let entry = move |(agent, packed): (AgentId, Vec<u8>)| {
        Some((agent.to_string(), unpack(&packed, each).ok()?))
    };
    Ok(smol::unblock(move || found.into_iter().filter_map(entry).collect()).await)
}
