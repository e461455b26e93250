//! The real disk. Every path is reached by a [`Place`], since its folder may be another user's.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use pinch_os::file_time::{self, Timespec, UNCHANGED};
use pinch_os::place::{Follow, Place, path_to};
use rustix::fs::{self as at, AtFlags, FallocateFlags, Gid, IFlags, OFlags, Uid, XattrFlags};
use rustix::io::Errno;

use crate::disk::{Access, Disk, Entry, Kind};

/// From linux/fs.h: the flags that `chattr` sets, and among them immutable and append-only.
const FLAGS: u32 = 0x83_c0ff;
const LOCKS: u32 = 0x30;

/// The most that Linux allows for an attribute's value, and for a file's list of names.
const XATTR_BYTES: usize = 64 * 1024;

pub struct RealDisk;

fn place(path: &Path) -> io::Result<Place> {
    Place::new(path, Follow::No)
}

/// What cannot be read harmlessly, or by this user, is only pointed at.
fn open_any(place: &Place) -> io::Result<File> {
    let is_plain = place.found.as_ref().is_some_and(|it| it.is_file() || it.is_dir());
    let opened = is_plain.then(|| place.open(OFlags::RDONLY, 0).ok()).flatten();
    opened.map_or_else(|| place.open(OFlags::PATH, 0), Ok)
}

fn open_file(path: &Path, flags: OFlags) -> io::Result<File> {
    let file = place(path)?.open(flags, 0o600)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a file")) }
}

fn flags_of(file: &File) -> u32 {
    at::ioctl_getflags(file).map_or(0, |flags| flags.bits())
}

fn set_flags(file: &File, wanted: u32) -> io::Result<()> {
    let old = flags_of(file);
    if old & FLAGS == wanted {
        return Ok(());
    }
    Ok(at::ioctl_setflags(file, IFlags::from_bits_retain(old & !FLAGS | wanted))?)
}

fn attributes_of(file: &File) -> Vec<(Vec<u8>, Vec<u8>)> {
    let (mut names, mut all) = (vec![0; XATTR_BYTES], Vec::new());
    let length = at::flistxattr(file, &mut names[..]).unwrap_or_default();
    for name in names[..length].split(|byte| *byte == 0) {
        // These two sign the contents, and the kernel makes them anew.
        if !matches!(name, b"" | b"security.ima" | b"security.evm") {
            let mut value = vec![0; XATTR_BYTES];
            if let Ok(length) = at::fgetxattr(file, name, &mut value[..]) {
                all.push((name.to_vec(), value[..length].to_vec()));
            }
        }
    }
    all
}

fn access_of(file: &File) -> io::Result<Access> {
    let metadata = file.metadata()?;
    let time = file_time::modified(&metadata);
    Ok(Access {
        uid: metadata.uid(),
        gid: metadata.gid(),
        mode: metadata.mode() & 0o7777,
        flags: flags_of(file) & FLAGS,
        attributes: attributes_of(file),
        modified: Some((time.tv_sec, time.tv_nsec as u32)),
    })
}

/// Asks only for what differs, since FAT refuses any owner or mode.
fn give(file: &File, wanted: &Access) -> io::Result<()> {
    let had = access_of(file)?;
    set_flags(file, had.flags & !LOCKS)?;
    if (had.uid, had.gid) != (wanted.uid, wanted.gid) {
        let (uid, gid) = (Uid::from_raw(wanted.uid), Gid::from_raw(wanted.gid));
        at::chownat(file, "", Some(uid), Some(gid), AtFlags::EMPTY_PATH)?;
    }
    if file.metadata()?.is_symlink() {
        return Ok(());
    }
    // A change of owner has taken capabilities and set-id bits away, and an ACL changes the mode.
    let attributes = attributes_of(file);
    for (name, _) in &attributes {
        if !name.starts_with(b"security.") && wanted.attributes.iter().all(|it| it.0 != *name) {
            at::fremovexattr(file, &name[..])?;
        }
    }
    for (name, value) in wanted.attributes.iter().filter(|it| !attributes.contains(it)) {
        match at::fsetxattr(file, &name[..], value, XattrFlags::empty()) {
            // A label that the mount imposes, or that only root may set.
            Err(_) if name.starts_with(b"security.") => {}
            set => set?,
        }
    }
    if file.metadata()?.mode() & 0o7777 != wanted.mode {
        let mode = Permissions::from_mode(wanted.mode);
        file.set_permissions(mode.clone()).or_else(|_| fs::set_permissions(path_to(file), mode))?;
    }
    if let Some((tv_sec, nanoseconds)) = wanted.modified {
        // The file is right without it.
        let _ = file_time::set(file, UNCHANGED, Timespec { tv_sec, tv_nsec: nanoseconds as _ });
    }
    set_flags(file, wanted.flags)
}

