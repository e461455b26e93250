//! Writes that leave the old file or the new one after a power cut, and nothing in between.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

/// A new file beside `path` that takes its place on [`commit`](Self::commit). Dropped before
/// that, it is removed.
pub struct Replacement {
    file: File,
    temporary: PathBuf,
    path: PathBuf,
    committed: bool,
}

impl Replacement {
    /// The file starts out readable by its owner alone.
    pub fn new(path: &Path) -> io::Result<Self> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        loop {
            let count = COUNT.fetch_add(1, Ordering::Relaxed);
            let temporary = folder_of(path).join(format!(".pinch-{}-{count}", std::process::id()));
            let mut options = File::options();
            match options.read(true).write(true).create_new(true).mode(0o600).open(&temporary) {
                Ok(file) => {
                    return Ok(Self { file, temporary, path: path.into(), committed: false });
                }
                // Left by a crash of an earlier process with this pid.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    /// Where the new file is until it is committed.
    pub fn temporary_path(&self) -> &Path {
        &self.temporary
    }

    pub fn commit(mut self) -> io::Result<()> {
        self.file.sync_all()?;
        fs::rename(&self.temporary, &self.path)?;
        self.committed = true;
        sync_folder(folder_of(&self.path))
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if !self.committed {
            let _ = fs::remove_file(&self.temporary);
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Replaces a file's contents and sets its mode, whatever the umask.
pub fn write(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let mut replacement = Replacement::new(path)?;
    replacement.file().write_all(contents)?;
    replacement.file().set_permissions(fs::Permissions::from_mode(mode))?;
    replacement.commit()
}

/// Makes the names in a folder durable.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        // Some file systems cannot sync a folder, and need not.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        result => result,
    }
}

/// Creates a folder that only its owner can enter, and its parents, unless it is there.
pub fn private_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(folder_of(folder))?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    sync_folder(folder_of(folder))
}
