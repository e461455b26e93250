//! One grant as the config spells it, and what it matches.

use std::rc::Rc;

use pinch_pattern::Regex;
use pinch_runtime::Args;
use pinch_value::{Map, Value, did_you_mean};

use super::scope::Scope;

/// What `allow:NAME` can name. No pattern covers one of these.
pub const PRIVILEGES: [&str; 8] =
    ["all-jobs", "forward", "hook", "metrics", "pull", "recordings", "returners", "shell"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Viewer,
    Operator,
}

pub struct Grant {
    /// The devices that it is for; `None` for all.
    pub scope: Option<Rc<Scope>>,
    pub what: What,
    /// Equal for two grants that were written alike.
    pub text: String,
}

pub enum What {
    Function(Pattern),
    /// Functions on the master. The group is `runner`, `wheel` or a module.
    Master {
        group: String,
        only: Option<Pattern>,
    },
    Role(Role),
    Privilege(&'static str),
}

/// Function names, and perhaps the arguments that they may be given.
pub struct Pattern {
    text: String,
    name: Regex,
    /// Alternatives. `None` allows any arguments.
    fences: Option<Vec<Fence>>,
}

/// Arguments that must be there. `None` allows any value.
struct Fence {
    positional: Vec<Option<Regex>>,
    named: Vec<(String, Option<Regex>)>,
}

/// A search that passes its limit has not matched.
pub(super) fn starts(regex: &Regex, text: &str) -> bool {
    matches!(regex.match_start(text), Ok(Some(_)))
}

impl Pattern {
    pub fn names(&self, function: &str) -> bool {
        starts(&self.name, function)
    }

    pub fn allows(&self, function: &str, args: &Args) -> bool {
        self.names(function)
            && self.fences.as_ref().is_none_or(|all| all.iter().any(|fence| fence.holds(args)))
    }

    /// Whether it is this name written out, and not a pattern that happens to cover it.
    pub fn spells(&self, function: &str) -> bool {
        self.text.replace('\\', "").trim_start_matches('^').trim_end_matches('$') == function
    }

    pub fn is_fenced(&self) -> bool {
        self.fences.is_some()
    }
}

impl Fence {
    fn holds(&self, args: &Args) -> bool {
        let fits = |wanted: &Option<Regex>, given: Option<&Value>| {
            given.is_some_and(|it| wanted.as_ref().is_none_or(|re| starts(re, &it.to_string())))
        };
        self.positional.iter().enumerate().all(|(at, it)| fits(it, args.positional.get(at)))
            && self.named.iter().all(|(name, it)| fits(it, args.named.get(name)))
    }

    fn read(given: &Value) -> Result<Self, String> {
        let wrong = || format!("{} must have only `args` (a list) and `kwargs`", given.repr());
        let value = |it: &Value| (!it.is_null()).then(|| regex(&it.to_string())).transpose();
        let mut fence = Self { positional: Vec::new(), named: Vec::new() };
        for (key, items) in given.as_map().ok_or_else(wrong)? {
            match (key.as_str(), items) {
                (Some("args"), Value::List(items)) => {
                    fence.positional = items.iter().map(value).collect::<Result<_, _>>()?;
                }
                (Some("kwargs"), Value::Map(items)) => {
                    for (name, item) in items {
                        fence.named.push((name.to_string(), value(item)?));
                    }
                }
                _ => return Err(wrong()),
            }
        }
        Ok(fence)
    }
}

pub(super) fn regex(text: &str) -> Result<Regex, String> {
    Regex::new(text).map_err(|error| format!("'{text}' is not a regular expression: {error}"))
}

/// The items of a list. Anything else is a list of one, and null of none.
pub(super) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        other => other.as_list().unwrap_or(std::slice::from_ref(other)),
    }
}

/// Reads lists of grants. One that makes no sense allows nothing, as in Salt, and is warned of.
pub(super) struct Reader<'a> {
    pub nodegroups: &'a Map,
    /// The place in the config, for warnings.
    pub place: String,
    pub warnings: &'a mut Vec<String>,
}

