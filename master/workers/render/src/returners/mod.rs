//! Hands events and returns to a returner: a site's own, a file of JSON lines, or syslog.

mod json_lines;
mod syslog;

use std::cell::RefCell;
use std::time::Instant;

use pinch_custom::Kind;
use pinch_runtime::{Cx, Error, Result, args, fail};
use pinch_states::RETURNERS as BUILT_IN;
use pinch_value::{Map, Value, did_you_mean};

use crate::limits::{RETURNER_CONTEXT_TIME, RETURNER_SLICE};
use crate::modules;

/// Takes `name`, and a list under `events` or `returns`. Gives how many of the first were taken,
/// which is one at least. With an empty list, it only makes sure that there is such a returner.
pub const TASK: &str = "a returner";

/// Does [`TASK`].
pub(crate) fn deliver(context: &dyn Fn() -> Cx, task: &Map) -> Result<Value, String> {
    thread_local! {
        /// Kept for a while, so that a module's Python and its connections serve many batches.
        static KEPT: RefCell<Option<(Instant, Cx)>> = const { RefCell::new(None) };
    }
    let kept = KEPT.take().filter(|(since, _)| since.elapsed() < RETURNER_CONTEXT_TIME);
    let (since, cx) = kept.unwrap_or_else(|| (Instant::now(), context()));
    let (are_events, name) = (task.contains("events"), task.str("name").unwrap_or_default());
    let items = task.get(if are_events { "events" } else { "returns" }).and_then(Value::as_list);
    let taken = hand_over(&cx, name, are_events, items.unwrap_or_default());
    KEPT.set(taken.is_ok().then_some((since, cx)));
    taken.map(Value::from).map_err(|error| error.into_message())
}

fn hand_over(cx: &Cx, name: &str, are_events: bool, items: &[Value]) -> Result<usize> {
    let is_own = pinch_custom::is_synced(cx.config(), Kind::Returners, Some(name));
    match name {
        _ if items.is_empty() && BUILT_IN.contains(&name) => return Ok(0),
        "rawfile_json" if !is_own => return json_lines::append(cx, items).map(|()| items.len()),
        "syslog" if !is_own => {
            let syslog = syslog::Syslog::open(cx)?;
            return one_by_one(items, &|item| syslog.send(item));
        }
        _ => {}
    }
    let function = format!("{name}.{}", if are_events { "event_return" } else { "returner" });
    let Some(provider) = modules::find(cx, Kind::Returners, &function)? else {
        let hint = did_you_mean(name, BUILT_IN);
        fail!(
            "there is no returner {name} built in, and `_returners` in base has no {function}{hint}"
        );
    };
    let call = |item: Value| provider.call(cx, args![item]).map(drop);
    if are_events {
        return call(Value::List(items.into())).map(|()| items.len());
    }
    one_by_one(items, &|item| call(item.clone()))
}

/// Stops early at a failure, which then comes again with the next task, or when the time is up.
fn one_by_one(items: &[Value], take: &dyn Fn(&Value) -> Result<()>) -> Result<usize, Error> {
    let began = Instant::now();
    for (index, item) in items.iter().enumerate() {
        match take(item) {
            Err(error) if index == 0 => return Err(error),
            Err(_) => return Ok(index),
            Ok(()) if began.elapsed() > RETURNER_SLICE => return Ok(index + 1),
            Ok(()) => {}
        }
    }
    Ok(items.len())
}

/// A returner's setting, written `NAME.KEY: VALUE` or as a mapping under `NAME`.
fn setting<'a>(cx: &'a Cx, returner: &str, key: &str) -> Option<&'a str> {
    let config = cx.config().map();
    config.get(&format!("{returner}.{key}")).or_else(|| config.get(returner)?.get(key))?.as_str()
}
