//! Remembers files' hashes for as long as the files have not changed.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pinch_os::{clock, file_time};

use crate::limits::HASHES;
use crate::{Digest, Hasher, Info};

/// What changes whenever a file does. The change time cannot be set back by a user.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Stamp {
    inode: u64,
    device: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            device: metadata.dev(),
            size: metadata.len(),
            modified: (file_time::modified(metadata).tv_sec, metadata.mtime_nsec()),
            changed: (file_time::changed(metadata).tv_sec, metadata.ctime_nsec()),
        }
    }

    /// File times move in ticks. Within the tick of its last write a file could change again and
    /// keep its stamp, so until then its hash is not worth remembering.
    fn is_settled(&self, now: Duration) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let tick = Duration::from_millis(if nanoseconds == 0 { 2000 } else { 20 });
        let changed = Duration::new(seconds.unsigned_abs(), nanoseconds as u32 % 1_000_000_000);
        now.abs_diff(changed) > tick
    }
}

/// Two generations stand in for least-recently-used order.
#[derive(Default)]
struct Generations {
    recent: BTreeMap<Stamp, Digest>,
    older: BTreeMap<Stamp, Digest>,
}

impl Generations {
    fn get(&mut self, stamp: Stamp) -> Option<Digest> {
        self.recent.get(&stamp).copied().or_else(|| {
            let digest = *self.older.get(&stamp)?;
            self.insert(stamp, digest);
            Some(digest)
        })
    }

    fn insert(&mut self, stamp: Stamp, digest: Digest) {
        if self.recent.len() == HASHES {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(stamp, digest);
    }
}

#[derive(Default)]
pub(crate) struct Hashes(Mutex<Generations>);

impl Hashes {
    /// Describes the regular file at `path`, whose `metadata` the caller has just read.
    pub(crate) fn info(&self, path: &Path, metadata: &Metadata) -> io::Result<Info> {
        let generations = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (stamp, mode) = (Stamp::of(metadata), metadata.mode() & 0o7777);
        if let Some(sha256) = generations().get(stamp) {
            return Ok(Info { size: stamp.size, mode, sha256 });
        }
        let settled = stamp.is_settled(clock::unix_time());
        let (mut file, mut hasher) = (File::open(path)?, Hasher::default());
        let size = hasher.read_all(&mut file)?;
        let sha256 = hasher.finish();
        if settled && size == stamp.size && Stamp::of(&file.metadata()?) == stamp {
            generations().insert(stamp, sha256);
        }
        Ok(Info { size, mode, sha256 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(inode: usize) -> Stamp {
        Stamp { inode: inode as u64, device: 0, size: 0, modified: (0, 0), changed: (100, 5) }
    }

    #[test]
    fn a_full_cache_forgets_what_is_not_used() {
        let mut cache = Generations::default();
        for inode in 0..=2 * HASHES {
            cache.insert(stamp(inode), Digest::default());
            assert!(cache.get(stamp(0)).is_some());
        }
        assert!(cache.get(stamp(1)).is_none());
        assert!(cache.recent.len() + cache.older.len() <= 2 * HASHES);
    }

    #[test]
    fn a_file_written_this_instant_is_not_remembered() {
        let at = Duration::from_millis;
        assert!(!stamp(1).is_settled(at(100_004)));
        assert!(stamp(1).is_settled(at(100_100)));
    }
}
