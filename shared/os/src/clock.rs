//! What the kernel knows about its wall clock.

#![allow(unsafe_code)]

/// Whether NTP, or something like it, is keeping the clock right.
pub fn is_synchronised() -> bool {
    // SAFETY: `timex` is plain numbers, for which zeros are valid, and with `modes` at zero the
    // call only fills it in.
    let state = unsafe { libc::adjtimex(&mut std::mem::zeroed()) };
    state != -1 && state != libc::TIME_ERROR
}
