//! Paths as Salt takes them.

use std::fs::{self, Metadata};
use std::io;
use std::ops::Deref;
use std::path::{Component, Path, PathBuf};

use pinch_os::accounts;
use pinch_os::place::{Follow, Place, find};
use pinch_pattern::{glob, has_wildcards};
use pinch_runtime::{Doing, Error, FromArg, Result};
use pinch_value::{Sort, Value};

/// A path given as an argument, with `~` and `~user` expanded.
pub struct UserPath(PathBuf);

impl FromArg for UserPath {
    const EXPECTED: &'static str = "a path";

    fn from_arg(value: Value) -> Option<Self> {
        let path = PathBuf::from_arg(value)?;
        Some(Self(in_home(&path).unwrap_or(path)))
    }
}

fn in_home(path: &Path) -> Option<PathBuf> {
    let mut parts = path.iter();
    let home = match parts.next()?.to_str()?.strip_prefix('~')? {
        "" => std::env::home_dir()?,
        user => accounts::user_by_name(user).ok()??.home,
    };
    Some(home.iter().chain(parts).collect())
}

impl UserPath {
    /// The path, if it is absolute, without a final slash that would lead through a link.
    pub fn absolute(&self) -> Result<&Path> {
        if !self.is_absolute() {
            let path = self.display();
            return Err(Error::invalid(format!("Specified file {path} is not an absolute path")));
        }
        Ok(self.components().as_path())
    }
}

impl Deref for UserPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl From<UserPath> for PathBuf {
    fn from(path: UserPath) -> Self {
        path.0
    }
}

/// `None` in place of the errors that mean "there is no such file".
pub fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// What is at a path, not following a link there.
pub fn lstat(path: &Path) -> Result<Option<Metadata>> {
    found(fs::symlink_metadata(path)).doing("inspect", path.display())
}

/// The place at which to change a path. It is refused if another user's link leads astray.
pub fn place(path: &Path, follow: Follow) -> Result<Place> {
    Place::new(path, follow).doing("reach", path.display())
}

/// As [`lstat`], for a path that may be changed: a test run then meets the same refusals.
#[cfg(feature = "states")]
pub fn look(path: &Path) -> Result<Option<Metadata>> {
    Ok(find(path, Follow::No).doing("reach", path.display())?.1)
}

/// Where a chain of links ends, for a change, and what is there. The end need not exist.
pub fn follow(path: &Path) -> Result<(PathBuf, Option<Metadata>)> {
    find(path, Follow::ToChange).doing("reach", path.display())
}

pub fn parent(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if folder.as_os_str().is_empty() => Path::new("."),
        folder => folder.unwrap_or(path),
    }
}

/// The path without `.`, `..` and doubled slashes. The disk is not consulted.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match (part, normal.components().next_back()) {
            (Component::ParentDir, Some(Component::Normal(_))) => drop(normal.pop()),
            (Component::ParentDir, Some(Component::RootDir)) | (Component::CurDir, _) => {}
            _ => normal.push(part),
        }
    }
    if normal.as_os_str().is_empty() { ".".into() } else { normal }
}

/// The path with every link resolved, as far as it exists.
pub fn real(path: &Path) -> PathBuf {
    let dangling = |_| Place::new(path, Follow::ToRead).map(|end| normalize(&end.path));
    fs::canonicalize(path).or_else(dangling).unwrap_or_else(|_| normalize(path))
}

/// The existing paths that match a shell pattern, in order.
pub fn expand(pattern: &Path) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for part in pattern {
        let Some(wild) = part.to_str().filter(|part| has_wildcards(part)) else {
            paths.iter_mut().for_each(|path| path.push(part));
            continue;
        };
        let is_shown = |name: &str| wild.starts_with('.') || !name.starts_with('.');
        for folder in std::mem::take(&mut paths) {
            for entry in fs::read_dir(Path::new(".").join(&folder)).into_iter().flatten().flatten()
            {
                let name = entry.file_name();
                if is_shown(&name.to_string_lossy()) && glob(wild, &name.to_string_lossy()) {
                    paths.push(folder.join(name));
                }
            }
        }
    }
    paths.retain(|path| path.symlink_metadata().is_ok());
    paths.order();
    paths
}
