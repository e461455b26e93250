//! Walks, creates, copies, moves and removes files and folders.
//!
//! Paths are listed and inspected as the kernel resolves them, and so what is seen may be stale or
//! lie behind a user's link. Each change reaches its own [`Place`], which is what makes it safe.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pinch_os::changes::{Change, announce};
use pinch_os::file_time::{self, Timespec, accessed, modified};
use pinch_os::place::{Follow, Place, is_stranger, open_regular};
use pinch_runtime::{Doing, Error, Result, fail};
use pinch_value::Sort;
use rustix::fs::{self as at, AtFlags, OFlags, Timestamps};
use rustix::io::Errno;

use super::path::{found, lstat, parent, place, real};
use super::perms::Perms;
use super::replace::{Access, Draft, mode_of};
use crate::limits::TREE_DEPTH;

/// Takes a path, what is there and its depth from 1, and says whether to look inside it.
type Visit<'a> = &'a mut dyn FnMut(&Path, &Metadata, usize) -> Result<bool>;

/// Visits what is beneath a folder, in order of name, without following links.
pub fn walk(folder: &Path, visit: Visit<'_>) -> Result<()> {
    walk_from(folder, 1, visit)
}

fn walk_from(folder: &Path, depth: usize, visit: Visit<'_>) -> Result<()> {
    if depth > TREE_DEPTH {
        fail!("{} is more than {TREE_DEPTH} folders deep", folder.display());
    }
    let list = |entries: fs::ReadDir| entries.map(|entry| Ok(entry?.file_name())).collect();
    let names: io::Result<Vec<_>> = fs::read_dir(folder).and_then(list);
    let mut names = found(names).doing("list", folder.display())?.unwrap_or_default();
    names.order();
    for path in names.into_iter().map(|name| folder.join(name)) {
        if let Some(metadata) = lstat(&path)?
            && visit(&path, &metadata, depth)?
            && metadata.is_dir()
        {
            walk_from(&path, depth + 1, visit)?;
        }
    }
    Ok(())
}

/// Creates a folder and its missing parents, and gives those that are new an owner and a mode.
pub fn make_folders(folder: &Path, perms: &Perms) -> Result<()> {
    let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.is_dir();
    let missing: Vec<&Path> = folder.ancestors().take_while(is_missing).collect();
    for path in missing.into_iter().rev() {
        make_folder(path, perms)?.map_or(Ok(()), |place| sync(&place))?;
    }
    Ok(())
}

/// Creates one folder, whose name the caller must sync. `None` if it was there already.
pub fn make_folder(path: &Path, perms: &Perms) -> Result<Option<Place>> {
    let (place, mode) = (place(path, Follow::No)?, perms.access.mode.unwrap_or(0o777));
    announce(path, Change::Name).doing("create the folder", path.display())?;
    match at::mkdirat(place.folder()?, place.name(), mode.into()) {
        Err(_) if path.is_dir() => return Ok(None),
        created => created.doing("create the folder", path.display())?,
    }
    enforce_on_folder(path, perms).map(|_| Some(place))
}

fn sync(place: &Place) -> Result<()> {
    place.sync().doing("sync", parent(&place.path).display())
}

/// Removes a file, a link or a whole tree, and says whether there was one.
pub fn remove(path: &Path) -> Result<bool> {
    let place = place(path, Follow::No)?;
    let Some(metadata) = &place.found else { return Ok(false) };
    if metadata.is_dir() {
        refuse_root(path)?;
    }
    announce(path, Change::Name).doing("remove", path.display())?;
    remove_in(place.folder()?, place.name(), 0).doing("remove", path.display())?;
    sync(&place).map(|()| true)
}

fn remove_in(folder: &File, name: &OsStr, depth: usize) -> io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let inner = match at::openat(folder, name, flags, at::Mode::empty()) {
        Err(Errno::NOTDIR | Errno::LOOP) => return unlink(folder, name, AtFlags::empty()),
        Err(Errno::NOENT) => return Ok(()),
        opened => File::from(opened?),
    };
    if depth > TREE_DEPTH {
        return Err(io::Error::other(format!("it is more than {TREE_DEPTH} folders deep")));
    }
    for entry in at::Dir::read_from(&inner)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => remove_in(&inner, OsStr::from_bytes(name), depth + 1)?,
        }
    }
    unlink(folder, name, AtFlags::REMOVEDIR)
}

fn unlink(folder: &File, name: &OsStr, flags: AtFlags) -> io::Result<()> {
    match at::unlinkat(folder, name, flags) {
        Err(Errno::NOENT) => Ok(()),
        result => Ok(result?),
    }
}

