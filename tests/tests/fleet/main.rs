//! What the master keeps of its fleet, and shows of it.

mod labels;

use std::path::PathBuf;

use pinch_tests::can;

/// The released programs, if they have been built.
fn released() -> Option<PathBuf> {
    let folder = std::env::var_os("PINCH_RELEASED_BIN").map(PathBuf::from);
    can(folder.is_some(), "the released programs, in PINCH_RELEASED_BIN");
    folder
}
