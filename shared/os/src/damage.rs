//! What becomes of a stored file that fails its check.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use crate::notice;

/// Whether a failed read is the medium's fault, as against a lack of rights or of memory.
pub fn is_damage(error: &io::Error) -> bool {
    // File systems that check their blocks answer with the last two.
    matches!(Errno::from_io_error(error), Some(Errno::IO | Errno::BADMSG | Errno::UCLEAN))
}

/// The first damaged file of a name is kept for good, and of later ones the last.
pub(crate) fn place_for(path: &Path) -> PathBuf {
    let first = path.with_added_extension("damaged");
    if first.exists() { path.with_added_extension("damaged-again") } else { first }
}

/// Moves a damaged file out of the way, so that nothing reads or overwrites it, and raises a notice.
pub fn set_aside(path: &Path) {
    let (place, shown) = (place_for(path), path.display());
    notice::raise(match fs::rename(path, &place) {
        Ok(()) => format!("{shown} is damaged, and is set aside as {}", place.display()),
        Err(error) => format!("{shown} is damaged and is not used; it cannot be moved: {error}"),
    });
}
