//! `publish.*`: jobs and runners that a device asks for, under the master's `peer` and `peer_run`.
//!
//! The request `peer.call` starts the call if it is new, and waits a while for its end. So it can be
//! repeated. It names the run of the master that `peer.open` gave, and another run refuses it, since
//! that cannot know whether the call has started.

use std::time::{Duration, Instant};

use pinch_runtime::{Args, Cx, Error, Result, fail, functions};
use pinch_value::{Map, Value, map};

use crate::limits::RUNNER_WAIT;

functions! {
    /// Runs a function on other devices, if the master's `peer` allows it, and returns what each has
    /// given within `timeout` seconds. `arg` is one argument or a list. A refusal returns `{}`.
    Durable "publish.publish" fn publish(
        cx, tgt: Value, fun: String, arg: Value = Value::Null, tgt_type: String = "glob".into(),
        returner: String = String::new(), timeout: Duration = Duration::from_secs(5),
    ) -> Value {
        let call = map! { "tgt" => tgt, "tgt_type" => tgt_type, "ret" => returner };
        Ok(ask(cx, call, fun, arg, timeout)?.0)
    }

    /// As `publish.publish`, with each return as `ret`, beside its `retcode` and `jid`.
    Durable "publish.full_data" fn full_data(
        cx, tgt: Value, fun: String, arg: Value = Value::Null, tgt_type: String = "glob".into(),
        returner: String = String::new(), timeout: Duration = Duration::from_secs(5),
    ) -> Value {
        let call = map! { "tgt" => tgt, "tgt_type" => tgt_type, "ret" => returner, "full" => true };
        Ok(ask(cx, call, fun, arg, timeout)?.0)
    }

    /// Calls a runner on the master, if its `peer_run` allows it. It waits for `timeout` seconds, and
    /// at least a minute. A refusal returns `{}`.
    Durable "publish.runner" fn runner(
        cx, fun: String, arg: Value = Value::Null, timeout: Duration = Duration::from_secs(5),
    ) -> Value {
        match ask(cx, Map::new(), fun, arg, timeout.max(RUNNER_WAIT))? {
            (value, true) => Ok(value),
            (_, false) => Err(Error::failed("the runner has not ended in time, and goes on")),
        }
    }
}

/// As on a command line, `name=value` is a named argument.
fn arguments(arg: Value) -> Vec<Value> {
    let items = match arg {
        Value::Str(text) if text.starts_with('[') => pinch_yaml::parse_arg(&text),
        other => other,
    };
    let mut args = Args::default();
    for item in match items {
        Value::List(items) => items,
        Value::Null => Vec::new(),
        one => vec![one],
    } {
        match item.as_str().and_then(pinch_yaml::split_keyword) {
            Some((name, value)) => args.named.set(name, pinch_yaml::parse_arg(value)),
            None => args.positional.push(item),
        }
    }
    args.into_list()
}

/// Gives what there is, and whether that is all.
fn ask(
    cx: &Cx,
    mut call: Map,
    function: String,
    arg: Value,
    timeout: Duration,
) -> Result<(Value, bool)> {
    if cx.is_masterless() {
        fail!("publishing needs a master, and this call has none");
    }
    call.set("fun", function);
    call.set("arg", arguments(arg));
    call.set("token", getrandom::u64().map_err(Error::failed)?.cast_signed());
    call.set("run", cx.host().request("peer.open", Map::new())?);
    let began = Instant::now();
    loop {
        call.set("wait", timeout.saturating_sub(began.elapsed()).as_millis() as i64);
        let mut answer =
            cx.host().request("peer.call", call.clone())?.into_map().unwrap_or_default();
        if let Some(why) = answer.str("refused") {
            log::warn!("the master has refused to publish: {why}");
        }
        let is_whole = !answer.contains("open");
        if is_whole || began.elapsed() >= timeout {
            return Ok((answer.remove("value").unwrap_or_else(|| Map::new().into()), is_whole));
        }
    }
}
