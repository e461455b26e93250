//! What a metered link is spared, and what it is held to.

mod budgets;
mod differences;

use std::path::PathBuf;

use pinch_tests::{Fleet, can};

/// The released programs, if they have been built.
fn released() -> Option<PathBuf> {
    let folder = std::env::var_os("PINCH_RELEASED_BIN").map(PathBuf::from);
    can(folder.is_some(), "the released programs, in PINCH_RELEASED_BIN");
    folder
}

/// Text that deflate cannot shorten by a third.
fn noise(seed: u64, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..bytes).map(|_| random.alphanumeric()).collect()
}

/// The bytes that go up and down while `work` is done.
fn cost(fleet: &Fleet, work: impl FnOnce()) -> (u64, u64) {
    let before = (fleet.relay().up(), fleet.relay().down());
    work();
    (fleet.relay().up() - before.0, fleet.relay().down() - before.1)
}
