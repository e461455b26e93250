//! How the fleet stands, and what has run on a device. The master knows, so no device is asked.

use jiff::Timestamp;
use pinch_config::parse_duration;
use pinch_pattern::glob;
use pinch_proto::{AgentId, Jid};
use pinch_runtime::OneOrMany;
use pinch_value::{Map, Value, map};

use super::cache::matching;
use super::{Context, runners};
use crate::fleet::{Agent, Condition};
use crate::history::words;
use crate::limits::HISTORY_WAIT;
use crate::operations::{Answer, Operations};
use crate::store::KeyState;

/// Devices that are looked at before the master's other work has a turn.
const ROWS_AT_ONCE: usize = 1024;

/// What a terminal is shown. `pinch-run` makes a table of an answer whose outputter is named so.
const STATUS_TABLE: &str =
    "table:id,online,state,last_seen,last_run,version,release,labels,held,detail";
const HISTORY_TABLE: &str = "table:jid,time,user,schedule,fun,args,outcome,changed,failed,detail";

pub(super) fn time(seconds: i64) -> Option<String> {
    Timestamp::from_second(seconds).ok().map(|time| time.to_string())
}

/// Waits for the newest returns to be read. If they cannot be, gives a notice that says so.
pub(super) async fn catch_up(cx: &Context) -> Option<String> {
    let caught_up = async {
        cx.store.current().await;
        cx.history.catch_up().await
    };
    match cx.runtime.within(HISTORY_WAIT, caught_up).await {
        Some(Ok(())) => None,
        Some(Err(error)) => Some(format!("The newest runs may be missing: {error}")),
        None => Some("The newest runs are missing, since the master is still reading them".into()),
    }
}

fn status(agent: &Agent, release: Option<String>, has_detail: bool, now: i64) -> Map {
    let (standing, hold, meter) = (agent.standing.as_ref(), agent.held(now), agent.meter.at(now));
    map! {
        "online" => agent.present().is_some(),
        "state" => agent.condition().name(),
        "last_seen" => agent.last_seen().and_then(time),
        "last_run" => standing.and_then(|standing| time(standing.time)),
        "last_jid" => standing.map(|standing| Jid(standing.jid).to_string()),
        "version" => Some(&agent.record.version).filter(|version| !version.is_empty()),
        "release" => release,
        "labels" => agent.record.labels.map().clone(),
        "held" => hold.map(|hold| &hold.reason),
        "held_until" => hold.and_then(|hold| time(hold.until)),
        "held_by" => hold.map(|hold| &hold.user),
        "data_today" => meter.today.total(),
        "data_month" => meter.month.total(),
        "data_cap" => meter.budget().cap,
        "capped" => meter.is_capped(now),
        "detail" => agent.worst_trouble().filter(|_| has_detail).map(|trouble| &trouble.detail),
    }
}

fn line(jid: Jid, entry: &Map) -> Map {
    let when = entry.get("time").and_then(Value::as_int).and_then(time);
    let mut line = map! { "jid" => jid.to_string(), "time" => when };
    line.extend(["user", "schedule", "fun"].map(|key| (key, entry.get(key))));
    line.insert("args", words(entry.get("arg").and_then(Value::as_list).unwrap_or_default()));
    line.extend(["outcome", "changed", "failed", "detail"].map(|key| (key, entry.get(key))));
    line
}

fn conditions(names: &[String]) -> Result<Vec<Condition>, String> {
    let condition = |name: &str| {
        Condition::ALL.into_iter().find(|it| it.name() == name.trim()).ok_or_else(|| {
            format!("a state is in_sync, drifted, failed or never_run, not {name:?}")
        })
    };
    names.iter().flat_map(|names| names.split(',')).map(condition).collect()
}

/// The moment that was this long ago.
fn ago(name: &str, given: Option<String>, now: i64) -> Result<Option<i64>, String> {
    let time = given.as_deref().map(parse_duration).transpose();
    let time = time.map_err(|problem| format!("{name}: {problem}"))?;
    Ok(time.map(|time| now.saturating_sub_unsigned(time.as_secs())))
}

