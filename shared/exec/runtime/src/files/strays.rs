//! Remembers the parts that wait beside their destinations, so that none stays there for good.
//!
//! Each note is a symbolic link to a part, named after the part's destination.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use pinch_os::changes::unannounced;
use pinch_os::durable::private_folder;
use pinch_os::place::{Follow, Place, open_regular};
use pinch_os::{clock, file_time};
use pinch_roots::Digest;

use super::store::Store;
use crate::limits::PART_TIME;

/// Removes a part that has waited too long or is not wanted, unless a job is working on it. Says
/// whether it is gone.
fn drop_part(path: &Path, is_wanted: bool) -> bool {
    let Ok(file) = open_regular(path) else { return path.symlink_metadata().is_err() };
    let Ok(found) = file.metadata() else { return false };
    let written = file_time::modified(&found).tv_sec as u64;
    let is_old = clock::unix_time().as_secs().saturating_sub(written) > PART_TIME.as_secs();
    (is_old || !is_wanted)
        && file.try_lock().is_ok()
        && unannounced(|| Place::new(path, Follow::No).and_then(|it| it.unlink())).is_ok()
}

impl Store {
    fn part_notes(&self) -> PathBuf {
        self.folder.join("parts")
    }

    fn part_note(&self, destination: &Path) -> PathBuf {
        self.part_notes().join(Digest::of(destination.as_os_str().as_bytes()).to_string())
    }

    /// For a part that this job has open.
    pub(super) fn note_part(&self, destination: &Path, part: &Path) {
        self.review_parts();
        let note = self.part_note(destination);
        let _ = fs::remove_file(&note);
        let _ = private_folder(&self.part_notes()).and_then(|()| symlink(part, note));
    }

    /// Removes what has come for a destination that is right without it.
    pub(super) fn drop_part_for(&self, destination: &Path) {
        if let Ok(part) = self.part_note(destination).read_link() {
            drop_part(&part, false);
        }
    }

    /// Removes the parts that have waited too long, and the notes of those that are gone.
    pub(super) fn review_parts(&self) {
        for entry in fs::read_dir(self.part_notes()).into_iter().flatten().flatten() {
            let note = entry.path();
            if note.read_link().is_ok_and(|part| drop_part(&part, true)) {
                let _ = fs::remove_file(note);
            }
        }
    }
}
