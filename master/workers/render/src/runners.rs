//! `saltutil.runner` in a pillar's templates, which asks the daemon as any other client does.

use std::sync::{Arc, Mutex, PoisonError};

use pinch_client::Client;
use pinch_config::key;
use pinch_runtime::{Args, Bound, Cx, Error, Extra, Result, args, functions};
use pinch_sls::render::Distrust;
use pinch_value::{Map, Value, map};

/// The current task's credential. It is global because a pillar is compiled in many separate
/// contexts.
static CREDENTIAL: Mutex<String> = Mutex::new(String::new());

pub(crate) fn act_by(credential: &str) {
    *CREDENTIAL.lock().unwrap_or_else(PoisonError::into_inner) = credential.into();
}

functions! {
    /// Calls a runner with the list `arg`, and with `kwarg` and any other named arguments.
    Durable "saltutil.runner" fn call(
        cx, name: String, arg: Vec<Value> = Vec::new(), kwarg: Map = Map::new(), kwargs: Extra,
    ) -> Value {
        let mut args = Args::from_list(arg);
        args.named.extend(kwarg.into_iter().chain(kwargs.0));
        if name == "pillar.show_pillar" {
            ask(cx, "nested", &name, args.clone())?;
            return show_pillar(cx, args);
        }
        ask(cx, "run", &name, args)
    }
}

/// A runner that fails is an error, so that no pillar is built on its message.
fn ask(cx: &Cx, request: &str, name: &str, args: Args) -> Result<Value> {
    let credential = CREDENTIAL.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let call = map! { "fun" => name, "arg" => args.into_list(), "credential" => credential };
    let mut client = Client::connect(cx.config()).map_err(Error::failed)?;
    match client.ask(request, call).map_err(Error::failed)? {
        (value, 0) => Ok(value),
        (value, code) => Err(Error::failed(format!("{name} ended with code {code}: {value}"))),
    }
}

/// Renders the other pillar in this worker. The daemon would need a free worker for it, and all of
/// them may be waiting for the daemon.
fn show_pillar(cx: &Cx, mut args: Args) -> Result<Value> {
    let mut positional = args.positional.into_iter();
    let [id, pillarenv] =
        ["minion", "pillarenv"].map(|name| positional.next().or(args.named.remove(name)));
    Bound::new(
        pinch_runtime::Params::NONE,
        Args { positional: positional.collect(), named: args.named },
    )?;
    let id = id.map_or("*".into(), |id| id.to_string());
    let known = ask(cx, "run", "cache.grains", args![vec![&id]; tgt_type = "list"])?;
    let mut grains = known.get(&id).and_then(Value::as_map).cloned().unwrap_or_default();
    grains.insert("id", &id);
    let _distrust = Distrust::of(&grains);
    let mut config = cx.config().clone();
    config.set(key::id, id);
    let other = Cx::new(config, Arc::new(grains), cx.registry(), cx.host().clone(), None);
    other.call("pillar.compile", args![pillarenv])
}
