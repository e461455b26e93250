//! The clock and files' times, straight from the kernel: on a 32-bit device the standard library's
//! end in 2038.

use std::path::Path;
use std::time::Duration;

use pinch_os::place::Follow;
use pinch_runtime::{Doing, Error, Result};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, statat, utimensat};
use rustix::time::{ClockId, clock_gettime};

use super::path::place;

/// Seconds since 1970.
pub fn now() -> i64 {
    clock_gettime(ClockId::Realtime).tv_sec
}

/// When a path was last read, written and changed, in seconds since 1970.
pub fn times(path: &Path, follow_symlinks: bool) -> Result<[f64; 3]> {
    let flags = if follow_symlinks { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW };
    let it = statat(CWD, path, flags).doing("inspect", path.display())?;
    Ok([
        it.st_atime as f64 + it.st_atime_nsec as f64 / 1e9,
        it.st_mtime as f64 + it.st_mtime_nsec as f64 / 1e9,
        it.st_ctime as f64 + it.st_ctime_nsec as f64 / 1e9,
    ])
}

/// Times in seconds since 1970; one that is not given is now.
pub fn stamps(atime: Option<f64>, mtime: Option<f64>) -> Result<Timestamps> {
    let time = |seconds: Option<f64>| match seconds.map(Duration::try_from_secs_f64) {
        None => Ok(Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }),
        Some(since) => since
            .ok()
            .and_then(|it| it.try_into().ok())
            .ok_or_else(|| Error::invalid("atime and mtime must be numbers of seconds since 1970")),
    };
    Ok(Timestamps { last_access: time(atime)?, last_modification: time(mtime)? })
}

/// A link is not followed.
pub fn set(path: &Path, times: &Timestamps) -> Result<()> {
    let place = place(path, Follow::No)?;
    utimensat(place.folder()?, place.name(), times, AtFlags::SYMLINK_NOFOLLOW)
        .doing("set the times of", path.display())
}

pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let it = rustix::fs::stat(from).doing("inspect", from.display())?;
    let last_access = Timespec { tv_sec: it.st_atime as _, tv_nsec: it.st_atime_nsec as _ };
    let last_modification = Timespec { tv_sec: it.st_mtime as _, tv_nsec: it.st_mtime_nsec as _ };
    set(to, &Timestamps { last_access, last_modification })
}
