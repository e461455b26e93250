//! Writes members beneath one folder and nowhere else.
//!
//! Every step is taken from an open folder with `O_NOFOLLOW`, and links are followed here rather
//! than by the kernel. So neither the archive, nor what is on disk already, nor a process that
//! changes the folder meanwhile can lead a write out of it. Within it, another user's link leads
//! only to a folder of that user's.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use pinch_os::batch::{Batch, Nameless};
use pinch_os::changes::{Change, announce, is_witnessed};
use pinch_os::file_time::{self, Timespec, UNCHANGED};
use pinch_os::limits::LINK_HOPS;
use pinch_os::place::{Follow, Place, is_stranger, path_to};
use rustix::fs::{self as at, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::member::{Kind, Member, path_from};
use crate::limits::{BUFFER_BYTES, TREE_DEPTH};

const TEMPORARY: &str = ".pinch-unpack";

pub struct Unpacker<'a> {
    path: &'a Path,
    root: File,
    /// Folders whose modes would keep their contents out, to be closed at the end.
    closed_folders: Vec<(PathBuf, u32)>,
    /// Files that cannot take their names before a sync.
    batch: Batch,
}

fn outside() -> io::Error {
    io::Error::other("a link leads outside the folder")
}

/// Refuses a link that would lead out of `root` from a folder `depth` below it. Going up is allowed
/// only at the start, since a name before `..` might itself be a link.
pub fn check_link(root: &Path, depth: usize, target: &Path) -> io::Result<()> {
    let (depth, target) = match target.strip_prefix(root) {
        Ok(beneath) => (0, beneath),
        Err(_) => (depth, target),
    };
    let mut parts = target.components().filter(|part| *part != Component::CurDir).peekable();
    let ups = std::iter::from_fn(|| parts.next_if_eq(&Component::ParentDir)).count();
    let descends = parts.all(|part| matches!(part, Component::Normal(_)));
    if ups <= depth && descends { Ok(()) } else { Err(outside()) }
}

impl<'a> Unpacker<'a> {
    pub fn new(path: &'a Path) -> io::Result<Self> {
        let root =
            Place::new(path, Follow::ToChange)?.open(OFlags::RDONLY | OFlags::DIRECTORY, 0)?;
        Ok(Self { path, root, closed_folders: Vec::new(), batch: Batch::default() })
    }

    pub fn add(&mut self, member: &Member, contents: &mut dyn Read) -> io::Result<()> {
        if member.kind == Kind::Folder {
            return self.add_folder(member);
        }
        let (folder, depth, name) = self.enter_parent(&member.path)?;
        if matches!(member.kind, Kind::Symlink(_) | Kind::HardLink(_)) {
            self.batch.place();
        } else if let Some(mut new) = nameless(&folder, name, member) {
            fill(&mut new.file, member, contents)?;
            return self.batch.add(new).and_then(|()| self.check_batch());
        }
        announce_in(&folder, TEMPORARY.as_ref(), Change::Name)?;
        announce_in(&folder, name, Change::Name)?;
        // An extraction that was cut off may have left it.
        let _ = at::unlinkat(&folder, TEMPORARY, AtFlags::empty());
        let made = match &member.kind {
            Kind::Symlink(target) => check_link(self.path, depth, target)
                .and_then(|()| Ok(at::symlinkat(target, &folder, TEMPORARY)?)),
            Kind::HardLink(target) => self.hard_link(target, &folder),
            _ => write_file(&folder, name, member, contents),
        };
        let placed = made.and_then(|()| Ok(at::renameat(&folder, TEMPORARY, &folder, name)?));
        // Renaming one name of a file onto another leaves both.
        if placed.is_err() || matches!(member.kind, Kind::HardLink(_)) {
            let _ = at::unlinkat(&folder, TEMPORARY, AtFlags::empty());
        }
        placed
    }

    fn check_batch(&mut self) -> io::Result<()> {
        let Some((path, error)) = self.batch.failed.pop() else { return Ok(()) };
        Err(io::Error::other(format!("{}: {error}", path.display())))
    }

    /// One sync for all the new files, which on flash is far quicker than one for each.
    pub fn finish(mut self) -> io::Result<()> {
        self.batch.finish().and_then(|()| self.check_batch())?;
        for (path, mode) in self.closed_folders.iter().rev() {
            self.enter(path)?.0.set_permissions(Permissions::from_mode(*mode))?;
        }
        Ok(at::syncfs(&self.root)?)
    }

    fn add_folder(&mut self, member: &Member) -> io::Result<()> {
        let (folder, _) = self.enter(&member.path)?;
        let Some(mode) = member.mode else { return Ok(()) };
        announce_in(&folder, "".as_ref(), Change::Access)?;
        if mode & 0o700 != 0o700 {
            self.closed_folders.push((member.path.clone(), mode));
        }
        set_mode(&folder, mode | 0o700)
    }

    fn hard_link(&self, target: &Path, folder: &File) -> io::Result<()> {
        let (from, _, name) = self.enter_parent(target)?;
        // A second name for a symbolic link would point somewhere else from its own folder.
        let mode = at::statat(&from, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
        if FileType::from_raw_mode(mode) != FileType::RegularFile {
            return Err(io::Error::other("it is a hard link to something other than a file"));
        }
        Ok(at::linkat(&from, name, folder, TEMPORARY, AtFlags::empty())?)
    }

    fn enter_parent<'p>(&self, path: &'p Path) -> io::Result<(File, usize, &'p OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or_else(outside)?;
        let (folder, depth) = self.enter(parent)?;
        Ok((folder, depth, name))
    }

