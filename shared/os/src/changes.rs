//! Tells whoever keeps an undo log that a path is about to change.
//!
//! [`Place`](crate::place::Place) does so for what it opens, renames and removes. Code that changes
//! a user's files in any other way calls [`announce`] first, and gives up if that fails.

use std::cell::Cell;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

/// A link at the end of the path is never followed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change<'a> {
    /// The name is made, or is given to another file, or is removed with all that is beneath it.
    Name,
    /// As `Name` for each of these, whatever the path beside it. It costs the log one sync in all.
    Names(&'a [PathBuf]),
    /// As `Name`, for a note in pinch's own folder that must go back with the files it describes.
    Note,
    /// What is there gets this other name.
    Move(&'a Path),
    /// The file is overwritten where it is.
    Contents,
    /// The file is added to at its end.
    Growth,
    /// Its owner, mode, ACL or flags.
    Access,
    Times,
    /// Something that cannot be kept, such as what another program does to a whole folder.
    Unknown,
}

pub type Witness = fn(&Path, Change<'_>) -> io::Result<()>;

thread_local!(static WITNESS: Cell<Option<Witness>> = const { Cell::new(None) });

/// Sets who hears of this thread's changes.
pub fn set_witness(witness: Option<Witness>) {
    WITNESS.set(witness);
}

pub fn is_witnessed() -> bool {
    WITNESS.get().is_some()
}

pub fn announce(path: &Path, change: Change<'_>) -> io::Result<()> {
    WITNESS.get().map_or(Ok(()), |witness| witness(path, change))
}

pub fn announce_names(paths: &[PathBuf]) -> io::Result<()> {
    paths.first().map_or(Ok(()), |first| announce(first, Change::Names(paths)))
}

/// Does work whose changes have been announced already, or that need not be undone.
pub fn unannounced<T>(work: impl FnOnce() -> T) -> T {
    let witness = WITNESS.take();
    let outcome = work();
    WITNESS.set(witness);
    outcome
}

/// Announces each folder that is missing on the way to this one, and the folder itself.
pub fn announce_folders(folder: &Path) -> io::Result<()> {
    if !is_witnessed() || folder.as_os_str().is_empty() || folder.exists() {
        return Ok(());
    }
    folder.parent().map_or(Ok(()), announce_folders)?;
    announce(folder, Change::Name)
}

/// As [`fs::create_dir_all`], announced.
pub fn create_dir_all(folder: &Path) -> io::Result<()> {
    announce_folders(folder).and_then(|()| fs::create_dir_all(folder))
}

/// As [`fs::remove_file`], announced.
pub fn remove_file(path: &Path) -> io::Result<()> {
    announce(path, Change::Name).and_then(|()| fs::remove_file(path))
}
