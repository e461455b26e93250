//! The function that a chunk calls, and which of the chunk's keys are its arguments.

use pinch_runtime::{Args, BRIDGE_ADVICE, Callable, Cx, Fate, ParamKind, State};
use pinch_sls::compile::{Chunk, is_engine_argument};
use pinch_value::{Map, Value, did_you_mean};

use super::{guard, slot};

/// Offered for a misspelt argument, beside the function's own.
const COMMON_ARGUMENTS: &str = "check_cmd creates failhard listen listen_in names onchanges \
    onchanges_in onfail onfail_in onlyif order prereq require require_in retry unless watch watch_in";

pub(super) struct Callee {
    pub name: String,
    /// `None` for one of the user's own, which checks its arguments itself.
    state: Option<&'static State>,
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
    Callee::find(cx, chunk, &chunk.function).map_or_else(Findings::error, |it| it.check(cx, chunk))
}

/// As [`check`], and if that finds no error, the first argument whose value the state would refuse.
pub(crate) fn check_values(cx: &Cx, chunk: &Chunk) -> Findings {
    let callee = match Callee::find(cx, chunk, &chunk.function) {
        Ok(callee) => callee,
        Err(why) => return Findings::error(why),
    };
    let (mut findings, arguments) = (callee.check(cx, chunk), callee.arguments(chunk));
    // What a slot stands for is not known until the state runs.
    let has_slot = arguments.values().any(|it| it.as_str().and_then(slot::function_of).is_some());
    if findings.errors.is_empty()
        && !has_slot
        && let Some(state) = callee.state
        && let Err(error) = state.try_arguments(cx, Args::named(state.admit(&arguments)))
    {
        findings.errors.push(format!("{}: state {:?}: {error}", chunk.place(None), chunk.id));
    }
    findings
}

impl Callee {
    /// A function of the chunk's module.
    pub fn find(cx: &Cx, chunk: &Chunk, function: &str) -> Result<Self, String> {
        let name = format!("{}.{function}", chunk.module);
        let registry = cx.registry();
        let own = registry.custom().map_or(Ok(false), |it| it.defines(cx, Callable::State, &name));
        let why = match (own, registry.state(&name)) {
            (Ok(true), _) => return Ok(Self { name, state: None }),
            (_, state @ Some(_)) => return Ok(Self { name, state }),
            (Err(error), None) => format!(": {error}"),
            (Ok(false), None) => {
                did_you_mean(&name, registry.states().map(|it| it.declaration.name))
            }
        };
        let sls = chunk.sls().map(|sls| format!(" in SLS '{sls}'")).unwrap_or_default();
        Err(format!("{}: State '{name}' was not found{sls}{why}", chunk.place(None)))
    }

    pub fn declares(&self, name: &str) -> bool {
        self.state.is_some_and(|state| state.declares(name))
    }

    /// What would become of one of the chunk's keys; `None` if it is the engine's alone.
    fn fate(&self, chunk: &Chunk, name: &str, value: &Value) -> Option<Fate> {
        let fate = self.state.map_or(Fate::Taken, |state| state.fate(name, value, &chunk.low));
        match name {
            "state" | "fun" | "order" => None,
            "name" => Some(fate).filter(|fate| *fate == Fate::Taken),
            _ if is_engine_argument(name) && !self.declares(name) => None,
            _ => Some(fate),
        }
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

    pub fn check(&self, cx: &Cx, chunk: &Chunk) -> Findings {
        let mut findings = Findings::default();
        let Some(state) = self.state else { return findings };
        let at = |key: Option<&str>| format!("{}: state {:?}", chunk.place(key), chunk.id);
        let named = || state.declaration.params.iter().filter(|it| it.kind == ParamKind::One);
        for (key, value) in &chunk.low {
            let key = key.to_string();
            let fate = self.fate(chunk, &key, value);
            if !matches!(fate, Some(Fate::Ignored | Fate::Unknown))
                || guard::takes(&chunk.low, &key)
            {
                continue;
            }
            let hint = match &*key {
                // Old trees have it on commands. Salt now ignores it, and runs them as root.
                "user" if self.declares("runas") => " (did you mean \"runas\"?)".into(),
                _ => {
                    did_you_mean(&key, named().map(|it| it.name).chain(COMMON_ARGUMENTS.split(' ')))
                }
            };
            let (at, name) = (at(Some(&key)), &self.name);
            if fate == Some(Fate::Ignored) && !cx.config().state_strict_arguments() {
                findings.warnings.push(format!("{at}: {name} ignores the argument '{key}'{hint}"));
            } else {
                findings.errors.push(format!("{at}: {name} has no argument '{key}'{hint}"));
            }
        }
        for (key, why) in state.lacking(cx, &chunk.low) {
            findings.errors.push(format!("{}: {why}; {BRIDGE_ADVICE}", at(key.as_deref())));
        }
        for param in named().filter(|it| it.default.is_empty() && !chunk.low.contains(it.name)) {
            let (place, name) = (chunk.place(None), &self.name);
            findings
                .errors
                .push(format!("{place}: Missing parameter {} for state {name}", param.name));
        }
        findings
    }
}
