//! Faults on a device that its operator must hear of, though nothing has failed for them.
//!
//! Nobody reads the log of a device out of reach. So the daemon sends its notices to the master as
//! events, and a worker adds its own to its job's note.

use std::sync::{Mutex, PoisonError};

use crate::limits::NOTICES;

static UNTOLD: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Logs it, and keeps it for [`take`].
pub fn raise(text: String) {
    let mut untold = UNTOLD.lock().unwrap_or_else(PoisonError::into_inner);
    log::error!("{text}");
    if untold.len() < NOTICES && !untold.contains(&text) {
        untold.push(text);
    }
}

/// This process's notices since the last call, oldest first.
pub fn take() -> Vec<String> {
    std::mem::take(&mut UNTOLD.lock().unwrap_or_else(PoisonError::into_inner))
}
