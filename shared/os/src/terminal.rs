//! Pseudo-terminals.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::{null, null_mut};

use rustix::io::{FdFlags, fcntl_setfd};

/// A new one: the end that its owner reads and writes, and the end that a program runs on.
pub fn open() -> io::Result<(OwnedFd, OwnedFd)> {
    let (mut outer, mut inner) = (-1, -1);
    // SAFETY: the first two pointers are to live integers, and the rest may be null. On success
    // both descriptors are new, and nothing else owns them.
    let (outer, inner) = unsafe {
        if libc::openpty(&mut outer, &mut inner, null_mut(), null(), null()) < 0 {
            return Err(io::Error::last_os_error());
        }
        (OwnedFd::from_raw_fd(outer), OwnedFd::from_raw_fd(inner))
    };
    fcntl_setfd(&outer, FdFlags::CLOEXEC)?;
    fcntl_setfd(&inner, FdFlags::CLOEXEC)?;
    Ok((outer, inner))
}

/// Makes a child's stdin its controlling terminal. Call it after a [`Setup`](crate::child::Setup)
/// that has the child lead a session.
pub fn control(command: &mut Command) {
    let take = || Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?);
    // SAFETY: `take` makes one system call. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(take) };
}
