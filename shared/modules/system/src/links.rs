//! Keeps root's tools from following a user's link to what that user does not own.

use std::path::Path;

use pinch_os::place::{Follow, Place};
use pinch_runtime::{Doing, Result};

/// For a path that is handed to a tool, which would follow any link.
pub fn check(path: &Path) -> Result<()> {
    Place::new(path, Follow::ToChange).map(drop).doing("use", path.display())
}
