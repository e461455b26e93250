//! `extend` and `exclude`.

use std::collections::{HashMap, HashSet};

use pinch_value::{Map, Value, did_you_mean};

use super::fault::Faults;
use super::high::{Declared, Entry, High};
use super::requisite::Kind;

#[derive(Default)]
struct Exclusions {
    files: Vec<String>,
    ids: HashSet<String>,
}

impl Exclusions {
    fn parse(items: Vec<Value>, faults: &mut Faults) -> Self {
        let mut all = Self::default();
        for item in items {
            match (&item, item.get("sls"), item.get("id")) {
                (Value::Str(sls), ..) | (_, Some(Value::Str(sls)), None) => {
                    all.files.push(sls.clone());
                }
                (_, None, Some(id)) => drop(all.ids.insert(id.to_string())),
                _ => {
                    faults.add(format_args!("cannot exclude {item}: write 'sls: NAME' or 'id: ID'"))
                }
            }
        }
        all
    }

    fn cover_file(&self, entry: &Entry) -> bool {
        self.files.iter().any(|pattern| {
            [entry.sls(), entry.sls().trim_end_matches('.')]
                .iter()
                .any(|sls| pinch_pattern::glob(pattern, sls))
        })
    }

    fn cover(&self, entry: &Entry) -> bool {
        self.ids.contains(&entry.id) || self.cover_file(entry)
    }
}

impl High {
    /// Applies `extend`, then `use` and the `_in` requisites, then `exclude`. What Salt lets pass
    /// in silence although it has no effect goes to `doubts`.
    pub fn settle(&mut self, faults: &mut Faults, doubts: &mut Faults) {
        let exclusions = Exclusions::parse(std::mem::take(&mut self.exclusions), faults);
        let mut extensions = std::mem::take(&mut self.extensions);
        extensions.retain(|extension| !exclusions.cover_file(extension));
        self.extend(extensions, faults);
        self.reverse_requisites(&|entry| exclusions.cover(entry), faults, doubts);
        self.entries.retain(|entry| !exclusions.cover(entry));
        self.by_id.clear();
    }

    fn extend(&mut self, extensions: Vec<Entry>, faults: &mut Faults) {
        let mut by_name = None;
        for extension in extensions {
            let Some(first) = extension.states.first() else { continue };
            let at = self.by_id.get(&extension.id).copied().or_else(|| {
                let key = (first.module.clone(), extension.id.clone());
                *by_name.get_or_insert_with(|| self.by_name()).get(&key)?
            });
            match at {
                Some(at) => {
                    for state in extension.states {
                        self.entries[at].extend(state, faults);
                    }
                }
                None if faults.is_full() => {}
                None => {
                    let id = &extension.id;
                    let hint = did_you_mean(id, self.entries.iter().map(|it| it.id.as_str()));
                    let message = format!("Cannot extend ID '{id}': no included SLS has it{hint}");
                    faults.at(&first.site.place(None), message);
                }
            }
        }
    }

    /// Entries by module and `name`; `None` where several share them.
    fn by_name(&self) -> HashMap<(String, String), Option<usize>> {
        let mut found = HashMap::new();
        for (at, entry) in self.entries.iter().enumerate() {
            for state in &entry.states {
                if let Some(Value::Str(name)) = state.argument("name") {
                    let key = (state.module.clone(), name.clone());
                    found.entry(key).and_modify(|shared| *shared = None).or_insert(Some(at));
                }
            }
        }
        found
    }
}

impl Entry {
    fn extend(&mut self, extension: Declared, faults: &mut Faults) {
        match self.states.iter_mut().find(|state| state.module == extension.module) {
            Some(state) => state.extend(extension),
            None if extension.function().is_some() => self.states.push(extension),
            None => {
                let (id, module) = (&self.id, &extension.module);
                let message = format!("Cannot extend ID '{id}': it has no {module} state");
                faults.at(&extension.site.place(None), message);
            }
        }
    }
}

impl Declared {
    /// Requisites add up; the function and any other argument are replaced.
    fn extend(&mut self, extension: Self) {
        let old_function = self.items.iter_mut().find(|item| item.as_str().is_some());
        if let (Some(old), Some(new)) = (old_function, extension.function()) {
            *old = new.into();
        }
        for (name, value) in extension.arguments() {
            match (name.as_str(), value) {
                (Some(kind), Value::List(targets)) if Kind::named(kind).is_some() => {
                    self.append(name, targets.iter().cloned());
                }
                (Some("name"), _) => {
                    self.items.retain(|item| item.get("names").is_none());
                    self.set(name, value.clone());
                }
                _ => self.set(name, value.clone()),
            }
        }
        let arguments: Map = extension.arguments().collect();
        self.extended.push((extension.site, arguments));
    }
}
