//! The function that a chunk calls, and which of the chunk's keys are its arguments.

use pinch_runtime::{Args, Callable, Cx, Param, ParamKind};
use pinch_sls::compile::{Chunk, is_engine_argument};
use pinch_value::{Map, Value, did_you_mean};

use super::{guard, slot};

/// Offered for a misspelt argument, beside the function's own.
const COMMON_ARGUMENTS: &str = "check_cmd creates failhard listen listen_in names onchanges \
    onchanges_in onfail onfail_in onlyif order prereq require require_in retry unless watch watch_in";

/// Arguments of the `file` states that Salt acts on.
const UNSUPPORTED_ARGUMENTS: &str = "attrs selinux signature source_hash_sig signed_by_any \
    signed_by_all keyring gnupghome sig_backend ignore_ordering ignore_whitespace \
    ignore_comment_characters encoding_errors use_etag";

/// Whether an argument must not pass quietly as a template's variable.
pub fn is_unsupported_argument(name: &str) -> bool {
    UNSUPPORTED_ARGUMENTS.split(' ').any(|it| it == name)
}

pub(super) struct Callee {
    pub name: String,
    /// `None` for one of the user's own, which checks its arguments itself.
    params: Option<&'static [Param]>,
    has_template: bool,
}

/// Why a chunk cannot be called: each message names a file and a line.
pub(crate) fn check(cx: &Cx, chunk: &Chunk) -> Vec<String> {
    Callee::find(cx, chunk, &chunk.function).map_or_else(|why| vec![why], |it| it.check(chunk))
}

/// As [`check`], and if that finds nothing, the first argument whose value the state would refuse.
pub(crate) fn check_values(cx: &Cx, chunk: &Chunk) -> Vec<String> {
    let callee = match Callee::find(cx, chunk, &chunk.function) {
        Ok(callee) => callee,
        Err(why) => return vec![why],
    };
    let (mut problems, arguments) = (callee.check(chunk), callee.arguments(chunk));
    // What a slot stands for is not known until the state runs.
    let has_slot = arguments.values().any(|it| it.as_str().and_then(slot::function_of).is_some());
    if problems.is_empty()
        && !has_slot
        && let Some(state) = callee.params.and(cx.registry().state(&callee.name))
        && let Err(error) = state.try_arguments(cx, Args::named(arguments))
    {
        problems.push(format!("{}: state {:?}: {error}", chunk.place(None), chunk.id));
    }
    problems
}

impl Callee {
    /// A function of the chunk's module.
    pub fn find(cx: &Cx, chunk: &Chunk, function: &str) -> Result<Self, String> {
        let name = format!("{}.{function}", chunk.module);
        let registry = cx.registry();
        let own = registry.custom().map_or(Ok(false), |it| it.defines(cx, Callable::State, &name));
        let has_template = chunk.low.get("template").is_some_and(Value::truthy);
        let why = match (own, registry.state(&name)) {
            (Ok(true), _) => return Ok(Self { name, params: None, has_template }),
            (_, Some(state)) => {
                return Ok(Self { name, params: Some(state.declaration.params), has_template });
            }
            (Err(error), None) => format!(": {error}"),
            (Ok(false), None) => {
                did_you_mean(&name, registry.states().map(|it| it.declaration.name))
            }
        };
        let sls = chunk.sls().map(|sls| format!(" in SLS '{sls}'")).unwrap_or_default();
        Err(format!("{}: State '{name}' was not found{sls}{why}", chunk.place(None)))
    }

    fn named(&self) -> impl Iterator<Item = &'static Param> {
        self.params.unwrap_or_default().iter().filter(|param| param.kind == ParamKind::One)
    }

    pub fn declares(&self, name: &str) -> bool {
        self.named().any(|param| param.name == name)
    }

    /// Where there can be a template, further arguments are its variables, and so need one.
    fn takes_any(&self) -> bool {
        self.params.is_none_or(|params| params.iter().any(|it| it.kind == ParamKind::Extra))
            && (self.has_template || !self.declares("template"))
    }

    pub fn takes(&self, name: &str) -> bool {
        match name {
            "state" | "fun" | "order" => false,
            _ if self.declares(name) => true,
            _ if self.declares("template") && is_unsupported_argument(name) => false,
            _ => self.takes_any() && (name == "name" || !is_engine_argument(name)),
        }
    }

    pub fn arguments(&self, chunk: &Chunk) -> Map {
        chunk.low.iter().filter(|(key, _)| key.as_str().is_none_or(|it| self.takes(it))).collect()
    }

    pub fn check(&self, chunk: &Chunk) -> Vec<String> {
        let (state, id) = (&self.name, &chunk.id);
        let is_known =
            |key: &str| is_engine_argument(key) || self.takes(key) || guard::takes(&chunk.low, key);
        let unknown =
            chunk.low.keys().filter(|key| !key.as_str().map_or(self.takes_any(), is_known));
        let unknown = unknown.map(Value::to_string).map(|key| {
            let known = self.named().map(|it| it.name).chain(COMMON_ARGUMENTS.split(' '));
            let hint = match &*key {
                // Old trees have it on commands. Salt now ignores it, and runs them as root.
                "user" if self.declares("runas") => " (did you mean \"runas\"?)".into(),
                _ => did_you_mean(&key, known),
            };
            let place = chunk.place(Some(&key));
            format!("{place}: state {id:?}: {state} has no argument '{key}'{hint}")
        });
        let missing =
            self.named().filter(|it| it.default.is_empty() && !chunk.low.contains(it.name));
        let missing = missing.map(|param| {
            format!("{}: Missing parameter {} for state {state}", chunk.place(None), param.name)
        });
        unknown.chain(missing).collect()
    }
}
