//! Listings as real folders, for pillar's renderers, which read folders.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Instant;

use pinch_os::durable::sync_folder;
use pinch_roots::{Digest, Roots};

use crate::index::{Part, Parts};
use crate::limits::PILLAR_CHECK_SPACING;
use crate::objects::{FOLDERS, OBJECTS};
use crate::{Tree, lock, remove_folder};

impl Tree {
    /// A link that was followed is the file or folder that it led to.
    pub(crate) fn folder(&self, part: &Part) -> Result<PathBuf, String> {
        let listing = part.clone()?;
        self.make(self.objects.place(FOLDERS, listing), &|draft| {
            let entries = self.objects.listing(listing);
            let (entries, mut folders) = (entries.map_err(io::Error::other)?, vec![draft.into()]);
            for (path, entry) in entries.iter() {
                let path = draft.join(path);
                // Of two roots, one may have a file where the other has a folder.
                if !path.parent().is_some_and(Path::is_dir) {
                    continue;
                } else if let Some(file) = entry.file {
                    self.link(file.sha256, &path)?;
                } else if entry.is_folder {
                    fs::create_dir(&path)?;
                    folders.push(path);
                }
            }
            folders.iter().try_for_each(|folder: &PathBuf| sync_folder(folder))
        })
    }

    /// A folder with a link to the folder of each of these, under its name.
    pub(crate) fn folder_of_folders(&self, parts: &Parts) -> Result<PathBuf, String> {
        let folder = |(_, part): &(String, Part)| self.folder(part);
        let folders = parts.iter().map(folder).collect::<Result<Vec<_>, _>>()?;
        self.make(self.objects.place(FOLDERS, self.name), &|draft| {
            for ((name, _), folder) in parts.iter().zip(&folders) {
                symlink(
                    Path::new("..").join(folder.file_name().unwrap_or_default()),
                    draft.join(name),
                )?;
            }
            sync_folder(draft)
        })
    }

    /// Makes sure that the folders which have been made for pillar still have what they should, and
    /// mends them from the objects. The live roots remember hashes, so it costs a `stat` for each file.
    pub fn check_pillar(&self, live: &Roots) -> Result<(), String> {
        let mut sound_until = lock(&self.sound_until);
        if sound_until.is_some_and(|until| Instant::now() < until) {
            return Ok(());
        }
        // Renderers cannot reach the origin, so the folders that they use most are made here.
        if self.objects.origin.get().is_some() && self.has_pillar() {
            let base = self.index.files.serving("base").cloned();
            let parts = self.index.pillar_parts().into_iter().map(|(_, part)| part).chain(base);
            parts.filter(Result::is_ok).try_for_each(|part| self.folder(&part).map(drop))?;
        }
        let began = Instant::now();
        for listing in self.index.pillar_parts().into_iter().filter_map(|(_, part)| part.ok()) {
            let folder = self.objects.place(FOLDERS, listing);
            let entries = folder.is_dir().then(|| self.listing(&Ok(listing))).transpose()?;
            for (path, entry) in entries.iter().flat_map(|entries| entries.iter()) {
                let (Some(file), path) = (entry.file, folder.join(path)) else { continue };
                let is_sound = live.info(&path).is_ok_and(|found| found.sha256 == file.sha256);
                if !is_sound && path.parent().is_some_and(Path::is_dir) {
                    self.mend(file.sha256, &path).map_err(|error| error.to_string())?;
                }
            }
        }
        *sound_until = Some(began + began.elapsed() * PILLAR_CHECK_SPACING);
        Ok(())
    }

    fn mend(&self, name: Digest, path: &Path) -> io::Result<()> {
        let (_turn, draft) =
            (self.objects.hold(FOLDERS)?, self.objects.top.join(FOLDERS).join("file"));
        let _ = fs::remove_file(&draft);
        self.link(name, &draft).and_then(|()| fs::rename(&draft, path))
    }

    fn link(&self, name: Digest, path: &Path) -> io::Result<()> {
        let object = self.objects.place(OBJECTS, name);
        let found = File::open(&object).and_then(|mut file| Digest::of_reader(&mut file));
        self.objects.check_or_mend(name, found).map_err(io::Error::other)?;
        // A file system allows one file only so many names.
        fs::hard_link(&object, path)
            .or_else(|_| fs::copy(&object, path).and_then(|_| File::open(path)?.sync_all()))
    }

    /// A folder has its name only when it is whole.
    fn make(
        &self,
        folder: PathBuf,
        fill: &dyn Fn(&Path) -> io::Result<()>,
    ) -> Result<PathBuf, String> {
        let make = || {
            let (_turn, draft) = (self.objects.hold(FOLDERS)?, folder.with_file_name("draft"));
            if folder.is_dir() {
                return Ok(());
            }
            remove_folder(&draft)?;
            fs::create_dir(&draft)?;
            fill(&draft).and_then(|()| fs::rename(&draft, &folder))
        };
        if !folder.is_dir() {
            make().map_err(|error| format!("cannot write {}: {error}", folder.display()))?;
        }
        Ok(folder)
    }
}
