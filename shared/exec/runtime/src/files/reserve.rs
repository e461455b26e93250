//! Files that were fetched ahead, which the cache keeps until a run has used them.
//!
//! Such a file has a second name in the folder `reserved`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use pinch_os::durable::private_folder;
use pinch_os::{clock, file_time};
use pinch_roots::Digest;

use super::store::Store;
use crate::limits::RESERVE_TIME;
use crate::{Doing, Result, fail};

impl Store {
    fn reserved(&self) -> PathBuf {
        self.folder.join("reserved")
    }

    fn second_name(&self, digest: Digest) -> PathBuf {
        self.reserved().join(digest.to_string())
    }

    pub(super) fn is_reserved(&self, digest: Digest) -> bool {
        self.second_name(digest).exists() && self.path(digest).exists()
    }

    pub(super) fn release(&self, digest: Digest) {
        let _ = fs::remove_file(self.second_name(digest));
    }

    /// Releases what has waited too long, and with `is_used` what this job has read. Gives the size
    /// of the rest.
    pub(super) fn review_reserved(&self, is_used: bool) -> u64 {
        let (now, mut bytes) = (clock::unix_time().as_secs(), 0);
        for entry in fs::read_dir(self.reserved()).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            let digest = entry.file_name().to_str().and_then(Digest::from_hex);
            let age = now.saturating_sub(file_time::changed(&found).tv_sec as u64);
            // With one name it is no longer in the cache.
            if found.nlink() == 1
                || age > RESERVE_TIME.as_secs()
                || is_used && digest.is_some_and(|digest| self.used.contains(&digest))
            {
                let _ = fs::remove_file(entry.path());
            } else {
                bytes += found.len();
            }
        }
        bytes
    }

    /// Refuses `bytes` more if reserved files would then take more room than they leave.
    pub(super) fn check_room_to_reserve(&self, bytes: u64) -> Result<()> {
        self.prepare().doing("write to", self.folder.display())?;
        let disk = rustix::fs::statvfs(&self.folder).doing("look at", self.folder.display())?;
        let (free, reserved) =
            (disk.f_bavail.saturating_mul(disk.f_frsize), self.review_reserved(false));
        // Some file systems say that they have no size.
        if bytes > 0 && disk.f_blocks > 0 && reserved + bytes > free.saturating_sub(bytes) {
            fail!(
                "files that are fetched ahead may take half of the room in {}: {reserved} bytes \
                 wait there, {bytes} more are wanted, and {free} are free",
                self.folder.display()
            );
        }
        Ok(())
    }

    /// Reserves those files that this job has used, and that are still there.
    pub(super) fn reserve_used(&self) -> Result<()> {
        private_folder(&self.reserved()).doing("write to", self.folder.display())?;
        for digest in self.used.iter().filter(|digest| self.path(**digest).exists()) {
            self.reserve(*digest)?;
        }
        Ok(())
    }

    pub(super) fn reserve(&self, digest: Digest) -> Result<()> {
        // A new name begins its time afresh.
        self.release(digest);
        private_folder(&self.reserved())
            .and_then(|()| fs::hard_link(self.path(digest), self.second_name(digest)))
            .doing("keep a file in", self.folder.display())
    }
}

#[test]
fn a_fetch_that_would_take_half_of_the_disk_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(&pinch_value::map! { "cachedir" => folder.path() }.into());
    let disk = rustix::fs::statvfs(folder.path()).unwrap();
    let free = disk.f_bavail * disk.f_frsize;
    assert!(store.check_room_to_reserve(free / 4).is_ok());
    assert!(store.check_room_to_reserve(free / 4 * 3).unwrap_err().message.contains("half"));
}
