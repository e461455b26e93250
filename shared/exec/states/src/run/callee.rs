//! The function that a chunk calls, and which of the chunk's keys are its arguments.

use pinch_runtime::{
    Args, Bridge, Callable, Cx, Described, Error, ErrorKind, Fate, Report, Result, State, Step,
};
use pinch_sls::compile::{Chunk, is_engine_argument};
use pinch_value::{Map, Value, did_you_mean};

use super::{guard, slot};

/// Offered for a misspelt argument, beside the function's own.
const COMMON_ARGUMENTS: &str = "check_cmd creates failhard listen listen_in names onchanges \
    onchanges_in onfail onfail_in onlyif order prereq require require_in retry unless watch watch_in";

const WATCH_HANDLER: &str = "mod_watch";

pub(super) struct Callee {
    pub name: String,
    provider: Provider,
}

enum Provider {
    BuiltIn(&'static State),
    /// One of the user's own, which checks its arguments itself.
    Own,
    /// With its parameters, as they stand in a signature.
    Salt(&'static dyn Bridge, Vec<String>),
}

/// What is amiss with a chunk. Each message names a file and a line.
#[derive(Default)]
pub(crate) struct Findings {
    /// Why it cannot be called.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

impl Findings {
    fn error(message: String) -> Self {
        Self { errors: vec![message], warnings: Vec::new() }
    }
}

pub(crate) fn check(cx: &Cx, chunk: &Chunk) -> Findings {
    Callee::find(cx, chunk).map_or_else(Findings::error, |it| it.check(cx, chunk))
}

/// As [`check`], with the first value that the state would refuse, and whether it is bridged.
pub(crate) fn check_values(cx: &Cx, chunk: &Chunk) -> Findings {
    let callee = match Callee::find(cx, chunk) {
        Ok(callee) => callee,
        Err(why) => return Findings::error(why),
    };
    let mut findings = callee.check(cx, chunk);
    let at = format!("{}: state {:?}", chunk.place(None), chunk.id);
    if let Provider::Salt(bridge, _) = callee.provider {
        match bridge.loads(cx, Callable::State, &callee.name) {
            Ok(()) => findings.warnings.push(format!("{at}: {} would be bridged", callee.name)),
            Err(why) if why.kind == ErrorKind::Unavailable => {
                findings.errors.push(format!("{at}: {why}"))
            }
            Err(why) => {
                findings.warnings.push(format!("{at}: would be bridged, but for now {why}"))
            }
        }
    } else if findings.errors.is_empty() {
        findings.errors.extend(callee.refused_value(cx, chunk).map(|why| format!("{at}: {why}")));
    }
    findings
}

/// Whether pinch's own code would run a chunk, and not the user's or Salt's.
pub(crate) fn is_built_in(cx: &Cx, chunk: &Chunk) -> bool {
    Callee::find(cx, chunk).is_ok_and(|it| matches!(it.provider, Provider::BuiltIn(_)))
}

/// Whether the states of a module react to `watch`. Salt is not started for one that is built in.
pub(crate) fn has_watch_handler(cx: &Cx, module: &str) -> bool {
    let name = format!("{module}.{WATCH_HANDLER}");
    let is_built_in = |state: &State| state.declaration.name.split('.').next() == Some(module);
    Callee::native(cx, &name).is_ok_and(|found| found.is_some())
        || !cx.registry().states().any(is_built_in)
            && matches!(Callee::bridged(cx, &name), Ok(Some(_)))
}

impl Callee {
    /// The user's own state, or else the built-in one, or else Salt's where that falls short.
    pub fn find(cx: &Cx, chunk: &Chunk) -> Result<Self, String> {
        let callee = Self::named(cx, chunk, &chunk.function)?;
        if cx.bridge().is_some() && callee.falls_short(cx, chunk) {
            match Self::bridged(cx, &callee.name) {
                Ok(Some(salts)) if salts.check(cx, chunk).errors.is_empty() => return Ok(salts),
                Ok(_) => {}
                Err(why) => return Err(format!("{}: {why}", chunk.place(None))),
            }
        }
        Ok(callee)
    }

    /// Salt's state has Salt's handler, which knows the same arguments.
    pub fn handler(&self, cx: &Cx, chunk: &Chunk) -> Result<Self, String> {
        if let Provider::Salt(..) = self.provider
            && let Ok(Some(salts)) = Self::bridged(cx, &format!("{}.{WATCH_HANDLER}", chunk.module))
        {
            return Ok(salts);
        }
        Self::named(cx, chunk, WATCH_HANDLER)
    }

    fn named(cx: &Cx, chunk: &Chunk, function: &str) -> Result<Self, String> {
        let name = format!("{}.{function}", chunk.module);
        let found = Self::native(cx, &name).transpose();
        let why = match found.or_else(|| Self::bridged(cx, &name).transpose()) {
            Some(Ok(callee)) => return Ok(callee),
            Some(Err(error)) => format!(": {error}"),
            None => {
                let hint =
                    did_you_mean(&name, cx.registry().states().map(|it| it.declaration.name));
                cx.advise_bridge(Error::failed(hint)).into_message()
            }
        };
        let sls = chunk.sls().map(|sls| format!(" in SLS '{sls}'")).unwrap_or_default();
        Err(format!("{}: State '{name}' was not found{sls}{why}", chunk.place(None)))
    }

    /// The error says why a module of the user's that might define it did not load.
    fn native(cx: &Cx, name: &str) -> Result<Option<Self>> {
        let registry = cx.registry();
        let own = registry.custom().map_or(Ok(false), |it| it.defines(cx, Callable::State, name));
        let provider = match (own, registry.state(name)) {
            (Ok(true), _) => Provider::Own,
            (_, Some(state)) => Provider::BuiltIn(state),
            // Salt's loader tries the user's modules too, so one that declines now is found there.
            (Err(_), None) if cx.bridge().is_some() => return Ok(None),
            (own, None) => return own.map(|_| None),
        };
        Ok(Some(Self { name: name.into(), provider }))
    }

    fn bridged(cx: &Cx, name: &str) -> Result<Option<Self>> {
        let Some(bridge) = cx.bridge() else { return Ok(None) };
        let declared = bridge.declared(cx, Callable::State, name)?.pop();
        Ok(declared.map(|it| Self { name: it.name, provider: Provider::Salt(bridge, it.params) }))
    }

    fn falls_short(&self, cx: &Cx, chunk: &Chunk) -> bool {
        let Provider::BuiltIn(state) = self.provider else { return false };
        !state.lacking(cx, &chunk.low).is_empty()
            || self.strays(chunk).any(|(_, fate)| fate == Fate::Unknown)
            || self.refused_value(cx, chunk).is_some()
    }

    fn refused_value(&self, cx: &Cx, chunk: &Chunk) -> Option<Error> {
        let Provider::BuiltIn(state) = self.provider else { return None };
        let arguments = state.admit(&self.arguments(chunk));
        // What a slot stands for is not known until the state runs.
        if arguments.values().any(|it| it.as_str().and_then(slot::function_of).is_some()) {
            return None;
        }
        state.try_arguments(cx, Args::named(arguments)).err()
    }

    pub fn run(&self, step: &Step<'_>, arguments: Map) -> Result<Report> {
        let ran = match self.provider {
            Provider::Salt(bridge, _) => bridge.run_state(step, &self.name, Args::named(arguments)),
            _ => step.run_state(&self.name, Args::named(arguments)),
        };
        let is_idle = |it: &Report| step.test || it.result == Some(true) && it.changes.is_empty();
        if !(matches!(self.provider, Provider::BuiltIn(_)) && ran.as_ref().is_ok_and(is_idle)) {
            pinch_runtime::process::answers::forget();
        }
        ran
    }

    pub fn declares(&self, name: &str) -> bool {
        match &self.provider {
            Provider::BuiltIn(state) => state.declares(name),
            Provider::Own => false,
            Provider::Salt(_, params) => params.iter().any(|it| it.split('=').next() == Some(name)),
        }
    }

    /// What would become of one of the chunk's keys; `None` if it is the engine's alone.
    fn fate(&self, chunk: &Chunk, name: &str, value: &Value) -> Option<Fate> {
        if matches!(name, "state" | "fun" | "order")
            || name != "name" && is_engine_argument(name) && !self.declares(name)
        {
            return None;
        }
        let fate = match &self.provider {
            Provider::BuiltIn(state) => state.fate(name, value, &chunk.low),
            Provider::Salt(_, params)
                if !self.declares(name) && !params.iter().any(|it| it.starts_with("**")) =>
            {
                Fate::Unknown
            }
            _ => Fate::Taken,
        };
        match name {
            "name" => Some(fate).filter(|fate| *fate == Fate::Taken),
            "env" if fate == Fate::Ignored && self.older_saltenv(chunk).is_some() => None,
            _ => Some(fate),
        }
    }

    /// Salt still takes `env: NAME` for `saltenv`.
    pub fn older_saltenv<'a>(&self, chunk: &'a Chunk) -> Option<&'a str> {
        chunk.low.str("env").filter(|_| !self.declares("env"))
    }

    pub fn takes(&self, chunk: &Chunk, name: &str) -> bool {
        self.fate(chunk, name, &Value::Null) == Some(Fate::Taken)
    }

    pub fn arguments(&self, chunk: &Chunk) -> Map {
        let is_passed = |(key, value): &(&Value, &Value)| {
            matches!(self.fate(chunk, &key.to_string(), value), Some(Fate::Taken | Fate::Variable))
        };
        chunk.low.iter().filter(is_passed).collect()
    }

    /// The arguments that nothing has a use for.
    fn strays(&self, chunk: &Chunk) -> impl Iterator<Item = (String, Fate)> {
        chunk.low.iter().filter_map(|(key, value)| {
            let key = key.to_string();
            let fate = self.fate(chunk, &key, value)?;
            let is_stray = matches!(fate, Fate::Ignored | Fate::Unknown);
            (is_stray && !guard::takes(&chunk.low, &key)).then_some((key, fate))
        })
    }

    pub fn check(&self, cx: &Cx, chunk: &Chunk) -> Findings {
        let (mut findings, name) = (Findings::default(), &self.name);
        let at = |key: Option<&str>| format!("{}: state {:?}", chunk.place(key), chunk.id);
        for (key, fate) in self.strays(chunk) {
            let (at, hint) = (at(Some(&key)), self.hint(&key));
            if fate == Fate::Ignored && !cx.config().state_strict_arguments() {
                findings.warnings.push(format!("{at}: {name} ignores the argument '{key}'{hint}"));
            } else {
                findings.errors.push(format!("{at}: {name} has no argument '{key}'{hint}"));
            }
        }
        if chunk
            .low
            .get("retry")
            .is_some_and(|it| matches!(it, Value::Int(_) | Value::Float(_) | Value::Str(_)))
        {
            let at = at(Some("retry"));
            findings.warnings.push(format!(
                "{at}: retry is no mapping such as {{attempts: 5}}, so its defaults apply"
            ));
        }
        let required: Vec<&str> = match &self.provider {
            Provider::Own => Vec::new(),
            Provider::BuiltIn(state) => {
                for (key, why) in state.lacking(cx, &chunk.low) {
                    let why = cx.advise_bridge(Error::invalid(why));
                    findings.errors.push(format!("{}: {why}", at(key.as_deref())));
                }
                let params = state.declaration.params.iter();
                params
                    .filter(|it| it.default.is_empty() && state.declares(it.name))
                    .map(|it| it.name)
                    .collect()
            }
            Provider::Salt(_, params) => {
                params.iter().map(String::as_str).filter(|it| !it.contains(['=', '*'])).collect()
            }
        };
        for param in required.into_iter().filter(|it| !chunk.low.contains(it)) {
            let place = chunk.place(None);
            findings.errors.push(format!("{place}: Missing parameter {param} for state {name}"));
        }
        findings
    }

    fn hint(&self, argument: &str) -> String {
        // Old trees have it on commands. Salt now ignores it, and runs them as root.
        if argument == "user" && self.declares("runas") {
            return " (did you mean \"runas\"?)".into();
        }
        let params = match &self.provider {
            Provider::BuiltIn(state) => &Described::from(&state.declaration).params,
            Provider::Own => &Vec::new(),
            Provider::Salt(_, params) => params,
        };
        let names = params.iter().filter_map(|it| it.split('=').next());
        did_you_mean(argument, names.chain(COMMON_ARGUMENTS.split(' ')))
    }
}
