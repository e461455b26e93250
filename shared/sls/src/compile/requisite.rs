//! The kinds of requisite, and finding the states that one names.

use std::collections::HashMap;
use std::fmt::{self, Display};

use pinch_pattern::has_wildcards;
use pinch_value::{Sort, Value, did_you_mean};

use super::names::Names;

/// How one state depends on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Require,
    RequireAny,
    Watch,
    WatchAny,
    Prereq,
    Onfail,
    OnfailAny,
    OnfailAll,
    Onchanges,
    OnchangesAny,
    Listen,
    /// The other end of a `prereq`. Nobody writes it.
    Prerequired,
}

impl Kind {
    pub const ALL: [(Self, &str); 12] = [
        (Self::Require, "require"),
        (Self::RequireAny, "require_any"),
        (Self::Watch, "watch"),
        (Self::WatchAny, "watch_any"),
        (Self::Prereq, "prereq"),
        (Self::Onfail, "onfail"),
        (Self::OnfailAny, "onfail_any"),
        (Self::OnfailAll, "onfail_all"),
        (Self::Onchanges, "onchanges"),
        (Self::OnchangesAny, "onchanges_any"),
        (Self::Listen, "listen"),
        (Self::Prerequired, "prerequired"),
    ];

    /// The kind that a state's argument of this name declares.
    pub fn named(name: &str) -> Option<Self> {
        let (kind, _) = Self::ALL.into_iter().find(|(_, known)| *known == name)?;
        (kind != Self::Prerequired).then_some(kind)
    }

    /// The kind that an argument such as `require_in` declares on its targets.
    pub(crate) fn reversed(name: &str) -> Option<Self> {
        Self::named(name.strip_suffix("_in")?)
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

/// One item of a requisite: `ID`, `id: ID`, `sls: SLS` or `MODULE: ID-OR-NAME`.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    /// `None` for a bare ID.
    pub key: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Target<'a> {
    /// `None` for an item such as `- pkg:`, which a template left empty and which names nothing.
    pub fn parse(item: &'a Value) -> Result<Option<Self>, String> {
        let pair = item.as_map().filter(|map| map.len() == 1).and_then(|map| map.iter().next());
        match (item, pair) {
            (Value::Str(name), _) => Ok(Some(Self { key: None, name })),
            (_, Some((Value::Str(key), name))) => match (key.split_once('.'), name) {
                (Some((module, _)), _) => Err(format!("write '{module}:' and not '{key}:'")),
                (None, Value::Str(name)) => Ok(Some(Self { key: Some(key), name })),
                (None, Value::Null) => Ok(None),
                (None, other) => Err(format!("'{key}:' needs a string, not {}", other.kind())),
            },
            _ => Err(format!("each item is ID or 'MODULE: ID', not {}", item.kind())),
        }
    }

    pub fn is_sls(&self) -> bool {
        self.key == Some("sls")
    }

    pub fn is_glob(&self) -> bool {
        has_wildcards(self.name)
    }
}

impl Display for Target<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key {
            Some(key) => write!(out, "\"{key}: {}\"", self.name),
            None => write!(out, "\"{}\"", self.name),
        }
    }
}

/// States by name and by SLS. They are known by the number they were added as.
#[derive(Default)]
pub(crate) struct Index<'a> {
    modules: Vec<&'a str>,
    by_name: Names<'a>,
    by_sls: Names<'a>,
    /// A loop in a template gives many states the same target.
    found: HashMap<(Option<&'a str>, &'a str), Vec<usize>>,
}

impl<'a> Index<'a> {
    pub fn add(
        &mut self,
        module: &'a str,
        names: &mut dyn Iterator<Item = &'a str>,
        files: &mut dyn Iterator<Item = &'a str>,
    ) {
        let state = self.modules.len();
        self.modules.push(module);
        names.for_each(|name| self.by_name.add(name, state));
        for sls in files {
            self.by_sls.add(sls, state);
            if let Some(plain) = sls.strip_suffix('.') {
                self.by_sls.add(plain, state);
            }
        }
    }

    /// Makes an SLS known, though it may hold no state.
    pub fn add_file(&mut self, sls: &'a str) {
        self.by_sls.exact.entry(sls).or_default();
        self.by_sls.exact.entry(sls.trim_end_matches('.')).or_default();
    }

    /// The states that `target` names, in the order they were added; `None` if it names nothing.
    pub fn find(&mut self, target: Target<'a>) -> Option<Vec<usize>> {
        let states = self.found.entry((target.key, target.name)).or_insert_with(|| {
            if target.is_sls() {
                return self.by_sls.find(target.name);
            }
            let mut states = self.by_name.find(target.name);
            if let Some(module) = target.key.filter(|key| *key != "id") {
                states.retain(|&state| self.modules[state] == module);
            }
            states
        });
        let may_be_empty =
            target.is_sls() && (target.is_glob() || self.by_sls.exact.contains_key(target.name));
        (may_be_empty || !states.is_empty()).then(|| states.clone())
    }

    /// The end of a message about a target that names nothing.
    pub fn hint(&self, target: Target<'_>) -> String {
        let names = &if target.is_sls() { &self.by_sls } else { &self.by_name }.exact;
        if let Some(&state) = names.get(target.name).and_then(|states| states.first()) {
            return format!(" (did you mean \"{}: {}\"?)", self.modules[state], target.name);
        }
        // Sorted, so that of two equally near names the same one is always offered.
        let mut known: Vec<&str> = names.keys().copied().collect();
        known.order();
        did_you_mean(target.name, known)
    }
}
