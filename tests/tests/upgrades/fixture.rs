//! The files in `tests/released`, which the released build wrote.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pinch_tests::Fleet;

use crate::stored::NOTES;

/// The daemons' folders, and what the jobs had written down by then.
const KEPT: [&str; 10] = [
    "master/state",
    "pi/state",
    "pi/conf/grains",
    "away/state",
    "boot",
    "go",
    "reacted",
    "runs",
    "steps",
    NOTES,
];

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("released")
}

pub fn restore(fleet: &Fleet) {
    KEPT.iter().for_each(|name| copy(&folder().join("fleet").join(name), &fleet.path(name)));
}

pub fn record(fleet: &Fleet, into: &Path) {
    KEPT.iter().for_each(|name| copy(&fleet.path(name), &into.join(name)));
}

/// Git keeps no mode but "executable", so everything is made its owner's alone, as pinch does.
fn copy(from: &Path, to: &Path) {
    let found = from.symlink_metadata().unwrap_or_else(|error| panic!("{from:?}: {error}"));
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    if found.is_dir() {
        fs::create_dir_all(to).unwrap();
        for name in fs::read_dir(from).unwrap().map(|entry| entry.unwrap().file_name()) {
            copy(&from.join(&name), &to.join(&name));
        }
    } else if found.is_file() {
        fs::copy(from, to).unwrap();
    } else {
        return;
    }
    fs::set_permissions(to, fs::Permissions::from_mode(0o600 | found.permissions().mode() & 0o100))
        .unwrap();
}