/// Removes a folder that is empty.
pub fn remove_folder(path: &Path) -> Result<()> {
    let place = place(path, Follow::No)?;
    announce(path, Change::Name).doing("remove", path.display())?;
    at::unlinkat(place.folder()?, place.name(), AtFlags::REMOVEDIR).doing("remove", path.display())
}

/// An empty variable in a template is all it takes to name the root by mistake.
pub fn refuse_root(path: &Path) -> Result<()> {
    if fs::canonicalize(path).is_ok_and(|real| real.parent().is_none()) {
        fail!("Refusing to remove or clean {}, which is the root folder", path.display());
    }
    Ok(())
}

/// A name beside `path` for something that is about to take its place.
fn beside(path: &Path) -> Result<PathBuf> {
    let temporary = parent(path).join(format!(".pinch-{}-new", std::process::id()));
    remove(&temporary).map(|_| temporary)
}

/// Points a link at a target. A link or file that was there is replaced in one step.
pub fn link(target: &Path, path: &Path, owner: Access) -> Result<()> {
    let temporary = beside(path)?;
    let new = place(&temporary, Follow::No)?;
    announce(&temporary, Change::Name).doing("create the link", path.display())?;
    let made = new.folder().and_then(|folder| Ok(at::symlinkat(target, folder, new.name())?));
    made.doing("create the link", path.display())?;
    let perms = Perms { access: owner, ..Perms::default() };
    let link = temporary.symlink_metadata().ok().filter(Metadata::is_symlink);
    link.map_or(Ok(()), |link| perms.enforce(&temporary, &link, false).map(drop))
        .inspect_err(|_| drop(remove(&temporary)))?;
    put_in_place(&temporary, path)
}

/// Root's links are followed anywhere, so the copy of another user's stays that user's.
fn copy_link(from: &Path, to: &Path, owner: &dyn Fn(&Metadata) -> Access) -> Result<()> {
    let original = place(from, Follow::No)?.open(OFlags::PATH, 0)?;
    let (metadata, target) = (original.metadata()?, at::readlinkat(&original, "", Vec::new()));
    let target = target.doing("read the link", from.display())?;
    let owner = if is_stranger(metadata.uid()) { &Access::for_copy } else { owner };
    link(OsStr::from_bytes(target.as_bytes()).as_ref(), to, owner(&metadata))
}

/// Gives a file another name, which must be free.
pub fn add_name(target: &Path, path: &Path) -> io::Result<()> {
    let (old, new) = (Place::new(target, Follow::No)?, Place::new(path, Follow::No)?);
    announce(path, Change::Name)?;
    Ok(at::linkat(old.folder()?, old.name(), new.folder()?, new.name(), AtFlags::empty())?)
}

/// Gives a file another name. A link or file that had that name is replaced in one step.
#[cfg(feature = "states")]
pub fn hard_link(target: &Path, path: &Path) -> Result<()> {
    let temporary = beside(path)?;
    add_name(target, &temporary).doing("create the link", path.display())?;
    put_in_place(&temporary, path)
}

/// Renames a path within one file system, durably.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let (from, to) = (Place::new(from, Follow::No)?, Place::new(to, Follow::No)?);
    from.rename(&to)?;
    to.sync()?;
    if from.path.parent() == to.path.parent() { Ok(()) } else { from.sync() }
}

fn put_in_place(temporary: &Path, path: &Path) -> Result<()> {
    rename(temporary, path)
        .inspect_err(|_| drop(remove(temporary)))
        .doing("replace", path.display())
}

/// Replaces `to` with a copy of a file. `access` gives its owner and mode from the file that is
/// really read, which need not be the one that was there a moment ago.
pub fn copy_file(from: &Path, to: &Path, access: &dyn Fn(&Metadata) -> Access) -> Result<()> {
    let mut source = open_regular(from).doing("read", from.display())?;
    let mut draft = Draft::new(to)?;
    io::copy(&mut source, draft.file()).doing("write", to.display())?;
    draft.commit(access(&source.metadata()?))
}

/// Copies a folder's contents over those of another, with their modes, times and links. `owner`
/// gives each copy's owner from the original.
pub fn copy_tree(from: &Path, to: &Path, owner: &dyn Fn(&Metadata) -> Access) -> Result<()> {
    refuse_nested(from, to)?;
    // A folder gets its own mode last, since that may not let its contents in.
    let mut folders = Vec::new();
    let mut copy = |path: &Path, metadata: &Metadata, _| {
        let copy: PathBuf = to.iter().chain(path.strip_prefix(from).unwrap_or(path)).collect();
        let access = owner(metadata).with_mode_of(metadata);
        let perms = Perms { access, ..Perms::default() };
        if metadata.is_dir() {
            let private = Access { mode: Some(mode_of(metadata) | 0o700), ..access };
            make_folders(parent(&copy), &Perms::default())?;
            make_folders(&copy, &Perms { access: private, ..Perms::default() })?;
            folders.push((copy, perms));
        } else if metadata.is_symlink() {
            copy_link(path, &copy, owner)?;
        } else {
            copy_file(path, &copy, &|read| owner(read).with_mode_of(read))?;
            copy_times(metadata, &copy)?;
        }
        Ok(true)
    };
    copy(from, &from.metadata().doing("read", from.display())?, 0)?;
    walk(from, &mut copy)?;
    for (folder, perms) in folders.iter().rev() {
        enforce_on_folder(folder, perms)?;
    }
    Ok(())
}

