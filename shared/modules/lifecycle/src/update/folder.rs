//! The folder beside the installed binary, which holds the candidate and the previous binary.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use pinch_os::durable;
use pinch_os::place::{Follow, Place};
use pinch_release::Release;
use pinch_roots::Digest;
use pinch_runtime::files::Files;
use pinch_runtime::{Doing, Result, fail};

const FOLDER: &str = ".pinch-update";
const PREVIOUS: &str = "previous";

/// What the kernel adds to the path of a program whose file has been replaced.
const DELETED: &str = " (deleted)";

pub(super) fn hash(path: &Path) -> Result<Digest> {
    File::open(path).and_then(|mut file| Digest::of_reader(&mut file)).doing("read", path.display())
}

pub(super) struct UpdateFolder {
    pub installed: PathBuf,
    folder: PathBuf,
}

impl UpdateFolder {
    /// `program` is a daemon's. It may be a candidate still, if its job was killed during the trial.
    pub fn beside(program: &Path) -> Self {
        let program =
            program.to_str().and_then(|it| it.strip_suffix(DELETED)).map_or(program, Path::new);
        let mut folder = program.parent().unwrap_or(program).to_owned();
        if folder.ends_with(FOLDER) {
            folder.pop();
        }
        let installed = folder.join(program.file_name().unwrap_or_default());
        Self { installed, folder: folder.join(FOLDER) }
    }

    /// It has the installed file's name, since a process goes by its file's name.
    pub fn candidate(&self) -> PathBuf {
        self.folder.join(self.installed.file_name().unwrap_or_default())
    }

    /// Keeps other updates out while the file is open.
    pub fn lock(&self) -> Result<File> {
        let opened = fs::create_dir_all(&self.folder).and_then(|()| File::open(&self.folder));
        let folder = opened.doing("create", self.folder.display())?;
        match folder.try_lock() {
            Err(fs::TryLockError::WouldBlock) => fail!("another update is under way"),
            locked => locked.map(|()| folder).doing("lock", self.folder.display()),
        }
    }

    /// Brings the binary to the candidate's place, durably, with the installed file's owner and mode.
    pub fn stage(
        &self,
        files: Files<'_>,
        url: &str,
        saltenv: &str,
        release: &Release,
    ) -> Result<()> {
        let candidate = self.candidate();
        self.clear();
        let place = Place::new(&candidate, Follow::No).doing("write", candidate.display())?;
        let hand_over = |file: &File| {
            let model = self.installed.metadata()?;
            fchown(file, Some(model.uid()), Some(model.gid()))?;
            file.set_permissions(model.permissions())
        };
        let written = match files.deliver(url, saltenv, &place)? {
            Some(mut new) => hand_over(new.file()).and_then(|()| new.commit(&place)),
            None => File::open(files.cache(url, saltenv)?).and_then(|mut download| {
                let mut file = File::create_new(&candidate)?;
                io::copy(&mut download, &mut file)?;
                hand_over(&file).and_then(|()| file.sync_all())
            }),
        };
        written.doing("write", candidate.display())?;
        if hash(&candidate)? != release.sha256 {
            fail!("the binary that arrived is not the one that was signed");
        }
        Ok(())
    }

    /// The one step that changes what the next start runs. After an error that is the old binary.
    pub fn install(&self) -> Result<()> {
        let (installed, previous) = (&self.installed, self.folder.join(PREVIOUS));
        let _ = fs::remove_file(&previous);
        fs::hard_link(installed, &previous)
            .or_else(|_| fs::copy(installed, &previous).map(drop))
            .and_then(|()| fs::rename(self.candidate(), installed))
            .doing("replace", installed.display())?;
        // Either file is a whole and working one, so this can only decide which survives a cut.
        if let Some(Err(error)) = installed.parent().map(durable::sync_folder) {
            log::warn!("cannot sync the folder of {}: {error}", installed.display());
        }
        Ok(())
    }

    pub fn clear(&self) {
        let _ = fs::remove_file(self.candidate());
    }
}
