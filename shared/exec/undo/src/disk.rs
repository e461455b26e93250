//! The few file operations that undo needs.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Folder,
    /// With its target.
    Link(Vec<u8>),
    /// A device, a pipe or a socket.
    Special,
}

/// All that a file has beside its contents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
    /// Those of `chattr`.
    pub flags: u32,
    /// Names and values of extended attributes, which is what ACLs are.
    pub attributes: Vec<(Vec<u8>, Vec<u8>)>,
    /// Seconds and nanoseconds. `None` leaves it as it is.
    pub modified: Option<(i64, u32)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    pub inode: u64,
    pub size: u64,
    pub access: Access,
}

/// A link at the end of a path is never followed. Nothing survives a power cut for certain until it
/// is [synced](Self::sync): a file's contents and access by its own path, a name by its folder's.
pub trait Disk {
    /// The path with the links before its last name resolved, and what is there.
    fn look(&self, path: &Path) -> io::Result<(PathBuf, Option<Entry>)>;
    /// The paths in a folder.
    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>>;
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;
    /// A file that is missing is made, for its owner alone.
    fn write(&self, path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Makes sure that writes below `size` will find room. The file's length stays.
    fn reserve(&self, path: &Path, size: u64) -> io::Result<()>;
    fn truncate(&self, path: &Path, size: u64) -> io::Result<()>;
    /// Overwrites `to` where it is, or makes it for its owner alone, and then gives it any `access`.
    fn copy(&self, from: &Path, to: &Path, access: Option<&Access>) -> io::Result<()>;
    /// Gives a file a second name.
    fn add_name(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// For its owner alone.
    fn make_folder(&self, path: &Path) -> io::Result<()>;
    fn make_link(&self, target: &[u8], path: &Path) -> io::Result<()>;
    /// Fails if the path leads to another inode.
    fn set_access(&self, path: &Path, inode: u64, access: &Access) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// A folder must be empty. It is no error if nothing is there.
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn sync(&self, path: &Path) -> io::Result<()>;
}
