//! Contents, stored once under their hash.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use pinch_os::durable::{private_folder, sync_folder};
use pinch_roots::{Digest, Entries, Entry, Info};
use pinch_value::Value;
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, unpack};

use crate::limits::{SINGLY_SYNCED_FILES, SPARED_BYTES};
use crate::{Origin, lock, remove_folder};

pub(crate) const TREES: &str = "trees";
pub(crate) const OBJECTS: &str = "objects";
pub(crate) const FOLDERS: &str = "folders";
const INCOMING: &str = "incoming";

pub(crate) struct Objects {
    pub top: PathBuf,
    pub origin: OnceLock<Box<dyn Origin>>,
    /// Each lasts as long as a tree that has read it.
    listings: Mutex<BTreeMap<Digest, Weak<Entries>>>,
}

impl Objects {
    pub fn new(top: PathBuf) -> Self {
        Self { top, origin: OnceLock::new(), listings: Mutex::default() }
    }

    pub fn place(&self, folder: &str, name: Digest) -> PathBuf {
        self.top.join(folder).join(name.to_string())
    }

    /// Waits until nobody else, in any process, holds this folder. Dropping the file lets go.
    pub fn hold(&self, folder: &str) -> io::Result<File> {
        private_folder(&self.top)?;
        private_folder(&self.top.join(folder))?;
        let held = File::open(self.top.join(folder))?;
        held.lock().map(|()| held)
    }

    /// Gives up a stored file whose hash has turned out to be `found`, if that is not its name. The
    /// next tree that has the same contents stores them again, and so mends every other.
    pub fn check(
        &self,
        folder: &str,
        name: Digest,
        found: io::Result<Digest>,
    ) -> Result<(), String> {
        let path = self.place(folder, name);
        let why = match found {
            Ok(found) if found == name => return Ok(()),
            Ok(_) => {
                let _ = fs::remove_file(&path);
                "it is damaged".to_owned()
            }
            Err(error) => error.to_string(),
        };
        Err(format!(
            "cannot read {}: {why}; restore it from a backup, or make a release of the same files",
            path.display()
        ))
    }

    /// As [`Self::check`], but what is wrong is fetched again if it can be.
    pub fn check_or_mend(&self, name: Digest, found: io::Result<Digest>) -> Result<(), String> {
        match self.check(OBJECTS, name, found) {
            Err(_) if self.origin.get().is_some() => {
                self.fetch_again(name).map_err(|it| it.to_string())
            }
            checked => checked,
        }
    }

    pub fn read(&self, folder: &str, name: Digest) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        let found = fs::read(self.place(folder, name)).map(|read| {
            bytes = read;
            Digest::of(&bytes)
        });
        match self.check(folder, name, found) {
            Err(_) if self.origin.get().is_some() => {
                self.fetch_bytes(folder, name).map_err(|error| error.to_string())
            }
            checked => checked.map(|()| bytes),
        }
    }

    pub fn listing(&self, name: Digest) -> Result<Arc<Entries>, String> {
        let mut listings = lock(&self.listings);
        if let Some(known) = listings.get(&name).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let packed = self.read(OBJECTS, name)?;
        let listed = unpack(&packed, WHOLE_BYTES).ok().and_then(Value::into_map);
        let entry =
            |(path, entry): (Value, Value)| Some((path.to_string(), Entry::from_value(&entry)?));
        let entries =
            listed.and_then(|listed| listed.into_iter().map(entry).collect::<Option<_>>());
        let entries = Arc::new(entries.ok_or(format!("{name} is not a list of files"))?);
        listings.retain(|_, entries| entries.strong_count() > 0);
        listings.insert(name, Arc::downgrade(&entries));
        Ok(entries)
    }
}

/// Objects that are being added. None has its name before it is whole on disk.
pub(crate) struct Batch<'a> {
    pub objects: &'a Objects,
    added: BTreeSet<Digest>,
    _turn: File,
}

impl<'a> Batch<'a> {
    pub fn begin(objects: &'a Objects) -> io::Result<Self> {
        let turn = objects.hold(OBJECTS)?;
        remove_folder(&objects.top.join(INCOMING))?;
        private_folder(&objects.top.join(TREES))?;
        fs::create_dir(objects.top.join(INCOMING))?;
        Ok(Self { objects, added: BTreeSet::new(), _turn: turn })
    }

    pub fn has(&self, name: Digest, size: u64) -> bool {
        self.added.contains(&name)
            || fs::metadata(self.objects.place(OBJECTS, name)).is_ok_and(|it| it.len() == size)
    }

    /// False if the file is no longer what `info` says.
    pub fn add_file(&mut self, file: &Path, info: Info) -> io::Result<bool> {
        match File::open(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            opened => self.add(&mut opened?, info.sha256, info.size),
        }
    }

    /// False if what is read has another hash than `name`.
    pub fn add(
        &mut self,
        from: &mut (impl Read + ?Sized),
        name: Digest,
        bytes: u64,
    ) -> io::Result<bool> {
        let disk = rustix::fs::statvfs(&self.objects.top)?;
        let [free, size] =
            [disk.f_bavail, disk.f_blocks].map(|it| it.saturating_mul(disk.f_frsize));
        // Some file systems say that they have no size.
        if size > 0 && free < bytes.saturating_add(SPARED_BYTES.min(size / 4)) {
            return Err(io::Error::other(
                "it would fill the master's disk; delete releases, or give it more room",
            ));
        }
        let copy = self.objects.place(INCOMING, name);
        io::copy(from, &mut File::create(&copy)?)?;
        let is_same = Digest::of_reader(&mut File::open(&copy)?)? == name;
        self.added.extend(is_same.then_some(name));
        Ok(is_same)
    }

    pub fn add_listing(&mut self, entries: &Entries) -> io::Result<Digest> {
        let listed = entries.iter().map(|(path, entry)| (path, entry.to_value()));
        let packed = pack(&Value::Map(listed.collect()))?;
        let name = Digest::of(&packed);
        if !self.has(name, packed.len() as u64) {
            fs::write(self.objects.place(INCOMING, name), packed)?;
            self.added.insert(name);
        }
        Ok(name)
    }

    /// Makes the objects durable, and then the index that names them.
    pub fn commit(&self, index: &[u8]) -> io::Result<Digest> {
        let Self { objects, added, .. } = self;
        let incoming = |name: &Digest| objects.place(INCOMING, *name);
        if added.len() > SINGLY_SYNCED_FILES {
            rustix::fs::syncfs(File::open(&objects.top)?)?;
        } else {
            added.iter().try_for_each(|name| File::open(incoming(name))?.sync_all())?;
        }
        added
            .iter()
            .try_for_each(|name| fs::rename(incoming(name), objects.place(OBJECTS, *name)))?;
        let (name, place) = (Digest::of(index), objects.place(TREES, Digest::of(index)));
        if !added.is_empty() || !fs::read(&place).is_ok_and(|stored| stored == index) {
            sync_folder(&objects.top.join(OBJECTS))?;
            pinch_os::durable::write(&place, index, 0o600)?;
        }
        Ok(name)
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        let _ = remove_folder(&self.objects.top.join(INCOMING));
    }
}
