//! Writes out what a device sends for a pull.
//!
//! The device may be in another's hands. So it can write only under the names that were asked for,
//! never through a link, and no set-id bit. A file appears under its name only when it is whole.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use pinch_os::file_time::{self, Timespec};
use pinch_session::limits::PULLED_DEPTH;
use pinch_session::pull::{Entry, Named};

/// Opens a file under its temporary name.
type Begin<'a> = &'a dyn Fn(&Path, &OpenOptions) -> io::Result<File>;

pub(super) struct Unpacker<'a> {
    /// The sources that have yet to come: the name of each, and where it goes.
    wanted: Vec<(OsString, PathBuf)>,
    /// The folders that are being filled.
    open: Vec<(PathBuf, Named)>,
    begin: Begin<'a>,
    complain: &'a mut dyn FnMut(&str),
}

fn misplaced() -> io::Error {
    io::Error::other("the device sent something that was not asked for")
}

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("cannot write {}: {error}", path.display()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

fn date(file: &File, named: &Named) {
    // A time that this file system cannot hold is no reason to lose the file.
    let _ =
        file_time::set(file, file_time::UNCHANGED, Timespec { tv_sec: named.modified, tv_nsec: 0 });
}

impl<'a> Unpacker<'a> {
    pub fn new(
        wanted: Vec<(OsString, PathBuf)>,
        begin: Begin<'a>,
        complain: &'a mut dyn FnMut(&str),
    ) -> Self {
        Self { wanted, open: Vec::new(), begin, complain }
    }

    pub fn unpack(mut self, mut from: impl Read) -> io::Result<()> {
        while let Some(entry) = Entry::read(&mut from)? {
            match entry {
                Entry::Folder(_) if self.open.len() == PULLED_DEPTH => return Err(misplaced()),
                Entry::Folder(named) => {
                    let path = self.place(&named.name)?;
                    if !fs::symlink_metadata(&path).is_ok_and(|found| found.is_dir()) {
                        // Its owner must be able to fill it.
                        let mode = named.mode & 0o777 | 0o700;
                        DirBuilder::new().mode(mode).create(&path).map_err(at(&path))?;
                    }
                    self.open.push((path, named));
                }
                Entry::Close => {
                    let (path, named) = self.open.pop().ok_or_else(misplaced)?;
                    date(&File::open(&path).map_err(at(&path))?, &named);
                }
                Entry::File(named) => {
                    let path = self.place(&named.name)?;
                    self.file(&path, &named, &mut from)?;
                }
                Entry::Link { name, target } if !self.open.is_empty() => {
                    let path = self.place(&name)?;
                    let link = |temporary: &Path| symlink(OsStr::from_bytes(&target), temporary);
                    let made =
                        tempfile::Builder::new().prefix(".pinch-").make_in(folder_of(&path), link);
                    made.and_then(|made| Ok(made.persist(&path)?)).map_err(at(&path))?;
                }
                Entry::Problem(problem) => (self.complain)(&problem),
                Entry::Link { .. } | Entry::Bytes(_) => return Err(misplaced()),
            }
        }
        if self.open.is_empty() { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    fn place(&mut self, name: &[u8]) -> io::Result<PathBuf> {
        let name = OsStr::from_bytes(name);
        match self.open.last() {
            Some((folder, _)) if Path::new(name).file_name() == Some(name) => Ok(folder.join(name)),
            Some(_) => Err(misplaced()),
            None => {
                let at = self.wanted.iter().position(|(it, _)| it == name).ok_or_else(misplaced)?;
                Ok(self.wanted.swap_remove(at).1)
            }
        }
    }

    fn file(&mut self, path: &Path, named: &Named, from: &mut impl Read) -> io::Result<()> {
        // A rename would put a file in the place of /dev/null, or of a pipe.
        if fs::symlink_metadata(path).is_ok_and(|it| !it.is_file() && !it.is_symlink()) {
            return Err(at(path)(io::Error::other("what is there is not a regular file")));
        }
        let mut options = File::options();
        options.write(true).create_new(true).mode(named.mode & 0o777);
        let begin = |temporary: &Path| (self.begin)(temporary, &options);
        let made = tempfile::Builder::new().prefix(".pinch-").make_in(folder_of(path), begin);
        let mut file = made.map_err(at(path))?;
        loop {
            match Entry::read(from)?.ok_or(ErrorKind::UnexpectedEof)? {
                Entry::Bytes(length) => {
                    let mut bytes = from.by_ref().take(length.into());
                    io::copy(&mut bytes, file.as_file_mut()).map_err(at(path))?;
                }
                Entry::Close => break,
                Entry::Problem(problem) => {
                    (self.complain)(&problem);
                    return Ok(());
                }
                _ => return Err(misplaced()),
            }
        }
        date(file.as_file(), named);
        file.persist(path).map(drop).map_err(|error| at(path)(error.into()))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn named(name: &str) -> Named {
        Named { name: name.into(), mode: 0o4755, modified: 1 }
    }

    /// Unpacks a pull of `top` into `ROOT/dest`, beside the folder `ROOT/outside`.
    fn unpack(entries: &[Entry]) -> (tempfile::TempDir, io::Result<()>) {
        let (root, mut bytes) = (tempfile::tempdir().unwrap(), Vec::new());
        fs::create_dir(root.path().join("outside")).unwrap();
        entries.iter().for_each(|entry| entry.write(&mut bytes));
        let wanted = vec![("top".into(), root.path().join("dest"))];
        let unpacked = Unpacker::new(wanted, &|path, options| options.open(path), &mut |_| {})
            .unpack(&bytes[..]);
        (root, unpacked)
    }

    #[test]
    fn names_and_links_lead_nowhere_but_into_the_destination() {
        let (folder, file) = (|name| Entry::Folder(named(name)), |name| Entry::File(named(name)));
        let link =
            |name: &str, target: &str| Entry::Link { name: name.into(), target: target.into() };
        for mut entries in [
            vec![file("outside")],
            vec![link("top", "outside"), folder("top"), file("x")],
            vec![folder("top"), file("../outside/x")],
            vec![folder("top"), folder(".."), file("x")],
            vec![folder("top"), file("")],
            vec![folder("top"), link("a", "../outside"), folder("a"), file("x")],
            vec![folder("top"), Entry::Close, Entry::Close, file("x")],
        ] {
            entries.extend([Entry::Close, Entry::Close]);
            let (root, unpacked) = unpack(&entries);
            assert!(unpacked.is_err(), "{entries:?}");
            assert_eq!(fs::read_dir(root.path().join("outside")).unwrap().count(), 0);
            assert!(fs::read_dir(root.path()).unwrap().count() <= 2, "{entries:?}");
        }
        let entries =
            [folder("top"), link("a", "../outside/x"), file("a"), Entry::Close, Entry::Close];
        let (root, unpacked) = unpack(&entries);
        assert!(unpacked.is_ok() && !root.path().join("outside/x").exists());
        let mode = fs::symlink_metadata(root.path().join("dest/a")).unwrap().permissions().mode();
        assert_eq!(mode & 0o177700, 0o100700);
    }

    #[test]
    fn a_file_that_is_cut_short_leaves_nothing() {
        let (root, unpacked) = unpack(&[Entry::File(named("top")), Entry::Bytes(9)]);
        assert!(unpacked.is_err());
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    }
}
