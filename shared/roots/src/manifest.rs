//! A description of every file in the roots, and the changes from one description to another.
//!
//! Changes travel and are stored as `[format, version, {environment: {path: entry}}, settings]`.
//! An entry is `[is_folder, link]` or, for a file, `[is_folder, link, size, mode, sha256]`; null removes one. A
//! whole manifest is the changes from an empty one.
//!
//! An environment that an agent does not use is only *outlined*: it has an entry with the empty
//! path, and one for its top file, which is blank if there is none. An environment that `__env__`
//! serves goes by the name `__env__/NAME`, and is not among those listed.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use pinch_value::{Map, Value, json};

use crate::roots::ANY_ENVIRONMENT;
use crate::{Digest, Hasher};

const FORMAT: i64 = 1;

/// What an environment has, by path.
pub type Entries = BTreeMap<String, Entry>;

/// The path of the entry that marks an outline.
pub(crate) const OUTLINE: &str = "";

/// What comes before the name of an environment that `__env__` serves.
pub(crate) const UNLISTED: &str = "__env__/";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Info {
    pub size: u64,
    /// The permission bits.
    pub mode: u32,
    pub sha256: Digest,
}

/// What is at a path. A link that is followed is also the file or folder that it leads to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub file: Option<Info>,
    pub is_folder: bool,
    pub link: Option<String>,
}

impl Entry {
    pub fn to_value(&self) -> Value {
        let mut fields = vec![self.is_folder.into(), self.link.as_deref().into()];
        if let Some(Info { size, mode, sha256 }) = self.file {
            fields.extend([size.into(), mode.into(), Value::from(sha256)]);
        }
        Value::List(fields)
    }

    pub fn from_value(value: &Value) -> Option<Self> {
        let [is_folder, link, rest @ ..] = value.as_list()? else { return None };
        let file = match rest {
            [] => None,
            [size, mode, sha256] => Some(Info {
                size: size.as_int()?.try_into().ok()?,
                mode: mode.as_int()?.try_into().ok()?,
                sha256: Digest::from_value(sha256)?,
            }),
            _ => return None,
        };
        Some(Self { file, is_folder: is_folder.as_bool()?, link: link.as_str().map(Into::into) })
    }

    fn hash(&self, hasher: &mut Hasher) {
        hasher.update(&[self.is_folder.into(), self.file.is_some().into()]);
        hash_text(self.link.as_deref().unwrap_or_default(), hasher);
        if let Some(Info { size, mode, sha256 }) = self.file {
            hasher.update(&size.to_le_bytes());
            hasher.update(&mode.to_le_bytes());
            hasher.update(&sha256.0);
        }
    }
}

fn hash_text(text: &str, hasher: &mut Hasher) {
    hasher.update(text.as_bytes());
    hasher.update(&[0]);
}

/// Paths from the top of an environment, each list in order.
#[derive(Debug, Default, PartialEq)]
pub struct Listing {
    pub files: Vec<String>,
    pub folders: Vec<String>,
    /// Each link and its text. One that is followed is among the files or folders too.
    pub symlinks: Vec<(String, String)>,
}

impl Listing {
    pub(crate) fn of(entries: &mut dyn Iterator<Item = (&String, &Entry)>) -> Self {
        let mut listing = Self::default();
        for (path, entry) in entries {
            listing.files.extend(entry.file.map(|_| path.clone()));
            listing.folders.extend(entry.is_folder.then(|| path.clone()));
            listing.symlinks.extend(entry.link.clone().map(|link| (path.clone(), link)));
        }
        listing
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    pub(crate) environments: Vec<(String, Arc<Entries>)>,
    settings: Map,
    digest: Digest,
}

impl Manifest {
    pub(crate) fn new(environments: Vec<(String, Arc<Entries>)>, settings: Map) -> Self {
        let mut hasher = Hasher::default();
        hash_text(&json::to_string(&settings.clone().into(), &json::Style::default()), &mut hasher);
        for (name, entries) in &environments {
            hash_text(name, &mut hasher);
            hasher.update(&(entries.len() as u64).to_le_bytes());
            for (path, entry) in entries.iter() {
                hash_text(path, &mut hasher);
                entry.hash(&mut hasher);
            }
        }
        Self { environments, settings, digest: hasher.finish() }
    }

