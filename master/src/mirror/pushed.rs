//! Copies the files that agents have pushed to other masters into this one's `cachedir`.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use pinch_os::durable::{self, Replacement};

use crate::limits::PUSHED_POLL;
use crate::runtime::Runtime;
use crate::store::blobs::{Area, PUSHED, Published, Shared, Whole};

/// In `cachedir`: the last turn that has been copied, so that a file which is deleted stays so.
const CURSOR: &str = "pushed-up-to";

pub(super) async fn follow(runtime: Runtime, cachedir: PathBuf, shared: Arc<dyn Shared>) {
    let saved = fs::read_to_string(cachedir.join(CURSOR)).ok();
    let (mut cursor, mut is_failing) = (saved.and_then(|it| it.parse().ok()).unwrap_or(0), false);
    loop {
        let (cachedir, shared) = (cachedir.clone(), shared.clone());
        match runtime.unblock(move || copy_next(&cachedir, &*shared, cursor)).await {
            Ok(Some(reached)) => {
                (cursor, is_failing) = (reached, false);
                continue;
            }
            Ok(None) => is_failing = false,
            Err(_) if is_failing => {}
            Err(error) => {
                log::warn!("files pushed to other masters are not copied here yet: {error}");
                is_failing = true;
            }
        }
        runtime.sleep(PUSHED_POLL).await;
    }
}

/// Gives the turn that it has got to, unless there was nothing new.
fn copy_next(cachedir: &Path, shared: &dyn Shared, after: u64) -> io::Result<Option<u64>> {
    let published = shared.published(Area::Transfers, after)?;
    let Some(last) = published.last() else { return Ok(None) };
    for file in published.iter().filter(|it| !it.is_own && it.name.starts_with(PUSHED)) {
        match copy(&cachedir.join("minions"), shared, file) {
            // Trouble with the store or the disk passes. One file's must not hold up the rest.
            Err(error) if matches!(error.kind(), ErrorKind::Other | ErrorKind::StorageFull) => {
                return Err(error);
            }
            Err(error) => {
                let path = String::from_utf8_lossy(&file.label);
                log::warn!("the pushed file {path:?} is not copied to this master: {error}");
            }
            Ok(()) => {}
        }
    }
    durable::private_folder(cachedir)?;
    durable::write(&cachedir.join(CURSOR), last.turn.to_string().as_bytes(), 0o600)?;
    Ok(Some(last.turn))
}

fn copy(folder: &Path, shared: &dyn Shared, file: &Published) -> io::Result<()> {
    let path = Path::new(OsStr::from_bytes(&file.label));
    if !path.components().all(|step| matches!(step, Component::Normal(_))) {
        return Err(ErrorKind::InvalidFilename.into());
    }
    let (path, (mut from, _)) =
        (folder.join(path), Whole::open(shared, Area::Transfers, &file.name)?);
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut copy = Replacement::new(&path)?;
    io::copy(&mut from, copy.file())?;
    copy.commit()
}
