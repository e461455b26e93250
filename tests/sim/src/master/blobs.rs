//! The masters' blobs, of which the next writer finds only what has had a checkpoint.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use pinch_master::store::blobs::{Area, Blob, Blobs, Extent, Listed};

#[derive(Clone, Default)]
pub struct Content {
    pub bytes: Vec<u8>,
    checkpoint: Extent,
    /// The number of the last to resume it. Any earlier one is refused.
    writer: u64,
}

#[derive(Clone, Default)]
pub struct Stored {
    pub returns: BTreeMap<String, Content>,
    pub is_full: bool,
    writers: u64,
    /// What has happened since the tally was last told.
    pub events: Vec<&'static str>,
}

#[derive(Clone, Default)]
pub struct Files {
    stored: Arc<Mutex<Stored>>,
    is_cut: Arc<AtomicBool>,
}

impl Files {
    pub fn lock(&self) -> MutexGuard<'_, Stored> {
        self.stored.lock().expect("nothing panics while it holds the blobs")
    }

    /// The same blobs, by a way that can be cut alone.
    pub fn for_process(&self) -> Self {
        Self { stored: self.stored.clone(), is_cut: Arc::default() }
    }

    pub fn set_cut(&self, is_cut: bool) {
        self.is_cut.store(is_cut, Ordering::Relaxed);
    }

    fn reach(&self) -> io::Result<MutexGuard<'_, Stored>> {
        let is_cut = self.is_cut.load(Ordering::Relaxed);
        if is_cut { Err(ErrorKind::NotConnected.into()) } else { Ok(self.lock()) }
    }

    /// What is in a backup.
    pub fn durable_copy(&self) -> Self {
        let mut copy = self.lock().clone();
        copy.returns.values_mut().for_each(|it| it.bytes.truncate(it.checkpoint.length as usize));
        Self { stored: Arc::new(copy.into()), is_cut: Arc::default() }
    }
}

struct Opened {
    files: Files,
    name: String,
    durable: bool,
    /// `None` for a reader.
    writer: Option<u64>,
}

impl Blobs for Files {
    fn resume(&self, _: Area, name: &str, durable: bool) -> io::Result<(Arc<dyn Blob>, Extent)> {
        let mut all = self.reach()?;
        all.writers += 1;
        let (writer, content) = (all.writers, all.returns.entry(name.into()).or_default());
        let extent = content.checkpoint;
        content.writer = writer;
        all.events.extend((extent.length > 0).then_some("resumed streams"));
        Ok((
            Arc::new(Opened {
                files: self.clone(),
                name: name.into(),
                durable,
                writer: Some(writer),
            }),
            extent,
        ))
    }

    fn open(&self, _: Area, name: &str) -> io::Result<(Arc<dyn Blob>, Extent)> {
        let extent = self.reach()?.returns.get(name).ok_or(ErrorKind::NotFound)?.checkpoint;
        Ok((
            Arc::new(Opened {
                files: self.clone(),
                name: name.into(),
                durable: false,
                writer: None,
            }),
            extent,
        ))
    }

    fn remove(&self, _: Area, name: &str) {
        let Ok(mut all) = self.reach() else { return };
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
        let mut all = self.files.reach()?;
        if all.is_full && self.durable {
            return Err(ErrorKind::StorageFull.into());
        }
        let content = all.returns.get_mut(&self.name).ok_or(ErrorKind::NotFound)?;
        if self.writer.is_some_and(|writer| writer != content.writer) {
            return Err(io::Error::other("another master has taken it over"));
        }
        Ok(use_it(content))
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
