//! The flags that `chattr` sets, such as immutable.

use std::path::Path;

use pinch_os::changes::{Change, announce};
use pinch_os::place::Follow;
use pinch_runtime::{Doing, FromArg, Result};
use pinch_value::Value;
use rustix::fs::{IFlags, OFlags, ioctl_getflags, ioctl_setflags};

use super::path::place;

/// From linux/fs.h, in the order that `lsattr` shows them.
const LETTERS: [(char, u32); 13] = [
    ('s', 0x1),
    ('u', 0x2),
    ('S', 0x8),
    ('D', 0x1_0000),
    ('i', 0x10),
    ('a', 0x20),
    ('d', 0x40),
    ('A', 0x80),
    ('c', 0x4),
    ('j', 0x4000),
    ('t', 0x8000),
    ('T', 0x2_0000),
    ('C', 0x80_0000),
];

/// Immutable and append-only, under which a file cannot be replaced or get another owner or mode.
const LOCKS: u32 = 0x30;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Attributes(u32);

impl FromArg for Attributes {
    const EXPECTED: &'static str = "letters from suSDiadAcjtTCe";
    const IS_CHOICE: bool = true;

    fn from_arg(value: Value) -> Option<Self> {
        // Whether a file has extents is for its file system to say.
        let mut letters = value.as_str()?.chars().filter(|letter| *letter != 'e');
        let bit = |letter| Some(LETTERS.iter().find(|(it, _)| *it == letter)?.1);
        letters.try_fold(0, |bits, letter| Some(bits | bit(letter)?)).map(Self)
    }
}

impl From<Attributes> for Value {
    fn from(set: Attributes) -> Self {
        let letters = LETTERS.iter().filter(|(_, bit)| set.0 & bit != 0).map(|(letter, _)| letter);
        letters.collect::<String>().into()
    }
}

fn known_bits() -> u32 {
    LETTERS.iter().map(|(_, bit)| bit).sum()
}

impl Attributes {
    pub fn of(path: &Path) -> Result<Self> {
        let file =
            place(path, Follow::No)?.open(OFlags::RDONLY, 0).doing("read", path.display())?;
        let flags = ioctl_getflags(file).doing("read the attrs of", path.display())?;
        Ok(Self(flags.bits() & known_bits()))
    }

    pub fn unlocked(self) -> Self {
        Self(self.0 & !LOCKS)
    }

    pub fn apply(self, path: &Path) -> Result<()> {
        let file =
            place(path, Follow::No)?.open(OFlags::RDONLY, 0).doing("read", path.display())?;
        let applied = ioctl_getflags(&file).map_err(Into::into).and_then(|old| {
            let new = IFlags::from_bits_retain(old.bits() & !known_bits() | self.0);
            if new == old {
                return Ok(());
            }
            announce(path, Change::Access).and_then(|()| Ok(ioctl_setflags(&file, new)?))
        });
        applied.doing("set the attrs of", path.display())
    }
}
