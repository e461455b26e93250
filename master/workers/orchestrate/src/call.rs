//! Calls a runner by name, wherever it is: in the daemon, among users' own, or in this crate.

use std::sync::{Arc, Mutex, PoisonError};

use pinch_client::Client;
use pinch_config::Config;
use pinch_custom::{Kind, bridge};
use pinch_runtime::{
    Args, BRIDGE_ADVICE, Bound, Cx, Declaration, Detached, Error, ErrorKind, Extra, Output, Rest,
    Result, Returned, args, functions,
};
use pinch_value::{Map, Value, did_you_mean, map};

use crate::worker::in_daemon;
use crate::{REGISTRY, RUNNERS, spool};

/// The outermost call of a runner. All that it calls in turn is done in its name.
#[derive(Clone, Default)]
pub struct Call {
    /// By this the master knows whose call it is, for as long as it lasts.
    pub credential: String,
    /// Set if it is in the job cache.
    pub jid: Option<String>,
    /// Where the event log ended when it was made, if the master has noted that.
    pub events_after: Option<u64>,
    /// An event has led to it, so its arguments may hold a device's text.
    pub is_reaction: bool,
}

/// A worker has one call at a time. It is not kept in the context, since a pillar is compiled in others.
static CURRENT: Mutex<Option<Call>> = Mutex::new(None);

impl Call {
    /// What a worker is sent.
    pub fn into_task(self, args: Args) -> Map {
        map! {
            "credential" => self.credential,
            "jid" => self.jid,
            "events_after" => self.events_after,
            "is_reaction" => self.is_reaction,
            "arg" => args.into_list(),
        }
    }

    pub(crate) fn from_task(mut task: Map) -> (Self, Args) {
        let call = Self {
            credential: task.str("credential").unwrap_or_default().into(),
            jid: task.str("jid").map(Into::into),
            events_after: task.get("events_after").and_then(Value::as_int).map(i64::unsigned_abs),
            is_reaction: task.get("is_reaction").is_some_and(Value::truthy),
        };
        let args =
            if let Some(Value::List(items)) = task.remove("arg") { items } else { Vec::new() };
        (call, Args::from_list(args))
    }

    pub(crate) fn current() -> Self {
        CURRENT.lock().unwrap_or_else(PoisonError::into_inner).clone().unwrap_or_default()
    }

    pub(crate) fn context(self, config: Config, grains: Arc<Map>) -> Cx {
        let config = pinch_git::with_file_roots(&config);
        let cx = Cx::new(config, grains, REGISTRY, Arc::new(Detached), self.jid.clone());
        *CURRENT.lock().unwrap_or_else(PoisonError::into_inner) = Some(self);
        cx
    }
}

/// A context for the same call, with no pillar, files or modules loaded yet.
pub(crate) fn afresh(cx: &Cx) -> Cx {
    Call::current().context(cx.config().clone(), cx.grains())
}

pub(crate) fn connect(cx: &Cx) -> Result<Client> {
    Client::connect(cx.config()).map_err(Error::failed)
}

fn ask(cx: &Cx, request: &str, name: &str, args: Args) -> Result<Returned> {
    let credential = Call::current().credential;
    let call = map! { "fun" => name, "arg" => args.into_list(), "credential" => credential };
    let (value, retcode) = connect(cx)?.ask(request, call).map_err(Error::failed)?;
    Ok(Returned { value, retcode })
}

/// Calls one of the daemon's own runners.
pub(crate) fn ask_daemon(cx: &Cx, name: &str, args: Args) -> Result<Returned> {
    ask(cx, "run", name, args)
}

/// Who calls the next runner.
#[derive(Default, PartialEq)]
enum Caller {
    /// It has let the call through its gate already.
    Master,
    /// It only passes the value on.
    Stage,
    /// A template or a user's runner, which may read all of the value.
    #[default]
    Other,
}

/// Calls the runner that the master has let through its gate.
pub(crate) fn outermost(cx: &Cx, name: &str, args: Args) -> Result<Returned> {
    runner_for(Caller::Master, cx, name, args)
}

/// Calls a runner whose value goes into the orchestration's own.
pub(crate) fn as_stage(cx: &Cx, name: &str, args: Args) -> Result<Returned> {
    runner_for(Caller::Stage, cx, name, args)
}

fn runner_for(caller: Caller, cx: &Cx, name: &str, args: Args) -> Result<Returned> {
    cx.with(|next: &mut Caller| *next = caller);
    let returned = runner(cx, name, args);
    // A call that was too deep has not taken it.
    cx.with(|next: &mut Caller| *next = Caller::Other);
    returned
}

/// By way of a function, so that runners which call one another meet the limit on depth.
fn runner(cx: &Cx, name: &str, args: Args) -> Result<Returned> {
    cx.call_with_code("saltutil.runner", args![name; arg = args.positional, kwarg = args.named])
}

