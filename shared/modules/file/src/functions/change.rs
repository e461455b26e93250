//! Functions that create, move and remove paths, and change their owners and modes.

use std::fs;
use std::path::Path;

use pinch_runtime::{Doing, Error, FromArg, Result, fail, functions};
use pinch_value::{Value, map};

use crate::disk::path::{UserPath, follow, lstat, normalize, parent};
use crate::disk::perms::{Account, Mode, Perms};
use crate::disk::replace::{Access, mode_of};
use crate::disk::tree;

functions! {
    /// Creates an empty file unless there is one, and sets its times: to now, or to seconds since
    /// 1970.
    Durable "file.touch" fn touch(
        _cx, name: UserPath, atime: Option<f64> = None, mtime: Option<f64> = None,
    ) -> bool {
        tree::touch(&name, atime, mtime).map(|()| true)
    }

    /// Creates a folder and its missing parents.
    Durable "file.mkdir" fn mkdir(
        _cx, dir_path: UserPath, user: Option<Account> = None, group: Option<Account> = None,
        mode: Option<Mode> = None,
    ) -> bool {
        let perms = Perms::new(user, group, false)?.with_mode(mode);
        tree::make_folders(&normalize(&dir_path), &perms).map(|()| true)
    }

    /// Creates the folders that a path lies in. End it with a slash to create all of it.
    Durable "file.makedirs" fn makedirs(
        _cx, path: UserPath, user: Option<Account> = None, group: Option<Account> = None,
        mode: Option<Mode> = None,
    ) -> Option<String> {
        let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let folder = normalize(if is_folder { &path } else { parent(&path) });
        if folder.is_dir() {
            return Ok(Some(format!("Directory '{}' already exists", folder.display())));
        }
        tree::make_folders(&folder, &Perms::new(user, group, false)?.with_mode(mode)).map(|()| None)
    }

    /// Removes a file, a link or a whole folder. Returns whether there was one.
    #[ignores = "*"]
    Durable "file.remove" fn remove(_cx, path: UserPath) -> bool {
        tree::remove(path.absolute()?)
    }

    /// Removes an empty folder.
    #[lacks = "recurse verbose older_than"]
    Durable "file.rmdir" fn rmdir(_cx, path: UserPath) -> bool {
        tree::remove_folder(path.absolute()?).map(|()| true)
    }

    /// Renames a path within one file system.
    Durable "file.rename" fn rename(_cx, src: UserPath, dst: UserPath) -> bool {
        rename_only(src.absolute()?, &dst)
    }

    /// Moves a path, also to another file system or into a folder.
    Durable "file.move" fn r#move(
        _cx, src: UserPath, dst: UserPath, disallow_copy_and_unlink: bool = false,
    ) -> Value {
        let (from, to) = (src.absolute()?, dst.absolute()?);
        if disallow_copy_and_unlink {
            return rename_only(from, to).map(Value::from);
        }
        match from.file_name().filter(|_| to.is_dir()).map(|name| to.join(name)) {
            Some(inside) if lstat(&inside)?.is_some() => {
                fail!("{} already exists", inside.display())
            }
            inside => tree::relocate(from, inside.as_deref().unwrap_or(to))?,
        }
        let comment = format!("'{}' moved to '{}'", src.display(), dst.display());
        Ok(map! { "result" => true, "comment" => comment }.into())
    }

    /// Copies a file with its owner and mode; with `recurse`, a folder's contents. With
    /// `remove_existing`, what was in the destination folder is removed first.
    Durable "file.copy" fn copy(
        _cx, src: UserPath, dst: UserPath, recurse: Value = Value::Bool(false),
        remove_existing: bool = false,
    ) -> bool {
        let metadata = src.absolute()?.metadata().doing("read", src.display())?;
        if !metadata.is_dir() && !dst.is_dir() {
            return tree::copy_file(&src, &follow(&dst)?.0, &Access::for_copy).map(|()| true);
        }
        // A file's copy takes any value here: as a `check_cmd`, this gets a path in that place.
        if bool::from_arg(recurse) != Some(true) || !metadata.is_dir() {
            return Err(Error::invalid("give two files, or two folders and recurse=True"));
        }
        tree::refuse_nested(&src, &dst)?;
        if remove_existing {
            tree::remove(&dst)?;
        }
        tree::copy_tree(&src, &dst, &Access::for_copy).map(|()| true)
    }

    /// Makes `path` a symbolic link to `src`. With `force` or `atomic`, a file or link that is
    /// there is replaced, in one step.
    #[lacks = "follow_symlinks=True"]
    Durable "file.symlink" fn symlink(
        _cx, src: std::path::PathBuf, path: UserPath, force: bool = false, atomic: bool = false,
    ) -> bool {
        let path = path.absolute()?;
        if fs::read_link(path).is_ok_and(|target| normalize(&target) == normalize(&src)) {
            return Ok(true);
        }
        if !force && !atomic && lstat(path)?.is_some() {
            fail!("{} already exists; pass force=True to replace it", path.display());
        }
        tree::link(&src, path, Access::default()).map(|()| true)
    }

    /// Makes `path` a hard link to `src`.
    Durable "file.link" fn link(_cx, src: UserPath, path: UserPath) -> bool {
        tree::add_name(src.absolute()?, &path).doing("create", path.display()).map(|()| true)
    }

    /// Sets a path's mode and returns it.
    Durable "file.set_mode" fn set_mode(_cx, path: UserPath, mode: Mode) -> Mode {
        set(&follow(&path)?.0, &Perms::default().with_mode(Some(mode)))?;
        Ok(Mode(mode_of(&path.metadata()?)))
    }

    /// Sets a path's owner and group. An empty one is left as it is.
    Durable "file.chown" fn chown(
        _cx, path: UserPath, user: Option<Account>, group: Option<Account>,
    ) -> () {
        let (target, metadata) = follow(&path)?;
        set(if metadata.is_some() { &target } else { &path }, &Perms::new(user, group, false)?)
    }

    /// As `file.chown`, without following a link.
    Durable "file.lchown" fn lchown(
        _cx, path: UserPath, user: Option<Account>, group: Option<Account>,
    ) -> () {
        set(&path, &Perms::new(user, group, false)?)
    }

    /// Sets a path's group.
    Durable "file.chgrp" fn chgrp(_cx, path: UserPath, group: Account) -> () {
        set(&follow(&path)?.0, &Perms::new(None, Some(group), false)?)
    }
}

fn rename_only(from: &Path, to: &Path) -> Result<bool> {
    let what = format_args!("{} to {}", from.display(), to.display());
    tree::rename(from, to).doing("rename", what).map(|()| true)
}

fn set(path: &Path, perms: &Perms) -> Result<()> {
    let Some(metadata) = lstat(path)? else { fail!("{}: File not found", path.display()) };
    perms.enforce(path, &metadata, false).map(drop)
}
