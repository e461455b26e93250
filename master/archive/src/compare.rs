//! What an operator is shown of a tree, and of how two differ. Neither has any file's contents.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pinch_roots::{Entries, Entry};
use pinch_value::{Map, Value, map};

use crate::Tree;
use crate::index::{Part, Parts, named};

impl Tree {
    fn halves(&self) -> [(&'static str, Parts); 2] {
        [
            ("files", self.index.files.all().cloned().collect()),
            ("pillar", self.index.pillar_parts()),
        ]
    }

    /// Reads a listing without keeping it in the tree's cache.
    fn glance(&self, part: Option<&Part>) -> Result<Arc<Entries>, String> {
        part.map_or(Ok(Arc::default()), |part| self.objects.listing(part.clone()?))
    }

    /// Its environments with their sizes or, with `paths`, with each file's hash, and its commits.
    pub fn describe(&self, paths: bool) -> Result<Map, String> {
        let mut described = Map::new();
        for (half, parts) in self.halves() {
            let mut environments = Map::new();
            for (name, part) in &parts {
                let entries = self.glance(Some(part))?;
                let files = entries.iter().filter_map(|(path, entry)| Some((path, entry.file?)));
                let environment = if paths {
                    files.map(|(path, file)| (path, file.sha256.to_string())).collect()
                } else {
                    let bytes: u64 = files.clone().map(|(_, file)| file.size).sum();
                    map! { "count" => files.count(), "bytes" => bytes }
                };
                environments.insert(name, environment);
            }
            described.insert(half, environments);
        }
        described.insert("commits", self.index.commits.clone());
        Ok(described)
    }

    /// The paths that `newer` has added, changed and removed. It is empty if they are the same.
    pub fn compare(&self, newer: &Self) -> Result<Map, String> {
        let mut all = Map::new();
        for ((half, old), (_, new)) in self.halves().into_iter().zip(newer.halves()) {
            let mut environments = Map::new();
            for name in old.iter().chain(&new).map(|(name, _)| name).collect::<BTreeSet<_>>() {
                let (old, new) = (named(&old, name), named(&new, name));
                if old != new {
                    let changes = changes(&*self.glance(old)?, &*newer.glance(new)?);
                    environments.extend((!changes.is_empty()).then_some((name, changes)));
                }
            }
            all.extend((!environments.is_empty()).then_some((half, environments)));
        }
        let (old, new) = (&self.index.commits, &newer.index.commits);
        all.extend(
            (old != new).then(|| ("commits", map! { "old" => old.clone(), "new" => new.clone() })),
        );
        Ok(all)
    }
}

/// A folder shows only by what is in it.
fn changes(old: &Entries, new: &Entries) -> Map {
    let shown = |entries: &'_ Entries, path: &String| -> Option<Entry> {
        entries.get(path).filter(|it| it.file.is_some() || it.link.is_some()).cloned()
    };
    let mut found = BTreeMap::<_, Vec<Value>>::new();
    for path in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let kind = match (shown(old, path), shown(new, path)) {
            (old, new) if old == new => continue,
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        found.entry(kind).or_default().push(path.into());
    }
    found.into_iter().collect()
}
