//! Replaces a file in one step, so that it has its owner, mode and extended attributes from the
//! moment it appears, and a power cut leaves the old file or the new.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use pinch_os::batch::{Batch, Nameless};
use pinch_os::place::{Follow, Place, Successor};
use pinch_runtime::files::Delivery;
use pinch_runtime::{Doing, Result};
use rustix::fs::{OFlags, XattrFlags, fgetxattr, flistxattr, fsetxattr};
use rustix::io::Errno;
use rustix::process::geteuid;

use super::path::place;

const SET_ID_BITS: u32 = 0o6000;

/// The most that Linux allows for an attribute's value, and for a file's list of names.
pub const XATTR_BYTES: usize = 64 * 1024;

/// An owner and a mode, each part of which may be left open.
#[derive(Clone, Copy, Debug, Default)]
pub struct Access {
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub mode: Option<u32>,
}

impl Access {
    pub fn of(metadata: &Metadata) -> Self {
        let mode = Some(mode_of(metadata));
        Self { uid: Some(metadata.uid()), gid: Some(metadata.gid()), mode }
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            uid: self.uid.or(other.uid),
            gid: self.gid.or(other.gid),
            mode: self.mode.or(other.mode),
        }
    }

    /// The owner of the files that this process creates.
    pub fn of_process() -> Self {
        Self {
            uid: Some(geteuid().as_raw()),
            gid: Some(rustix::process::getegid().as_raw()),
            mode: None,
        }
    }

    /// What a copy of a file can have: only root can give a file away.
    pub fn for_copy(original: &Metadata) -> Self {
        let owner = if geteuid().is_root() { Self::of(original) } else { Self::default() };
        owner.with_mode_of(original)
    }

    /// This owner, with the mode of another file. A program that ran with the rights of one owner
    /// must not come to run with another's, so only the same owner inherits its set-id bits.
    pub fn with_mode_of(self, original: &Metadata) -> Self {
        let is_same = !self.or(Self::of_process()).lacking_in(original).has_owner();
        let lost = if is_same || original.is_dir() { 0 } else { SET_ID_BITS };
        Self { mode: Some(mode_of(original) & !lost), ..self }
    }

    /// The parts that differ from `other`.
    pub fn except(self, other: Self) -> Self {
        Self {
            uid: self.uid.filter(|_| self.uid != other.uid),
            gid: self.gid.filter(|_| self.gid != other.gid),
            mode: self.mode.filter(|_| self.mode != other.mode),
        }
    }

    /// The parts that a file does not have yet.
    pub fn lacking_in(self, metadata: &Metadata) -> Self {
        self.except(Self::of(metadata))
    }

    pub fn has_owner(self) -> bool {
        self.uid.is_some() || self.gid.is_some()
    }
}

pub fn mode_of(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o7777
}

/// The mode that the umask gives a new file. The system call that reads the umask also sets it,
/// which other threads would see.
pub fn default_mode() -> u32 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let umask = status.lines().find_map(|line| line.strip_prefix("Umask:"));
    0o666 & !umask.and_then(|it| u32::from_str_radix(it.trim(), 8).ok()).unwrap_or(0o022)
}

/// The next contents of a path. Dropped before [`commit`](Self::commit), it leaves no trace.
pub struct Draft {
    place: Place,
    new: New,
}

enum New {
    Written(Successor),
    Fetched(Delivery),
}

impl Draft {
    /// A link at `path` is replaced, not followed.
    pub fn new(path: &Path) -> Result<Self> {
        let place = place(path, Follow::No)?;
        Ok(Self {
            new: New::Written(Successor::new(&place).doing("write", path.display())?),
            place,
        })
    }

    /// For a file that has been fetched beside `path`.
    pub fn fetched(path: &Path, delivery: Delivery) -> Result<Self> {
        Ok(Self { place: place(path, Follow::No)?, new: New::Fetched(delivery) })
    }

    pub fn file(&mut self) -> &mut File {
        match &mut self.new {
            New::Written(new) => &mut new.file,
            New::Fetched(new) => new.file_mut(),
        }
    }

