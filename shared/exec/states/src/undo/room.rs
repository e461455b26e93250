//! Whether there is room for what a run's undo log will have to keep.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use pinch_runtime::{Cx, Result, fail};
use pinch_sls::compile::Chunk;
use pinch_sls::engine::Plan;
use pinch_undo::limits::{FOLDER_DEPTH, RESERVED_BYTES};

use crate::run::attempt::Attempt;

/// A file on the log's own file system is kept under a second name, which takes no room.
fn bytes_to_copy(path: &Path, log_device: u64, depth: usize) -> u64 {
    let Ok(found) = path.symlink_metadata() else { return 0 };
    if found.is_dir() && depth > 0 && found.dev() != log_device {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        return entries.map(|entry| bytes_to_copy(&entry.path(), log_device, depth - 1)).sum();
    }
    if found.is_file() && found.dev() != log_device { found.len() } else { 0 }
}

/// Counts the files that states name, and the folders that they remove. What else a run replaces
/// shows only as it goes.
pub(super) fn check(cx: &Cx, plan: &Plan, home: &Path) -> Result<()> {
    let volume = rustix::fs::statvfs(home).map_err(std::io::Error::from)?;
    let blocks =
        if rustix::process::geteuid().is_root() { volume.f_bfree } else { volume.f_bavail };
    let (free, device) = (blocks.saturating_mul(volume.f_frsize), home.metadata()?.dev());
    let bytes = |chunk: &Chunk| match (&*chunk.module, &*chunk.function) {
        ("file", "absent") => bytes_to_copy(chunk.name.as_ref(), device, FOLDER_DEPTH),
        ("file", "touch" | "exists" | "missing") => 0,
        ("file" | "ini", _) => bytes_to_copy(chunk.name.as_ref(), device, 0),
        _ => 0,
    };
    let mut needed = RESERVED_BYTES + plan.ordered().map(bytes).sum::<u64>();
    // Most of them will stay as they are. Only when room is short is it worth finding out which.
    for chunk in plan.ordered() {
        let size = if needed > free { bytes(chunk) } else { break };
        if size > 0 && (Attempt { cx, chunk, test: true }).probe().result == Some(true) {
            needed = needed.saturating_sub(size);
        }
    }
    if needed > free {
        fail!("it needs {} KiB, and {} KiB are free", needed / 1024, free / 1024);
    }
    Ok(())
}
