//! Lists what is below the roots.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use crate::limits::{ENTRIES, FOLDER_DEPTH};
use crate::roots::{Links, real_paths};
use crate::{Entry, Info, Listing, Manifest, Roots};

struct Walk<'a> {
    roots: &'a Roots,
    folders: &'a [PathBuf],
    prefix: &'a str,
    /// A listing needs no hashes, and they are the dear part.
    hashing: bool,
    /// The real folders being walked, outermost first. A link to one of them is a loop.
    open: Vec<PathBuf>,
    entries: BTreeMap<String, Entry>,
}

impl Roots {
    /// Everything in an environment whose path starts with `prefix`.
    pub fn list(&self, saltenv: &str, prefix: &str) -> Result<Listing, String> {
        let entries = self.walk(&self.folders(saltenv), prefix, false)?;
        Ok(Listing::of(&mut entries.iter()))
    }

    /// Everything in every environment, with hashes.
    pub fn manifest(&self) -> Result<Manifest, String> {
        let mut environments = Vec::new();
        for name in self.environments() {
            let entries = self.walk(&self.folders(&name), "", true)?;
            environments.push((name, entries.into()));
        }
        Ok(Manifest::new(environments, self.settings.clone()))
    }

    pub(crate) fn walk(
        &self,
        folders: &[PathBuf],
        prefix: &str,
        hashing: bool,
    ) -> Result<BTreeMap<String, Entry>, String> {
        let folders = &real_paths(folders);
        let (open, entries) = (Vec::new(), BTreeMap::new());
        let mut walk = Walk { roots: self, folders, prefix, hashing, open, entries };
        folders.iter().try_for_each(|folder| walk.folder(folder, ""))?;
        Ok(walk.entries)
    }
}

impl Walk<'_> {
    /// `within` is the folder's path below the root, with its closing slash.
    fn folder(&mut self, real: &Path, within: &str) -> Result<(), String> {
        if self.open.len() > FOLDER_DEPTH {
            return Err(format!("{} is more than {FOLDER_DEPTH} folders deep", real.display()));
        }
        let children = match fs::read_dir(real) {
            Ok(children) => children,
            Err(error) => {
                log::warn!("cannot list {}, so it is not served: {error}", real.display());
                return Ok(());
            }
        };
        self.open.push(real.into());
        // A file that is removed meanwhile, or whose name is not text, is passed over.
        for child in children.flatten() {
            let Some(name) = child.file_name().to_str().map(|it| [within, it].concat()) else {
                continue;
            };
            let wanted = name.starts_with(self.prefix) || self.prefix.starts_with(&name);
            if wanted
                && !self.roots.ignores(&name)
                && let Ok(metadata) = child.metadata()
            {
                self.child(child.path(), metadata, name)?;
            }
        }
        self.open.pop();
        Ok(())
    }

    fn child(
        &mut self,
        mut real: PathBuf,
        mut metadata: Metadata,
        path: String,
    ) -> Result<(), String> {
        let mut entry = Entry::default();
        if metadata.is_symlink() && self.roots.links != Links::Ignored {
            entry.link = fs::read_link(&real).ok().and_then(|to| Some(to.to_str()?.into()));
            if let Some(followed) = self.follow(&real) {
                (real, metadata) = followed;
            }
        }
        entry.is_folder = metadata.is_dir();
        if entry.is_folder {
            self.folder(&real, &format!("{path}/"))?;
        } else if metadata.is_file() && !self.entries.contains_key(&path) {
            entry.file = self.file(&real, &metadata);
        }
        if entry == Entry::default() || !path.starts_with(self.prefix) {
            return Ok(());
        }
        if self.entries.len() == ENTRIES && !self.entries.contains_key(&path) {
            return Err(format!(
                "an environment holds more than {ENTRIES} files and folders, counting to {}; \
                 leave some out with file_ignore_glob",
                real.display()
            ));
        }
        self.entries.entry(path).or_insert(entry);
        Ok(())
    }

    fn follow(&self, link: &Path) -> Option<(PathBuf, Metadata)> {
        let end = link.canonicalize().ok()?;
        let metadata = fs::metadata(&end).ok()?;
        let allowed = self.roots.may_follow(&end, self.folders) && !self.open.contains(&end);
        allowed.then_some((end, metadata))
    }

    fn file(&self, real: &Path, metadata: &Metadata) -> Option<Info> {
        if !self.hashing {
            return Some(Info::default());
        }
        let warn =
            |error: &_| log::warn!("cannot read {}, so it is not served: {error}", real.display());
        self.roots.hashes.info(real, metadata).inspect_err(warn).ok()
    }
}
