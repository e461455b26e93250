//! `salt.wait_for_event`, which reads the master's event log from where the orchestration began.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use pinch_runtime::{Cx, Report, Result, args, states};
use pinch_value::{Map, Value, map};

use super::{Names, listed};
use crate::call::{self, Call};

/// The events that earlier waits have counted, each with the id that it counted for. Otherwise a
/// second wait for a device to start would be met by its first start.
#[derive(Default)]
struct Counted(BTreeSet<(u64, String)>);

states! {
    /// Waits until each of `id_list` has been the `event_id` of an event whose tag matches the glob
    /// `name`. Any event since the orchestration began counts, unless an earlier wait has counted it.
    "salt.wait_for_event" fn wait_for_event(
        step, name: String, id_list: Names, event_id: String = "id".into(),
        timeout: Duration = Duration::from_secs(300),
    ) {
        if step.test {
            return Ok(Report::pending(format!("Orchestration would wait for event '{name}'"), Map::new()));
        }
        wait(step, &name, id_list.0.into_iter().collect(), &event_id, timeout)
    }
}

fn number(of: &Value, key: &str) -> u64 {
    of.get(key).and_then(Value::as_int).map_or(0, i64::unsigned_abs)
}

pub(crate) fn end_of_log(cx: &Cx) -> Result<u64> {
    Ok(number(&call::ask_daemon(cx, "event.read", args![])?.value, "position"))
}

fn wait(
    cx: &Cx,
    tag: &str,
    mut awaited: BTreeSet<String>,
    key: &str,
    timeout: Duration,
) -> Result<Report> {
    let (began, mut seen, mut missed) = (Instant::now(), Vec::new(), 0);
    let mut position = Call::current().events_after.map_or_else(|| end_of_log(cx), Ok)?;
    // What is in the log already is read whatever the time.
    let backlog_end = end_of_log(cx)?;
    while !awaited.is_empty() && (began.elapsed() < timeout || position < backlog_end) {
        let left = timeout.saturating_sub(began.elapsed()).as_secs_f64();
        let page =
            call::ask_daemon(cx, "event.read", args![tag; since = position, timeout = left])?.value;
        (position, missed) = (number(&page, "position"), missed + number(&page, "missed"));
        for event in page.get("events").and_then(Value::as_list).unwrap_or_default() {
            for id in ids_of(event, key) {
                let count = |counted: &mut Counted| {
                    counted.0.insert((number(event, "position"), id.clone()))
                };
                if awaited.contains(&id) && cx.with(count) {
                    seen.extend(awaited.take(&id));
                }
            }
        }
    }
    let changes = if seen.is_empty() {
        Map::new()
    } else {
        map! { "minions_seen" => seen }
    };
    if awaited.is_empty() {
        let seconds = began.elapsed().as_secs_f64();
        return Ok(Report::changed(format!("All events seen in {seconds:.3} seconds."), changes));
    }
    let mut comment = format!("Timeout value reached.\nNo event came for: {}", listed(&awaited));
    if missed > 0 {
        comment += &format!("\n{missed} events had left the log before they could be read.");
    }
    Ok(Report::new(Some(false), comment, changes))
}

/// The value under `key` in an event's data, or else in the data that a device sent with it.
fn ids_of(event: &Value, key: &str) -> Vec<String> {
    let data = event.get("data").unwrap_or(&Value::Null);
    match data.get(key).filter(|id| !id.is_null()).or_else(|| data.get("data")?.get(key)) {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::List(ids)) => ids.iter().map(Value::to_string).collect(),
        Some(id) => vec![id.to_string()],
    }
}
