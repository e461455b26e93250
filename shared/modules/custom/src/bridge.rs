//! The bridge: Salt's own code, called in the job's Python host. `docs/bridge.md` describes it.

use pinch_runtime::{
    Args, Bridge, Callable, Cx, Described, Error, ErrorKind, Output, Report, Result, Returned, Step,
};
use pinch_value::{Map, Value, map};

use crate::kind::Kind;
use crate::serve::{self, Caller, Functions};
use crate::session::{self, Session};

pub(crate) struct Salt;

impl Bridge for Salt {
    fn declared(&self, cx: &Cx, callable: Callable, name: &str) -> Result<Vec<Described>> {
        declared(cx, Kind::from(callable).name(), name)
    }

    fn loads(&self, cx: &Cx, callable: Callable, name: &str) -> Result<()> {
        loads(cx, Kind::from(callable).name(), name)
    }

    fn run(&self, cx: &Cx, name: &str, args: Args, out: &mut dyn Output) -> Result<()> {
        let returned = call(cx, Kind::Modules.name(), name, args, None)?;
        out.set_retcode(returned.retcode);
        Ok(out.value(returned.value)?)
    }

    fn run_state(&self, step: &Step<'_>, name: &str, args: Args) -> Result<Report> {
        let session = Session::of(step);
        let caller = Caller { step: Some(step), ..Caller::new(step, &session) };
        let mut request = arguments(args);
        request.extend(
            map! { "test" => step.test, "saltenv" => step.saltenv, "low" => step.low.clone() },
        );
        step.note_bridged(name);
        serve::report(name, ask(caller, "state", "states", name, request)?.value)
    }

    fn render(
        &self,
        cx: &Cx,
        pipeline: &str,
        source: &str,
        path: &str,
        context: Map,
    ) -> Result<Value> {
        let request = map! { "source" => source, "path" => path, "context" => context };
        Ok(ask(Caller::new(cx, &Session::of(cx)), "render", "renderers", pipeline, request)?.value)
    }
}

/// What Salt's source declares under `name`, or everything if that is empty. `kind` is one of its
/// folders of modules: `modules`, `states`, `runners`, `pillar`, `returners` or `sdb`.
pub fn declared(cx: &Cx, kind: &str, name: &str) -> Result<Vec<Described>> {
    let found = ask(Caller::new(cx, &Session::of(cx)), "declared", kind, name, Map::new())?.value;
    let found = found.as_map().into_iter().flatten();
    Ok(found.map(|(name, about)| session::described(name.to_string(), about)).collect())
}

/// Succeeds if a function can be called now. The error is `Unavailable` if Salt has none.
pub fn loads(cx: &Cx, kind: &str, name: &str) -> Result<()> {
    ask(Caller::new(cx, &Session::of(cx)), "loads", kind, name, Map::new()).map(drop)
}

/// Calls a function such as `vault.ext_pillar`, with the grains and pillar of `cx`. What a runner
/// asks of the master goes to `runners`.
pub fn call(
    cx: &Cx,
    kind: &str,
    name: &str,
    args: Args,
    runners: Option<Functions<'_>>,
) -> Result<Returned> {
    let session = Session::of(cx);
    let returned =
        ask(Caller { runners, ..Caller::new(cx, &session) }, "call", kind, name, arguments(args));
    if !returned.as_ref().is_err_and(|error| error.kind == ErrorKind::Unavailable) {
        log::info!("Salt's own code served {name}");
        cx.note_bridged(name);
    }
    returned
}

fn arguments(args: Args) -> Map {
    map! { "args" => args.positional, "kwargs" => args.named }
}

fn ask(
    caller: Caller<'_>,
    what: &str,
    kind: &str,
    name: &str,
    mut request: Map,
) -> Result<Returned> {
    if caller.cx.bridge().is_none() {
        return Err(caller.cx.advise_bridge(crate::unavailable(name)));
    }
    request.extend([("request", "bridge"), ("what", what), ("kind", kind), ("name", name)]);
    caller.ask_host(name, request)
}

/// Answers what Salt's file client asks of `salt://`.
pub(crate) fn serve_files(cx: &Cx, what: &str, path: &str, saltenv: &str) -> Result<Value> {
    let (files, url) = (cx.files(), format!("salt://{path}"));
    Ok(match what {
        "environments" => files.environments()?.into(),
        "find" => files.find(&url, saltenv)?.as_deref().into(),
        "info" => {
            let info = files.info(&url, saltenv)?;
            info.map(|it| map! { "sha256" => it.sha256.to_string(), "mode" => it.mode }).into()
        }
        "list" => {
            let all = files.list(saltenv, path)?;
            let links = Map::from_iter(all.symlinks);
            map! { "files" => all.files, "folders" => all.folders, "links" => links }.into()
        }
        _ => return Err(Error::invalid("files takes environments, find, info or list")),
    })
}
