//! A download that goes on where an earlier one stopped, and takes its name only when whole.

use std::fs::{File, TryLockError};
use std::io::{self, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use pinch_os::place::{Follow, Place};
use pinch_roots::{Digest, Hasher};
use rustix::fs::OFlags;

use crate::limits::STALLED_DOWNLOAD;
use crate::{Doing, Result};

/// The part of a file fetched so far, locked against other jobs.
pub struct Partial {
    pub(super) file: File,
    pub(super) place: Place,
}

/// Writes a download to its file and its hash, and stops it at the size expected.
struct Receiver<'a> {
    file: &'a File,
    hasher: Hasher,
    room: u64,
    overran: bool,
    disk_error: Option<String>,
}

impl Write for Receiver<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() as u64 > self.room {
            self.overran = true;
            return Err(io::Error::other("the file is longer than announced"));
        }
        let written = self
            .file
            .write(bytes)
            .inspect_err(|error| self.disk_error = Some(error.to_string()))?;
        self.hasher.update(&bytes[..written]);
        self.room -= written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Partial {
    /// Opens or begins the part at `path`, after waiting for any job that is working on it.
    pub fn open(path: &Path) -> io::Result<Self> {
        let place = Place::new(path, Follow::No)?;
        let mut progress = (0, Instant::now());
        loop {
            let file = place.open(OFlags::RDWR | OFlags::APPEND | OFlags::CREATE, 0o600)?;
            let opened = file.metadata()?;
            // Its name can be guessed, and its folder may be one that others can write to.
            let is_ours = opened.uid() == rustix::process::geteuid().as_raw();
            if !opened.is_file() || !is_ours || opened.nlink() > 1 {
                return Err(io::Error::other("another user's file is in the way"));
            }
            // A blocking wait would outlast the download: the part becomes the cached file, on
            // which the jobs that use it hold a shared lock.
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    if progress.0 != opened.len() {
                        progress = (opened.len(), Instant::now());
                    } else if progress.1.elapsed() > STALLED_DOWNLOAD {
                        return Err(io::Error::other("another job's download of it has stalled"));
                    }
                    std::thread::sleep(Duration::from_millis(50));
                    continue;
                }
                locked => locked?,
            }
            // The job that held the lock may have finished with this file.
            if path.symlink_metadata().is_ok_and(|named| named.ino() == opened.ino()) {
                return Ok(Self { file, place });
            }
        }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Has `fetch` write the rest, from the offset it is given, and says whether the result has the
    /// size and hash expected. If `fetch` fails, the part is kept for the next attempt.
    pub fn complete(
        &mut self,
        size: u64,
        sha256: Digest,
        fetch: &mut dyn FnMut(u64, &mut dyn Write) -> Result<()>,
    ) -> Result<bool> {
        loop {
            let mut hasher = Hasher::default();
            self.file.rewind()?;
            let offset =
                hasher.read_all(&mut self.file).doing("read", self.place.path.display())?;
            let room = size.saturating_sub(offset);
            let mut receiver =
                Receiver { file: &self.file, hasher, room, overran: false, disk_error: None };
            if room > 0
                && let Err(error) = fetch(offset, &mut receiver)
                && !receiver.overran
            {
                let Some(reason) = receiver.disk_error else { return Err(error) };
                // A part that has filled the disk must not keep it full.
                let _ = self.file.set_len(0);
                return Err(reason).doing("write", self.place.path.display());
            }
            if !receiver.overran && receiver.hasher.finish() == sha256 {
                return Ok(true);
            }
            // A power cut can leave a part with holes, so that earns one fresh start.
            self.file.set_len(0)?;
            if offset == 0 {
                return Ok(false);
            }
        }
    }

    /// Gives the finished file its name, durably.
    pub fn commit(self, destination: &Path) -> io::Result<()> {
        self.file.sync_all()?;
        let destination = Place::new(destination, Follow::No)?;
        self.place.rename(&destination)?;
        destination.sync()
    }

    pub fn discard(self) {
        let _ = self.place.unlink();
    }
}
