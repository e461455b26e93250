//! Walks, creates, copies, moves and removes files and folders.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use pinch_os::durable::sync_folder;
use pinch_os::file_time::{self, accessed, modified};
use pinch_runtime::{Doing, Error, Result, fail};
use pinch_value::Sort;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

use super::path::{follow, found, lstat, parent, real};
use super::perms::Perms;
use super::replace::{Access, Draft, mode_of};
use crate::limits::TREE_DEPTH;
use crate::text::open_regular;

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
        match DirBuilder::new().mode(perms.access.mode.unwrap_or(0o777)).create(path) {
            Err(_) if path.is_dir() => continue,
            created => created.doing("create the folder", path.display())?,
        }
        perms.enforce(path, &path.symlink_metadata()?, false)?;
        sync_parent(path)?;
    }
    Ok(())
}

fn sync_parent(path: &Path) -> Result<()> {
    match sync_folder(parent(path)) {
        // A folder may be writable and yet not readable.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        result => result.doing("sync", parent(path).display()),
    }
}

/// Removes a file, a link or a whole tree, and says whether there was one.
pub fn remove(path: &Path) -> Result<bool> {
    let Some(metadata) = lstat(path)? else { return Ok(false) };
    let removed = if metadata.is_dir() {
        refuse_root(path)?;
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    };
    removed.doing("remove", path.display())?;
    sync_parent(path).map(|()| true)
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
pub fn link(target: &Path, path: &Path) -> Result<()> {
    let temporary = beside(path)?;
    symlink(target, &temporary).doing("create the link", path.display())?;
    put_in_place(&temporary, path)
}

/// Gives a file another name. A link or file that had that name is replaced in one step.
#[cfg(feature = "states")]
pub fn hard_link(target: &Path, path: &Path) -> Result<()> {
    let temporary = beside(path)?;
    fs::hard_link(target, &temporary).doing("create the link", path.display())?;
    put_in_place(&temporary, path)
}

fn put_in_place(temporary: &Path, path: &Path) -> Result<()> {
    if let Err(error) = fs::rename(temporary, path) {
        remove(temporary)?;
        return Err(error).doing("replace", path.display());
    }
    sync_parent(path)
}

/// Replaces `to` with a copy of a file.
pub fn copy_file(from: &Path, to: &Path, access: Access) -> Result<()> {
    let mut source = open_regular(from).doing("read", from.display())?;
    let mut draft = Draft::new(to)?;
    io::copy(&mut source, draft.file()).doing("write", to.display())?;
    draft.commit(access)
}

/// Copies a folder's contents over those of another, with their modes, times and links. `owner`
/// gives each copy's owner from the original.
pub fn copy_tree(from: &Path, to: &Path, owner: &dyn Fn(&Metadata) -> Access) -> Result<()> {
    refuse_nested(from, to)?;
    // A folder gets its own mode last, since that may not let its contents in.
    let mut folders = Vec::new();
    let mut copy = |path: &Path, metadata: &Metadata, _| {
        let copy: PathBuf = to.iter().chain(path.strip_prefix(from).unwrap_or(path)).collect();
        let access = Access { mode: Some(mode_of(metadata)), ..owner(metadata) };
        let perms = Perms { access, ..Perms::default() };
        if metadata.is_dir() {
            let private = Access { mode: Some(mode_of(metadata) | 0o700), ..access };
            make_folders(parent(&copy), &Perms::default())?;
            make_folders(&copy, &Perms { access: private, ..Perms::default() })?;
            folders.push((copy, perms));
        } else if metadata.is_symlink() {
            link(&fs::read_link(path)?, &copy)?;
            perms.enforce(&copy, &copy.symlink_metadata()?, false)?;
        } else {
            copy_file(path, &copy, access)?;
            copy_times(metadata, &copy)?;
        }
        Ok(true)
    };
    copy(from, &from.metadata().doing("read", from.display())?, 0)?;
    walk(from, &mut copy)?;
    for (folder, perms) in folders.iter().rev() {
        perms.enforce(folder, &folder.symlink_metadata()?, false)?;
    }
    Ok(())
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
    let source = real(parent(from))?.join(from.file_name().unwrap_or_default());
    let target = real(parent(to))?.join(to.file_name().unwrap_or_default());
    let nested = |source: &Path| target.starts_with(source) || source.starts_with(&target);
    if nested(&source) || from.is_dir() && nested(&real(from)?) {
        fail!("{} and {} are the same, or one is inside the other", from.display(), to.display());
    }
    Ok(())
}

fn copy_times(metadata: &Metadata, to: &Path) -> Result<()> {
    File::open(to)
        .and_then(|file| file_time::set(file, accessed(metadata), modified(metadata)))
        .doing("set the times of", to.display())
}

/// Renames a path, or if that would cross file systems, copies it and then removes it.
pub fn relocate(from: &Path, to: &Path) -> Result<()> {
    let what = format!("{} to {}", from.display(), to.display());
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
        renamed => {
            renamed.doing("move", what)?;
            return sync_parent(to).and_then(|()| sync_parent(from));
        }
    }
    let metadata = from.symlink_metadata().doing("move", what)?;
    if metadata.is_dir() {
        put_in_place(&copy_beside(from, to, &Access::for_copy)?, to)?;
    } else if metadata.is_symlink() {
        link(&fs::read_link(from)?, to)?;
    } else {
        copy_file(from, to, Access::for_copy(&metadata))?;
        copy_times(&metadata, to)?;
    }
    remove(from).map(drop)
}

/// Creates a file unless something is there, and sets its times: to now, unless they are given.
pub fn touch(path: &Path, atime: Option<f64>, mtime: Option<f64>) -> Result<()> {
    let time = |seconds: Option<f64>| match seconds.map(Duration::try_from_secs_f64) {
        None => Ok(Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }),
        Some(since) => since
            .ok()
            .and_then(|it| it.try_into().ok())
            .ok_or_else(|| Error::invalid("atime and mtime must be numbers of seconds since 1970")),
    };
    let times = Timestamps { last_access: time(atime)?, last_modification: time(mtime)? };
    if follow(path)?.1.is_none() {
        File::options().create(true).append(true).open(path).doing("create", path.display())?;
        sync_parent(path)?;
    }
    utimensat(CWD, path, &times, AtFlags::empty()).doing("set the times of", path.display())
}
