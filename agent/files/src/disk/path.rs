//! Paths as Salt takes them.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use pinch_runtime::{Doing, Result, fail};

use crate::limits::LINK_HOPS;

/// `None` in place of the errors that mean "there is no such file".
pub fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// What is at a path, not following a link there.
pub fn lstat(path: &Path) -> Result<Option<Metadata>> {
    found(fs::symlink_metadata(path)).doing("inspect", path.display())
}

/// Where a chain of links ends, and what is there. The end need not exist.
pub fn follow(path: &Path) -> Result<(PathBuf, Option<Metadata>)> {
    let mut at = path.to_owned();
    for _ in 0..=LINK_HOPS {
        match lstat(&at)? {
            Some(link) if link.is_symlink() => {
                at = parent(&at).join(fs::read_link(&at).doing("read the link", at.display())?);
            }
            other => return Ok((at, other)),
        }
    }
    fail!("{} leads through more than {LINK_HOPS} links; is it a loop?", path.display())
}

pub fn parent(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if folder.as_os_str().is_empty() => Path::new("."),
        folder => folder.unwrap_or(path),
    }
}
