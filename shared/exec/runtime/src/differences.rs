//! What becomes of an argument that a state or a function does not declare.
//!
//! Most of Salt's states, and some of its functions, swallow arguments that they do not know, so
//! real trees hold some that never did anything. Those may pass. One that Salt acts on must never be
//! dropped.

use std::collections::BTreeSet;

use pinch_value::{Map, Value, did_you_mean};

use crate::{Cx, Error, Function, Param, ParamKind, Params, Result, State};

/// Says what, among the values of a state's arguments, Salt can do and pinch cannot.
pub type Refuses = fn(&Cx, &Map) -> Option<String>;

/// How a state's or a function's arguments differ from Salt's. Names have spaces between them.
#[derive(Clone, Copy)]
pub struct Differences {
    /// Salt acts on these. Null asks for nothing, and neither does False or, for `name=VALUE`,
    /// that value, which is Salt's default.
    pub lacks: &'static str,
    /// These do nothing in Salt either, on Linux. `*` is any other name.
    pub ignores: &'static str,
    pub refuses: Option<Refuses>,
    /// The parameters that its `Extra` is bound to in turn, if it takes only those.
    pub passes: Params,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The state gets it.
    Taken,
    /// It joins the `defaults` of the state's template.
    Variable,
    /// The state lacks it, but the value asks for nothing.
    Idle,
    /// Salt ignores it, so the state runs without it.
    Ignored,
    /// Salt acts on it and the state cannot.
    Lacking,
    /// Salt refuses it too.
    Unknown,
}