impl Reader<'_> {
    pub fn grants(&mut self, list: &Value) -> Vec<Rc<Grant>> {
        let mut grants = Vec::new();
        for item in items(list) {
            let read = match item {
                Value::Str(word) => word_grant(word).map(|what| vec![grant(None, what, "", item)]),
                _ => only_entry(item).and_then(|(key, inner)| self.keyed(&key.to_string(), inner)),
            };
            grants.extend(self.or_nothing(read));
        }
        grants
    }

    /// Reads patterns for the functions of one group on the master.
    pub fn on_master(&mut self, group: &str, list: &Value) -> Vec<Rc<Grant>> {
        let each = |item| {
            let read = pattern(item).map(|only| {
                let what = What::Master { group: group.into(), only: Some(only) };
                vec![grant(None, what, &format!("@{group}"), item)]
            });
            self.or_nothing(read)
        };
        items(list).iter().flat_map(each).collect()
    }

    fn keyed(&mut self, key: &str, list: &Value) -> Result<Vec<Rc<Grant>>, String> {
        if let Some(group) = key.strip_prefix('@') {
            return Ok(self.on_master(group, list));
        } else if items(list).iter().any(|it| it.get("args").or(it.get("kwargs")).is_some()) {
            return Err(format!("the arguments of {key} must stand under a target, such as '*'"));
        }
        let scope = (key != "*").then(|| Scope::parse(key, self.nodegroups)).transpose()?;
        if scope.as_ref().is_some_and(|scope| scope.can_be_claimed()) {
            self.warnings.push(format!(
                "{}: the scope '{key}' goes by grains or pillar, so a device can put itself into \
                 it or out of it; use ids or labels",
                self.place
            ));
        }
        let scope = scope.map(Rc::new);
        let each = |item: &Value| {
            let what = match item {
                Value::Str(word) if word.starts_with('@') => {
                    Err(format!("{word} is for the master, and cannot stand under a target"))
                }
                Value::Str(word) => word_grant(word),
                _ => pattern(item).map(What::Function),
            };
            self.or_nothing(what.map(|what| vec![grant(scope.clone(), what, key, item)]))
        };
        Ok(items(list).iter().flat_map(each).collect())
    }

    fn or_nothing(&mut self, read: Result<Vec<Rc<Grant>>, String>) -> Vec<Rc<Grant>> {
        let warn = |why| self.warnings.push(format!("{}: {why}; it allows nothing", self.place));
        read.map_err(warn).unwrap_or_default()
    }
}

fn grant(scope: Option<Rc<Scope>>, what: What, key: &str, item: &Value) -> Rc<Grant> {
    Rc::new(Grant { scope, what, text: format!("{key} {}", item.repr()) })
}

fn only_entry(item: &Value) -> Result<(&Value, &Value), String> {
    let entry = item.as_map().filter(|map| map.len() == 1).and_then(|map| map.iter().next());
    entry.ok_or_else(|| format!("{} is neither a text nor a mapping with one key", item.repr()))
}

fn word_grant(word: &str) -> Result<What, String> {
    if let Some(group) = word.strip_prefix('@') {
        Ok(What::Master { group: group.into(), only: None })
    } else if let Some(name) = word.strip_prefix("allow:") {
        let known = PRIVILEGES.into_iter().find(|known| *known == name);
        let unknown = || format!("there is no {word}{}", did_you_mean(name, PRIVILEGES));
        known.map(What::Privilege).ok_or_else(unknown)
    } else if let Some(name) = word.strip_prefix("role:") {
        match name {
            "viewer" => Ok(What::Role(Role::Viewer)),
            "operator" => Ok(What::Role(Role::Operator)),
            _ => Err(format!("there is no {word}, only role:viewer and role:operator")),
        }
    } else {
        pattern(&word.into()).map(What::Function)
    }
}

fn pattern(item: &Value) -> Result<Pattern, String> {
    let (text, fences) = match item {
        Value::Str(text) => (text.to_string(), None),
        _ => {
            let (name, fences) = only_entry(item)?;
            let fences = items(fences).iter().map(Fence::read).collect::<Result<_, _>>()?;
            (name.to_string(), Some(fences))
        }
    };
    Ok(Pattern { name: regex(&text)?, text, fences })
}
