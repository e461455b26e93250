//! Where a recording is kept: in files, or in a blob that every master can read. All of it blocks.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::recorder::Progress;
use crate::store::ShellId;
use crate::store::blobs::{Area, Extent, Labelled, Shared, Whole};

/// In `state_dir`.
pub(in crate::operations) const FOLDER: &str = "recordings";

pub(super) enum Place {
    File(PathBuf),
    Blob(Arc<dyn Shared>, String),
}

/// A cast that is being written, with a note of how far it has got.
pub(super) enum Cast {
    /// The cast, the file of its progress, and that file's path.
    Files(File, File, PathBuf),
    /// Its progress is its label.
    Blob(Arc<dyn Labelled>, Extent),
}

fn blob_name(id: ShellId) -> String {
    format!("{FOLDER}/{id}")
}

/// Neither file is synced as it grows, so after a power cut they may not agree.
fn filed_progress(path: &Path, length: u64) -> Option<Progress> {
    let saved = Progress::from_bytes(&fs::read(path.with_extension("progress")).ok()?);
    saved.filter(|saved| saved.length <= length)
}

impl Place {
    pub fn of(id: ShellId, state_dir: &Path, shared: Option<Arc<dyn Shared>>) -> Self {
        match shared {
            Some(shared) => Self::Blob(shared, blob_name(id)),
            None => Self::File(state_dir.join(format!("{FOLDER}/{id}.cast"))),
        }
    }

    /// Opens or makes the cast, to go on where the last master stopped.
    pub fn resume(&self) -> io::Result<(Cast, Progress)> {
        match self {
            Self::File(path) => {
                path.parent().map_or(Ok(()), pinch_os::durable::private_folder)?;
                let open =
                    |path| File::options().write(true).create(true).truncate(false).open(path);
                let side = path.with_extension("progress");
                let (cast, progress_file) = (open(path)?, open(&side)?);
                let length = cast.metadata()?.len();
                let progress = filed_progress(path, length).unwrap_or(Progress::unknown(length));
                cast.set_len(progress.length)?;
                Ok((Cast::Files(cast, progress_file, side), progress))
            }
            Self::Blob(shared, name) => {
                let (blob, extent) = shared.take(Area::Kept, name, false)?;
                let saved =
                    shared.label(Area::Kept, name)?.and_then(|it| Progress::from_bytes(&it));
                Ok((Cast::Blob(blob, extent), saved.unwrap_or(Progress::unknown(extent.length))))
            }
        }
    }

    /// Makes a cast of this length durable.
    pub fn close(&self, cast: Cast, length: u64) -> io::Result<()> {
        match (cast, self) {
            (Cast::Files(cast, _, side), _) => {
                let synced = cast.set_len(length).and(cast.sync_all());
                let _ = fs::remove_file(side);
                synced
            }
            (Cast::Blob(blob, extent), place) => {
                blob.checkpoint(extent)?;
                let Self::Blob(shared, name) = place else { return Ok(()) };
                shared.touch(Area::Kept, std::slice::from_ref(name)).map(drop)
            }
        }
    }

    /// As far as it has got.
    pub fn read(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::File(path) => {
                let file = File::open(path)?;
                let length = file.metadata()?.len();
                Box::new(file.take(length))
            }
            Self::Blob(shared, name) => Box::new(Whole::open(&**shared, Area::Kept, name)?.0),
        })
    }

    pub fn remove(&self) {
        match self {
            Self::File(path) => drop(fs::remove_file(path)),
            Self::Blob(shared, name) => shared.remove(Area::Kept, name),
        }
    }
}

/// Copies a session's recording from its files. Gives its blob's name and extent, if it has one.
pub fn share_recording(
    id: ShellId,
    state_dir: &Path,
    shared: &Arc<dyn Shared>,
) -> io::Result<Option<(String, Extent)>> {
    let (path, name) = (state_dir.join(format!("{FOLDER}/{id}.cast")), blob_name(id));
    let file = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let length = file.metadata()?.len();
    let progress = filed_progress(&path, length).unwrap_or(Progress::unknown(length));
    let extent =
        shared.put(Area::Kept, &name, &progress.to_bytes(), &mut file.take(progress.length))?;
    Ok(Some((name, extent)))
}

impl Cast {
    /// Puts `lines` at the offset `at`, after which it has got as far as `next`.
    pub fn write(&mut self, at: u64, lines: &[u8], next: &Progress) -> io::Result<()> {
        match self {
            Self::Files(cast, side, _) => {
                cast.write_all_at(lines, at)?;
                side.write_all_at(&next.to_bytes(), 0)
            }
            Self::Blob(blob, extent) => {
                let after = blob.append(*extent, lines)?;
                blob.label(after, &next.to_bytes()).map(|()| *extent = after)
            }
        }
    }
}
