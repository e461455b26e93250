//! Replaces a file in one step, so that it has its owner, mode and extended attributes from the
//! moment it appears, and a power cut leaves the old file or the new.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use pinch_os::durable::Replacement;
use pinch_runtime::{Doing, Result};
use rustix::fs::{XattrFlags, fsetxattr, lgetxattr, llistxattr};
use rustix::io::Errno;
use rustix::process::geteuid;

/// The most that Linux allows for an attribute's value, and for a file's list of names.
const XATTR_BYTES: usize = 64 * 1024;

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
    #[cfg(feature = "states")]
    pub fn of_process() -> Self {
        Self {
            uid: Some(geteuid().as_raw()),
            gid: Some(rustix::process::getegid().as_raw()),
            mode: None,
        }
    }

    /// What a copy of a file can have: only root can give a file away.
    pub fn for_copy(original: &Metadata) -> Self {
        let own = Self { mode: Some(mode_of(original)), ..Self::default() };
        if geteuid().is_root() { Self::of(original) } else { own }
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
pub struct Draft<'a> {
    replacement: Replacement,
    path: &'a Path,
}

impl<'a> Draft<'a> {
    /// A link at `path` is replaced, not followed.
    pub fn new(path: &'a Path) -> Result<Self> {
        Ok(Self { replacement: Replacement::new(path).doing("write", path.display())?, path })
    }

    pub fn file(&mut self) -> &mut File {
        self.replacement.file()
    }

    /// Puts the file in place. What `access` leaves open is taken from the file that it replaces.
    pub fn commit(self, access: Access) -> Result<()> {
        let path = self.path;
        self.try_commit(access).doing("write", path.display())
    }

    fn try_commit(mut self, access: Access) -> io::Result<()> {
        let mut file = self.file().try_clone()?;
        let old = fs::symlink_metadata(self.path).ok().filter(Metadata::is_file);
        let access = access.or(old.as_ref().map(Access::of).unwrap_or_default());
        set_owner(&file, access)?;
        if old.is_some() {
            copy_attributes(self.path, &file)?;
        }
        set_mode(&file, access.mode)?;
        match self.replacement.commit() {
            // A file that is a mount point, like a container's /etc/hosts, can only be overwritten.
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                let mut target = File::create(self.path)?;
                file.rewind()?;
                io::copy(&mut file, &mut target)?;
                set_owner(&target, access)?;
                set_mode(&target, access.mode)?;
                target.sync_all()
            }
            result => result,
        }
    }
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

fn copy_attributes(from: &Path, to: &File) -> io::Result<()> {
    let mut names = vec![0; XATTR_BYTES];
    let length = match llistxattr(from, &mut names[..]) {
        Ok(0) | Err(Errno::NOTSUP) => return Ok(()),
        other => other?,
    };
    let mut value = vec![0; XATTR_BYTES];
    // These two sign the old contents, and the kernel makes them anew.
    let copied = |name: &&[u8]| !matches!(*name, b"" | b"security.ima" | b"security.evm");
    for name in names[..length].split(|byte| *byte == 0).filter(copied) {
        let length = lgetxattr(from, name, &mut value[..])?;
        match fsetxattr(to, name, &value[..length], XattrFlags::empty()) {
            // A label that the mount imposes, or that only root may set.
            Err(Errno::NOTSUP | Errno::PERM | Errno::ACCESS) if name.starts_with(b"security.") => {}
            result => result?,
        }
    }
    Ok(())
}