    /// Puts the file in place. What `access` leaves open is taken from the file that it replaces.
    pub fn commit(mut self, access: Access) -> Result<()> {
        self.try_commit(access).doing("write", self.place.path.display())
    }

    fn try_commit(&mut self, mut access: Access) -> io::Result<()> {
        let place = &self.place;
        let committed = match &mut self.new {
            New::Written(new) => inherit(place, &new.file, &mut access).map(|()| new.commit(place)),
            New::Fetched(new) => {
                inherit(place, new.file(), &mut access).map(|()| new.commit(place))
            }
        };
        match committed? {
            // A file that is a mount point, like a container's /etc/hosts, can only be overwritten.
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                let mut target = self.place.open(OFlags::WRONLY | OFlags::TRUNC, 0)?;
                self.file().rewind()?;
                io::copy(self.file(), &mut target)?;
                set_owner(&target, access)?;
                set_mode(&target, access.mode)?;
                target.sync_all()
            }
            result => result,
        }
    }
}

/// As a [`Draft`] that `fill` writes, but the file takes its place with others of a batch. False if
/// this file system cannot do that, and then nothing has been done.
pub fn add_to_batch(
    batch: &mut Batch,
    path: &Path,
    mut access: Access,
    fill: &dyn Fn(&mut File) -> Result<()>,
) -> Result<bool> {
    let place = place(path, Follow::No)?;
    let new = place.folder().ok().and_then(|folder| Nameless::new(folder, &place.path, 0o600));
    let Some(mut new) = new else { return Ok(false) };
    fill(&mut new.file)?;
    let added = inherit(&place, &new.file, &mut access).and_then(|()| batch.add(new));
    added.doing("write", path.display()).map(|()| true)
}

/// Gives a new file `access`, and what that leaves open from the file that it is to replace.
fn inherit(place: &Place, new: &File, access: &mut Access) -> io::Result<()> {
    let old = place.found.as_ref().filter(|old| old.is_file());
    if let Some(old) = old {
        *access = access.or(access.or(Access::of(old)).with_mode_of(old));
    }
    set_owner(new, *access)?;
    if let Some(old) = old {
        match place.open(OFlags::RDONLY, 0) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            from => copy_attributes(&from?, new, access.lacking_in(old).has_owner())?,
        }
    }
    set_mode(new, access.mode)
}

/// Asks only for what differs: FAT gives every file the same owner and refuses to change it.
fn set_owner(file: &File, access: Access) -> io::Result<()> {
    let lacking = access.lacking_in(&file.metadata()?);
    if lacking.has_owner() { fchown(file, lacking.uid, lacking.gid) } else { Ok(()) }
}

fn set_mode(file: &File, wanted: Option<u32>) -> io::Result<()> {
    let mode = wanted.unwrap_or_else(default_mode);
    if mode == mode_of(&file.metadata()?) {
        return Ok(());
    }
    match file.set_permissions(Permissions::from_mode(mode)) {
        // A file system without modes decides for itself, if nobody asked for one.
        Err(error) if wanted.is_none() && error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        result => result,
    }
}

fn copy_attributes(from: &File, to: &File, has_new_owner: bool) -> io::Result<()> {
    let mut names = vec![0; XATTR_BYTES];
    let length = match flistxattr(from, &mut names[..]) {
        Ok(0) | Err(Errno::NOTSUP) => return Ok(()),
        other => other?,
    };
    let mut value = vec![0; XATTR_BYTES];
    let copied = |name: &&[u8]| match *name {
        // These two sign the old contents, and the kernel makes them anew.
        b"" | b"security.ima" | b"security.evm" => false,
        // Capabilities go as the set-id bits do.
        b"security.capability" => !has_new_owner,
        _ => true,
    };
    for name in names[..length].split(|byte| *byte == 0).filter(copied) {
        let length = fgetxattr(from, name, &mut value[..])?;
        match fsetxattr(to, name, &value[..length], XattrFlags::empty()) {
            // A label that the mount imposes, or that only root may set.
            Err(Errno::NOTSUP | Errno::PERM | Errno::ACCESS) if name.starts_with(b"security.") => {}
            result => result?,
        }
    }
    Ok(())
}
