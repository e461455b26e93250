//! The few file operations that the outbox needs, and the real ones.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use pinch_os::durable::{private_folder, sync_folder};
use rustix::fs::{FallocateFlags, MemfdFlags};
use rustix::io::Errno;

/// An open file. Nothing written to it survives a power cut for certain until it is synced.
pub trait Blob {
    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()>;
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
    /// Makes sure that writes below `size` will find room.
    fn reserve(&self, size: u64) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Takes the file's lock, which lasts while any process has this opening of it. False if
    /// another opening has it.
    fn try_hold(&self) -> bool;
}

/// One folder. No change to its names survives a power cut for certain until it is synced.
pub trait Disk {
    type File: Blob;

    /// An empty file under this name.
    fn create(&self, name: &str) -> io::Result<Self::File>;
    fn open(&self, name: &str) -> io::Result<Self::File>;
    /// An empty file that needs no disk and lasts while it is open.
    fn in_memory(&self) -> io::Result<Self::File>;
    fn names(&self) -> io::Result<Vec<String>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

impl Blob for File {
    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(into, offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn reserve(&self, size: u64) -> io::Result<()> {
        match rustix::fs::fallocate(self, FallocateFlags::empty(), 0, size) {
            // Flash file systems that compress cannot promise room. Check that there is some.
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => {
                let volume = rustix::fs::fstatvfs(self)?;
                let fits = volume.f_bfree.saturating_mul(volume.f_frsize) >= size;
                if fits { Ok(()) } else { Err(Errno::NOSPC.into()) }
            }
            reserved => Ok(reserved?),
        }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn try_hold(&self) -> bool {
        !matches!(self.try_lock(), Err(fs::TryLockError::WouldBlock))
    }
}

/// A real folder, made when the first file is.
#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Disk for Folder {
    type File = File;

    fn create(&self, name: &str) -> io::Result<File> {
        private_folder(&self.0)?;
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(true).mode(0o600);
        options.open(self.0.join(name))
    }

    /// On a read-only disk the file is opened for reading, and writes to it fail.
    fn open(&self, name: &str) -> io::Result<File> {
        let path = self.0.join(name);
        File::options().read(true).write(true).open(&path).or_else(|_| File::open(path))
    }

    fn in_memory(&self) -> io::Result<File> {
        Ok(rustix::fs::memfd_create("pinch-spool", MemfdFlags::CLOEXEC)?.into())
    }

    fn names(&self) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(&self.0)?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.0.join(from), self.0.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        sync_folder(&self.0)
    }
}
