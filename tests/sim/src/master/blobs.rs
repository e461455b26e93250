//! The master's blobs, of which a crash keeps only what has had a checkpoint.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard};

use pinch_master::store::blobs::{Area, Blob, Blobs, Extent, Listed};

#[derive(Clone, Default)]
pub struct Content {
    pub bytes: Vec<u8>,
    checkpoint: Extent,
}

#[derive(Clone, Default)]
pub struct Stored {
    pub returns: BTreeMap<String, Content>,
    pub is_full: bool,
    /// What has happened since the tally was last told.
    pub events: Vec<&'static str>,
}

#[derive(Clone, Default)]
pub struct Files(Arc<Mutex<Stored>>);

impl Files {
    pub fn lock(&self) -> MutexGuard<'_, Stored> {
        self.0.lock().expect("nothing panics while it holds the blobs")
    }

    /// What is there after a crash, or in a backup.
    pub fn durable_copy(&self) -> Self {
        let mut copy = self.lock().clone();
        copy.returns.values_mut().for_each(|it| it.bytes.truncate(it.checkpoint.length as usize));
        Self(Arc::new(copy.into()))
    }
}

struct Opened {
    files: Files,
    name: String,
    durable: bool,
}

impl Blobs for Files {
    fn resume(&self, _: Area, name: &str, durable: bool) -> io::Result<(Arc<dyn Blob>, Extent)> {
        let mut all = self.lock();
        let extent = all.returns.entry(name.into()).or_default().checkpoint;
        all.events.extend((extent.length > 0).then_some("resumed streams"));
        Ok((Arc::new(Opened { files: self.clone(), name: name.into(), durable }), extent))
    }

    fn open(&self, _: Area, name: &str) -> io::Result<(Arc<dyn Blob>, Extent)> {
        let extent = self.lock().returns.get(name).ok_or(ErrorKind::NotFound)?.checkpoint;
        Ok((Arc::new(Opened { files: self.clone(), name: name.into(), durable: false }), extent))
    }

    fn remove(&self, _: Area, name: &str) {
        let mut all = self.lock();
        all.returns.remove(name);
        all.events.push("damaged streams");
    }

    /// No run lasts until a blob is old enough to be swept.
    fn list(&self, _: Area) -> Vec<Listed> {
        Vec::new()
    }
}

impl Opened {
    fn with<T>(&self, use_it: impl FnOnce(&mut Content) -> T) -> io::Result<T> {
        let mut all = self.files.lock();
        if all.is_full && self.durable {
            return Err(ErrorKind::StorageFull.into());
        }
        Ok(use_it(all.returns.get_mut(&self.name).ok_or(ErrorKind::NotFound)?))
    }
}

impl Blob for Opened {
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        self.with(|content| {
            io::Read::read(&mut content.bytes.get(offset as usize..).unwrap_or_default(), into)
        })?
    }

    fn append(&self, before: Extent, bytes: &[u8]) -> io::Result<Extent> {
        self.with(|content| {
            content.bytes.truncate(before.length as usize);
            content.bytes.extend_from_slice(bytes);
            before.followed_by(bytes)
        })
    }

    fn checkpoint(&self, extent: Extent) -> io::Result<()> {
        self.with(|content| content.checkpoint = extent)
    }
}
