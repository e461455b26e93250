//! Answers what a module asks while it works: other functions, the grains, the pillar.

use pinch_runtime::{Args, Callable, Cx, Error, ErrorKind, Report, Result, Returned, Step};
use pinch_value::{Map, Value, map};

use crate::kind::Kind;
use crate::peer::Peer;
use crate::session::Session;

/// Runs a function by name, in the place of the job's own.
pub type Functions<'a> = &'a dyn Fn(&str, Args) -> Result<Returned>;

/// On whose behalf a module is called.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub cx: &'a Cx,
    pub session: &'a Session,
    /// The state being run, if the module is a state.
    pub step: Option<&'a Step<'a>>,
    /// The runners, if the module is one.
    pub runners: Option<Functions<'a>>,
    /// Whether the module is a proxy's driver, which calls itself directly.
    pub is_driver: bool,
}

impl<'a> Caller<'a> {
    pub fn new(cx: &'a Cx, session: &'a Session) -> Self {
        Self { cx, session, step: None, runners: None, is_driver: false }
    }

    pub fn serve(&self, peer: &Peer, mut question: Map) -> Result<Returned> {
        let args = arguments(&mut question);
        let kind = question.str("kind").unwrap_or("modules");
        let value = if let Some(name) = question.str("call") {
            return self.serve_call(kind, name, args, question.get("test"));
        } else if let Some(name) = question.str("has") {
            self.has(kind, name)?.into()
        } else if let Some(what) = question.str("get") {
            self.get(peer, what, kind)?
        } else if let Some(what) = question.str("files") {
            let (path, saltenv) = (question.str("path"), question.str("saltenv"));
            crate::bridge::serve_files(
                self.cx,
                what,
                path.unwrap_or(""),
                saltenv.unwrap_or("base"),
            )?
        } else if let Some(text) = question.str("log") {
            let level = question.str("level").and_then(|it| it.parse().ok());
            log::log!(level.unwrap_or(log::Level::Warn), "{text}");
            Value::Null
        } else if let Some(text) = question.str("from_yaml") {
            pinch_yaml::load(text).map_err(Error::invalid)?
        } else if let Some(value) = question.get("to_yaml") {
            let flow = match question.get("flow").and_then(Value::as_bool) {
                Some(true) => pinch_yaml::Flow::Always,
                Some(false) => pinch_yaml::Flow::Never,
                None => pinch_yaml::Flow::Leaves,
            };
            pinch_yaml::dump(value, &pinch_yaml::Style { flow, ..Default::default() }).into()
        } else {
            return Err(Error::invalid("a message has return, error, call, has, get or log"));
        };
        Ok(Returned { value, retcode: 0 })
    }

    fn serve_call(
        &self,
        kind: &str,
        name: &str,
        args: Args,
        test: Option<&Value>,
    ) -> Result<Returned> {
        let value = match (kind, self.step, self.runners) {
            ("modules", _, Some(runners)) => return runners(name, args),
            ("modules", ..) => return self.cx.call_with_code(name, args),
            ("states", Some(step), _) => {
                // A module may ask for a test run, and never for a real one within a test.
                let step = Step { test: step.test || test.is_some_and(Value::truthy), ..*step };
                run_state(&step, name, args)?.into()
            }
            ("proxy", ..) if self.is_driver => return self.call(Kind::Proxy, name, args),
            ("proxy", ..) => {
                let call = map! { "fun" => name, "args" => args.into_list() };
                self.cx.host().daemon("proxy.call", call)?
            }
            _ => return Err(Error::invalid(format!("{kind} cannot be called from here"))),
        };
        Ok(Returned { value, retcode: 0 })
    }

    fn has(&self, kind: &str, name: &str) -> Result<bool> {
        Ok(match kind {
            "states" => self.cx.has_state(name),
            "proxy" => self.find(Kind::Proxy, name)?.is_some(),
            _ => self.cx.has_function(name),
        })
    }

    /// The grains and the pillar are null if the module has them already.
    fn get(&self, peer: &Peer, what: &str, kind: &str) -> Result<Value> {
        let (which, map) = match what {
            "grains" => (0, self.cx.grains()),
            "pillar" => (1, self.cx.pillar()?),
            "opts" => return Ok(self.cx.config().map().clone().into()),
            "names" => {
                let callable = if kind == "states" { Callable::State } else { Callable::Function };
                return Ok(self.cx.describe(callable).into_iter().map(|it| it.name).collect());
            }
            _ => return Err(Error::invalid("get takes grains, pillar, opts or names")),
        };
        Ok(peer.is_news(which, &map).then(|| Map::clone(&map)).into())
    }
}

/// Modules pass their `**kwargs` on, with the keys that describe their own call among them.
fn arguments(question: &mut Map) -> Args {
    let positional = match question.remove("args") {
        Some(Value::List(items)) => items,
        other => other.into_iter().filter(|it| !it.is_null()).collect(),
    };
    let mut named = question.remove("kwargs").and_then(Value::into_map).unwrap_or_default();
    named.retain(|key, _| !key.as_str().is_some_and(|key| key.starts_with("__")));
    Args { positional, named }
}

/// One state called by another, which gets its return as Salt shapes it.
fn run_state(step: &Step<'_>, function: &str, args: Args) -> Result<Map> {
    let name = args.named.get("name").or(args.positional.first()).cloned();
    let report = match step.run_state(function, args) {
        Err(error) if error.kind == ErrorKind::Failed => Report::failed(error.into_message()),
        report => report?,
    };
    let Report { result, comment, changes, extra } = report;
    let mut shaped =
        map! { "name" => name, "result" => result, "comment" => comment, "changes" => changes };
    shaped.extend(extra);
    Ok(shaped)
}

/// What a user's state returned, if it has the shape of a state's return.
pub fn report(function: &str, returned: Value) -> Result<Report> {
    let malformed = |problem: &str| Error::failed(format!("the return of {function} {problem}"));
    let mut extra = returned.into_map().ok_or_else(|| malformed("is not a mapping"))?;
    extra.remove("name");
    let result = match extra.remove("result") {
        Some(Value::Null) => None,
        Some(Value::Bool(result)) => Some(result),
        _ => return Err(malformed("needs a result of True, False or None")),
    };
    let changes = extra.remove("changes").map_or(Some(Map::new()), Value::into_map);
    let changes = changes.ok_or_else(|| malformed("has changes that are not a mapping"))?;
    let comment = match extra.remove("comment") {
        Some(Value::List(lines)) => {
            lines.iter().map(Value::to_string).collect::<Vec<_>>().join("\n")
        }
        None | Some(Value::Null) => String::new(),
        Some(text) => text.to_string(),
    };
    Ok(Report { result, comment, changes, extra })
}
