//! Low data: one chunk for each call of a state function.

use std::collections::HashSet;
use std::rc::Rc;

use pinch_value::{Map, Value};

use super::fault::{Faults, Site};
use super::high::{Declared, Entry, High};
use super::requisite::Kind;
use crate::limits::STATES;

/// Arguments that any state takes, beside its requisites.
const ENGINE_ARGUMENTS: &[&str] = &[
    "aggregate",
    "check_cmd",
    "cmd_opts_exclude",
    "creates",
    "failhard",
    "fire_event",
    "force_reload_modules",
    "fun",
    "name",
    "no_log",
    "onfail_stop",
    "onlyif",
    "order",
    "parallel",
    "reload_grains",
    "reload_modules",
    "reload_pillar",
    "retry",
    "runas",
    "runas_password",
    "saltenv",
    "state",
    "umask",
    "unless",
    "use",
    "use_in",
];

/// Whether a key of a chunk is for the engine, so that a state function need not declare it.
pub fn is_engine_argument(name: &str) -> bool {
    name.starts_with("__")
        || ENGINE_ARGUMENTS.contains(&name)
        || Kind::named(name).or(Kind::reversed(name)).is_some()
}

/// One call of a state function.
#[derive(Clone)]
pub struct Chunk {
    pub module: String,
    pub function: String,
    pub id: String,
    pub name: String,
    /// All of the above and the arguments, as `state.show_low_sls` shows them.
    pub low: Map,
    /// Its place in `names`, from one; zero without them.
    pub(crate) position: u32,
    sites: Option<Rc<Sites>>,
}

struct Sites {
    own: Site,
    extended: Vec<(Site, Map)>,
}

impl Chunk {
    /// From low data, which needs `state`, `fun` and `name`.
    pub fn from_low(mut low: Map) -> Result<Self, String> {
        let text =
            |key| low.get(key).map(Value::to_string).ok_or(format!("missing \"{key}\" data"));
        let (module, function, name) = (text("state")?, text("fun")?, text("name")?);
        let id = text("__id__").unwrap_or_else(|_| name.clone());
        low.insert("__id__", &id);
        Ok(Self { module, function, id, name, low, position: 0, sites: None })
    }

    /// The key of its result.
    pub fn tag(&self) -> String {
        [&*self.module, &self.id, &self.name, &self.function].join("_|-")
    }

    pub fn sls(&self) -> Option<&str> {
        self.low.str("__sls__")
    }

    /// The items of an argument that is a list, or one item standing for a list of itself.
    pub fn items(&self, argument: &str) -> &[Value] {
        match self.low.get(argument) {
            Some(Value::List(items)) => items,
            Some(Value::Null) | None => &[],
            Some(one) => std::slice::from_ref(one),
        }
    }

    /// `FILE:LINE` of the state, or of one of its arguments.
    pub fn place(&self, argument: Option<&str>) -> String {
        self.place_of_item(argument, None)
    }

    /// The same for one item of a requisite, whose items may come from several files.
    pub(crate) fn place_of_item(&self, argument: Option<&str>, item: Option<&Value>) -> String {
        let Some(sites) = &self.sites else { return self.sls().unwrap_or(&self.id).into() };
        let gave_it = |given: &Value| match (item, given.as_list()) {
            (Some(item), Some(items)) => items.contains(item),
            _ => true,
        };
        let mut extensions = sites.extended.iter().rev();
        let found = extensions
            .find(|(_, given)| argument.and_then(|it| given.get(it)).is_some_and(gave_it));
        found.map_or(&sites.own, |(site, _)| site).place(argument)
    }

    fn rename(&mut self, name: String) {
        self.low.insert("name", &name);
        self.name = name;
    }

    /// Takes in arguments, other than those that say which state this is.
    fn absorb(&mut self, arguments: impl Iterator<Item = (Value, Value)>) {
        for (key, value) in arguments {
            match (key.as_str(), &value) {
                (
                    Some("name"),
                    Value::Str(_) | Value::Int(_) | Value::Float(_) | Value::Bool(_),
                ) => {
                    self.rename(value.to_string());
                }
                (Some("name" | "state" | "fun"), _) => {}
                _ => drop(self.low.insert(key, value)),
            }
        }
    }
}

/// The arguments that stand under one item of `names`.
pub(super) fn own_arguments(own: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    own.as_list().unwrap_or(std::slice::from_ref(own)).iter().filter_map(Value::as_map).flatten()
}

impl High {
    /// The chunks in the order they are declared, and the name of every SLS that was read.
    pub fn chunks(self, faults: &mut Faults) -> (Vec<Chunk>, Vec<String>) {
        let mut chunks = Vec::with_capacity(self.entries.len());
        for Entry { id, origin, states } in self.entries {
            for state in states {
                if let Err(place) = expand(declared_chunk(&id, &origin, state), &mut chunks) {
                    faults.at(&place, format_args!("there are more than {STATES} states"));
                    return (Vec::new(), self.files);
                }
            }
        }
        (chunks, self.files)
    }
}

fn declared_chunk(id: &str, origin: &Map, state: Declared) -> Chunk {
    let function = state.function().unwrap_or_default().to_owned();
    let mut low = Map::new();
    low.insert("state", &state.module);
    low.insert("name", id);
    low.extend(origin);
    low.insert("__id__", id);
    let sites = Some(Rc::new(Sites { own: state.site, extended: state.extended }));
    let (module, id) = (state.module, id.to_owned());
    let mut chunk = Chunk { module, function, name: id.clone(), id, low, position: 0, sites };
    chunk.absorb(state.items.into_iter().filter_map(Value::into_map).flatten());
    chunk.low.insert("fun", &chunk.function);
    chunk
}

/// Adds a chunk for each of `names`, or else the chunk itself. Past the limit, says where.
fn expand(mut chunk: Chunk, chunks: &mut Vec<Chunk>) -> Result<(), String> {
    let names = chunk.low.remove("names");
    let names = names.as_ref().and_then(Value::as_list).unwrap_or_default();
    if chunks.len() + names.len().max(1) > STATES {
        return Err(chunk.place(None));
    }
    if names.is_empty() {
        chunks.push(chunk);
        return Ok(());
    }
    // A name given twice would give two results one key.
    let mut seen = HashSet::new();
    for item in names {
        let own = item.as_map().and_then(|map| map.iter().next());
        let mut one = chunk.clone();
        one.rename(own.map_or(item, |(name, _)| name).to_string());
        if let Some((_, own)) = own {
            one.absorb(own_arguments(own).map(|(key, value)| (key.clone(), value.clone())));
        }
        if seen.insert(one.name.clone()) {
            one.position = seen.len() as u32;
            chunks.push(one);
        }
    }
    Ok(())
}
