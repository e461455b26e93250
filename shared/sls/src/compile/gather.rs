//! Reads SLS files and those they include, each once.

use std::collections::HashSet;

use pinch_roots::sls_names;
use pinch_value::{Map, Value, did_you_mean, map};

use super::fault::{Faults, Locate};
use super::high::{Entry, High, Reader};
use crate::limits::INCLUDE_DEPTH;
use crate::pillar::absolute;

/// Where the numbers start that keep states in the order they are written.
const FIRST_ORDER: i64 = 10_000;

/// The files of the environments.
pub trait Tree {
    /// The paths of an environment's files.
    fn list(&mut self, saltenv: &str) -> Result<Vec<String>, String>;

    /// Renders the file at `path`, with `context` among its variables; `None` if there is none.
    fn render(
        &mut self,
        saltenv: &str,
        sls: &str,
        path: &str,
        context: &Map,
    ) -> Result<Option<Document>, RenderError>;
}

pub enum RenderError {
    /// The file could not be fetched, or is no text.
    Unreadable(String),
    /// Its template or its YAML is at fault.
    Invalid(pinch_jinja::Error),
}

/// A rendered file.
pub struct Document {
    pub value: Value,
    pub locate: Locate,
}

/// Builds [`High`] data from a [`Tree`].
pub struct Gatherer<'a> {
    tree: &'a mut dyn Tree,
    faults: &'a mut Faults,
    high: High,
    seen: HashSet<(String, String)>,
    /// The files whose includes are being read, outermost first.
    including: Vec<String>,
    /// `None` if states are not numbered as they are written.
    next_order: Option<i64>,
}

/// One item of an `include` list, or one name given for the run.
struct Wanted<'a> {
    saltenv: &'a str,
    pattern: &'a str,
    context: &'a Map,
    included_by: Option<&'a Locate>,
}

impl<'a> Gatherer<'a> {
    /// `auto_order` is Salt's `state_auto_order`.
    pub fn new(tree: &'a mut dyn Tree, auto_order: bool, faults: &'a mut Faults) -> Self {
        let (high, seen, including) = Default::default();
        Self { tree, faults, high, seen, including, next_order: auto_order.then_some(FIRST_ORDER) }
    }

    /// Adds the SLS of this name, or all that match this glob.
    pub fn add(&mut self, saltenv: &str, pattern: &str) {
        self.want(&Wanted { saltenv, pattern, context: &Map::new(), included_by: None });
    }

    /// Adds a file from outside the tree.
    pub fn add_document(&mut self, saltenv: &str, sls: &str, document: Document) {
        self.read(saltenv, sls, "", document);
    }

    pub fn finish(self) -> High {
        self.high
    }

    fn names(&mut self, saltenv: &str) -> Vec<String> {
        let paths = self.tree.list(saltenv).unwrap_or_else(|error| {
            self.faults.add(error);
            Vec::new()
        });
        sls_names(&paths)
    }

    fn want(&mut self, wanted: &Wanted<'_>) {
        let Wanted { saltenv, pattern, .. } = *wanted;
        let found = if pinch_pattern::has_wildcards(pattern) {
            let mut names = self.names(saltenv);
            names.retain(|name| pinch_pattern::glob(pattern, name));
            names.iter().filter(|name| self.load(name, wanted)).count() > 0
        } else {
            self.load(pattern, wanted)
        };
        if found || self.faults.is_full() {
            return;
        }
        let meant = pattern.trim_end_matches(".sls");
        let hint = did_you_mean(meant, self.names(saltenv).iter().map(String::as_str));
        let message = format!("No matching sls found for '{pattern}' in env '{saltenv}'{hint}");
        match wanted.included_by {
            Some(locate) => self.faults.at(&locate(&["include"]), message),
            None => self.faults.add(message),
        }
    }

    /// Returns whether the SLS exists.
    fn load(&mut self, sls: &str, wanted: &Wanted<'_>) -> bool {
        let plain = sls.trim_end_matches('.');
        let key = (wanted.saltenv.to_owned(), plain.to_owned());
        if self.seen.contains(&key) {
            return true;
        }
        for path in sls_paths(plain) {
            let rendered = self.tree.render(wanted.saltenv, sls, &path, wanted.context);
            let Some(rendered) = rendered.transpose() else { continue };
            self.seen.insert(key);
            match rendered {
                Ok(document) => self.read(wanted.saltenv, sls, &path, document),
                Err(RenderError::Unreadable(why)) => self.faults.add(why),
                Err(RenderError::Invalid(why)) => self.faults.unrendered(wanted.saltenv, sls, &why),
            }
            return true;
        }
        false
    }

