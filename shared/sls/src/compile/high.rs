//! High data: the states of rendered files, by ID, checked for shape.

use std::collections::HashMap;

use pinch_value::{Map, Sort, Value};

use super::fault::{Faults, Locate, Site};
use super::requisite::{Kind, Target};

/// What a set of SLS files declares.
#[derive(Default)]
pub struct High {
    pub(super) entries: Vec<Entry>,
    pub(super) by_id: HashMap<String, usize>,
    pub(super) extensions: Vec<Entry>,
    pub(super) exclusions: Vec<Value>,
    /// Every SLS that was read. One that declares no state can still be required.
    pub(super) files: Vec<String>,
}

/// Everything under one ID.
pub(super) struct Entry {
    pub id: String,
    /// `__sls__`, `__env__` and `__sls_included_from__`.
    pub origin: Map,
    pub states: Vec<Declared>,
}

/// One state module's part of an entry.
pub(super) struct Declared {
    pub module: String,
    /// The function's name and the maps of arguments, as `state.show_sls` shows them.
    pub items: Vec<Value>,
    pub site: Site,
    /// The extensions applied to it, with their arguments, so that a fault in one is placed there.
    pub extended: Vec<(Site, Map)>,
}

impl Declared {
    pub fn function(&self) -> Option<&str> {
        self.items.iter().find_map(Value::as_str)
    }

    pub fn arguments(&self) -> impl Iterator<Item = (&Value, &Value)> {
        self.items.iter().filter_map(Value::as_map).flatten()
    }

    /// Of an argument given twice, the last counts.
    pub fn argument(&self, name: &str) -> Option<&Value> {
        self.items.iter().rev().find_map(|item| item.get(name))
    }

    pub fn set(&mut self, name: &Value, value: Value) {
        *self.slot(name) = value;
    }

    /// Adds to a list of requisites.
    pub fn append(&mut self, name: &Value, more: impl IntoIterator<Item = Value>) {
        match self.slot(name) {
            Value::List(targets) => targets.extend(more),
            empty => *empty = more.into_iter().collect(),
        }
    }

    fn slot(&mut self, name: &Value) -> &mut Value {
        let holds = |item: &Value| item.as_map().is_some_and(|map| map.get_key(name).is_some());
        let at = self.items.iter().rposition(holds).unwrap_or_else(|| {
            self.items.push(Map::new().into());
            self.items.len() - 1
        });
        match &mut self.items[at] {
            Value::Map(map) => map.slot(name),
            _ => unreachable!("only a map holds an argument"),
        }
    }

    /// Reports what keeps this from being one function with a list of arguments.
    fn check(&self, faults: &mut Faults) {
        let mut fault = |argument: Option<&str>, message: String| {
            faults
                .at(&self.site.place(argument), format_args!("state {:?} {message}", self.site.id));
        };
        let functions: Vec<&str> = self.items.iter().filter_map(Value::as_str).collect();
        if let Some(word) = functions.iter().find(|it| it.trim().contains([' ', ':'])) {
            // The rest of it may be a secret.
            let name = word.split([' ', ':']).next().unwrap_or_default();
            fault(None, format!("has an argument {name:?} with no ': ' after its name"));
        } else if functions.len() > 1 {
            fault(None, format!("names more than one function: {}", functions.join(", ")));
        } else if functions.is_empty() && !self.site.in_extend {
            fault(None, format!("names no function: write {}.FUNCTION", self.module));
        }
        for item in &self.items {
            // A template's `{{ condition and argument }}` leaves a boolean, which Salt passes over.
            if !matches!(item, Value::Str(_) | Value::Map(_) | Value::Null | Value::Bool(_)) {
                fault(None, format!("has {} where '- name: value' belongs", item.kind()));
            }
        }
        for (name, value) in self.arguments() {
            let name = name.as_str().unwrap_or_default();
            let is_requisite = Kind::named(name).is_some();
            match value {
                Value::List(targets) if is_requisite => {
                    for problem in targets.iter().filter_map(|it| Target::parse(it).err()) {
                        fault(Some(name), format!("has a bad {name}: {problem}"));
                    }
                }
                Value::List(_) => {}
                other if is_requisite || name == "names" => {
                    fault(Some(name), format!("needs a list under {name}, not {}", other.kind()));
                }
                _ => {}
            }
        }
    }
}

/// Reads the entries of one file.
pub(super) struct Reader<'a> {
    pub origin: &'a Map,
    pub locate: &'a Locate,
    pub faults: &'a mut Faults,
}

