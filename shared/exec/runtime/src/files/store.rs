//! The device's cache of files, each named by its hash.
//!
//! Jobs share it without a lock of its own: a file appears by rename, and one that a job is using
//! has a shared lock that keeps it from being evicted. Reading writes nothing; a job marks what it
//! used only when it evicts. Flash goes bad, so each job checks a file's hash before it uses it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinch_config::Config;
use pinch_os::durable::{Replacement, private_folder};
use pinch_os::file_time::{self, NOW, UNCHANGED, accessed, modified};
use pinch_roots::{Digest, Info};
use rustix::fs::{MemfdFlags, memfd_create};

use super::{Partial, Transfer};
use crate::limits::{HELD_FILES, MEMORY_FILES_BYTES, SMALL_FILE_BYTES};
use crate::{Doing, Error, Result};

/// What a file takes on disk is its size rounded up to this.
const BLOCK_BYTES: u64 = 4096;

pub(super) struct Store {
    pub(super) folder: PathBuf,
    objects: PathBuf,
    limit_bytes: u64,
    /// Small files that the disk refused.
    memory: BTreeMap<Digest, Vec<u8>>,
    held: VecDeque<File>,
    pub(super) used: BTreeSet<Digest>,
    /// Large files that this job has found sound, and so need not read again, by their inodes.
    sound: BTreeMap<Digest, u64>,
    /// Whether files in use kept the cache over its size, so that the job's end must trim it.
    overfull: bool,
    keeping: bool,
}

impl Store {
    pub(super) fn new(config: &Config) -> Self {
        let folder = config.cachedir().join("files");
        Self {
            objects: folder.join("sha256"),
            folder,
            limit_bytes: config.file_cache_size(),
            memory: BTreeMap::new(),
            held: VecDeque::new(),
            used: BTreeSet::new(),
            sound: BTreeMap::new(),
            overfull: false,
            keeping: false,
        }
    }

    pub(super) fn manifest_path(&self) -> PathBuf {
        self.folder.join("manifest")
    }

    pub(super) fn limit_bytes(&self) -> u64 {
        self.limit_bytes
    }

    pub(super) fn path(&self, digest: Digest) -> PathBuf {
        self.objects.join(digest.to_string())
    }

    pub(super) fn part_path(&self, digest: Digest) -> PathBuf {
        self.path(digest).with_extension("part")
    }

    pub(super) fn prepare(&self) -> io::Result<()> {
        private_folder(&self.folder)?;
        private_folder(&self.objects)
    }

    pub(super) fn has(&self, digest: Digest) -> bool {
        self.memory.contains_key(&digest) || self.path(digest).exists()
    }

    /// A small file's contents, if they are here and sound.
    pub(super) fn read_small(&mut self, digest: Digest) -> Option<Vec<u8>> {
        if let Some(bytes) = self.memory.get(&digest) {
            return Some(bytes.clone());
        }
        let bytes = checked_contents(&File::open(self.path(digest)).ok()?, digest)?;
        self.used.insert(digest);
        Some(bytes)
    }

    /// Adds small files, in memory if need be.
    pub(super) fn add_small(&mut self, files: Vec<(Digest, Vec<u8>)>) {
        self.trim(files.iter().map(|(_, bytes)| on_disk(bytes.len() as u64)).sum());
        let mut in_memory: usize = self.memory.values().map(Vec::len).sum();
        for (digest, bytes) in files {
            let Err(error) = self.write_small(digest, &bytes) else { continue };
            if self.memory.is_empty() {
                log::warn!(
                    "cannot write to {}, so files stay in memory: {error}",
                    self.folder.display()
                );
            }
            in_memory += bytes.len();
            if in_memory > MEMORY_FILES_BYTES {
                self.memory.clear();
                in_memory = bytes.len();
            }
            self.memory.insert(digest, bytes);
        }
    }

    fn write_small(&self, digest: Digest, bytes: &[u8]) -> io::Result<()> {
        self.prepare()?;
        let path = self.path(digest);
        let mut new = Replacement::new(&path)?;
        new.file().write_all(bytes)?;
        // A sync for each of hundreds of files would take seconds on an SD card.
        fs::rename(new.temporary_path(), path)
    }

    /// A path for a small file: in the cache if it is there, else to a copy in memory.
    pub(super) fn path_of(&mut self, digest: Digest, bytes: &[u8]) -> Result<PathBuf> {
        if let Some(path) = self.hold(digest) {
            return Ok(path);
        }
        let mut file =
            File::from(memfd_create("pinch", MemfdFlags::CLOEXEC).map_err(Error::failed)?);
        file.write_all(bytes)?;
        let path = pinch_os::place::path_to(&file);
        self.retain(file);
        Ok(path)
    }

