//! Writes a commit as a folder. Trees share their files, so a commit costs only what it changed.
//!
//! Files are taken from git as they are stored. No filter, hook or attribute of a repository runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pinch_roots::{Digest, normal_path};
use pinch_runtime::{Doing, Result};

use crate::command::{Git, Listed, Mode};
use crate::layout::Export;
use crate::limits::{RETIRED_TREE_TIME, RETIRED_TREES};

/// Ends the name of a blob that is executable, since hard links share their mode.
const EXECUTABLE: char = 'x';

pub(crate) struct Trees<'a>(pub &'a Git<'a>);

impl Trees<'_> {
    fn own(&self, name: &str) -> PathBuf {
        self.0.remote.folder.join(name)
    }

    fn blob(&self, file: &Listed) -> PathBuf {
        let mut name = file.blob.clone();
        name.extend((file.mode == Mode::Executable).then_some(EXECUTABLE));
        self.own("blobs").join(name)
    }

    pub fn folder_of(&self, Export { commit, root, mountpoint }: &Export) -> PathBuf {
        let place = Digest::of(format!("{root}\0{mountpoint}").as_bytes()).to_string();
        self.own("trees").join(format!("{commit}-{}", &place[..8]))
    }

    /// Writes a tree that is not there, or mends one that is. Says whether it has any file.
    pub fn write(&self, export: &Export) -> Result<bool> {
        let (folder, draft) = (self.folder_of(export), self.own("draft"));
        let listed = self.0.list(&export.commit)?;
        let prefix = if export.root.is_empty() { String::new() } else { export.root.clone() + "/" };
        // git itself refuses such paths in a checkout.
        let is_safe = |path: &str| normal_path(path).is_some_and(|normal| normal == path);
        let inside = listed.iter().filter(|it| it.path.starts_with(&prefix) && is_safe(&it.path));
        let mut files: Vec<(&str, &Listed)> =
            inside.map(|it| (&it.path[prefix.len()..], it)).collect();
        self.store(&files)?;
        self.follow_links_out(&prefix, &listed, &mut files)?;
        self.store(&files)?;

        let is_new = !folder.is_dir();
        let top = if is_new { &draft } else { &folder };
        let written = (|| {
            remove_folder(&draft)?;
            fs::create_dir_all(top)?;
            let paths: Vec<_> =
                files.iter().map(|(it, _)| top.join(&export.mountpoint).join(it)).collect();
            // Every folder comes before any link, so that nothing is written through a link.
            let parents: BTreeSet<_> = paths.iter().filter_map(|path| path.parent()).collect();
            parents.into_iter().try_for_each(fs::create_dir_all)?;
            paths.iter().zip(&files).try_for_each(|(path, (_, file))| self.place(file, path))?;
            if is_new {
                fs::create_dir_all(self.own("trees"))?;
                fs::rename(&draft, &folder)?;
            }
            io::Result::Ok(())
        })();
        written.doing("write", folder.display())?;
        Ok(!files.is_empty())
    }

    /// A link to a file of the repository outside `root` is served as that file.
    fn follow_links_out<'a>(
        &self,
        prefix: &str,
        listed: &'a [Listed],
        files: &mut [(&str, &'a Listed)],
    ) -> Result<()> {
        let outside =
            listed.iter().filter(|it| it.mode != Mode::Link && !it.path.starts_with(prefix));
        let outside: BTreeMap<_, _> = outside.map(|it| (it.path.as_str(), it)).collect();
        for (_, file) in files.iter_mut().filter(|(_, it)| it.mode == Mode::Link) {
            let target = fs::read(self.blob(file)).doing("read the link", &file.path)?;
            let end =
                normal_path(&format!("{}/../{}", file.path, String::from_utf8_lossy(&target)));
            if let Some(found) = end.and_then(|end| outside.get(end.as_str())) {
                *file = found;
            }
        }
        Ok(())
    }

    fn store(&self, files: &[(&str, &Listed)]) -> Result<()> {
        let wanted = files.iter().map(|(_, file)| (self.blob(file), *file));
        let missing: BTreeMap<_, _> = wanted.filter(|(path, _)| !path.exists()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        fs::create_dir_all(self.own("blobs")).doing("make", self.own("blobs").display())?;
        let names: String = missing.values().map(|file| file.blob.clone() + "\n").collect();
        let waiting = missing.into_iter().rev().map(|(path, file)| (path, file.mode)).collect();
        let mut splitter =
            Splitter { waiting, temporary: self.own("blob"), head: Vec::new(), open: None };
        self.0.read_blobs(&names, &mut splitter)
    }

    fn place(&self, file: &Listed, path: &Path) -> io::Result<()> {
        let (blob, there) = (self.blob(file), fs::symlink_metadata(path).ok());
        let temporary = self.own("entry");
        let new = if there.is_some() { &temporary } else { path };
        if let Some(there) = &there {
            let is_right = match file.mode {
                Mode::Link => there.is_symlink(),
                _ => there.ino() == fs::metadata(&blob)?.ino(),
            };
            if is_right {
                return Ok(());
            }
            let _ = fs::remove_file(&temporary);
        }
        match file.mode {
            Mode::Link => symlink(&*String::from_utf8_lossy(&fs::read(&blob)?), new)?,
            // A file system allows one file only so many names.
            _ => fs::hard_link(&blob, new).or_else(|_| fs::copy(&blob, new).map(drop))?,
        }
        if there.is_some() { fs::rename(new, path) } else { Ok(()) }
    }

    /// Removes the blobs whose contents are no longer what their names say, and counts them.
    pub fn remove_damaged_blobs(&self) -> Result<usize> {
        let names: Vec<_> =
            children(&self.own("blobs")).flat_map(|it| it.file_name().into_string()).collect();
        let hashes = self.0.hash(self.own("blobs"), &names)?;
        let mut count = 0;
        for (name, hash) in names.iter().zip(hashes) {
            if name.trim_end_matches(EXECUTABLE) != hash {
                fs::remove_file(self.own("blobs").join(name)).doing("remove the blob", name)?;
                count += 1;
            }
        }
        Ok(count)
    }

    /// Notes when `retired` trees were last served, and removes those that nobody can still be in.
    pub fn sweep(&self, served: &BTreeSet<&Path>, retired: &BTreeSet<&Path>) {
        let now = SystemTime::now();
        for folder in retired {
            let _ = File::open(folder).and_then(|folder| folder.set_modified(now));
        }
        let others =
            children(&self.own("trees")).filter(|it| !served.contains(it.path().as_path()));
        let age = |it: &fs::DirEntry| now.duration_since(it.metadata().ok()?.modified().ok()?).ok();
        let mut others: Vec<_> =
            others.map(|it| (age(&it).unwrap_or_default(), it.path())).collect();
        others.sort();
        let kept = others.iter().take(RETIRED_TREES).filter(|it| it.0 < RETIRED_TREE_TIME).count();
        for (_, folder) in &others[kept..] {
            // Half a tree must not pass for a whole one if its commit comes back.
            let draft = self.own("draft");
            let _ = remove_folder(&draft).and_then(|()| fs::rename(folder, &draft));
            let _ = remove_folder(&draft);
        }
        if kept < others.len() {
            let is_unused = |blob: &fs::DirEntry| blob.metadata().is_ok_and(|it| it.nlink() == 1);
            for blob in children(&self.own("blobs")).filter(is_unused) {
                let _ = fs::remove_file(blob.path());
            }
        }
    }
}

pub(crate) fn children(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

pub(crate) fn remove_folder(folder: &Path) -> io::Result<()> {
    if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }
}

/// Parts the output of [`Git::read_blobs`] into files, without holding any in memory.
struct Splitter {
    /// Where the blobs go, the last first.
    waiting: Vec<(PathBuf, Mode)>,
    temporary: PathBuf,
    head: Vec<u8>,
    /// The blob that is being written, and how much of it is to come.
    open: Option<(File, u64)>,
}

impl Write for Splitter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(first) = bytes.first() else { return Ok(0) };
        match &mut self.open {
            None if *first == b'\n' => {
                let head = String::from_utf8_lossy(&std::mem::take(&mut self.head)).into_owned();
                let size = head.rsplit(' ').next().and_then(|size| size.parse().ok());
                let size = size.ok_or_else(|| io::Error::other(format!("the blob {head}")))?;
                self.open = Some((File::create(&self.temporary)?, size));
            }
            None => self.head.push(*first),
            // This byte is the newline after the contents.
            Some((file, 0)) => {
                let (path, mode) = self.waiting.pop().ok_or(io::ErrorKind::InvalidData)?;
                let bits = if mode == Mode::Executable { 0o755 } else { 0o644 };
                file.set_permissions(fs::Permissions::from_mode(bits))?;
                fs::rename(&self.temporary, path)?;
                self.open = None;
            }
            Some((file, left)) => {
                let length = file.write(&bytes[..(*left).min(bytes.len() as u64) as usize])?;
                *left -= length as u64;
                return Ok(length);
            }
        }
        Ok(1)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