impl Disk for RealDisk {
    fn look(&self, path: &Path) -> io::Result<(PathBuf, Option<Entry>)> {
        let place = place(&std::path::absolute(path)?)?;
        if place.found.is_none() {
            return Ok((place.path, None));
        }
        let file = open_any(&place)?;
        let metadata = file.metadata()?;
        let kind = match metadata.file_type() {
            kind if kind.is_file() => Kind::File,
            kind if kind.is_dir() => Kind::Folder,
            kind if kind.is_symlink() => Kind::Link(at::readlinkat(&file, "", [])?.into_bytes()),
            _ => Kind::Special,
        };
        let (inode, size, access) = (metadata.ino(), metadata.len(), access_of(&file)?);
        Ok((place.path, Some(Entry { kind, inode, size, access })))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(folder)? {
            paths.push(entry?.path());
        }
        Ok(paths)
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    fn write(&self, path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
        open_file(path, OFlags::WRONLY | OFlags::CREATE)?.write_all_at(bytes, offset)
    }

    fn reserve(&self, path: &Path, size: u64) -> io::Result<()> {
        let file = open_file(path, OFlags::WRONLY)?;
        match at::fallocate(file, FallocateFlags::KEEP_SIZE, 0, size) {
            // Flash file systems that compress cannot promise room.
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => Ok(()),
            reserved => Ok(reserved?),
        }
    }

    fn truncate(&self, path: &Path, size: u64) -> io::Result<()> {
        open_file(path, OFlags::WRONLY)?.set_len(size)
    }

    fn copy(&self, from: &Path, to: &Path, access: Option<&Access>) -> io::Result<()> {
        let mut from = open_file(from, OFlags::RDONLY)?;
        let is_new = place(to)?.found.is_none();
        let how = if is_new { OFlags::CREATE | OFlags::EXCL } else { OFlags::TRUNC };
        let mut to = open_file(to, OFlags::WRONLY | how)?;
        io::copy(&mut from, &mut to)?;
        access.map_or(Ok(()), |access| give(&to, access))
    }

    fn add_name(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (from, to) = (place(from)?, place(to)?);
        Ok(at::linkat(from.folder()?, from.name(), to.folder()?, to.name(), AtFlags::empty())?)
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        let place = place(path)?;
        Ok(at::mkdirat(place.folder()?, place.name(), 0o700.into())?)
    }

    fn make_link(&self, target: &[u8], path: &Path) -> io::Result<()> {
        let (place, target) = (place(path)?, Path::new(OsStr::from_bytes(target)));
        Ok(at::symlinkat(target, place.folder()?, place.name())?)
    }

    fn set_access(&self, path: &Path, inode: u64, access: &Access) -> io::Result<()> {
        let file = open_any(&place(path)?)?;
        if file.metadata()?.ino() != inode {
            return Err(io::Error::other("it was replaced meanwhile"));
        }
        give(&file, access)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        place(from)?.rename(&place(to)?)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let place = place(path)?;
        let Some(found) = &place.found else { return Ok(()) };
        let flags = if found.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        Ok(at::unlinkat(place.folder()?, place.name(), flags)?)
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        let place = place(path)?;
        let file = open_any(&place)?;
        match file.sync_all() {
            // What is only pointed at goes to the disk with its folder.
            Err(error) if error.raw_os_error() == Some(Errno::BADF.raw_os_error()) => place.sync(),
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
            synced => synced,
        }
    }
}