    fn read(&mut self, saltenv: &str, sls: &str, path: &str, document: Document) {
        self.high.files.push(sls.into());
        let Document { value, locate } = document;
        let mut data = match value {
            Value::Map(data) => data,
            empty if !empty.truthy() => return,
            other => {
                let message = format!("SLS '{sls}' renders to {}, not to IDs", other.kind());
                return self.faults.at(&locate(&[]), message);
            }
        };
        let includes = data.remove("include");
        let mut origin = map! { "__sls__" => sls, "__env__" => saltenv };
        let mut reader = Reader { origin: &origin, locate: &locate, faults: self.faults };
        reader.amendments(&mut data, &mut self.high);
        if !self.including.is_empty() {
            origin.insert("__sls_included_from__", self.including.iter().rev().collect::<Value>());
        }
        let mut reader = Reader { origin: &origin, locate: &locate, faults: self.faults };
        let entries: Vec<Entry> = data
            .into_iter()
            .filter(|(id, _)| !id.as_str().is_some_and(|id| id.starts_with("__")))
            .filter_map(|(id, body)| reader.entry(id, body, false))
            .collect();
        let first = self.high.entries.len();
        entries.into_iter().for_each(|entry| self.high.add(entry, self.faults));
        let own = first..self.high.entries.len();

        if let Some(includes) = includes {
            self.including.push(sls.into());
            if let Err(problem) = self.include(saltenv, path, &includes, &locate) {
                self.faults.at(&locate(&["include"]), problem);
            }
            self.including.pop();
        }
        // Only now, so that included states come first.
        let Some(order) = &mut self.next_order else { return };
        for state in self.high.entries[own].iter_mut().flat_map(|entry| &mut entry.states) {
            if state.argument("order").is_none() {
                state.items.push(map! { "order" => *order }.into());
                *order += 1;
            }
        }
    }

    fn include(
        &mut self,
        saltenv: &str,
        path: &str,
        includes: &Value,
        locate: &Locate,
    ) -> Result<(), String> {
        if self.including.len() > INCLUDE_DEPTH {
            return Err(format!("includes are nested more than {INCLUDE_DEPTH} deep"));
        }
        let no_context = Map::new();
        for item in includes.as_list().ok_or("include needs a list")? {
            let (other_env, name, context) = include_item(item)?;
            // Slashes stay in the name, and so in `sls` and in requisites on it.
            let mut pattern =
                if name.starts_with('.') { absolute(name, path)? } else { name.into() };
            // Salt names the `init.sls` that `- .` brings in with a last dot. Both names find it here.
            if name.trim_start_matches('.').is_empty() && !pattern.is_empty() {
                pattern.push('.');
            }
            self.want(&Wanted {
                saltenv: other_env.unwrap_or(saltenv),
                pattern: &pattern,
                context: context.unwrap_or(&no_context),
                included_by: Some(locate),
            });
        }
        Ok(())
    }
}

/// The environment, name and variables of `NAME`, `ENV: NAME` or `NAME: {defaults: {..}}`.
fn include_item(item: &Value) -> Result<(Option<&str>, &str, Option<&Map>), String> {
    let pair = item.as_map().filter(|map| map.len() == 1).and_then(|map| map.iter().next());
    match (item, pair) {
        (Value::Str(name), _) => Ok((None, name, None)),
        (_, Some((Value::Str(saltenv), Value::Str(name)))) => Ok((Some(saltenv), name, None)),
        (_, Some((Value::Str(name), Value::Map(options)))) => match options.get("defaults") {
            Some(Value::Map(defaults)) if options.len() == 1 => Ok((None, name, Some(defaults))),
            _ => Err(format!(
                "the include of '{name}' takes only a mapping of defaults; key is for pillar"
            )),
        },
        _ => Err(format!("an include is NAME or 'ENVIRONMENT: NAME', not {}", item.kind())),
    }
}

/// Where the file of an SLS may be, in the order that counts.
pub fn sls_paths(sls: &str) -> [String; 2] {
    let stem = sls.replace('.', "/");
    [format!("{stem}.sls"), format!("{stem}/init.sls")]
}
