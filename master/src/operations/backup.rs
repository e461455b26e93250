//! Copies a running master's state into a folder that can stand in for its `state_dir`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use pinch_config::Config;
use pinch_os::durable::{private_folder, sync_folder};

use crate::store::blobs::RETURNS_NAME;
use crate::store::sqlite::{DATABASE_NAME, Database};

/// The name of one backup in a series, in UTC.
const STAMPED: &str = "pinch-%Y%m%dT%H%M%S%.6fZ";

/// Blocks. Adds a backup to the series in `folder`, and only then removes all but the newest `keep`.
pub fn rotate(config: &Config, folder: &Path, keep: usize) -> Result<PathBuf, String> {
    let newest = folder.join(jiff::Timestamp::now().strftime(STAMPED).to_string());
    write(config, &newest)?;
    let names = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut older: Vec<_> =
        names.map(|entry| entry.path()).filter(|path| *path != newest).collect();
    older.retain(|path| {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        jiff::civil::DateTime::strptime(STAMPED, name).is_ok()
    });
    older.sort_unstable();
    for path in older.iter().rev().skip(keep.saturating_sub(1)) {
        fs::remove_dir_all(path).map_err(|error| {
            format!("the backup is written, but {} stays: {error}", path.display())
        })?;
    }
    Ok(newest)
}

/// Blocks. The folder appears under its name only when it is whole.
pub fn write(config: &Config, folder: &Path) -> Result<(), String> {
    if !folder.is_absolute() || folder.exists() {
        return Err(format!(
            "{} must be an absolute path that does not exist yet, unless keep= makes it a series",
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
    let live = Database::reader(&state.join(DATABASE_NAME)).map_err(io::Error::other)?;
    live.copy_to(&copy).map_err(io::Error::other)?;
    File::open(&copy)?.sync_all()?;
    copy_files(&config.pki_dir(), &folder.join("pki"))?;
    // After the database, so that every return which that refers to is there.
    copy_files(&state.join(RETURNS_NAME), &folder.join(RETURNS_NAME))?;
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
