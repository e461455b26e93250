//! Blobs as files on the master's own disk.
//!
//! They stop short of filling it, so that the database beside them can always commit. The return
//! of a job that only reads does not wait for room: it goes on in memory.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pinch_os::durable::{private_folder, sync_folder};
use rustix::fs::{FallocateFlags, MemfdFlags, Mode, OFlags, StatVfs};

use super::file::BlobFile;
use super::{Area, Blob, Blobs, Extent, Listed, Room};
use crate::limits::{BALLAST_BYTES, RESERVE_BYTES, SPILLED_RETURN_BYTES};

/// In `state_dir`.
pub const RETURNS_NAME: &str = "returns";

/// Returns that are in memory, by name, which is by age.
#[derive(Default)]
struct Spilled(Mutex<BTreeMap<String, Arc<BlobFile>>>);

pub struct Folders {
    state: PathBuf,
    transfers: PathBuf,
    spilled: Arc<Spilled>,
    /// A file with no name, so it is in no backup and goes with the process.
    ballast: Mutex<Option<OwnedFd>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn room_of(disk: &StatVfs) -> Room {
    let size = disk.f_blocks.saturating_mul(disk.f_frsize);
    Room { free: disk.f_bavail.saturating_mul(disk.f_frsize), reserve: RESERVE_BYTES.min(size / 8) }
}

impl Folders {
    pub fn new(state_dir: &Path, cachedir: &Path) -> Self {
        Self {
            state: state_dir.into(),
            transfers: cachedir.join("pushing"),
            spilled: Arc::default(),
            ballast: Mutex::default(),
        }
    }

    fn folder(&self, area: Area) -> PathBuf {
        match area {
            Area::Returns => self.state.join(RETURNS_NAME),
            Area::Transfers => self.transfers.clone(),
            Area::Kept => self.state.join("kept"),
        }
    }

    fn in_memory(&self, area: Area, name: &str) -> Option<Arc<BlobFile>> {
        locked(&self.spilled.0).get(name).filter(|_| area == Area::Returns).cloned()
    }
}

fn open_to_write(folder: &Path, name: &str, durable: bool) -> io::Result<BlobFile> {
    private_folder(folder)?;
    let mut options = File::options();
    let file = options.read(true).write(true).create(true).mode(0o600).open(folder.join(name))?;
    let blob = BlobFile { file, durable };
    if durable {
        // A master that was killed may have written a head and not synced it.
        if blob.extent().is_some() {
            blob.file.sync_data()?;
        }
        sync_folder(folder)?;
    }
    Ok(blob)
}

impl Blobs for Folders {
    fn resume(&self, area: Area, name: &str, durable: bool) -> io::Result<(Arc<dyn Blob>, Extent)> {
        let (folder, may_spill) = (self.folder(area), area == Area::Returns && !durable);
        let (blob, is_spilled) = match self.in_memory(area, name) {
            Some(blob) => (blob, true),
            None => match open_to_write(&folder, name, durable) {
                Err(_) if may_spill => (self.spilled.add(name)?, true),
                blob => (Arc::new(blob?), false),
            },
        };
        let extent = blob.extent().unwrap_or_default();
        let spill = may_spill.then(|| (self.spilled.clone(), folder.join(name)));
        Ok((Arc::new(Growing { blob: Mutex::new((blob, is_spilled)), spill }), extent))
    }

    fn open(&self, area: Area, name: &str) -> io::Result<(Arc<dyn Blob>, Extent)> {
        let on_disk = || File::open(self.folder(area).join(name));
        let blob = match self.in_memory(area, name) {
            Some(blob) => blob,
            None => Arc::new(BlobFile { file: on_disk()?, durable: false }),
        };
        let extent = blob.extent().unwrap_or_default();
        Ok((blob, extent))
    }

    fn remove(&self, area: Area, name: &str) {
        locked(&self.spilled.0).remove(name);
        let _ = fs::remove_file(self.folder(area).join(name));
    }

    fn list(&self, area: Area) -> Vec<Listed> {
        let describe = |name: String, file: fs::Metadata| {
            let age = file.modified().ok()?.elapsed().unwrap_or_default();
            Some(Listed { name, bytes: file.len(), age })
        };
        let files = fs::read_dir(self.folder(area)).into_iter().flatten().flatten();
        let mut listed: Vec<_> = files
            .filter_map(|it| describe(it.file_name().into_string().ok()?, it.metadata().ok()?))
            .collect();
        let spilled = locked(&self.spilled.0);
        let spilled = spilled.iter().filter(|_| area == Area::Returns);
        listed.extend(
            spilled.filter_map(|(name, it)| describe(name.clone(), it.file.metadata().ok()?)),
        );
        listed
    }

