//! One state run at a time on a device.
//!
//! The lock is an `flock` on a folder, so taking it writes nothing, it works on a read-only disk,
//! and it ends with its process however that ends. A command may outlive that process, so a run
//! also leaves a mark for as long as it goes. The next run that finds one waits for what is left of
//! the marked session.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pinch_os::session;
use pinch_runtime::{Cx, Doing, Result, args};
use pinch_value::Value;

use crate::limits::{LEFTOVER_WAIT, QUEUE_POLL};

const FOLDER: &str = "state-lock";
/// In the folder. It is a symbolic link, which most file systems store without taking a block.
const MARK: &str = "session";
/// In the folder too. It is locked from the success of a release's highstate until the master has it.
const JOINING: &str = "joining";

/// Held until dropped.
pub(crate) struct Lock {
    file: File,
    mark: PathBuf,
}

impl Lock {
    /// Waits at most `patience` for another run to end; `None` if it has not.
    pub fn take(cx: &Cx, patience: Duration) -> Result<Option<Self>> {
        let folder = cx.config().state_dir().join(FOLDER);
        // Where it cannot be made, it cannot be made by any run, and all lock the same ancestor.
        let _ = pinch_os::durable::private_folder(&folder);
        let file = open_nearest(&folder)?;
        let deadline = Instant::now() + patience;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => {
                    return Err(error).doing("lock", folder.display());
                }
                // What is in the way may be only the glance of `state.running`.
                Err(TryLockError::WouldBlock) => {
                    let grace = if is_held(&file) { Duration::ZERO } else { 20 * QUEUE_POLL };
                    if Instant::now() >= deadline + grace {
                        return Ok(None);
                    }
                    std::thread::sleep(QUEUE_POLL);
                }
            }
        }
        let (mark, deadline) = (folder.join(MARK), deadline.max(Instant::now() + LEFTOVER_WAIT));
        while leftover(&mark).is_some() {
            if Instant::now() >= deadline {
                return Ok(None);
            }
            std::thread::sleep(QUEUE_POLL);
        }
        let _ = fs::remove_file(&mark);
        // On a disk that takes no mark, the daemon still ends what a killed worker leaves.
        let _ = session::own_name().map(|name| symlink(name, &mark));
        Ok(Some(Self { file, mark }))
    }
}

impl Drop for Lock {
    /// Closing is not enough: a child between `fork` and `exec` shares the descriptor.
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.mark);
        let _ = self.file.unlock();
    }
}

/// Has the next run wait until this is dropped. The master serves the old release until it has
/// stored this job's success, so a run that began sooner would put that back.
pub fn announce_joining(cx: &Cx) -> Option<File> {
    let folder = cx.config().state_dir().join(FOLDER).join(JOINING);
    pinch_os::durable::private_folder(&folder).ok()?;
    File::open(folder).ok().filter(|file| file.try_lock().is_ok())
}

/// Waits until no job holds [`announce_joining`]'s lock, for at most `state_outage_wait`.
pub(crate) fn await_joining(cx: &Cx) {
    let Ok(file) = File::open(cx.config().state_dir().join(FOLDER).join(JOINING)) else { return };
    let began = Instant::now();
    while is_held(&file) && began.elapsed() < cx.config().state_outage_wait() {
        std::thread::sleep(QUEUE_POLL);
    }
}

/// A process that a killed run has left.
fn leftover(mark: &Path) -> Option<u32> {
    session::survivor(fs::read_link(mark).ok()?.to_str()?)
}

fn open_nearest(folder: &Path) -> Result<File> {
    let nearest = folder.ancestors().find_map(|path| File::open(path).ok());
    nearest.ok_or("no folder above it can be opened").doing("lock", folder.display())
}

/// Whether a run has the lock, as against another glance like this one.
fn is_held(file: &File) -> bool {
    let is_held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    let _ = file.unlock();
    is_held
}

/// A line about the run that has the lock, if one has.
pub(crate) fn holder(cx: &Cx) -> Result<Option<String>> {
    let folder = cx.config().state_dir().join(FOLDER);
    let file = open_nearest(&folder)?;
    if !is_held(&file) {
        let describe = |pid| format!("A command of a killed state run is running as PID {pid}");
        return Ok(leftover(&folder.join(MARK)).map(describe));
    }
    let pid = locker(&file).map_or(Value::from("unknown"), Value::from);
    let jobs = cx.call("saltutil.running", args![]).unwrap_or_default();
    let job = jobs.as_list().and_then(|jobs| jobs.iter().find(|job| job.get("pid") == Some(&pid)));
    Ok(Some(match job.and_then(|job| job.get("fun").zip(job.get("jid"))) {
        Some((fun, jid)) => {
            format!("The function \"{fun}\" is running as PID {pid} with jid {jid}")
        }
        None => format!("The function \"state.apply\" is running as PID {pid}"),
    }))
}

/// From lines such as `1: FLOCK ADVISORY WRITE 4242 08:01:131 0 EOF`. The device is not compared,
/// since on overlays and btrfs it is not the one that `stat` gives.
fn locker(file: &File) -> Option<u32> {
    let inode = format!(":{}", file.metadata().ok()?.ino());
    fs::read_to_string("/proc/locks").ok()?.lines().find_map(|line| {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "FLOCK", _, "WRITE", pid, id, ..] if id.ends_with(&inode) => pid.parse().ok(),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use pinch_runtime::{Detached, Registry};
    use pinch_value::map;

    use super::*;

    #[test]
    fn a_wait_for_the_lock_ends() {
        let folder = tempfile::tempdir().unwrap();
        let config = map! { "state_dir" => folder.path() }.into();
        let cx = Cx::new(config, Arc::default(), Registry(&[]), Arc::new(Detached), None);
        let first = Lock::take(&cx, Duration::ZERO).unwrap().unwrap();
        assert!(Lock::take(&cx, QUEUE_POLL).unwrap().is_none());
        drop(first);
        assert!(Lock::take(&cx, Duration::ZERO).unwrap().is_some());
    }
}
