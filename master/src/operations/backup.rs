//! Copies a running master's state into a folder that can stand in for its `state_dir`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use pinch_archive::Archive;
use pinch_config::Config;
use pinch_os::durable::{private_folder, sync_folder};

use super::shell::RECORDINGS_NAME;
use crate::store::blobs::RETURNS_NAME;
use crate::store::sqlite::{DATABASE_NAME, Database};

/// The name of one backup in a series, in UTC.
const STAMPED: &str = "pinch-%Y%m%dT%H%M%S%.6fZ";
/// What the extension of a backup that is being written begins with.
const PARTIAL: &str = "partial-";

/// Blocks. Adds a backup to the series in `folder`, and only then removes all but the newest `keep`.
pub fn rotate(config: &Config, folder: &Path, keep: usize) -> Result<PathBuf, String> {
    // Two at once would each take the other's for an older one.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let newest = folder.join(jiff::Timestamp::now().strftime(STAMPED).to_string());
    write(config, &newest)?;
    let is_stamped = |name: Option<&OsStr>| {
        jiff::civil::DateTime::strptime(STAMPED, name.unwrap_or_default().as_encoded_bytes())
            .is_ok()
    };
    let is_cut_short = |path: &&PathBuf| {
        let ending = path.extension().unwrap_or_default().as_encoded_bytes();
        ending.starts_with(PARTIAL.as_bytes()) && is_stamped(path.file_stem())
    };
    let names = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut others: Vec<_> =
        names.map(|entry| entry.path()).filter(|path| *path != newest).collect();
    others.sort_unstable();
    let older = others.iter().rev().filter(|path| is_stamped(path.file_name()));
    for path in older.skip(keep.saturating_sub(1)).chain(others.iter().filter(is_cut_short)) {
        fs::remove_dir_all(path).map_err(|error| {
            format!("the backup is written, but {} stays: {error}", path.display())
        })?;
    }
    Ok(newest)
}

/// Blocks. The folder appears under its name only when it is whole.
pub fn write(config: &Config, folder: &Path) -> Result<(), String> {
    if !folder.is_absolute() {
        return Err(format!("{} must be an absolute path", folder.display()));
    } else if folder.exists() {
        let shown = folder.display();
        return Err(format!(
            "{shown} must be a path that does not exist yet, unless keep= makes it a series"
        ));
    }
    let partial = folder.with_added_extension(format!("{PARTIAL}{}", std::process::id()));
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
    Archive::new(config).copy_after(folder, || live.copy_to(&copy).map_err(io::Error::other))?;
    File::open(&copy)?.sync_all()?;
    copy_files(&config.pki_dir(), &folder.join("pki"))?;
    // After the database, so that every return and recording which that refers to is there.
    for name in [RETURNS_NAME, RECORDINGS_NAME] {
        copy_files(&state.join(name), &folder.join(name))?;
    }
    sync_folder(folder)
}

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    private_folder(to)?;
    if !from.is_dir() {
        return Ok(());
    }
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let copy = to.join(entry.file_name());
        match entry.file_type()?.is_file().then(|| fs::copy(entry.path(), &copy)) {
            Some(Ok(_)) => File::open(copy)?.sync_all()?,
            // A file may be pruned while the backup runs.
            Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    sync_folder(to)
}
