//! Turns Ctrl-C into a flag, for a command that has something to say before it ends.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::zeroed;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

static CAUGHT: AtomicBool = AtomicBool::new(false);

/// Catches the next SIGINT, which also interrupts a blocking call. A second one ends the process.
/// It is caught even if it was ignored, as in a script's background job: whoever sends it then
/// means it.
pub fn catch_once() {
    extern "C" fn note(_signal: c_int) {
        CAUGHT.store(true, Ordering::SeqCst);
    }
    // SAFETY: all zeroes is a valid `sigaction`, and the handler only stores to an atomic.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        action.sa_sigaction = note as extern "C" fn(c_int) as usize;
        action.sa_flags = libc::SA_RESETHAND;
        libc::sigaction(libc::SIGINT, &action, null_mut());
    }
}

/// Whether this process was started with SIGHUP ignored, as by `nohup`.
pub fn ignores_hangup() -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with a null action the call only reads.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

pub fn was_caught() -> bool {
    CAUGHT.load(Ordering::SeqCst)
}
