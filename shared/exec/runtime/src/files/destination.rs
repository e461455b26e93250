//! Puts a fetched file in its place, whole or not at all.

use std::fs::{File, Metadata, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use pinch_os::batch::{Batch, Nameless};
use pinch_os::changes::{Change, announce};
use pinch_os::place::{Follow, Place, Successor, create_folders, open_regular};
use pinch_roots::Digest;
use rustix::fs::OFlags;

use super::{Files, Url};
use crate::{Doing, Error, Result, fail};

const NEW_FILE_MODE: u32 = 0o644;

/// A path that is to hold a file, and what is there now.
pub struct Destination(Place);

impl Destination {
    /// A symbolic link is written through, as far as a [`Place`] allows.
    pub fn new(path: &Path, makedirs: bool) -> Result<Self> {
        let Some(folder) = path.parent().filter(|_| path.is_absolute()) else {
            return Err(Error::invalid(format!(
                "{} is not a file's absolute path",
                path.display()
            )));
        };
        if makedirs {
            create_folders(folder, 0o777).doing("create", folder.display())?;
        } else if !folder.is_dir() {
            fail!("cannot write {}: its folder does not exist", path.display());
        }
        let place = Place::new(path, Follow::ToChange).doing("write", path.display())?;
        if place.found.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            fail!("cannot write {}: it is not a regular file", path.display());
        }
        Ok(Self(place))
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    pub fn holds(&self, size: u64, sha256: Digest) -> bool {
        let hash = || Digest::of_reader(&mut self.0.open(OFlags::RDONLY, 0)?);
        self.0.found.as_ref().is_some_and(|it| it.len() == size)
            && hash().is_ok_and(|it| it == sha256)
    }

    /// Leaves the file that is there, with `mode` if one is given.
    pub fn keep(&self, mode: Option<u32>) -> Result<()> {
        let old = self.0.found.as_ref().map(|metadata| metadata.mode() & 0o7777);
        let Some(mode) = mode.filter(|mode| Some(mode & 0o7777) != old) else { return Ok(()) };
        let file =
            announce(self.path(), Change::Access).and_then(|()| self.0.open(OFlags::RDONLY, 0));
        file.and_then(|file| file.set_permissions(Permissions::from_mode(mode)))
            .doing("change", self.path().display())
    }

    /// Gives the file that will take this place the old one's owner, and `mode` or else its mode.
    pub fn hand_over(&self, new: &File, mode: Option<u32>) -> Result<()> {
        let old = self.0.found.as_ref();
        let mode = mode.or(old.map(Metadata::mode)).unwrap_or(NEW_FILE_MODE);
        fchown(new, old.map(Metadata::uid), old.map(Metadata::gid))
            .and_then(|()| new.set_permissions(Permissions::from_mode(mode & 0o7777)))
            .doing("keep the owner and mode of", self.path().display())
    }
}

pub trait Source: Read + Seek {}

impl<T: Read + Seek> Source for T {}

impl Destination {
    fn fill(&self, source: &mut dyn Source, batch: Option<&mut Batch>) -> Result<()> {
        let (place, shown) = (&self.0, self.path().display());
        if place.found.is_some() {
            let sha256 = Digest::of_reader(source)?;
            if self.holds(source.stream_position()?, sha256) {
                return Ok(());
            }
            source.rewind()?;
        }
        let mut write = |file: &mut File| {
            io::copy(source, file).doing("write", &shown)?;
            self.hand_over(file, None)
        };
        if let Some(batch) = batch
            && let Some(mut new) = Nameless::new(place.folder()?, &place.path, 0o600)
        {
            write(&mut new.file)?;
            return batch.add(new).doing("write", &shown);
        }
        let mut new = Successor::new(place).doing("write", &shown)?;
        write(&mut new.file)?;
        new.commit(place).doing("write", &shown)
    }
}

/// Makes `path` hold what `source` does. If it already does, nothing is written.
pub fn install(source: &mut dyn Source, path: &Path, makedirs: bool) -> Result<()> {
    Destination::new(path, makedirs)?.fill(source, None)
}

impl Files<'_> {
    /// Makes `path` hold the file at `url`, and says whether there is one. With a `batch` it may be
    /// there only when that has been finished.
    pub fn install(
        self,
        url: &str,
        saltenv: &str,
        path: &Path,
        makedirs: bool,
        batch: Option<&mut Batch>,
    ) -> Result<bool> {
        let is_served =
            matches!(Url::parse(url, saltenv)?, Url::Salt { .. }) && !self.0.is_masterless();
        let info = if is_served { self.info(url, saltenv)? } else { None };
        if info.is_none() && self.find(url, saltenv)?.is_none() {
            return Ok(false);
        }
        let destination = Destination::new(path, makedirs)?;
        let files = self.replacing(destination.path());
        if info.is_some_and(|info| destination.holds(info.size, info.sha256)) {
            return Ok(true);
        } else if let Some(mut new) = files.deliver(url, saltenv, &destination.0)? {
            destination.hand_over(new.file(), None)?;
            return new.commit(&destination.0).doing("write", path.display()).map(|()| true);
        }
        let source = files.cache(url, saltenv)?;
        let mut source = open_regular(&source).doing("read", source.display())?;
        destination.fill(&mut source, batch).map(|()| true)
    }
}
