//! What becomes of an argument that a state does not declare.
//!
//! Most of Salt's states swallow arguments that they do not know, so real trees hold some that
//! never did anything. Those may pass. One that Salt acts on must never be dropped.

use pinch_value::{Map, Value};

use crate::{Cx, ParamKind, State};

/// Says what, among the values of a state's arguments, Salt can do and pinch cannot.
pub type Refuses = fn(&Cx, &Map) -> Option<String>;

/// How a state's arguments differ from those of Salt's. Names have spaces between them.
#[derive(Clone, Copy)]
pub struct Differences {
    /// Salt acts on these. Null asks for nothing, and neither does False or, for `name=VALUE`,
    /// that value, which is Salt's default.
    pub lacks: &'static str,
    /// These do nothing in Salt either, on Linux. `*` is any other name.
    pub ignores: &'static str,
    pub refuses: Option<Refuses>,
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

impl State {
    pub fn declares(&self, name: &str) -> bool {
        self.declaration.params.iter().any(|it| it.kind == ParamKind::One && it.name == name)
    }

    /// The fate of one of a call's arguments, which are `all`.
    pub fn fate(&self, name: &str, value: &Value, all: &Map) -> Fate {
        if self.declares(name) {
            return Fate::Taken;
        }
        let Differences { lacks, ignores, .. } = self.differences;
        let mut lacked =
            lacks.split_whitespace().map(|it| it.split_once('=').unwrap_or((it, "False")));
        if let Some((_, default)) = lacked.find(|(lacked, _)| *lacked == name) {
            let is_idle = value.is_null() || value.to_string() == default;
            return if is_idle { Fate::Idle } else { Fate::Lacking };
        }
        let is_ignored = |name| ignores.split_whitespace().any(|it| it == name);
        let takes_extra = self.declaration.params.iter().any(|it| it.kind == ParamKind::Extra);
        // Where there can be a template, further arguments are its variables, and so need one.
        let has_template =
            self.declares("template") && all.get("template").is_some_and(Value::truthy);
        match () {
            _ if takes_extra && has_template => Fate::Taken,
            _ if is_ignored(name) => Fate::Ignored,
            _ if takes_extra && !self.declares("template") => Fate::Taken,
            _ if !is_ignored("*") => Fate::Unknown,
            _ if has_template && self.declares("defaults") => Fate::Variable,
            // Salt's engine acts on this one, whatever the state.
            _ if name == "provider" && value.truthy() => Fate::Lacking,
            _ => Fate::Ignored,
        }
    }

    /// The named arguments without those that the state can do without.
    pub fn admit(&self, given: &Map) -> Map {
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
