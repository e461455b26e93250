//! Users' own modules: executables that speak JSON lines, and Python files written for Salt.
//!
//! They run in processes apart from the job's, out of a generation of files that never changes, so
//! neither a fault in one nor a sync can harm another job. `docs/modules.md` has the protocol.

pub mod bridge;
mod copy;
mod generation;
mod inbox;
mod kind;
mod launch;
pub mod limits;
mod names;
mod peer;
mod proxy;
mod serve;
mod session;
mod sync;

use pinch_config::Config;
use pinch_runtime::{
    Args, Bridge, Callable, Custom, Cx, Described, Error, ErrorKind, Module, Output, Report,
    Result, Returned, Step, args,
};
use pinch_value::{Map, Value};

pub use copy::Synced;
use generation::Generation;
pub use kind::Kind;
pub use proxy::Proxy;
use serve::Caller;
pub use serve::Functions;
use session::Session;
pub use sync::{Changed, reported, sync};

pub const MODULES: &[Module] = &[Module::Functions(sync::FUNCTIONS), Module::Custom(&UsersOwn)];

pub struct UsersOwn;

impl Custom for UsersOwn {
    fn may_define(&self, config: &Config, function: &str) -> bool {
        is_synced(config, Kind::Modules, function.split('.').next())
    }

    fn defines(&self, cx: &Cx, callable: Callable, name: &str) -> Result<bool> {
        if is_for_jinja(name) {
            return Caller::new(cx, &Session::of(cx)).has_for_jinja(name);
        }
        defines(cx, callable.into(), name)
    }

    fn run(&self, cx: &Cx, name: &str, args: Args, out: &mut dyn Output) -> Result<()> {
        let session = Session::of(cx);
        let caller = Caller::new(cx, &session);
        let returned = match is_for_jinja(name) {
            true => caller.call_for_jinja(name, Some(args))?,
            false => caller.call(Kind::Modules, name, args)?,
        };
        out.set_retcode(returned.retcode);
        Ok(out.value(returned.value)?)
    }

    fn run_state(&self, step: &Step<'_>, name: &str, args: Args) -> Result<Report> {
        let session = Session::of(step);
        let caller = Caller { step: Some(step), ..Caller::new(step, &session) };
        serve::report(name, caller.call(Kind::States, name, args)?.value)
    }

    fn list(&self, cx: &Cx, callable: Callable) -> Vec<Described> {
        list(cx, callable.into())
    }

    fn sync(&self, cx: &Cx, saltenvs: &[String]) -> Result<()> {
        match sync::try_sync(cx, &Kind::ON_AGENT, saltenvs)? {
            Ok(changed) if changed.touches(Kind::Grains) => pinch_modules::grains::refresh(cx)?,
            Ok(_) => {}
            // The states that follow may be the ones that free the disk.
            Err(sync::Unwritten { error, wanted }) => {
                let what = "changed modules are not synced, and cannot be used";
                pinch_os::notice::raise(format!("{what}: {error}"));
                Session::outdate(cx, [wanted.written, wanted.removed].concat());
            }
        }
        Ok(())
    }

    fn grains(&self, cx: &Cx) -> Map {
        let session = Session::of(cx);
        let caller = Caller::new(cx, &session);
        let mut grains = Map::new();
        for (path, functions) in caller.load_all(Kind::Grains) {
            for Described { name, .. } in functions.iter() {
                match caller.call_in(Kind::Grains, &path, name, Args::default()) {
                    Ok(returned) => grains.extend(returned.value.into_map().unwrap_or_default()),
                    Err(error) => log::warn!("the grains of {name} are left out: {error}"),
                }
            }
        }
        grains
    }

    fn reload(&self, cx: &Cx) {
        Session::reload(cx);
    }

    fn render(&self, cx: &Cx, source: &str, path: &str, context: &Map) -> Result<Value> {
        Caller::new(cx, &Session::of(cx)).render(source, path, context)
    }

    fn bridge(&self) -> Option<&'static dyn Bridge> {
        Some(&bridge::Salt)
    }
}

/// Templates reach a tree's own filters and tests as functions with these names.
fn is_for_jinja(function: &str) -> bool {
    function.starts_with("jinja_filter.") || function.starts_with("jinja_test.")
}

fn unavailable(name: &str) -> Error {
    Error::new(ErrorKind::Unavailable, format!("'{name}' is not available."))
}

/// Whether a synced module of this kind defines a function. The error says why one that might
/// did not load.
pub fn defines(cx: &Cx, kind: Kind, name: &str) -> Result<bool> {
    Ok(Caller::new(cx, &Session::of(cx)).find(kind, name)?.is_some())
}

/// Whether a module of this kind is synced: any, or one that may go by `name`. It runs no code.
pub fn is_synced(config: &Config, kind: Kind, name: Option<&str>) -> bool {
    Generation::current(config).is_some_and(|it| it.modules(kind, name).next().is_some())
}

/// The functions of the synced modules of this kind that load.
pub fn list(cx: &Cx, kind: Kind) -> Vec<Described> {
    let loaded = Caller::new(cx, &Session::of(cx)).load_all(kind);
    loaded.iter().flat_map(|(_, functions)| functions.iter().cloned()).collect()
}

/// Calls a function of a `_runners` module. The functions that it calls go to `runners`.
pub fn run_runner(cx: &Cx, name: &str, args: Args, runners: Functions<'_>) -> Result<Returned> {
    let session = Session::of(cx);
    Caller { runners: Some(runners), ..Caller::new(cx, &session) }.call(Kind::Runners, name, args)
}

/// Calls a function of a `_pillar` or `_returners` module.
pub fn run(cx: &Cx, kind: Kind, name: &str, args: Args) -> Result<Returned> {
    Caller::new(cx, &Session::of(cx)).call(kind, name, args)
}

/// One round of a `_beacons` module: a list of its events' data. A Python beacon remembers what it
/// has seen for as long as the same `cx` is used from the same thread.
pub fn run_beacon(cx: &Cx, name: &str, config: &Value) -> Result<Value> {
    let session = Session::of(cx);
    let caller = Caller::new(cx, &session);
    let call =
        |function| Ok::<_, Error>(caller.call(Kind::Beacons, function, args![config])?.value);
    let (validate, beacon) = (format!("{name}.validate"), format!("{name}.beacon"));
    if caller.find(Kind::Beacons, &validate)?.is_some()
        && let Some([Value::Bool(false), why]) = call(&validate)?.as_list()
    {
        return Err(Error::invalid(format!("the configuration of beacon {name} is wrong: {why}")));
    }
    call(&beacon)
}
