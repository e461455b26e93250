//! Whether a render has depended on more than it was given: on chance, the clock or the machine.
//!
//! It is one flag for the process, which suits a worker that does one task at a time.

use std::sync::atomic::{AtomicBool, Ordering};

static WAS_READ: AtomicBool = AtomicBool::new(false);

pub fn note() {
    WAS_READ.store(true, Ordering::Relaxed);
}

/// Whether anything has been noted since the last call.
pub fn take() -> bool {
    WAS_READ.swap(false, Ordering::Relaxed)
}