/// A folder's mode may have set-id bits, which must not reach a file that was put in its place.
pub fn enforce_on_folder(path: &Path, perms: &Perms) -> Result<()> {
    let folder = place(path, Follow::No)?.found.filter(Metadata::is_dir);
    folder.map_or(Ok(()), |metadata| perms.enforce(path, &metadata, false).map(drop))
}

/// Makes a whole copy of a folder beside `to`, for [`put_in_place`].
fn copy_beside(from: &Path, to: &Path, owner: &dyn Fn(&Metadata) -> Access) -> Result<PathBuf> {
    let temporary = beside(to)?;
    copy_tree(from, &temporary, owner).inspect_err(|_| drop(remove(&temporary)))?;
    Ok(temporary)
}

/// Replaces whatever is at `to` with a copy of a folder, once that copy is whole.
#[cfg(feature = "states")]
pub fn replace_tree(from: &Path, to: &Path, owner: Access) -> Result<()> {
    let copy = copy_beside(from, to, &|_| owner)?;
    remove(to).inspect_err(|_| drop(remove(&copy)))?;
    put_in_place(&copy, to)
}

/// Copying a tree into itself would not end, and clearing the way for it would destroy it.
pub fn refuse_nested(from: &Path, to: &Path) -> Result<()> {
    let source = real(parent(from)).join(from.file_name().unwrap_or_default());
    let target = real(parent(to)).join(to.file_name().unwrap_or_default());
    let nested = |source: &Path| target.starts_with(source) || source.starts_with(&target);
    if nested(&source) || from.is_dir() && nested(&real(from)) {
        fail!("{} and {} are the same, or one is inside the other", from.display(), to.display());
    }
    Ok(())
}

/// Renames a path, or if that would cross file systems, copies it and then removes it.
pub fn relocate(from: &Path, to: &Path) -> Result<()> {
    let what = format!("{} to {}", from.display(), to.display());
    match rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
        renamed => return renamed.doing("move", what),
    }
    let metadata = from.symlink_metadata().doing("move", what)?;
    if metadata.is_dir() {
        put_in_place(&copy_beside(from, to, &Access::for_copy)?, to)?;
    } else if metadata.is_symlink() {
        copy_link(from, to, &Access::for_copy)?;
    } else {
        copy_file(from, to, &Access::for_copy)?;
        copy_times(&metadata, to)?;
    }
    remove(from).map(drop)
}

/// Creates a file unless something is there, and sets its times: to now, unless they are given.
pub fn touch(path: &Path, atime: Option<f64>, mtime: Option<f64>) -> Result<()> {
    let (times, place) = (stamps(atime, mtime)?, place(path, Follow::ToChange)?);
    if place.found.is_none() {
        place.open(OFlags::WRONLY | OFlags::CREATE, 0o666).doing("create", path.display())?;
        sync(&place)?;
    }
    set_times(&place.path, &times)
}

/// Times in seconds since 1970; one that is not given is now.
pub fn stamps(atime: Option<f64>, mtime: Option<f64>) -> Result<Timestamps> {
    let time = |seconds: Option<f64>| match seconds.map(Duration::try_from_secs_f64) {
        None => Ok(file_time::NOW),
        Some(since) => since
            .ok()
            .and_then(|it| Timespec::try_from(it).ok())
            .ok_or_else(|| Error::invalid("atime and mtime must be numbers of seconds since 1970")),
    };
    Ok(Timestamps { last_access: time(atime)?, last_modification: time(mtime)? })
}

fn copy_times(from: &Metadata, to: &Path) -> Result<()> {
    set_times(to, &Timestamps { last_access: accessed(from), last_modification: modified(from) })
}

fn set_times(path: &Path, times: &Timestamps) -> Result<()> {
    let place = place(path, Follow::No)?;
    announce(path, Change::Times).doing("set the times of", path.display())?;
    at::utimensat(place.folder()?, place.name(), times, AtFlags::SYMLINK_NOFOLLOW)
        .doing("set the times of", path.display())
}
