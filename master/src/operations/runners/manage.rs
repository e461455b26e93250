//! Which agents are there. Presence is a live connection, so none of this asks them.

use pinch_proto::AgentId;
use pinch_value::{Map, Value, map};

use super::cache::matching;
use super::fleet::time;
use super::{Context, keys, runners};
use crate::fleet::Agent;
use crate::limits::NAMED_CLONES;
use crate::operations::{Answer, Operations};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The matching agents that are up, and those that are down.
async fn split(
    cx: &Context,
    tgt: &Value,
    tgt_type: &str,
) -> Result<(Vec<AgentId>, Vec<AgentId>), String> {
    let ids = matching(cx, tgt.clone(), tgt_type).await?;
    let jobs = cx.jobs.machine();
    Ok(ids.into_iter().partition(|id| jobs.is_online(id)))
}

fn list(ids: &[AgentId]) -> Value {
    ids.iter().map(AgentId::as_str).collect()
}

async fn connected(cx: &Context, with_addresses: bool) -> Result<Value, String> {
    let (up, _) = split(cx, &"*".into(), "glob").await?;
    if !with_addresses {
        return Ok(list(&up));
    }
    let fleet = cx.fleet.directory();
    let address =
        |id: &AgentId| Some(fleet.agents.get(id)?.connection.as_ref()?.caller.address.to_string());
    Ok(up.iter().map(|id| (id.as_str(), address(id))).collect::<Map>().into())
}

fn details(cx: &Context, id: &AgentId, agent: &Agent) -> Map {
    let queued: Value = cx.jobs.machine().queued_for(id).map(|jid| jid.to_string()).collect();
    let mut details = map! {
        "last_seen" => agent.last_seen().and_then(time),
        "version" => Some(&agent.record.version).filter(|version| !version.is_empty()),
        "clock_skew" => agent.record.clock_skew,
        "address" => agent.connection.as_ref().map(|it| it.caller.address.to_string()),
        "queued" => queued,
    };
    if let Some((seconds, address)) = agent.clone_seen {
        details.insert(
            "clone",
            map! { "last_seen" => time(seconds), "address" => address.to_string() },
        );
    }
    details
}

fn clone_notice(cloned: &[&str]) -> Option<String> {
    let named = cloned.chunks(NAMED_CLONES).next()?;
    let mut notice = format!("Clone conflict: a second device has the key of {}", named.join(", "));
    if let more @ 1.. = cloned.len() - named.len() {
        notice += &format!(" and {more} more; detail=True shows each");
    }
    Some(notice)
}

fn numbers(version: &str) -> Vec<u64> {
    version.split(['.', '-', '+']).map_while(|part| part.parse().ok()).collect()
}

runners! {
    on Operations;

    /// Lists the agents that are connected.
    "manage.up" fn up(cx, tgt: Value = "*".into(), tgt_type: String = "glob".into()) -> Value {
        Ok(list(&split(cx, &tgt, &tgt_type).await?.0))
    }

    /// Lists the accepted agents that are not connected. `removekeys` deletes their keys. For
    /// 90 seconds after the master starts that is refused, if one of them has not been back yet.
    "manage.down" fn down(
        cx,
        tgt: Value = "*".into(),
        tgt_type: String = "glob".into(),
        removekeys: bool = false,
    ) -> Value {
        let (_, down) = split(cx, &tgt, &tgt_type).await?;
        if removekeys {
            cx.check(&cx.principal, cx.call_of("key.delete", &pinch_runtime::args![list(&down)]))?;
            if let Some(id) = down.iter().find(|id| cx.fleet.directory().may_be_returning(id, cx.runtime.now())) {
                return Err(format!(
                    "no key is deleted: the master has just started, and {id} may be on its way back"
                ));
            }
            keys::delete_accepted(cx, &list(&down)).await?;
        }
        Ok(list(&down))
    }

    /// Lists the agents that are connected; with `show_ip`, each with the address it came from.
    "manage.present" fn present(cx, show_ip: bool = false) -> Value {
        connected(cx, show_ip).await
    }

    /// Another name for `manage.present`.
    "manage.alived" fn alived(cx, show_ip: bool = false) -> Value {
        connected(cx, show_ip).await
    }

    /// Lists all the accepted agents that are not connected.
    "manage.not_present" fn not_present(cx) -> Value {
        Ok(list(&split(cx, &"*".into(), "glob").await?.1))
    }

    /// Lists the agents that are up and down. With `detail`, each has when it was last seen, its
    /// version and address, the seconds by which its clock is ahead, the queued jobs that wait for
    /// it, and any clone of it that has tried to connect.
    "manage.status" fn status(
        cx,
        tgt: Value = "*".into(),
        tgt_type: String = "glob".into(),
        detail: bool = false,
    ) -> Answer {
        let (up, down) = split(cx, &tgt, &tgt_type).await?;
        let fleet = cx.fleet.directory();
        let describe = |ids: &[AgentId]| match detail {
            false => list(ids),
            true => {
                let each = |id: &AgentId| Some((id.to_string(), details(cx, id, fleet.agents.get(id)?)));
                ids.iter().filter_map(each).collect::<Map>().into()
            }
        };
        let cloned = fleet.accepted().filter(|(_, agent)| agent.clone_seen.is_some()).filter(|(id, _)| cx.principal.sees(id));
        let cloned: Vec<_> = cloned.map(|(id, _)| id.as_str()).collect();
        let notice = clone_notice(&cloned);
        Ok(Answer { notice, ..map! { "up" => describe(&up), "down" => describe(&down) }.into() })
    }

    /// Sorts the agents by how their version stands to the master's.
    "manage.versions" fn versions(cx) -> Map {
        let mut groups = Map::new();
        for (id, agent) in cx.fleet.directory().accepted().filter(|(id, _)| cx.principal.sees(id)) {
            let version = &agent.record.version;
            let (group, value): (_, Value) = match numbers(version).cmp(&numbers(VERSION)) {
                _ if !cx.jobs.machine().is_online(id) => ("Minion offline", false.into()),
                std::cmp::Ordering::Less => ("Minion requires update", version.into()),
                std::cmp::Ordering::Equal => ("Up to date", version.into()),
                std::cmp::Ordering::Greater => ("Minion newer than master", version.into()),
            };
            pinch_value::merge(&mut groups, map! { group => map! { id.as_str() => value } }, false);
        }
        groups.insert("Master", VERSION);
        Ok(groups)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_past_the_limit_are_counted() {
        assert_eq!(clone_notice(&[]), None);
        assert!(clone_notice(&["pi"; NAMED_CLONES]).unwrap().ends_with("pi, pi"));
        assert!(clone_notice(&["pi"; NAMED_CLONES + 3]).unwrap().contains("pi and 3 more"));
    }
}
