//! The live tree and the archive of frozen ones. A tree is only its version's number.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard};

use pinch_archive::Care;
use pinch_master::fleet::Freezer;
use pinch_roots::Digest;

#[derive(Clone, Default)]
pub struct Contents {
    pub live: u64,
    pub frozen: BTreeSet<Digest>,
}

/// All that is in it is durable.
#[derive(Default)]
pub struct Trees(Mutex<Contents>);

impl Trees {
    pub fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap()
    }
}

impl Freezer for Trees {
    fn is_unused(&self) -> bool {
        self.lock().frozen.is_empty()
    }

    fn freeze(&self, _: Care) -> Result<Digest, String> {
        let mut contents = self.lock();
        let tree = Digest::of(&contents.live.to_le_bytes());
        contents.frozen.insert(tree);
        Ok(tree)
    }

    fn sweep(&self, keep: &BTreeSet<Digest>) -> Result<bool, String> {
        self.lock().frozen.retain(|tree| keep.contains(tree));
        Ok(true)
    }
}