runners! {
    on Operations;

    /// Shows how each matching device stands, online or not. It is a table on a terminal, and
    /// `--out=csv` suits a spreadsheet. Only the devices that pass every filter are shown:
    ///
    /// - `state`: any of `in_sync`, `drifted`, `failed` and `never_run`, with commas between them.
    /// - `online`, `held` and `capped`: True or False.
    /// - `version` and `release`: globs.
    /// - `ran_within`: its last state run was at most this long ago, such as `12h`.
    /// - `unseen_for`: nothing has been heard of it for this long.
    ///
    /// For paging, `after` takes the last id of the page before, and `limit` the size of a page.
    "fleet.status" fn fleet_status(
        cx,
        tgt: Value = "*".into(),
        tgt_type: String = "glob".into(),
        state: OneOrMany<String> = OneOrMany::default(),
        online: Option<bool> = None,
        held: Option<bool> = None,
        version: Option<String> = None,
        release: Option<String> = None,
        ran_within: Option<String> = None,
        unseen_for: Option<String> = None,
        after: String = String::new(),
        limit: Option<u32> = None,
        capped: Option<bool> = None,
    ) -> Answer {
        let (states, now) = (conditions(&state.0)?, cx.runtime.unix_seconds());
        let (ran_since, unseen_since) = (ago("ran_within", ran_within, now)?, ago("unseen_for", unseen_for, now)?);
        let ids = matching(cx, tgt, &tgt_type).await?;
        let notice = catch_up(cx).await;
        // A detail quotes a return.
        let runs = cx.principal.sight(&map! { "fun" => "state.apply" });
        let row = |id: &AgentId| {
            let directory = cx.fleet.directory();
            let (agent, its_release) = (directory.agents.get(id)?, cx.fleet.release_of(id.as_str()));
            let passes = (states.is_empty() || states.contains(&agent.condition()))
                && online.is_none_or(|wanted| wanted == agent.present().is_some())
                && held.is_none_or(|wanted| wanted == agent.held(now).is_some())
                && capped.is_none_or(|wanted| wanted == agent.meter.at(now).is_capped(now))
                && version.as_ref().is_none_or(|wanted| glob(wanted, &agent.record.version))
                && release.as_ref().is_none_or(|wanted| its_release.as_ref().is_some_and(|it| glob(wanted, it)))
                && ran_since.is_none_or(|since| agent.standing.as_ref().is_some_and(|it| it.time >= since))
                && unseen_since.is_none_or(|since| agent.present().is_none() && agent.last_seen() <= Some(since));
            passes.then(|| (id.to_string(), status(agent, its_release, runs.shows(id.as_str()), now)))
        };
        let (mut rows, most) = (Map::new(), limit.map_or(usize::MAX, |limit| limit as usize));
        for ids in ids[ids.partition_point(|id| id.as_str() <= &*after)..].chunks(ROWS_AT_ONCE) {
            rows.extend(ids.iter().filter_map(row).take(most - rows.len()));
            smol::future::yield_now().await;
        }
        Ok(Answer { notice, outputter: Some(STATUS_TABLE.into()), ..rows.into() })
    }

    /// Lists what has run on one device, newest first: when, by whom, and how it ended. `fun` is a
    /// glob that picks functions.
    "fleet.history" fn history(cx, id: String, fun: String = "*".into(), limit: Option<u32> = None) -> Answer {
        let is_known = [KeyState::Accepted, KeyState::Rejected].iter().any(|state| cx.fleet.directory().key(&id, *state).is_some());
        let id: AgentId = id.parse().ok().filter(|id| is_known && cx.principal.sees(id)).ok_or(format!("there is no device {id:?}"))?;
        let notice = catch_up(cx).await;
        let mut lines = Vec::new();
        for (jid, entry) in cx.history.of(&id).await? {
            let is_picked = entry.str("fun").is_some_and(|name| glob(&fun, name));
            lines.extend((is_picked && cx.principal.sight(&entry).shows(id.as_str())).then(|| line(jid, &entry)));
        }
        lines.truncate(limit.map_or(usize::MAX, |limit| limit as usize));
        Ok(Answer { notice, outputter: Some(HISTORY_TABLE.into()), ..Value::from(lines).into() })
    }
}
