//! A large file that is fetched beside its destination, so that the flash takes it only once.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use pinch_os::changes::{is_witnessed, unannounced};
use pinch_os::place::{Follow, Place};
use pinch_roots::Digest;

use super::Partial;
use super::store::Store;

const SET_GROUP_ID: u32 = 0o2000;

/// The file under a hidden name. Dropped before it is committed, it goes to the cache if it can.
pub struct Delivery {
    pub(super) part: Partial,
    /// Where the cache would have the part.
    spare: PathBuf,
    /// Whether it keeps the name that it has.
    stays: bool,
}

/// What the names of a destination's parts begin with.
fn prefix(destination: &Path) -> String {
    let name = Digest::of(destination.file_name().unwrap_or_default().as_bytes()).to_string();
    [".pinch-", &name[..16], "-"].concat()
}

pub(super) fn part_path(destination: &Path, sha256: Digest) -> PathBuf {
    destination.with_file_name([&prefix(destination), &sha256.to_string()[..32], ".part"].concat())
}

/// Whether a file that is moved into a folder is as one made there would be. It would not inherit
/// a group, an ACL or a security label.
fn fits_in(file: &File, folder: &Path) -> bool {
    let (own, theirs) = (&mut [0_u8; 0], &mut [0_u8; 0]);
    folder.metadata().is_ok_and(|it| it.mode() & SET_GROUP_ID == 0)
        && rustix::fs::flistxattr(file, own).unwrap_or(0) == 0
        && rustix::fs::listxattr(folder, theirs).unwrap_or(0) == 0
}

impl Delivery {
    /// Begins the file, or takes over what an earlier job has fetched for it. `None` if it had
    /// better come through the cache.
    pub(super) fn begin(store: &mut Store, sha256: Digest, destination: &Place) -> Option<Self> {
        let (path, spare) = (part_path(&destination.path, sha256), store.part_path(sha256));
        let (folder, name) = (path.parent()?, path.file_name()?.to_str()?);
        let place = destination.beside(name).ok()?;
        // Parts of versions that were never finished.
        for other in fs::read_dir(folder).ok()?.flatten().map(|entry| entry.file_name()) {
            if let Some(other) = other.to_str().filter(|it| *it != name)
                && other.starts_with(&prefix(&destination.path))
            {
                let _ = unannounced(|| destination.beside(other)?.unlink());
            }
        }
        store.prepare().ok()?;
        let is_reserved = store.is_reserved(sha256);
        if is_reserved || spare.exists() {
            let from = if is_reserved { store.path(sha256) } else { spare.clone() };
            // This job's own hold would be in the way.
            store.let_go(sha256);
            let file = File::open(&from).ok().filter(|it| fits_in(it, folder))?;
            file.try_lock().ok()?;
            Place::new(&from, Follow::No).and_then(|from| from.rename(&place)).ok()?;
            store.release(sha256);
        } else if store.has(sha256) {
            return None;
        }
        // A power cut may have left one that has its new owner already.
        let part =
            Partial::open(&path).or_else(|_| place.unlink().and_then(|()| Partial::open(&path)));
        let part = part.ok()?;
        store.note_part(&destination.path, &path);
        Some(Self { part, spare, stays: false })
    }

    /// Leaves what has come for a later job. An undo would remove it from where it is.
    pub(super) fn suspend(mut self) {
        self.stays = !is_witnessed() && self.file().metadata().is_ok_and(|it| it.len() > 0);
    }

    pub fn file(&self) -> &File {
        self.part.file()
    }

    pub fn file_mut(&mut self) -> &mut File {
        &mut self.part.file
    }

    pub fn path(&self) -> &Path {
        &self.part.place.path
    }

    /// Gives it its name, durably.
    pub fn commit(&mut self, destination: &Place) -> io::Result<()> {
        self.file().sync_all()?;
        self.part.place.rename(destination)?;
        self.stays = true;
        destination.sync()
    }

    fn move_to_cache(&self) -> io::Result<()> {
        let (file, spare) = (self.file(), Place::new(&self.spare, Follow::No)?);
        if file.metadata()?.len() == 0 {
            return Err(io::ErrorKind::NotFound.into());
        }
        fchown(file, Some(rustix::process::geteuid().as_raw()), None)?;
        file.set_permissions(Permissions::from_mode(0o600))?;
        self.part.place.rename(&spare)
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if !self.stays {
            let _ = unannounced(|| self.move_to_cache().or_else(|_| self.part.place.unlink()));
        }
    }
}
