//! Removing what no tree needs any more, and copying what a backup does.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use pinch_os::durable::private_folder;
use pinch_roots::Digest;

use crate::objects::{FOLDERS, OBJECTS, TREES};
use crate::{Archive, NAME, Tree, children, lock, remove_folder};

impl Archive {
    /// Removes every tree but these and those that are open, with all that only it had. Says whether
    /// none was spared for being open. Nothing goes if a tree that stays cannot be read.
    pub fn sweep(&self, keep: &BTreeSet<Digest>) -> Result<bool, String> {
        if self.exists() { self.sweep_to(|| Ok(keep.clone())) } else { Ok(true) }
    }

    /// Nothing is frozen from when `keep` is asked until the end.
    pub(crate) fn sweep_to(
        &self,
        keep: impl FnOnce() -> io::Result<BTreeSet<Digest>>,
    ) -> Result<bool, String> {
        let failed = |error| format!("cannot tidy {}: {error}", self.objects.top.display());
        let _turn = self.objects.hold(OBJECTS).map_err(failed)?;
        let keep = keep().map_err(failed)?;
        let mut needed = keep.clone();
        let mut open = lock(&self.open);
        open.recent.retain(|tree| keep.contains(&tree.name));
        needed
            .extend(open.all.iter().filter(|(_, it)| it.strong_count() > 0).map(|(name, _)| name));
        drop(open);
        let is_thorough = needed.len() == keep.len();
        needed.retain(|tree| !self.lacks(*tree));
        let trees = self.unneeded(TREES, &needed).map_err(failed)?;
        if trees.is_empty() {
            return Ok(is_thorough);
        }
        needed.extend(Tree::objects_of(&self.objects, &needed)?);
        self.remove(&needed, &trees).map(|()| is_thorough).map_err(failed)
    }

    fn unneeded(&self, folder: &str, needed: &BTreeSet<Digest>) -> io::Result<Vec<PathBuf>> {
        let name = |path: &PathBuf| Digest::from_hex(path.file_name()?.to_str()?);
        let mut paths = children(&self.objects.top.join(folder))?;
        paths.retain(|path| name(path).is_some_and(|name| !needed.contains(&name)));
        Ok(paths)
    }

    /// The indexes go last, so that the next sweep finishes one that was cut short.
    fn remove(&self, needed: &BTreeSet<Digest>, trees: &[PathBuf]) -> io::Result<()> {
        let _turn = self.objects.hold(FOLDERS)?;
        for folder in self.unneeded(FOLDERS, needed)? {
            // Half a folder must not pass for a whole one if its listing comes back.
            let draft = folder.with_file_name("draft");
            remove_folder(&draft)?;
            fs::rename(folder, &draft)?;
            remove_folder(&draft)?;
        }
        self.unneeded(OBJECTS, needed)?.iter().chain(trees).try_for_each(fs::remove_file)
    }

    /// Copies the archive into a backup's folder. Nothing is frozen or swept from before `first` is
    /// done until the end, so the copy has every tree that `first` could have recorded.
    pub fn copy_after(
        &self,
        backup: &Path,
        first: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let _turn = self.exists().then(|| self.objects.hold(OBJECTS)).transpose()?;
        first()?;
        if !self.exists() {
            return Ok(());
        }
        for folder in [TREES, OBJECTS] {
            let to = backup.join(NAME).join(folder);
            private_folder(&backup.join(NAME))?;
            private_folder(&to)?;
            for file in children(&self.objects.top.join(folder))? {
                fs::copy(&file, to.join(file.file_name().unwrap_or_default()))?;
            }
        }
        Ok(rustix::fs::syncfs(File::open(backup)?)?)
    }
}
