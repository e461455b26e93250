//! `event.*`: sends events to the master's log, where reactors and listeners get them.

use pinch_runtime::{Cx, Error, ErrorKind, Extra, Result, args, functions};
use pinch_value::{Map, Value, map};

functions! {
    /// Sends the master an event, now or when it is back. Named arguments join `data`. `with_env`,
    /// `with_grains` and `with_pillar` add all of those, or with a list the keys in it.
    Durable "event.send" fn send(
        cx,
        tag: String,
        data: Option<Map> = None,
        with_env: Value = false.into(),
        with_grains: Value = false.into(),
        with_pillar: Value = false.into(),
        with_env_opts: bool = false,
        kwargs: Extra,
    ) -> bool {
        let mut whole = Map::new();
        if with_env.truthy() {
            let environment = cx.call("environ.items", args![])?.into_map().unwrap_or_default();
            whole.insert("environ", subset(&environment, &with_env));
        }
        if with_grains.truthy() {
            whole.insert("grains", subset(&cx.grains(), &with_grains));
        }
        if with_pillar.truthy() {
            whole.insert("pillar", subset(&*cx.pillar()?, &with_pillar));
        }
        if with_env_opts {
            whole.extend([("saltenv", cx.config().saltenv()), ("pillarenv", cx.config().pillarenv())]);
        }
        whole.extend(kwargs.0);
        whole.extend(data.unwrap_or_default());
        deliver(cx, &tag, whole.into()).map(|()| true)
    }

    /// Sends the master an event whose data is any value, now or when the master is back.
    #[lacks = "preload"]
    Durable "event.fire_master" fn fire_master(cx, data: Value, tag: String) -> bool {
        deliver(cx, &tag, data).map(|()| true)
    }
}

fn subset(all: &Map, wanted: &Value) -> Map {
    match wanted.as_list() {
        Some(keys) => keys.iter().filter_map(|key| Some((key, all.get_key(key)?))).collect(),
        None => all.clone(),
    }
}

fn deliver(cx: &Cx, tag: &str, data: Value) -> Result<()> {
    if cx.is_masterless() {
        log::warn!("the event {tag} is not sent, since this call has no master");
        return Ok(());
    }
    // A request is made again after a cut. The token tells that from a second event.
    let token = getrandom::u64().map_err(Error::failed)?.cast_signed();
    let event = map! { "tag" => tag, "data" => data, "token" => token };
    match cx.host().daemon("event.send", event.clone()) {
        // `pinch-call`, with no daemon running.
        Err(error) if error.kind == ErrorKind::Offline && cx.jid().is_none() => {
            cx.host().request("event.send", event).map(drop)
        }
        sent => sent.map(drop),
    }
}