    /// Opens a folder, creating what is missing. Also returns how far below the root it really is.
    fn enter(&self, path: &Path) -> io::Result<(File, usize)> {
        let mut steps: Vec<OsString> = path.iter().rev().map(Into::into).collect();
        let mut open: Vec<File> = Vec::new();
        let mut hops = 0;
        // The owner of each such link under way, and the steps that are left at its end.
        let mut detours: Vec<(u32, usize)> = Vec::new();
        while let Some(step) = steps.pop() {
            if step == ".." {
                open.pop().ok_or_else(outside)?;
            } else if open.len() == TREE_DEPTH || hops > LINK_HOPS {
                return Err(io::Error::other("its path is too deep, or has a loop of links"));
            } else if step != "." {
                let here = open.last().unwrap_or(&self.root);
                if let Some((mut target, uid)) = link_in(here, &step) {
                    hops += 1;
                    detours.extend(is_stranger(uid).then_some((uid, steps.len())));
                    if target.is_absolute() {
                        target = target.strip_prefix(self.path).map_err(|_| outside())?.into();
                        open.clear();
                    }
                    steps.extend(target.iter().rev().map(Into::into));
                } else {
                    open.push(open_folder(here, &step, detours.is_empty())?);
                }
            }
            while let Some((uid, _)) = detours.pop_if(|(_, left)| *left == steps.len()) {
                if open.last().unwrap_or(&self.root).metadata()?.uid() != uid {
                    let message = format!("a link of user {uid} leads to another owner's folder");
                    return Err(io::Error::other(message));
                }
            }
        }
        let depth = open.len();
        Ok((open.pop().map_or_else(|| self.root.try_clone(), Ok)?, depth))
    }
}

/// Links may have led to the folder, so it is the kernel that knows its path.
fn announce_in(folder: &File, name: &OsStr, change: Change<'_>) -> io::Result<()> {
    if is_witnessed() { announce(&path_to(folder).read_link()?.join(name), change) } else { Ok(()) }
}

/// The target and the owner of a link.
fn link_in(folder: &File, name: &OsStr) -> Option<(PathBuf, u32)> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let link = File::from(at::openat(folder, name, flags, Mode::empty()).ok()?);
    let target = at::readlinkat(&link, "", Vec::new()).ok()?;
    Some((path_from(target.as_bytes()), link.metadata().ok()?.uid()))
}

fn open_folder(parent: &File, name: &OsStr, may_create: bool) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let open = || at::openat(parent, name, flags, Mode::empty());
    let folder = match open() {
        Err(Errno::NOENT) if may_create => {
            announce_in(parent, name, Change::Name)?;
            at::mkdirat(parent, name, Mode::from(0o777)).and_then(|()| open())
        }
        other => other,
    };
    Ok(folder?.into())
}

fn first_mode(member: &Member) -> u32 {
    member.mode.map_or(0o666, |mode| mode & 0o777)
}

/// A file for a batch, if it would need a sync of its own otherwise: for the file that it replaces,
/// or for the undo log.
fn nameless(folder: &File, name: &OsStr, member: &Member) -> Option<Nameless> {
    if !is_witnessed() {
        at::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
    }
    Nameless::new(folder, &path_to(folder).read_link().ok()?.join(name), first_mode(member))
}

fn write_file(
    folder: &File,
    name: &OsStr,
    member: &Member,
    contents: &mut dyn Read,
) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(at::openat(folder, TEMPORARY, flags, first_mode(member).into())?);
    fill(&mut file, member, contents)?;
    // A file that is being replaced must be the old one or the new after a power cut.
    let replaces = at::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).is_ok();
    if replaces { file.sync_all() } else { Ok(()) }
}

fn fill(file: &mut File, member: &Member, contents: &mut dyn Read) -> io::Result<()> {
    match member.sparse_size {
        Some(size) => write_sparse(contents, file, size)?,
        None => drop(io::copy(contents, file)?),
    }
    if let Some(mode) = member.mode {
        set_mode(file, mode)?;
    }
    if let Some(tv_sec) = member.mtime {
        // An old 32-bit kernel has no time after 2038, and the file is right all the same.
        let _ = file_time::set(&*file, UNCHANGED, Timespec { tv_sec, tv_nsec: 0 });
    }
    Ok(())
}

/// Leaves a hole for each piece that is all zeros.
fn write_sparse(contents: &mut dyn Read, file: &File, size: u64) -> io::Result<()> {
    file.set_len(size)?;
    let (mut piece, zeros, mut offset) = (vec![0; BUFFER_BYTES], vec![0; BUFFER_BYTES], 0);
    while let count @ 1.. = contents.read(&mut piece)? {
        if piece[..count] != zeros[..count] {
            file.write_all_at(&piece[..count], offset)?;
        }
        offset += count as u64;
    }
    Ok(())
}

/// As far as the file system has modes and the folder is ours: FAT refuses, and tar goes on too.
fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    match at::fchmod(file, Mode::from(mode)) {
        Err(Errno::PERM) => Ok(()),
        result => Ok(result?),
    }
}
