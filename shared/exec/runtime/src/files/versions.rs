//! Remembers where the last version of each of the master's larger files is on this device.
//!
//! Each note is a symbolic link, to the cache or to where the file was installed. It is only a hint,
//! so it is not synced, and one that is lost or wrong costs only bytes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use pinch_os::durable::private_folder;
use pinch_roots::Digest;

use super::transfer::Base;
use crate::limits::VERSION_NOTES;

pub(super) struct Versions {
    folder: PathBuf,
    /// Whether this job has seen to it that they are within their bound.
    is_counted: bool,
}

impl Versions {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, is_counted: false }
    }

    /// One note is for the path itself. The other leaves out its numbers, so that `app-1.10.tar`
    /// finds `app-1.9.tar`.
    fn notes(&self, path: &str) -> [PathBuf; 2] {
        let mut alike = path.to_owned();
        alike.retain(|letter| !matches!(letter, '0'..='9' | '.'));
        alike.push('/');
        [path, &alike].map(|it| self.folder.join(&Digest::of(it.as_bytes()).to_string()[..32]))
    }

    fn note_of_contents(&self, sha256: Digest) -> PathBuf {
        self.folder.join(&sha256.to_string()[..32])
    }

    /// What a delta of the master's `path` could start from: the same contents in another place, its
    /// last version, and then the file that it is to replace.
    pub(super) fn bases(&self, path: &str, sha256: Digest, replaced: Option<&Path>) -> Vec<Base> {
        let last = |note: &PathBuf| note.read_link().ok().filter(|file| file.is_file());
        let [own, alike] = self.notes(path).each_ref().map(last);
        let twin = last(&self.note_of_contents(sha256));
        let paths =
            Vec::from_iter([twin.as_deref(), own.as_deref(), replaced].into_iter().flatten());
        let bases = Base::among(&paths);
        if bases.is_empty() { Base::among(alike.as_deref().as_slice()) } else { bases }
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.notes(path)[0].is_symlink()
    }

    pub(super) fn note(&mut self, path: &str, file: &Path) {
        self.write(&self.notes(path), file);
    }

    /// For a file that the cache does not keep, and that the master may serve by another path too.
    pub(super) fn note_contents(&mut self, sha256: Digest, file: &Path) {
        self.write(&[self.note_of_contents(sha256)], file);
    }

    fn write(&mut self, notes: &[PathBuf], file: &Path) {
        let Ok(file) = std::path::absolute(file) else { return };
        for note in notes {
            if note.read_link().is_ok_and(|noted| noted == file) {
                continue;
            }
            if !std::mem::replace(&mut self.is_counted, true)
                && fs::read_dir(&self.folder).is_ok_and(|all| all.count() >= VERSION_NOTES)
            {
                let _ = fs::remove_dir_all(&self.folder);
            }
            let _ = fs::remove_file(note);
            let _ = private_folder(&self.folder).and_then(|()| symlink(&file, note));
        }
    }
}
