//! Keeps root's tools from following a user's link to what that user does not own.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinch_runtime::{Doing, Result, fail};

use crate::limits::LINKS_FOLLOWED;

/// For a path that is handed to a tool which runs as root.
pub fn check(path: &Path) -> Result<()> {
    let mut left = LINKS_FOLLOWED;
    if rustix::process::geteuid().is_root() { walk(path, &mut left) } else { Ok(()) }
}

fn walk(path: &Path, left: &mut usize) -> Result<()> {
    let mut reached = PathBuf::new();
    for component in path.components() {
        reached.push(component);
        let Some(link) = fs::symlink_metadata(&reached).ok().filter(|it| it.is_symlink()) else {
            continue;
        };
        if link.uid() != 0 && !fs::metadata(&reached).is_ok_and(|it| it.uid() == link.uid()) {
            fail!("{} is a user's link to what that user does not own", reached.display());
        }
        let Some(fewer) = left.checked_sub(1) else {
            fail!("{} leads through too many links", path.display());
        };
        *left = fewer;
        let target = fs::read_link(&reached).doing("read", reached.display())?;
        walk(&reached.with_file_name(target), left)?;
    }
    Ok(())
}