functions! {
    /// Calls a runner with the list `arg`, and with `kwarg` and any other named arguments.
    Durable "saltutil.runner" fn call_runner(
        [cx, out], name: String, arg: Vec<Value> = Vec::new(), kwarg: Map = Map::new(), kwargs: Extra,
    ) {
        dispatch(cx, &name, gather(arg, kwarg, kwargs), out)
    }

    /// As `saltutil.runner`, with the positional arguments after the name: the wheel's functions
    /// are runners.
    Durable "saltutil.wheel" fn call_wheel([cx, out], name: String, args: Rest, kwargs: Extra) {
        dispatch(cx, &name, Args { positional: args.0, named: kwargs.0 }, out)
    }
}

/// Salt's two ways to give named arguments, as one.
pub(crate) fn gather(arg: Vec<Value>, kwarg: Map, others: Extra) -> Args {
    let mut args = Args::from_list(arg);
    args.named.extend(kwarg);
    args.named.extend(others.0);
    args
}

fn write(returned: Returned, out: &mut dyn Output) -> Result<()> {
    out.set_retcode(returned.retcode);
    Ok(out.value(returned.value)?)
}

fn dispatch(cx: &Cx, name: &str, args: Args, out: &mut dyn Output) -> Result<()> {
    let caller = cx.with(std::mem::take::<Caller>);
    if in_daemon().any(|runner| runner.name == name) {
        return write(ask_daemon(cx, name, args)?, out);
    } else if caller != Caller::Master {
        // It runs in this worker, but only with the master's leave, as if it had been called there.
        ask(cx, "nested", name, args.clone())?;
    }
    match caller {
        Caller::Other => spool::using(None, || run_here(cx, name, args, out)).0,
        Caller::Master | Caller::Stage => run_here(cx, name, args, out),
    }
}

fn run_here(cx: &Cx, name: &str, args: Args, out: &mut dyn Output) -> Result<()> {
    match (pinch_custom::defines(cx, Kind::Runners, name), RUNNERS.function(name)) {
        (Ok(true), _) => {
            let others = |name: &str, args| runner(cx, name, args);
            let mut returned = pinch_custom::run_runner(cx, name, args, &others)?;
            // Salt's way for a runner to choose its exit code.
            let stated = returned.value.get("retcode").and_then(Value::as_int);
            returned.retcode = stated.and_then(|it| it.try_into().ok()).unwrap_or(returned.retcode);
            write(returned, out)
        }
        (_, Some(built_in)) => (built_in.body)(cx, &mut bind(&built_in.declaration, args)?, out),
        (Ok(false), None) => match bridge::loads(cx, Kind::Runners.name(), name) {
            Ok(()) => {
                let others = |name: &str, args| runner(cx, name, args);
                write(bridge::call(cx, Kind::Runners.name(), name, args, Some(&others))?, out)
            }
            Err(why) if why.kind != ErrorKind::Unavailable => {
                Err(unavailable(name, format!(" {why}")))
            }
            Err(_) => Err(cx.advise_bridge(unknown(name, in_daemon().map(|runner| runner.name)))),
        },
        (Err(not_loaded), None) => Err(unavailable(name, format!(" {not_loaded}"))),
    }
}

fn bind(runner: &Declaration, args: Args) -> Result<Bound> {
    let usage = |error| Error::invalid(format!("{error}; usage: {}", runner.signature()));
    Bound::new(runner.params, args).map_err(usage)
}

fn unavailable(name: &str, why: String) -> Error {
    Error::new(ErrorKind::Unavailable, format!("'{name}' is not available.{why}"))
}

fn unknown(name: &str, in_daemon: impl Iterator<Item = &'static str>) -> Error {
    let names = in_daemon.chain(RUNNERS.functions().map(|runner| runner.declaration.name));
    unavailable(name, did_you_mean(name, names))
}

/// Refuses a call that a worker would, as far as that shows without running a user's code.
/// `in_daemon` is the names of the daemon's own runners, for a hint.
pub fn check(
    config: &Config,
    name: &str,
    args: Args,
    in_daemon: impl Iterator<Item = &'static str>,
) -> Result<(), String> {
    if pinch_custom::is_synced(config, Kind::Runners, name.split('.').next()) {
        return Ok(());
    }
    if config.salt_python().is_some() && RUNNERS.function(name).is_none() {
        return Ok(());
    }
    let built_in = RUNNERS.function(name).ok_or_else(|| {
        let unknown = unknown(name, in_daemon);
        Error::new(unknown.kind, format!("{unknown} ({BRIDGE_ADVICE})"))
    });
    built_in
        .and_then(|it| bind(&it.declaration, args))
        .map(drop)
        .map_err(|error| error.into_message())
}