    fn room(&self) -> Option<Room> {
        rustix::fs::statvfs(&self.state).ok().as_ref().map(room_of)
    }

    fn hold_ballast(&self, holds: bool) {
        let mut ballast = locked(&self.ballast);
        let reserve = || {
            let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
            let file = rustix::fs::open(&self.state, flags, Mode::RUSR | Mode::WUSR).ok()?;
            let size = BALLAST_BYTES.min(self.room()?.reserve / 2);
            rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, size).ok().map(|()| file)
        };
        *ballast = if holds { ballast.take().or_else(reserve) } else { None };
    }
}

impl Spilled {
    fn add(&self, name: &str) -> io::Result<Arc<BlobFile>> {
        let file = rustix::fs::memfd_create("pinch-return", MemfdFlags::CLOEXEC)?.into();
        let blob = Arc::new(BlobFile { file, durable: false });
        locked(&self.0).insert(name.into(), blob.clone());
        Ok(blob)
    }

    /// Forgets the oldest that nobody is using, as far as is needed for `more` bytes.
    fn make_room(&self, more: u64) -> io::Result<()> {
        // Each counts as a 64th at least, which bounds their open files too.
        let size = |blob: &BlobFile| {
            blob.file.metadata().map_or(0, |file| file.len()).max(SPILLED_RETURN_BYTES / 64)
        };
        let mut spilled = locked(&self.0);
        let mut total = more + spilled.values().map(|blob| size(blob)).sum::<u64>();
        spilled.retain(|_, blob| {
            let goes = total > SPILLED_RETURN_BYTES && Arc::strong_count(blob) == 1;
            total -= if goes { size(blob).min(total) } else { 0 };
            !goes
        });
        if total > SPILLED_RETURN_BYTES { Err(ErrorKind::FileTooLarge.into()) } else { Ok(()) }
    }
}

/// A blob that is being written.
struct Growing {
    /// With whether it is in memory.
    blob: Mutex<(Arc<BlobFile>, bool)>,
    /// Set if it may move to memory: where it is then kept, and the file that it leaves.
    spill: Option<(Arc<Spilled>, PathBuf)>,
}

impl Growing {
    fn current(&self) -> Arc<BlobFile> {
        locked(&self.blob).0.clone()
    }

    fn append_on_disk(blob: &BlobFile, before: Extent, bytes: &[u8]) -> io::Result<Extent> {
        let Room { free, reserve } = room_of(&rustix::fs::fstatvfs(&blob.file)?);
        if free >= reserve + bytes.len() as u64 || reserve == 0 {
            return blob.append(before, bytes);
        }
        // Blobs stop at the reserve, so far less than that has been taken by something else.
        let is_the_cause = before.length >= reserve && free >= reserve / 2;
        Err(if is_the_cause { ErrorKind::FileTooLarge } else { ErrorKind::StorageFull }.into())
    }

    fn move_to_memory(&self, spilled: &Spilled, path: &Path) -> io::Result<()> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut current = locked(&self.blob);
        spilled.make_room(current.0.file.metadata()?.len())?;
        let copy = spilled.add(&name)?;
        io::copy(&mut &current.0.file, &mut &copy.file)?;
        *current = (copy, true);
        fs::remove_file(path).or(Ok(()))
    }
}

impl Blob for Growing {
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        self.current().read_at(into, offset)
    }

    fn append(&self, before: Extent, bytes: &[u8]) -> io::Result<Extent> {
        let (blob, is_spilled) = locked(&self.blob).clone();
        let Some((spilled, path)) = &self.spill else {
            return Self::append_on_disk(&blob, before, bytes);
        };
        if !is_spilled {
            match Self::append_on_disk(&blob, before, bytes) {
                Err(_) => self.move_to_memory(spilled, path)?,
                written => return written,
            }
        }
        spilled.make_room(bytes.len() as u64)?;
        self.current().append(before, bytes)
    }

    fn checkpoint(&self, extent: Extent) -> io::Result<()> {
        self.current().checkpoint(extent)
    }

    fn uncache(&self, durable: Extent) {
        self.current().uncache(durable);
    }
}