    /// Differs whenever anything in the manifest does.
    pub fn version(&self) -> Value {
        self.digest.version()
    }

    /// The master's settings that say how its tree is to be read.
    pub fn settings(&self) -> &Map {
        &self.settings
    }

    pub fn environments(&self) -> Vec<String> {
        let names = self.environments.iter().map(|(name, _)| name);
        names.filter(|name| !name.starts_with(UNLISTED)).cloned().collect()
    }

    /// The environments beside `base` that it describes in full.
    pub fn in_use(&self) -> Value {
        let whole = self.environments.iter().filter(|(_, entries)| !entries.contains_key(OUTLINE));
        let names = whole.map(|(name, _)| name.strip_prefix(UNLISTED).unwrap_or(name));
        names.filter(|name| *name != "base").collect()
    }

    /// Whether it can tell what is at a path or, without one, all that an environment has.
    pub fn describes(&self, saltenv: &str, path: Option<&str>) -> bool {
        let entries = self.serving(saltenv);
        !entries.contains_key(OUTLINE) || path.is_some_and(|path| entries.contains_key(path))
    }

    fn find(&self, prefix: &str, wanted: &str) -> Option<&Entries> {
        let is_wanted = |name: &str| name.strip_prefix(prefix) == Some(wanted);
        self.environments.iter().find(|(name, _)| is_wanted(name)).map(|(_, entries)| &**entries)
    }

    fn named(&self, wanted: &str) -> &Entries {
        static NONE: Entries = Entries::new();
        self.find("", wanted).unwrap_or(&NONE)
    }

    fn serving(&self, saltenv: &str) -> &Entries {
        let own = self.find("", saltenv).or_else(|| self.find(UNLISTED, saltenv));
        own.unwrap_or_else(|| self.named(ANY_ENVIRONMENT))
    }

    pub fn file(&self, saltenv: &str, path: &str) -> Option<Info> {
        self.serving(saltenv).get(path)?.file
    }

    /// The entries whose paths start with `prefix`, in order.
    pub fn entries<'a>(
        &'a self,
        saltenv: &str,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a Entry)> + use<'a> {
        let from =
            self.serving(saltenv).range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.take_while(move |(path, _)| path.starts_with(prefix))
    }

    pub fn list(&self, saltenv: &str, prefix: &str) -> Listing {
        Listing::of(&mut self.entries(saltenv, prefix))
    }

    /// What turns `old` into this manifest.
    pub fn changes_since(&self, old: &Self) -> Value {
        let mut environments = Map::new();
        for (name, entries) in &self.environments {
            let (before, mut changes) = (old.named(name), Map::new());
            for (path, entry) in entries.iter().filter(|&(path, it)| before.get(path) != Some(it)) {
                changes.insert(path, entry.to_value());
            }
            for path in before.keys().filter(|path| !entries.contains_key(*path)) {
                changes.insert(path, Value::Null);
            }
            environments.insert(name, changes);
        }
        Value::List(vec![
            FORMAT.into(),
            self.version(),
            environments.into(),
            self.settings.clone().into(),
        ])
    }

    /// This manifest after `changes`; `None` if they are damaged or were made for another.
    pub fn with_changes(&self, changes: &Value) -> Option<Self> {
        let [Value::Int(FORMAT), version, Value::Map(changed), Value::Map(settings), ..] =
            changes.as_list()?
        else {
            return None;
        };
        let mut environments = Vec::new();
        for (name, changes) in changed {
            let mut entries = self.named(name.as_str()?).clone();
            for (path, entry) in changes.as_map()? {
                let path = path.as_str()?;
                match entry {
                    Value::Null => entries.remove(path),
                    _ if crate::normal_path(path)? != path => return None,
                    _ => entries.insert(path.into(), Entry::from_value(entry)?),
                };
            }
            environments.push((name.to_string(), Arc::new(entries)));
        }
        Some(Self::new(environments, settings.clone())).filter(|new| new.version() == *version)
    }
}
