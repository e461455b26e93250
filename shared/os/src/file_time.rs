//! Files' times, right on 32-bit systems after 2038 too.
//!
//! There std keeps only the low 32 bits of the seconds that it reads, and refuses to set more.

#![allow(clippy::disallowed_methods)]

use std::fs::Metadata;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

pub use rustix::fs::Timespec;
use rustix::fs::{Timestamps, UTIME_NOW, UTIME_OMIT, futimens};

/// For [`set`]: the present.
pub const NOW: Timespec = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
/// For [`set`]: as it is.
pub const UNCHANGED: Timespec = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };

/// A cut time that reads as before 1970 is taken to be after 2038, which holds until 2106.
fn whole(seconds: i64, nanoseconds: i64, is_cut: bool) -> Timespec {
    let wraps = is_cut && (i64::from(i32::MIN)..0).contains(&seconds);
    Timespec { tv_sec: seconds + if wraps { 1 << 32 } else { 0 }, tv_nsec: nanoseconds as _ }
}

const IS_CUT: bool = cfg!(target_pointer_width = "32");

pub fn modified(metadata: &Metadata) -> Timespec {
    whole(metadata.mtime(), metadata.mtime_nsec(), IS_CUT)
}

pub fn accessed(metadata: &Metadata) -> Timespec {
    whole(metadata.atime(), metadata.atime_nsec(), IS_CUT)
}

/// When the file's contents, owner or mode last changed.
pub fn changed(metadata: &Metadata) -> Timespec {
    whole(metadata.ctime(), metadata.ctime_nsec(), IS_CUT)
}

/// Seconds since 1970, as Python gives a file's times.
pub fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

pub fn set(file: impl AsFd, accessed: Timespec, modified: Timespec) -> io::Result<()> {
    Ok(futimens(file, &Timestamps { last_access: accessed, last_modification: modified })?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const IN_2040: i64 = 2_210_000_000;

    #[test]
    fn a_time_after_2038_is_set_and_read_back_even_from_its_low_bits() {
        let file = tempfile::tempfile().unwrap();
        let time = Timespec { tv_sec: IN_2040, tv_nsec: 5 };
        set(&file, UNCHANGED, time).unwrap();
        assert_eq!(modified(&file.metadata().unwrap()), time);
        assert_eq!(whole((IN_2040 as i32).into(), 5, true), time);
        assert_eq!((whole(-1, 0, false).tv_sec, whole(7, 0, true).tv_sec), (-1, 7));
    }
}
