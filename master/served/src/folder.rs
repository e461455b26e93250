//! The cache's folder, and its bounds. A file's time of change is when it was last used.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use pinch_os::durable::{Replacement, private_folder};
use pinch_os::file_time::{self, NOW, UNCHANGED};
use pinch_roots::Digest;

use crate::limits::{KEPT_FILES, SPARED_BYTES};
use crate::lock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Name {
    /// A file that has been served, by its proof.
    Base(Digest),
    /// By the id of the file that it makes, and the proof of its base if it has one.
    Delta(Digest, Option<Digest>),
}

pub(crate) struct Folder {
    path: PathBuf,
    limit_bytes: u64,
    /// Its bytes and its files, once they have been counted. They may be fewer.
    taken: Mutex<Option<(u64, usize)>>,
}

impl Folder {
    pub fn new(path: PathBuf, limit_bytes: u64) -> Self {
        Self { path, limit_bytes, taken: Mutex::default() }
    }

    /// The largest file that it takes. Two versions of one must fit.
    pub fn largest(&self) -> u64 {
        self.limit_bytes / 2
    }

    fn place(&self, name: Name) -> PathBuf {
        self.path.join(match name {
            Name::Base(proof) => proof.to_string(),
            Name::Delta(id, None) => format!("{id}.whole"),
            Name::Delta(id, Some(base)) => format!("{id}.from-{base}"),
        })
    }

    pub fn has(&self, name: Name) -> bool {
        self.place(name).exists()
    }

    pub fn size(&self, name: Name) -> u64 {
        self.place(name).metadata().map_or(0, |it| it.len())
    }

    /// This counts as a use.
    pub fn open(&self, name: Name) -> io::Result<File> {
        let file = File::open(self.place(name))?;
        let _ = file_time::set(&file, UNCHANGED, NOW);
        Ok(file)
    }

    pub fn remove(&self, name: Name) {
        let _ = fs::remove_file(self.place(name));
    }

    /// A new file, if the disk can spare `bytes` for it.
    pub fn begin(&self, bytes: u64) -> io::Result<Replacement> {
        private_folder(&self.path)?;
        let disk = rustix::fs::statvfs(&self.path)?;
        let [free, size] =
            [disk.f_bavail, disk.f_blocks].map(|it| it.saturating_mul(disk.f_frsize));
        // Some file systems say that they have no size.
        if size > 0 && free < bytes.saturating_add(SPARED_BYTES.min(size / 4)) {
            return Err(io::Error::other(format!("{} has too little room", self.path.display())));
        }
        Replacement::new(&self.path.join("new"))
    }

    pub fn add(&self, mut new: Replacement, name: Name) -> io::Result<()> {
        let size = new.file().metadata()?.len();
        let mut taken = lock(&self.taken);
        let more = taken.map(|(bytes, files)| (bytes + size, files + 1));
        fs::rename(new.temporary_path(), self.place(name))?;
        *taken = more.filter(|(bytes, files)| *bytes <= self.limit_bytes && *files <= KEPT_FILES);
        if taken.is_none() {
            *taken = Some(self.trim(name)?);
        }
        Ok(())
    }

    /// Once it is over a bound it makes a tenth free, so that it is not listed for each new file.
    fn trim(&self, newest: Name) -> io::Result<(u64, usize)> {
        let mut by_age = Vec::new();
        for entry in fs::read_dir(&self.path)?.flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            let used = file_time::modified(&metadata);
            by_age.push((used.tv_sec, used.tv_nsec, entry.path(), metadata.len()));
        }
        by_age.sort();
        let (mut bytes, mut files) = (by_age.iter().map(|it| it.3).sum::<u64>(), by_age.len());
        if bytes <= self.limit_bytes && files <= KEPT_FILES {
            return Ok((bytes, files));
        }
        let newest = self.place(newest);
        for (.., path, size) in by_age {
            let is_over = bytes > self.limit_bytes / 10 * 9 || files > KEPT_FILES / 10 * 9;
            if is_over && path != newest && fs::remove_file(path).is_ok() {
                (bytes, files) = (bytes - size, files - 1);
            }
        }
        Ok((bytes, files))
    }
}