    /// The path of a cached file, which stays until this job has asked for many others. A damaged
    /// one is removed.
    pub(super) fn hold(&mut self, digest: Digest) -> Option<PathBuf> {
        let path = self.path(digest);
        let file = File::open(&path).ok()?;
        file.lock_shared().ok()?;
        let metadata = file.metadata().ok().filter(|metadata| metadata.nlink() > 0)?;
        let (inode, is_small) = (metadata.ino(), metadata.len() <= SMALL_FILE_BYTES);
        if is_small {
            checked_contents(&file, digest)?;
        } else if self.sound.get(&digest) != Some(&inode) {
            if !Digest::of_reader(&mut &file).is_ok_and(|actual| actual == digest) {
                pinch_os::notice::raise(format!("{} is damaged, and is dropped", path.display()));
                // Another job may have put a sound one in its place meanwhile.
                if fs::metadata(&path).is_ok_and(|named| named.ino() == inode) {
                    let _ = fs::remove_file(path);
                }
                return None;
            }
            self.sound.insert(digest, inode);
        }
        self.used.insert(digest);
        self.retain(file);
        Some(path)
    }

    /// Ends this job's hold on a file.
    pub(super) fn let_go(&mut self, digest: Digest) {
        let inode = self.sound.remove(&digest);
        self.held.retain(|file| file.metadata().is_ok_and(|it| Some(it.ino()) != inode));
    }

    fn retain(&mut self, file: File) {
        self.held.truncate(HELD_FILES - 1);
        self.held.push_front(file);
    }

    /// A large file's path, after what is missing of it has come. `None` if what came was another file.
    pub(super) fn fetch_large(
        &mut self,
        info: Info,
        transfer: &Transfer<'_>,
    ) -> Result<Option<PathBuf>> {
        let path = self.path(info.sha256);
        let opened = self.prepare().and_then(|()| Partial::open(&self.part_path(info.sha256)));
        let mut part = opened.doing("write to", self.objects.display())?;
        // Another job may have been fetching it.
        if let Some(path) = self.hold(info.sha256) {
            part.discard();
            return Ok(Some(path));
        }
        let begun = part.file().metadata()?;
        // This opens the bases, so that the trim below can evict them without spoiling the delta.
        transfer.has_base();
        self.trim(info.size.saturating_sub(begun.len()));
        if !transfer.complete(&mut part)? {
            part.discard();
            return Ok(None);
        }
        part.commit(&path).doing("write", path.display())?;
        self.sound.insert(info.sha256, begun.ino());
        Ok(self.hold(info.sha256))
    }

    /// Adds whatever `fill` writes to the path it is given.
    pub(super) fn adopt(
        &mut self,
        fill: &mut dyn FnMut(&Path) -> Result<()>,
    ) -> Result<(Digest, PathBuf)> {
        let begun = self.prepare().and_then(|()| Replacement::new(&self.objects.join("new")));
        let mut new = begun.doing("write to", self.objects.display())?;
        new.file().lock_shared()?;
        fill(new.temporary_path())?;
        let digest = Digest::of_reader(new.file())?;
        let path = self.path(digest);
        let stored = new.file().sync_all().and_then(|()| fs::rename(new.temporary_path(), &path));
        stored.doing("write", path.display())?;
        self.sound.insert(digest, new.file().metadata()?.ino());
        self.retain(new.file().try_clone()?);
        self.trim(0);
        Ok((digest, path))
    }

    pub(super) fn keep(&mut self) {
        self.keeping = true;
    }

    /// Evicts the files least recently used until `incoming_bytes` more would fit.
    fn trim(&mut self, incoming_bytes: u64) {
        self.review_reserved(false);
        let mut by_age = BTreeMap::new();
        for entry in fs::read_dir(&self.objects).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            let name = entry.file_name();
            let digest = name.to_str().and_then(Digest::from_hex);
            if metadata.nlink() > 1 && digest.is_some_and(|digest| self.is_reserved(digest)) {
                continue;
            }
            let used_now = digest.is_some_and(|digest| self.used.contains(&digest));
            let last_used = accessed(&metadata).max(modified(&metadata)).tv_sec;
            by_age.insert((used_now, last_used, name), on_disk(metadata.len()));
        }
        let mut total = by_age.values().sum::<u64>().saturating_add(incoming_bytes);
        if total <= self.limit_bytes {
            return;
        }
        for ((used_now, _, name), size) in by_age {
            if total <= self.limit_bytes && !used_now {
                continue;
            }
            let path = self.objects.join(name);
            let Ok(file) = File::open(&path) else { continue };
            if total > self.limit_bytes && file.try_lock().is_ok() && fs::remove_file(path).is_ok()
            {
                total -= size;
            } else if used_now {
                let _ = file_time::set(&file, UNCHANGED, NOW);
            }
        }
        self.overfull = total > self.limit_bytes;
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.overfull && !self.keeping {
            self.held.clear();
            self.trim(0);
        }
    }
}

fn on_disk(size: u64) -> u64 {
    size.max(1).next_multiple_of(BLOCK_BYTES)
}

fn checked_contents(file: &File, digest: Digest) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(BLOCK_BYTES as usize);
    file.take(SMALL_FILE_BYTES + 1).read_to_end(&mut bytes).ok()?;
    (Digest::of(&bytes) == digest).then_some(bytes)
}
