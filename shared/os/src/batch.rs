//! Puts many files in place for a few syncs, each wholly old or new after a power cut.
//!
//! A new file has no name until its contents are on the disk, so a crash leaves nothing behind. One
//! sync of the file system serves a whole batch.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self as at, AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;

use crate::changes::announce_names;
use crate::limits::{BATCH_BYTES, BATCH_FILES, SINGLY_SYNCED};
use crate::place::{Place, path_to};

/// A file that is being written, and where it is to go.
pub struct Nameless {
    pub file: File,
    folder: File,
    name: OsString,
    path: PathBuf,
}

fn readable(folder: &File) -> io::Result<File> {
    Ok(at::openat(folder, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?.into())
}

impl Nameless {
    /// `path` is in `folder`, and has no link in it. `None` where the file system has no such files,
    /// as FAT has not, or `/proc` is not there to name them by.
    pub fn new(folder: &File, path: &Path, mode: u32) -> Option<Self> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(at::openat(folder, ".", flags, Mode::from(mode)).ok()?);
        let (folder, name) = (readable(folder).ok()?, path.file_name()?.into());
        path_to(&file).exists().then(|| Self { file, folder, name, path: path.into() })
    }

    fn take_name(&self, temporary: &str) -> io::Result<()> {
        let (from, folder) = (path_to(&self.file), &self.folder);
        let link = |name| at::linkat(CWD, &from, folder, name, AtFlags::SYMLINK_FOLLOW);
        let remove = || at::unlinkat(folder, temporary, AtFlags::empty());
        match link(self.name.as_os_str()) {
            Err(Errno::EXIST) => {}
            linked => return Ok(linked?),
        }
        link(temporary.as_ref()).or_else(|_| remove().and_then(|()| link(temporary.as_ref())))?;
        Ok(at::renameat(folder, temporary, folder, &self.name).inspect_err(|_| _ = remove())?)
    }
}

/// What has been written and not synced: each of a few files, or one for each file system.
#[derive(Default)]
struct Unsynced {
    files: Vec<(u64, File)>,
    are_many: bool,
}

impl Unsynced {
    fn add(&mut self, file: &File) -> io::Result<()> {
        let device = file.metadata()?.dev();
        self.are_many |= self.files.len() == SINGLY_SYNCED;
        if !self.are_many || self.files.iter().all(|(known, _)| *known != device) {
            self.files.push((device, file.try_clone()?));
        }
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        let Self { files, are_many } = std::mem::take(self);
        for (index, (device, file)) in files.iter().enumerate() {
            let is_first = files[..index].iter().all(|(earlier, _)| earlier != device);
            match (are_many, is_first) {
                (true, true) => at::syncfs(file)?,
                (true, false) => {}
                // Some file systems cannot sync a folder, and need not.
                _ => at::fsync(file)
                    .or_else(|it| if it == Errno::INVAL { Ok(()) } else { Err(it) })?,
            }
        }
        Ok(())
    }
}

/// Files that wait for their names. Dropped before [`finish`](Self::finish), they are lost.
#[derive(Default)]
pub struct Batch {
    waiting: Vec<Nameless>,
    bytes: u64,
    unsynced: Unsynced,
    /// The paths that have kept their old files, each with the reason. For the caller to take.
    pub failed: Vec<(PathBuf, io::Error)>,
}

impl Batch {
    /// Takes a file that has its contents, owner and mode.
    pub fn add(&mut self, new: Nameless) -> io::Result<()> {
        self.unsynced.add(&new.file)?;
        self.bytes += new.file.metadata()?.len();
        self.waiting.push(new);
        if self.waiting.len() == BATCH_FILES || self.bytes >= BATCH_BYTES {
            self.place();
        }
        Ok(())
    }

    /// Has a name that the caller has just made, such as a folder's, synced with the batch.
    pub fn add_name(&mut self, place: &Place) -> io::Result<()> {
        match readable(place.folder()?) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            folder => self.unsynced.add(&folder?),
        }
    }

    /// Gives the waiting files their names, which the next sync makes durable.
    pub fn place(&mut self) {
        if self.waiting.is_empty() {
            return;
        }
        let (waiting, temporary) =
            (std::mem::take(&mut self.waiting), format!(".pinch-{}-batch", std::process::id()));
        let mut names: Vec<_> =
            waiting.iter().map(|it| it.path.with_file_name(&temporary)).collect();
        names.dedup();
        names.extend(waiting.iter().map(|it| it.path.clone()));
        let ready = announce_names(&names).and_then(|()| self.unsynced.sync());
        for new in waiting {
            let placed = match &ready {
                Ok(()) => new.take_name(&temporary).and_then(|()| self.unsynced.add(&new.folder)),
                Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
            };
            self.failed.extend(placed.err().map(|error| (new.path, error)));
        }
        self.bytes = 0;
    }

    /// When this has succeeded, all that is not among the failed is durable.
    pub fn finish(&mut self) -> io::Result<()> {
        self.place();
        self.unsynced.sync()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    #[test]
    fn files_appear_whole_and_one_that_cannot_does_not_stop_the_others() {
        let folder = tempfile::tempdir().unwrap();
        let (open, path) =
            (File::open(&folder).unwrap(), |n: usize| folder.path().join(n.to_string()));
        fs::write(path(0), "old").unwrap();
        fs::create_dir(path(1)).unwrap();
        let (mut batch, count) = (Batch::default(), BATCH_FILES + 2);
        for n in 0..count {
            let Some(mut new) = Nameless::new(&open, &path(n), 0o600) else {
                return println!("skipped: this file system has no O_TMPFILE");
            };
            write!(new.file, "new {n}").unwrap();
            batch.add(new).unwrap();
            assert_eq!(fs::read(path(0)).unwrap() == b"old", n + 1 < BATCH_FILES);
        }
        assert_eq!(fs::read_dir(&folder).unwrap().count(), BATCH_FILES);
        batch.finish().unwrap();
        assert_eq!(Vec::from_iter(batch.failed.into_iter().map(|it| it.0)), [path(1)]);
        assert!((2..count).all(|n| fs::read_to_string(path(n)).unwrap() == format!("new {n}")));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), count);
    }
}
