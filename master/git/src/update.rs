//! Fetches a remote and serves what has come.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;

use pinch_os::durable;
use pinch_runtime::{Cx, Doing, Error, Result};

use crate::command::Git;
use crate::limits::TREES;
use crate::trees::{Trees, children, remove_folder};
use crate::{Remote, Remotes, Snapshot, Tree};

/// How far an update trusts what is on the disk.
#[derive(Clone, Copy, PartialEq)]
pub enum Care {
    Usual,
    /// Checks every file against git's hash of it first, and mends what is damaged.
    Thorough,
}

impl Remote {
    /// Gives what is served afterwards, with the reason if something failed. Updates of one remote
    /// take turns, in whatever processes they run. The error is that the cache cannot be written.
    pub fn update(&self, cx: &Cx, care: Care) -> Result<Snapshot> {
        let lock = durable::private_folder(&self.folder).and_then(|()| File::open(&self.folder));
        let lock =
            lock.and_then(|it| it.lock().map(|()| it)).doing("lock", self.folder.display())?;
        let (git, stored) = (Git { cx, remote: self }, self.snapshot());
        let old = stored.clone().unwrap_or_default();
        let care = if stored.is_none() { Care::Thorough } else { care };

        let fetched = prepare(&git, &old, care).and_then(|()| git.fetch());
        let mut new = export(&git, &old, care, fetched.is_ok());
        new.error = fetched.err().map(|error| error.into_message()).or(new.error);
        if stored.as_ref() != Some(&new) {
            if new.trees != old.trees {
                rustix::fs::syncfs(&lock).doing("sync", self.folder.display())?;
            }
            self.publish(&new)?;
            self.report(&old, &new);
        } else if care == Care::Thorough {
            self.report(&Snapshot::default(), &new);
        }
        Trees(&git).sweep(&folders(&new), &(&folders(&old) - &folders(&new)));
        Ok(new)
    }

    fn report(&self, old: &Snapshot, new: &Snapshot) {
        for tree in new.trees.iter().filter(|tree| old.own_tree(&tree.saltenv) != Some(tree)) {
            log::info!("{self}: {} is at {}", tree.saltenv, tree.commit);
        }
        if let Some(branch) = self.layout.base_branch()
            && new.error.is_none()
            && new.own_tree("base").is_none()
        {
            log::warn!(
                "{self} has no branch or tag '{branch}', so it adds nothing to the environment base"
            );
        }
        match (&new.error, &old.error) {
            (Some(why), _) if new.trees.is_empty() => log::error!("{self} serves nothing: {why}"),
            (Some(why), _) => log::warn!("{self} still serves what was last fetched: {why}"),
            (None, Some(_)) => log::warn!("{self} is up to date again"),
            (None, None) => {}
        }
    }
}

impl Remotes {
    /// Removes the caches of remotes that are no longer configured, and nothing else that is there.
    pub fn forget_others(&self) {
        let is_cache = |name: &[u8]| name.len() == 32 && name.iter().all(u8::is_ascii_hexdigit);
        let caches = children(&self.cache).filter(|it| is_cache(it.file_name().as_encoded_bytes()));
        for folder in caches.map(|entry| entry.path()) {
            if self.all.iter().all(|remote| remote.folder != folder)
                && let Err(error) = remove_folder(&folder)
            {
                log::warn!("cannot remove {}: {error}", folder.display());
            }
        }
    }
}

fn folders(snapshot: &Snapshot) -> BTreeSet<&Path> {
    snapshot.trees.iter().map(|tree| tree.folder.as_path()).collect()
}

/// Makes sure that there is a repository to fetch into.
fn prepare(git: &Git<'_>, old: &Snapshot, care: Care) -> Result<()> {
    let (remote, repository) = (git.remote, git.repository());
    if repository.exists() && (care == Care::Thorough || old.error.is_some()) {
        remove_stale_locks(&repository);
    }
    if repository.exists() && care == Care::Thorough {
        // If git cannot be run, that is no reason to think the repository damaged.
        git.version()?;
        if let Err(error) = git.check() {
            log::warn!("the copy of {remote} is damaged, and is fetched afresh: {error}");
            remove_folder(&repository).doing("remove", repository.display())?;
        }
    }
    if !repository.join("HEAD").exists() {
        git.create()?;
    }
    if care == Care::Thorough {
        match Trees(git).remove_damaged_blobs()? {
            0 => {}
            count => {
                log::warn!("{count} cached files of {remote} are damaged, and are written again")
            }
        }
    }
    Ok(())
}

/// A git that is killed leaves these, and they would fail every later fetch.
fn remove_stale_locks(folder: &Path) {
    for entry in children(folder) {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_stale_locks(&entry.path());
        } else if entry.path().extension().is_some_and(|it| it == "lock") {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Writes the trees of the commits that the repository has now.
fn export(git: &Git<'_>, old: &Snapshot, care: Care, is_fetched: bool) -> Snapshot {
    let layout = &git.remote.layout;
    let exports = git.refs().and_then(|refs| layout.exports(&refs).map_err(Error::failed));
    let mut exports = match exports {
        Ok(exports) if is_fetched || !exports.is_empty() => exports,
        // A repository that has been made afresh knows less than the trees that are served.
        Ok(_) => return Snapshot { error: None, ..old.clone() },
        Err(error) => return Snapshot { error: Some(error.into_message()), ..old.clone() },
    };
    let (trees, mut new) = (Trees(git), Snapshot::default());
    if exports.len() > TREES {
        exports.truncate(TREES);
        new.error = Some(format!("it has over {TREES} branches and tags; set saltenv_whitelist"));
    }
    for (saltenv, export) in exports {
        let (folder, before) = (trees.folder_of(&export), old.own_tree(&saltenv));
        let is_served = before.is_some_and(|tree| tree.folder == folder) && folder.is_dir();
        let is_known =
            (is_served && care == Care::Usual) || new.trees.iter().any(|it| it.folder == folder);
        let written = if is_known { Ok(true) } else { trees.write(&export) };
        let failure = match written {
            Ok(false) if layout.only_environment().is_some() => {
                Some(format!("commit {} has no files under '{}'", export.commit, export.root))
            }
            Ok(_) => None,
            Err(error) => Some(format!("saltenv '{saltenv}': {error}")),
        };
        match failure {
            Some(_) => new.trees.extend(before.cloned()),
            None => new.trees.push(Tree { saltenv, commit: export.commit, folder }),
        }
        new.error = new.error.or(failure);
    }
    new
}
