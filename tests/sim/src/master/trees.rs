//! The live tree and the archive of frozen ones. A tree is only its version's number.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};

use pinch_archive::Care;
use pinch_master::fleet::Freezer;
use pinch_roots::Digest;

#[derive(Clone, Default)]
pub struct Contents {
    pub live: u64,
    /// With when each was last frozen.
    pub frozen: BTreeMap<Digest, i64>,
    /// It moves on whenever it is read.
    clock: i64,
}

/// All that is in it is durable.
pub struct Trees {
    contents: Mutex<Contents>,
    /// The archive is in the store, and what each master has of its own is only a cache.
    is_shared: bool,
}

impl Trees {
    pub fn new(is_shared: bool) -> Self {
        Self { contents: Mutex::default(), is_shared }
    }

    pub fn lock(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap()
    }
}

impl Freezer for Trees {
    fn is_unused(&self) -> bool {
        self.lock().frozen.is_empty()
    }

    fn freeze(&self, _: Care) -> Result<Digest, String> {
        let mut contents = self.lock();
        let tree = Digest::of(&contents.live.to_le_bytes());
        let now = contents.clock;
        contents.frozen.insert(tree, now);
        Ok(tree)
    }

    fn sweep(&self, keep: &BTreeSet<Digest>) -> Result<bool, String> {
        self.lock().frozen.retain(|tree, _| self.is_shared || keep.contains(tree));
        Ok(true)
    }

    fn is_shared(&self) -> bool {
        self.is_shared
    }

    fn shared_clock(&self) -> Result<Option<i64>, String> {
        let mut contents = self.lock();
        contents.clock += 1;
        Ok(Some(contents.clock))
    }

    fn sweep_shared(&self, keep: &BTreeSet<Digest>, since: i64) -> Result<(), String> {
        self.lock().frozen.retain(|tree, frozen| *frozen >= since || keep.contains(tree));
        Ok(())
    }
}