/// All that decides the fate of an argument.
#[derive(Clone, Copy)]
struct Rules(Params, &'static Differences);

impl Rules {
    fn params(self) -> impl Iterator<Item = Param> {
        self.0.iter().chain(self.1.passes.iter()).filter(|it| it.kind == ParamKind::One)
    }

    fn declares(self, name: &str) -> bool {
        self.0.position(name).or_else(|| self.1.passes.position(name)).is_some()
    }

    fn fate(self, name: &str, value: &Value, all: &Map) -> Fate {
        if self.declares(name) {
            return Fate::Taken;
        }
        let Differences { lacks, ignores, passes, .. } = self.1;
        let mut lacked =
            lacks.split_whitespace().map(|it| it.split_once('=').unwrap_or((it, "False")));
        if let Some((_, default)) = lacked.find(|(lacked, _)| *lacked == name) {
            let is_idle = value.is_null() || value.to_string() == default;
            return if is_idle { Fate::Idle } else { Fate::Lacking };
        }
        let is_ignored = |name| ignores.split_whitespace().any(|it| it == name);
        let takes_extra = passes.is_empty() && self.0.iter().any(|it| it.kind == ParamKind::Extra);
        // Where there can be a template, further arguments are its variables, and so need one.
        let has_template = self.params().find(|it| it.name == "template").is_some_and(|param| {
            all.get("template").map_or(param.default.contains("jinja"), Value::truthy)
        });
        match () {
            _ if takes_extra && has_template => Fate::Taken,
            _ if is_ignored(name) => Fate::Ignored,
            _ if takes_extra && !self.declares("template") => Fate::Taken,
            _ if !is_ignored("*") => Fate::Unknown,
            _ if has_template && self.declares("defaults") => Fate::Variable,
            _ => Fate::Ignored,
        }
    }

    fn admit(self, given: &Map) -> Map {
        let (mut admitted, mut variables) = (Map::new(), Map::new());
        for (key, value) in given {
            match self.fate(&key.to_string(), value, given) {
                Fate::Idle | Fate::Ignored => None,
                Fate::Variable => variables.insert(key, value),
                _ => admitted.insert(key, value),
            };
        }
        if !variables.is_empty() {
            variables.extend(given.get("defaults").and_then(Value::as_map).into_iter().flatten());
            admitted.insert("defaults", variables);
        }
        admitted
    }
}

impl Function {
    fn rules(&self) -> Rules {
        Rules(self.declaration.params, self.differences)
    }

    /// The fate of one of a call's named arguments, which are `all`.
    pub fn fate(&self, name: &str, value: &Value, all: &Map) -> Fate {
        match self.rules().fate(name, value, all) {
            // With no differences to go by, what an `Extra` takes is the function's own affair.
            Fate::Unknown if self.differences.passes.is_empty() && self.takes_extra() => {
                Fate::Taken
            }
            fate => fate,
        }
    }

    fn takes_extra(&self) -> bool {
        self.declaration.params.iter().any(|it| it.kind == ParamKind::Extra)
    }

    /// Whether a call has an argument that only Salt's function may act on.
    pub fn falls_short(&self, given: &Map) -> bool {
        given.iter().any(|(key, value)| {
            matches!(self.fate(&key.to_string(), value, given), Fate::Lacking | Fate::Unknown)
        })
    }

    /// The named arguments without those that the function can do without, and a warning for each
    /// that Salt ignores.
    ///
    /// The return of a job has no room for a warning. So where `is_job`, what the operator surely
    /// meant to count is refused: `test`, and a misspelling of a real argument.
    pub fn admit(&self, cx: &Cx, given: &Map, is_job: bool) -> Result<(Map, Vec<String>)> {
        let (function, mut warnings) = (self.declaration.name, Vec::new());
        for (key, value) in given {
            let key = key.to_string();
            let fate = self.fate(&key, value, given);
            if fate == Fate::Lacking {
                let message = format!("argument '{key}' of {function} is not supported");
                return Err(cx.advise_bridge(Error::invalid(message)));
            } else if fate == Fate::Ignored {
                // Old trees have `user` on commands. Salt now ignores it, and runs them as root.
                let meant = if key == "user" { "runas" } else { &key };
                let hint = did_you_mean(meant, self.rules().params().map(|it| it.name));
                let was_meant = key == "test" || !hint.is_empty();
                if cx.config().state_strict_arguments() || is_job && was_meant {
                    return Err(Error::invalid(format!("unknown argument '{key}'{hint}")));
                }
                warnings.push(format!("{function} ignores the argument '{key}'{hint}"));
            }
        }
        Ok((self.rules().admit(given), warnings))
    }
}

#[derive(Default)]
struct Warnings(BTreeSet<String>);

impl Cx {
    /// Logs a warning about a call, and keeps it for the result of the state that is running.
    pub fn warn(&self, warning: String) {
        if self.with(|all: &mut Warnings| all.0.insert(warning.clone())) {
            log::warn!("{warning}");
        }
    }

    /// The warnings since this was last asked.
    pub fn take_warnings(&self) -> Vec<String> {
        self.with(|all: &mut Warnings| Vec::from_iter(std::mem::take(&mut all.0)))
    }
}

impl State {
    fn rules(&self) -> Rules {
        Rules(self.declaration.params, self.differences)
    }

    pub fn declares(&self, name: &str) -> bool {
        self.rules().declares(name)
    }

    /// The fate of one of a call's arguments, which are `all`.
    pub fn fate(&self, name: &str, value: &Value, all: &Map) -> Fate {
        match self.rules().fate(name, value, all) {
            // Salt's engine acts on this one, whatever the state.
            Fate::Ignored if name == "provider" && value.truthy() => Fate::Lacking,
            fate => fate,
        }
    }

    /// The named arguments without those that the state can do without.
    pub fn admit(&self, given: &Map) -> Map {
        self.rules().admit(given)
    }

    /// What among these arguments Salt can do and this state cannot, each with the name at fault.
    pub fn lacking(&self, cx: &Cx, given: &Map) -> Vec<(Option<String>, String)> {
        let state = self.declaration.name;
        let mut found = Vec::new();
        for (key, value) in given {
            // This is asked of every key of every state in a run, and nearly none is in the list.
            let may_lack = |key: &&str| *key == "provider" || self.differences.lacks.contains(key);
            if let Some(key) = key.as_str().filter(may_lack)
                && self.fate(key, value, given) == Fate::Lacking
            {
                let message = format!("argument '{key}' of {state} is not supported");
                found.push((Some(key.into()), message));
            }
        }
        let own = self.differences.refuses.and_then(|it| it(cx, given)).map(|why| (None, why));
        found.extend(own.or_else(|| self.lacking_anywhere(given)));
        found
    }

    /// The template engines and the kinds of URL that no state has.
    fn lacking_anywhere(&self, given: &Map) -> Option<(Option<String>, String)> {
        let declared = |name| given.get(name).filter(|it| it.truthy() && self.declares(name));
        if let Some(engine) =
            declared("template").filter(|it| !matches!(it.as_str(), Some("jinja" | "False")))
        {
            let message = format!("template must be jinja, not '{engine}'");
            return Some((Some("template".into()), message));
        }
        let sources = declared("source")?;
        let mut urls = sources.as_list().unwrap_or(std::slice::from_ref(sources)).iter();
        let scheme = urls.find_map(|url| {
            url.as_str()?
                .split_once("://")
                .map(|it| it.0)
                .filter(|it| matches!(*it, "s3" | "swift"))
        })?;
        Some((Some("source".into()), format!("{scheme}:// sources are not supported")))
    }
}
