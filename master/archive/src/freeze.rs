//! Stores the roots as they are now.
//!
//! Only sources are read, and nothing is rendered, so an encrypted pillar stays encrypted.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use pinch_config::{Config, key};
use pinch_git::{Purpose, Remote, Remotes, Snapshot};
use pinch_roots::{Digest, Roots, Source, glob_paths};
use pinch_value::{Map, Value, map};

use crate::Archive;
use crate::index::{ANY, Environments, GitEntry, GitRemote, Index, Part, Parts};
use crate::limits::FREEZE_TRIES;
use crate::objects::Batch;

/// What becomes of an environment that cannot be listed, or a git remote that has nothing yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Care {
    /// It is an error.
    Whole,
    /// It fails only what uses it, as it does in the live tree.
    AsItIs,
}

enum Setback {
    /// This has changed meanwhile, so it is worth another try.
    Changed(String),
    Failed(String),
}

impl From<io::Error> for Setback {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

struct Freezer<'a> {
    config: &'a Config,
    files: &'a Roots,
    care: Care,
    batch: Batch<'a>,
}

impl Archive {
    /// `files` gives the file roots with git's folders among them.
    pub fn freeze(
        &self,
        config: &Config,
        files: &dyn Fn() -> Arc<Roots>,
        care: Care,
    ) -> Result<Digest, String> {
        let remotes = Remotes::configured(config)?;
        let attempt = || {
            let (batch, before) = (Batch::begin(&self.objects)?, remotes.revisions());
            let (files, gitfs) = (files(), remotes.of(Purpose::Files));
            let gitfs: Vec<_> = gitfs.map(|remote| (remote, served(remote))).collect();
            if remotes.revisions() != before {
                return Err(Setback::Changed("a gitfs remote".into()));
            }
            Freezer { config, files: &files, care, batch }.all(gitfs)
        };
        let mut tries = 1;
        let why = loop {
            match attempt() {
                Ok(tree) => return Ok(tree),
                Err(Setback::Changed(_)) if tries < FREEZE_TRIES => tries += 1,
                Err(Setback::Changed(what)) => break format!("{what} keeps changing"),
                Err(Setback::Failed(why)) => break why,
            }
        };
        Err(format!("cannot freeze the tree in {}: {why}", self.objects.top.display()))
    }
}

/// What a remote serves now. One whose last update failed still serves what it did.
fn served(remote: &Remote) -> Result<Snapshot, String> {
    let snapshot = remote.snapshot().ok_or_else(|| format!("{remote} has not been fetched yet"))?;
    match &snapshot.error {
        Some(why) if snapshot.trees.is_empty() => Err(format!("{remote} serves nothing: {why}")),
        _ if snapshot.trees.iter().any(|tree| !tree.folder.is_dir()) => {
            Err(format!("the cache of {remote} is gone, until its next update"))
        }
        _ => Ok(snapshot),
    }
}

fn note_commits(commits: &mut Map, remote: &Remote, snapshot: &Snapshot) {
    let of_kind = commits.remove(remote.purpose.name()).and_then(Value::into_map);
    let mut of_kind = of_kind.unwrap_or_default();
    let mut label = remote.label.clone();
    // Two remotes may differ only in their `root`.
    while of_kind.contains(&label) {
        label.push('+');
    }
    of_kind.insert(label, snapshot.commits());
    commits.insert(remote.purpose.name(), of_kind);
}

