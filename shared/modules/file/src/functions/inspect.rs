//! Functions that describe paths and change nothing.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinch_os::file_time::{accessed, changed, modified, seconds};
use pinch_runtime::{Doing, Error, FromArg, Rest, Result, fail, functions};
use pinch_value::{Map, Value, map};
use rustix::fs::{Access, FileType};

use crate::disk::path::{UserPath, expand, lstat, normalize, real};
use crate::disk::perms::{Account, Mode, group_name, user_name};
use crate::disk::replace::mode_of;
use crate::disk::tree::walk;
use crate::hash::{Algorithm, Checksum};

functions! {
    /// Returns whether a path is a file, or a link to one.
    Volatile "file.file_exists" fn file_exists(_cx, path: UserPath) -> bool {
        Ok(path.is_file())
    }

    /// Returns whether a path is a folder, or a link to one.
    Volatile "file.directory_exists" fn directory_exists(_cx, path: UserPath) -> bool {
        Ok(path.is_dir())
    }

    /// Returns whether any path matches a shell pattern.
    Volatile "file.path_exists_glob" fn path_exists_glob(_cx, path: UserPath) -> bool {
        Ok(!expand(&path).is_empty())
    }

    /// Returns whether a path is a symbolic link.
    #[lacks = "nostat"]
    Volatile "file.is_link" fn is_link(_cx, path: UserPath) -> bool {
        Ok(path.is_symlink())
    }

    /// Returns where a link points; with `canonicalize`, where all the links end.
    Volatile "file.readlink" fn readlink(_cx, path: UserPath, canonicalize: bool = false) -> Value {
        let path = path.absolute()?;
        let target = fs::read_link(path).doing("read the link", path.display())?;
        Ok(if canonicalize { real(path) } else { target }.as_path().into())
    }

    /// Returns whether the agent may read (`r`), write (`w`), run (`x`) or find (`f`) a path.
    Volatile "file.access" fn access(_cx, path: UserPath, mode: String) -> bool {
        let access = match mode.as_str() {
            "f" | "0" => Access::EXISTS,
            "r" | "4" => Access::READ_OK,
            "w" | "2" => Access::WRITE_OK,
            "x" | "1" => Access::EXEC_OK,
            _ => return Err(Error::invalid("mode must be one of f, r, w and x")),
        };
        Ok(rustix::fs::access(path.absolute()?, access).is_ok())
    }

    /// Returns a path's type, size, owner, mode and times, and its hash if `hash_type` is given.
    Volatile "file.stats" fn stats(
        _cx, path: UserPath, hash_type: Option<String> = None, follow_symlinks: bool = true,
    ) -> Map {
        let metadata = stat(&path, follow_symlinks)?;
        let mut stats = map! {
            "inode" => metadata.ino(),
            "uid" => metadata.uid(),
            "gid" => metadata.gid(),
            "group" => group_name(metadata.gid()),
            "user" => user_name(metadata.uid()),
            "atime" => seconds(accessed(&metadata)),
            "mtime" => seconds(modified(&metadata)),
            "ctime" => seconds(changed(&metadata)),
            "size" => metadata.len(),
            "mode" => Mode(mode_of(&metadata)),
        };
        if let Some(name) = hash_type {
            stats.insert("sum", Algorithm::named(&name)?.of_file(&path)?);
        }
        let target =
            if follow_symlinks { real(&path) } else { normalize(&std::path::absolute(&*path)?) };
        stats.insert("type", kind(&metadata).0);
        stats.insert("target", target.as_path());
        Ok(stats)
    }

    /// Returns a path's mode, such as `0644`.
    Volatile "file.get_mode" fn get_mode(
        _cx, path: UserPath, follow_symlinks: bool = true,
    ) -> Mode {
        Ok(Mode(mode_of(&stat(&path, follow_symlinks)?)))
    }

    /// Returns the name of a path's owner.
    Volatile "file.get_user" fn get_user(
        _cx, path: UserPath, follow_symlinks: bool = true,
    ) -> Value {
        Ok(user_name(stat(&path, follow_symlinks)?.uid()))
    }

    /// Returns the name of a path's group.
    Volatile "file.get_group" fn get_group(
        _cx, path: UserPath, follow_symlinks: bool = true,
    ) -> Value {
        Ok(group_name(stat(&path, follow_symlinks)?.gid()))
    }

    /// Returns the id of a path's owner.
    Volatile "file.get_uid" fn get_uid(_cx, path: UserPath, follow_symlinks: bool = true) -> u32 {
        Ok(stat(&path, follow_symlinks)?.uid())
    }

    /// Returns the id of a path's group.
    Volatile "file.get_gid" fn get_gid(_cx, path: UserPath, follow_symlinks: bool = true) -> u32 {
        Ok(stat(&path, follow_symlinks)?.gid())
    }

    /// Returns a user's id, or an empty string if there is no such user.
    Volatile "file.user_to_uid" fn user_to_uid(_cx, user: Account) -> Value {
        Ok(user.uid()?.map_or("".into(), Value::from))
    }

    /// Returns a group's id, or an empty string if there is no such group.
    Volatile "file.group_to_gid" fn group_to_gid(_cx, group: Account) -> Value {
        Ok(group.gid()?.map_or("".into(), Value::from))
    }

    /// Returns a user's name, or the id if it has none.
    Volatile "file.uid_to_user" fn uid_to_user(_cx, uid: u32) -> Value {
        Ok(user_name(uid))
    }

    /// Returns a group's name, or the id if it has none.
    Volatile "file.gid_to_group" fn gid_to_group(_cx, gid: u32) -> Value {
        Ok(group_name(gid))
    }

    /// Returns a file's hash: md5, sha1, sha224, sha256, sha384 or sha512.
    #[ignores = "chunk_size"]
    Volatile "file.get_hash" fn get_hash(
        _cx, path: UserPath, form: String = "sha256".into(),
    ) -> String {
        Algorithm::named(&form)?.of_file(&path)
    }

    /// Another name for `file.get_hash`.
    Volatile "file.get_sum" fn get_sum(
        _cx, path: UserPath, form: String = "sha256".into(),
    ) -> String {
        Algorithm::named(&form)?.of_file(&path)
    }

    /// Returns whether a file has a hash, given as `sha256=HEX` or as hex alone.
    Volatile "file.check_hash" fn check_hash(_cx, path: UserPath, file_hash: String) -> bool {
        Checksum::parse(&file_hash)?.matches(&path)
    }

    /// Returns the names in a folder, after `.` and `..`.
    Volatile "file.readdir" fn readdir(_cx, path: UserPath) -> Vec<Value> {
        let mut names = vec![".".into(), "..".into()];
        for entry in fs::read_dir(path.absolute()?).doing("list", path.display())? {
            names.push(Path::new(&entry?.file_name()).into());
        }
        Ok(names)
    }

    /// Returns the bytes in a file, or in all the files beneath a folder, each counted once.
    Volatile "file.diskusage" fn diskusage(_cx, path: UserPath) -> u64 {
        if path.is_file() {
            return Ok(path.metadata()?.len());
        }
        let (mut total, mut linked) = (0, HashSet::new());
        walk(&path, &mut |path, metadata, _| {
            let mut is_first =
                || metadata.nlink() == 1 || linked.insert((metadata.dev(), metadata.ino()));
            if metadata.is_file() && is_first() {
                total += metadata.len();
            }
            Ok(is_listable(path, metadata))
        })?;
        Ok(total)
    }

    /// Returns what comes before the last slash of a path.
    Instant "file.dirname" fn dirname(_cx, path: String) -> String {
        let folder = &path[..path.rfind('/').map_or(0, |at| at + 1)];
        Ok(Some(folder.trim_end_matches('/')).filter(|it| !it.is_empty()).unwrap_or(folder).into())
    }

    /// Returns what comes after the last slash of a path.
    Instant "file.basename" fn basename(_cx, path: String) -> String {
        Ok(path.rsplit('/').next().unwrap_or_default().into())
    }

    /// Joins parts of a path. An absolute part starts it anew.
    Instant "file.join" fn join(_cx, args: Rest) -> Value {
        let parts: Option<PathBuf> = args.0.into_iter().map(PathBuf::from_arg).collect();
        Ok(parts.ok_or_else(|| Error::invalid("each part must be a string"))?.as_path().into())
    }

    /// Returns a path without `.`, `..` and doubled slashes.
    Instant "file.normpath" fn normpath(_cx, path: PathBuf) -> Value {
        Ok(normalize(&path).as_path().into())
    }

    /// Returns the name of a parent folder: `..`.
    Instant "file.pardir" fn pardir(_cx) -> &'static str {
        Ok("..")
    }
}

/// A link that leads nowhere is described itself.
fn stat(path: &Path, follow_symlinks: bool) -> Result<Metadata> {
    match (fs::metadata(path), lstat(path)?) {
        (Ok(target), _) if follow_symlinks => Ok(target),
        (_, Some(itself)) => Ok(itself),
        (_, None) => fail!("Path not found: {}", path.display()),
    }
}

/// A search passes over the folders that it may not read.
pub fn is_listable(path: &Path, metadata: &Metadata) -> bool {
    metadata.is_dir() && rustix::fs::access(path, Access::READ_OK | Access::EXEC_OK).is_ok()
}

/// A file's type, as `file.stats` and as `file.find` name it.
pub fn kind(metadata: &Metadata) -> (&'static str, &'static str) {
    match FileType::from_raw_mode(metadata.mode()) {
        FileType::Directory => ("dir", "d"),
        FileType::Symlink => ("link", "l"),
        FileType::CharacterDevice => ("char", "c"),
        FileType::BlockDevice => ("block", "b"),
        FileType::Fifo => ("pipe", "p"),
        FileType::Socket => ("socket", "s"),
        FileType::RegularFile | FileType::Unknown => ("file", "f"),
    }
}