impl Reader<'_> {
    fn fault(&mut self, in_extend: bool, path: &[&str], message: impl std::fmt::Display) {
        let path = [if in_extend { &["extend"][..] } else { &[] }, path].concat();
        self.faults.at(&(self.locate)(&path), message);
    }

    pub fn entry(&mut self, id: Value, body: Value, in_extend: bool) -> Option<Entry> {
        let Value::Str(id) = id else {
            let message = format!("the ID {id} is {} and not a string: quote it", id.kind());
            self.fault(in_extend, &[&id.to_string()], message);
            return None;
        };
        let body = match body {
            Value::Map(body) => body,
            Value::Str(short) if short.contains('.') => {
                Map::from_iter([(short, Value::List(vec![]))])
            }
            other => {
                let message =
                    format!("ID {id:?} holds {}, not states such as 'file.managed:'", other.kind());
                self.fault(in_extend, &[&id], message);
                return None;
            }
        };
        let mut entry = Entry { id, origin: self.origin.clone(), states: Vec::new() };
        for (key, items) in body {
            match key.to_string() {
                key if key.starts_with("__") => drop(entry.origin.insert(key, items)),
                key => self.declare(&mut entry, key, items, in_extend),
            }
        }
        // Salt numbers `pkg: [installed]` before `service.running`, wherever they stand.
        entry.states.order_by_key(|state| state.site.key.contains('.'));
        Some(entry)
    }

    fn declare(&mut self, entry: &mut Entry, key: String, items: Value, in_extend: bool) {
        let id = &entry.id;
        let (module, function) = key.split_once('.').map_or((&*key, None), |(a, b)| (a, Some(b)));
        let problem = match items {
            _ if entry.states.iter().any(|state| state.module == module) => {
                format!("has more than one {module} state: give each an ID of its own")
            }
            Value::List(mut items) => {
                items.extend(function.map(Value::from));
                let module = module.to_owned();
                let site = Site { locate: self.locate.clone(), in_extend, id: id.clone(), key };
                let state = Declared { module, items, site, extended: Vec::new() };
                state.check(self.faults);
                return entry.states.push(state);
            }
            Value::Null => format!("has no arguments under '{key}:'; leave out the colon"),
            _ => format!("needs a list under '{key}:', with a dash before each argument"),
        };
        self.fault(in_extend, &[id, &key], format_args!("ID {id:?} {problem}"));
    }

    /// Takes `extend` and `exclude` out of a file's data, in the form that is written and in the
    /// form that is shown.
    pub fn amendments(&mut self, data: &mut Map, high: &mut High) {
        let shown = match data.remove("__extend__") {
            Some(Value::List(extensions)) => extensions,
            other => Vec::from_iter(other),
        };
        for extension in data.remove("extend").into_iter().chain(shown) {
            let Value::Map(extension) = extension else {
                self.fault(true, &[], "extend needs a mapping of IDs");
                continue;
            };
            let entries = extension.into_iter().filter_map(|(id, body)| self.entry(id, body, true));
            high.extensions.extend(entries);
        }
        for exclusions in ["exclude", "__exclude__"].into_iter().filter_map(|key| data.remove(key))
        {
            match exclusions {
                Value::List(exclusions) => high.exclusions.extend(exclusions),
                _ => self.fault(false, &["exclude"], "exclude needs a list"),
            }
        }
    }
}

impl Entry {
    pub fn sls(&self) -> &str {
        self.origin.str("__sls__").unwrap_or_default()
    }

    pub fn place(&self) -> String {
        self.states.first().map_or_else(|| self.sls().into(), |it| (it.site.locate)(&[&self.id]))
    }

    fn into_pair(self) -> (String, Map) {
        let mut body: Map = self.states.into_iter().map(|it| (it.module, it.items)).collect();
        body.extend(self.origin);
        (self.id, body)
    }
}

impl High {
    /// From data in the form of [`into_map`](Self::into_map). Faults are placed at `name`.
    pub fn from_map(mut data: Map, name: &'static str, faults: &mut Faults) -> Self {
        let locate: Locate = std::rc::Rc::new(move |_| name.into());
        let mut high = Self::default();
        let mut reader = Reader { origin: &Map::new(), locate: &locate, faults };
        reader.amendments(&mut data, &mut high);
        for (id, body) in data {
            if let Some(entry) = reader.entry(id, body, false) {
                high.add(entry, reader.faults);
            }
        }
        high
    }

    /// As `state.show_sls` returns it.
    pub fn into_map(self) -> Map {
        let mut map: Map = self.entries.into_iter().map(Entry::into_pair).collect();
        if !self.extensions.is_empty() {
            let shown = self.extensions.into_iter().map(|it| Map::from_iter([it.into_pair()]));
            map.insert("__extend__", shown.collect::<Value>());
        }
        if !self.exclusions.is_empty() {
            map.insert("__exclude__", self.exclusions);
        }
        map
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Leaves states out: each item is an SLS pattern, `{sls: PATTERN}` or `{id: ID}`.
    pub fn exclude(&mut self, exclusions: impl IntoIterator<Item = Value>) {
        self.exclusions.extend(exclusions);
    }

    pub(super) fn add(&mut self, entry: Entry, faults: &mut Faults) {
        if let Some(&first) = self.by_id.get(&entry.id) {
            let (id, first) = (&entry.id, self.entries[first].place());
            let message = format!("conflicting ID {id:?}: it is also declared at {first}");
            return faults.at(&entry.place(), message);
        }
        self.by_id.insert(entry.id.clone(), self.entries.len());
        self.entries.push(entry);
    }
}
