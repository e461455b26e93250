//! Copies a running master's state into a folder that can stand in for its `state_dir`.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use pinch_config::Config;
use pinch_os::durable::{private_folder, sync_folder};
use pinch_proto::Epoch;

use crate::store::{DATABASE_NAME, Database, returns};

/// Blocks. The folder appears under its name only when it is whole.
pub fn write(config: &Config, folder: &Path) -> Result<(), String> {
    if !folder.is_absolute() || folder.exists() {
        return Err(format!(
            "{} must be an absolute path that does not exist yet",
            folder.display()
        ));
    }
    let partial = folder.with_added_extension(format!("partial-{}", std::process::id()));
    let written = fill(config, &partial).and_then(|()| {
        fs::rename(&partial, folder)?;
        folder.parent().map_or(Ok(()), sync_folder)
    });
    written.map_err(|error| {
        let _ = fs::remove_dir_all(&partial);
        format!("cannot write a backup to {}: {error}", folder.display())
    })
}

fn fill(config: &Config, folder: &Path) -> io::Result<()> {
    let (state, copy) = (config.state_dir(), folder.join(DATABASE_NAME));
    private_folder(folder)?;
    let live = Database::open(&state.join(DATABASE_NAME), Epoch(0)).map_err(io::Error::other)?;
    live.copy_to(&copy).map_err(io::Error::other)?;
    File::open(&copy)?.sync_all()?;
    copy_files(&config.pki_dir(), &folder.join("pki"))?;
    // After the database, so that every return which that refers to is there.
    copy_files(&state.join(returns::FOLDER_NAME), &folder.join(returns::FOLDER_NAME))?;
    sync_folder(folder)
}

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    private_folder(to)?;
    if !from.exists() {
        return Ok(());
    }
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let copy = to.join(entry.file_name());
        match entry.file_type()?.is_file().then(|| fs::copy(entry.path(), &copy)) {
            Some(Ok(_)) => File::open(copy)?.sync_all()?,
            // A return may be pruned while the backup runs.
            Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    sync_folder(to)
}
