//! Carries what one master has synced to another.

use std::fs;
use std::path::{Component, Path};

use pinch_config::Config;
use pinch_runtime::files::Digest;
use pinch_runtime::{Doing, Result, fail};

use crate::generation::{Draft, Generation};

/// The synced files as they are now.
pub struct Synced(Generation);

impl Synced {
    /// `None` if nothing was ever synced.
    pub fn current(config: &Config) -> Option<Self> {
        Generation::current(config).map(Self)
    }

    /// The same wherever the same files are synced.
    pub fn digest(&self) -> Digest {
        let lines = self.0.index.iter().map(|(path, entry)| format!("{} {path}\0", entry.sha256));
        Digest::of(lines.collect::<String>().as_bytes())
    }

    /// By their paths in the file roots.
    pub fn files(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let mut files = Vec::new();
        for (path, entry) in &self.0.index {
            let contents = fs::read(self.0.folder.join(path)).doing("read", path)?;
            if Digest::of(&contents) != entry.sha256 {
                fail!("the synced copy of {path} is damaged; run saltutil.sync_all");
            }
            files.push((path.clone(), contents));
        }
        Ok(files)
    }

    /// Makes these the synced files, in the place of all others.
    pub fn install(config: &Config, files: &[(String, Vec<u8>)]) -> Result<()> {
        let mut draft = Draft::begin(config)?;
        for (path, contents) in files {
            if !Path::new(path).components().all(|step| matches!(step, Component::Normal(_))) {
                fail!("{path:?} is not a path in the file roots");
            }
            draft.add(path, contents)?;
        }
        draft.publish()
    }
}
