//! What was last extracted from a source into a folder.
//!
//! An extraction is noted before it starts. Otherwise one that a power cut ends could leave every
//! name in place and some of the files empty, and look complete for ever.
//!
//! The names in a fetched archive are noted too. It may be too large to stay in the cache, and
//! would then cross the link on every run.

use std::fs;
use std::path::{Path, PathBuf};

use pinch_os::changes::{Change, announce};
use pinch_os::durable;
use pinch_runtime::Cx;
use pinch_runtime::files::Digest;

use crate::disk::path::parent;
use crate::states::source::Candidate;

/// The file is this format version, then `UNFINISHED` or the source's hash, if it had one.
const VERSION: &str = "1 ";
const UNFINISHED: &str = "unfinished";

pub struct Record {
    path: PathBuf,
    state: Option<String>,
}

impl Record {
    pub fn load(cx: &Cx, folder: &Path, sources: &[Candidate]) -> Self {
        let mut names = vec![folder.as_os_str().as_encoded_bytes()];
        names.extend(sources.iter().map(|source| source.url.as_bytes()));
        let key = Digest::of(&names.join(&0));
        let path = cx.config().cachedir().join("archives").join(key.to_string());
        let is_hash = |it: &&str| it.bytes().all(|byte| byte.is_ascii_hexdigit());
        // A damaged one may have said that the extraction was cut short.
        let state = fs::read(&path).ok().map(|bytes| {
            let state = str::from_utf8(&bytes).ok().and_then(|it| it.strip_prefix(VERSION));
            state.filter(is_hash).unwrap_or(UNFINISHED).into()
        });
        Self { path, state }
    }

    pub fn is_unfinished(&self) -> bool {
        self.state.as_deref() == Some(UNFINISHED)
    }

    pub fn hash(&self) -> Option<&str> {
        self.state.as_deref().filter(|state| !matches!(*state, "" | UNFINISHED))
    }

    pub fn begin(&mut self) {
        self.store(UNFINISHED);
    }

    pub fn finish(&mut self, hash: Option<&str>) {
        self.store(hash.unwrap_or_default());
    }

    /// The listing that was kept for this edition of the archive.
    pub fn listing(&self, edition: Digest) -> Option<Vec<u8>> {
        let kept = fs::read(self.listing_path()).ok()?;
        // The sum is in a file of its own, which older agents neither read nor write.
        if fs::read(self.sum_path()).is_ok_and(|sum| sum != Digest::of(&kept).0) {
            return None;
        }
        Some(kept.strip_prefix(listing_header(edition).as_bytes())?.into())
    }

    pub fn keep_listing(&self, edition: Digest, listing: &[u8]) {
        if self.listing(edition).as_deref() != Some(listing) {
            let kept = [listing_header(edition).as_bytes(), listing].concat();
            write(&self.sum_path(), &Digest::of(&kept).0);
            write(&self.listing_path(), &kept);
        }
    }

    fn sum_path(&self) -> PathBuf {
        self.path.with_extension("sum")
    }

    fn listing_path(&self) -> PathBuf {
        self.path.with_extension("members")
    }

    fn store(&mut self, state: &str) {
        if self.state.as_deref().unwrap_or_default() == state {
            return;
        }
        write(&self.path, format!("{VERSION}{state}").as_bytes());
        self.state = Some(state.into());
    }
}

fn listing_header(edition: Digest) -> String {
    format!("{VERSION}{edition}\n")
}

/// A full or read-only cache does not stop an extraction to somewhere else.
fn write(path: &Path, bytes: &[u8]) {
    let written = durable::private_folder(parent(path))
        .and_then(|()| announce(path, Change::Note))
        .and_then(|()| durable::write(path, bytes, 0o600));
    if let Err(error) = written {
        log::warn!("cannot note an extraction in {}: {error}", path.display());
    }
}