impl Freezer<'_> {
    fn all(mut self, gitfs: Vec<(&Remote, Result<Snapshot, String>)>) -> Result<Digest, Setback> {
        let (config, mut commits) = (self.config, Map::new());
        for (remote, snapshot) in gitfs {
            self.bear(snapshot)?.iter().for_each(|it| note_commits(&mut commits, remote, it));
        }
        let files = self.environments(self.files, config.get(key::file_roots))?;
        let pillar = Roots::pillar(config).succeeding(self.files);
        let pillar = self.environments(&pillar, config.get(key::pillar_roots))?;
        let mut git_pillar = Vec::new();
        for (place, entry) in config.ext_pillar().iter().enumerate() {
            let Some(items) = entry.get("git") else { continue };
            let items = items.as_list().unwrap_or(std::slice::from_ref(items));
            let remotes = Remote::list(config, Purpose::Pillar, items).map_err(Setback::Failed)?;
            let remotes = remotes.iter().map(|remote| self.git_pillar(remote, &mut commits));
            git_pillar.push(GitEntry { place, remotes: remotes.collect::<Result<_, _>>()? });
        }
        let tree =
            self.batch.commit(Index { files, pillar, git_pillar, commits }.write().as_bytes())?;
        Ok(self.batch.objects.share(tree).map(|()| tree)?)
    }

    /// Lets a failure pass into the tree, if it may.
    fn bear<T>(&self, found: Result<T, String>) -> Result<Result<T, String>, Setback> {
        match found {
            Err(why) if self.care == Care::Whole => Err(Setback::Failed(why)),
            found => Ok(found),
        }
    }

    fn environments(&mut self, roots: &Roots, given: &Value) -> Result<Environments, Setback> {
        let listed = roots.environments();
        let unlisted = own_folders(given).into_iter().filter(|name| !listed.contains(name));
        let unlisted = self.parts(roots, unlisted.collect())?;
        Ok(Environments { listed: self.parts(roots, listed)?, unlisted })
    }

    fn git_pillar(&mut self, remote: &Remote, commits: &mut Map) -> Result<GitRemote, Setback> {
        let trees = match self.bear(served(remote))? {
            Ok(snapshot) => {
                note_commits(commits, remote, &snapshot);
                let mut trees = Parts::new();
                for tree in snapshot.trees {
                    let mut config = self.config.clone();
                    config.set(key::pillar_roots, map! { "base" => vec![tree.folder.as_path()] });
                    let roots = Roots::pillar(&config).succeeding(self.files);
                    trees.push((tree.saltenv, self.part(&roots, "base")?));
                }
                Ok(trees)
            }
            Err(why) => Err(why),
        };
        Ok(GitRemote { label: remote.label.clone(), layout: remote.pillar_layout(), trees })
    }

    fn parts(&mut self, roots: &Roots, names: Vec<String>) -> Result<Parts, Setback> {
        names.into_iter().map(|name| self.part(roots, &name).map(|part| (name, part))).collect()
    }

    fn part(&mut self, roots: &Roots, saltenv: &str) -> Result<Part, Setback> {
        let entries = match self.bear(roots.entries(saltenv, Instant::now()))? {
            Ok(entries) => entries,
            Err(why) => return Ok(Err(why)),
        };
        let find = roots.finder(saltenv);
        for (path, entry) in entries.iter() {
            let Some(info) = entry.file.filter(|it| !self.batch.has(it.sha256, it.size)) else {
                continue;
            };
            let added = find(path).map(|file| self.batch.add_file(&file, info)).transpose();
            if added.map_err(|error| Setback::Failed(format!("{path}: {error}")))? != Some(true) {
                return Err(Setback::Changed(format!("{path} in '{saltenv}'")));
            }
        }
        Ok(Ok(self.batch.add_listing(&entries)?))
    }
}

/// The names for which a path of the environment `__env__`, such as `/srv/__env__`, has a folder.
fn own_folders(roots: &Value) -> BTreeSet<String> {
    let patterns = roots.get(ANY).map(|it| it.as_list().unwrap_or(std::slice::from_ref(it)));
    let mut names = BTreeSet::new();
    for pattern in patterns.unwrap_or_default().iter().filter_map(Value::as_str) {
        let Some((head, tail)) = pattern.split_once(ANY) else { continue };
        let before = head.rsplit('/').next().unwrap_or_default();
        let after = tail.split('/').next().unwrap_or_default();
        for path in glob_paths(Path::new(&format!("{head}*{after}"))) {
            let step = path.file_name().and_then(|step| step.to_str()).filter(|_| path.is_dir());
            let name = step.and_then(|step| step.strip_prefix(before)?.strip_suffix(after));
            names.extend(name.map(String::from));
        }
    }
    names
}
