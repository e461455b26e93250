//! Labels: what the master says a device is.

use pinch_proto::AgentId;
use pinch_runtime::{Extra, Rest};
use pinch_value::{Map, Value, map};

use super::cache::matching;
use super::{Context, runners};
use crate::operations::Operations;
use crate::store::{KeyState, Labels};

/// The devices that a change is for. Changing none is a mistake that must not pass in silence.
pub(super) async fn at_least_one(
    cx: &Context,
    tgt: Value,
    tgt_type: &str,
) -> Result<Vec<AgentId>, String> {
    let ids = matching(cx, tgt.clone(), tgt_type).await?;
    if !ids.is_empty() {
        return Ok(ids);
    }
    let is_pending = cx.fleet.directory().key(&tgt.to_string(), KeyState::Pending).is_some();
    let advice = if is_pending { "; accept its key first" } else { "" };
    Err(format!("no device matches {} as a {tgt_type} target{advice}", tgt.repr()))
}

fn by_id(cx: &Context, ids: &[AgentId]) -> Map {
    ids.iter().map(|id| (id.as_str(), cx.fleet.labels(id.as_str()).map().clone())).collect()
}

async fn edit(
    cx: &Context,
    ids: &[AgentId],
    set: Labels,
    remove: Vec<String>,
) -> Result<Map, String> {
    let change = map! { "set" => set.map().clone(), "removed" => remove.clone(), "user" => &*cx.principal.user };
    cx.fleet.label(ids, set, remove).await?;
    announce(cx, "labels", ids, &change);
    Ok(by_id(cx, ids))
}

/// Fires `pinch/device/ID/WHAT` for each device.
pub(super) fn announce(cx: &Context, what: &str, ids: &[AgentId], data: &Map) {
    for id in ids {
        let mut data = data.clone();
        data.insert("id", id.as_str());
        cx.events.fire(&format!("pinch/device/{id}/{what}"), data, cx.principal.cause());
    }
}

runners! {
    on Operations;

    /// Gives the matching devices labels, and keeps their others: `label.set 'pi-*' site=lobby
    /// ring=1`. Returns all the labels of each.
    "label.set" fn set(cx, tgt: Value, tgt_type: String = "glob".into(), labels: Extra) -> Map {
        let labels = Labels::new(&labels.0)?;
        if labels.is_empty() {
            return Err("give a label to set, such as site=lobby".into());
        }
        edit(cx, &at_least_one(cx, tgt, &tgt_type).await?, labels, Vec::new()).await
    }

    /// Takes labels from the matching devices: `label.remove pi-7 ring`. Returns those that each
    /// has left.
    "label.remove" fn remove(cx, tgt: Value, names: Rest, tgt_type: String = "glob".into()) -> Map {
        if names.0.is_empty() || names.0.iter().any(|name| name.as_list().is_some() || name.as_map().is_some()) {
            return Err("name each label to remove, as in `label.remove pi-7 site ring`".into());
        }
        let names = names.0.iter().map(Value::to_string).collect();
        edit(cx, &at_least_one(cx, tgt, &tgt_type).await?, Labels::default(), names).await
    }

    /// Returns the labels of each matching device.
    "label.list" fn list(cx, tgt: Value = "*".into(), tgt_type: String = "glob".into()) -> Map {
        Ok(by_id(cx, &matching(cx, tgt, &tgt_type).await?))
    }
}
