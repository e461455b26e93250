//! What a child process does between `fork` and `exec`, and the signals passed on to it.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;
use std::mem::zeroed;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::Once;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::limits::RELAYED_GROUPS;

/// Whom a child runs as.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// Which signals sent to a set of processes reach the child.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    /// It stays in its parent's process group, and may use the terminal.
    #[default]
    Shared,
    /// It leads a process group in its parent's session.
    Group,
    /// It leads a session.
    Session,
}

/// How a child differs from its parent. Whatever this says, the child starts with no signal
/// blocked or ignored, and (from Linux 5.11) with no descriptor but the standard three.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub placement: Placement,
    pub identity: Option<Identity>,
    pub umask: Option<u32>,
}

impl Setup {
    pub fn apply(self, command: &mut Command) {
        // SAFETY: `enter` only makes system calls. It neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || self.enter()) };
    }

    fn enter(&self) -> io::Result<()> {
        let check = |status| if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) };
        // SAFETY: each pointer is to a live value of the type and length that the call expects.
        unsafe {
            match self.placement {
                Placement::Shared => {}
                Placement::Group => check(libc::setpgid(0, 0))?,
                Placement::Session => check(libc::setsid())?,
            }
            for signal in 1..=libc::SIGSYS {
                libc::signal(signal, libc::SIG_DFL);
            }
            let mut none = zeroed();
            libc::sigemptyset(&mut none);
            check(libc::sigprocmask(libc::SIG_SETMASK, &none, null_mut()))?;
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
            if let Some(umask) = self.umask {
                libc::umask(umask);
            }
            if let Some(Identity { uid, gid, groups }) = &self.identity {
                check(libc::setgroups(groups.len(), groups.as_ptr()))?;
                check(libc::setgid(*gid))?;
                check(libc::setuid(*uid))?;
            }
        }
        Ok(())
    }
}

static GROUPS: [AtomicI32; RELAYED_GROUPS] = [const { AtomicI32::new(0) }; RELAYED_GROUPS];

/// While this lives, a signal that ends this process, such as Ctrl-C, goes first to a child's
/// process group. Signals that the program handles or ignores are left alone.
pub struct Relay(Option<&'static AtomicI32>);

impl Relay {
    pub fn to_group(group: i32) -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(install_relay);
        let claim = |slot: &&AtomicI32| {
            slot.compare_exchange(0, group, Ordering::SeqCst, Ordering::SeqCst).is_ok()
        };
        Self(GROUPS.iter().find(claim))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(slot) = self.0 {
            slot.store(0, Ordering::SeqCst);
        }
    }
}

fn install_relay() {
    // A job's worker leads a session and is stopped with all of it: TERM must not come twice.
    let own = rustix::process::getpid();
    let leads_session = crate::session::of(own) == Some(own);
    let terminate = (!leads_session).then_some(libc::SIGTERM);
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP].into_iter().chain(terminate) {
        // SAFETY: all zeroes is a valid `sigaction`, and `relay` is async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(signal, null(), &mut action);
            if action.sa_sigaction == libc::SIG_DFL {
                action.sa_sigaction = relay as extern "C" fn(c_int) as usize;
                action.sa_flags = libc::SA_RESETHAND;
                libc::sigaction(signal, &action, null_mut());
            }
        }
    }
}

extern "C" fn relay(signal: c_int) {
    let groups = GROUPS.iter().map(|slot| slot.load(Ordering::SeqCst));
    // SAFETY: neither call takes a pointer. The handler has been reset, so `raise` ends this
    // process as the signal would have.
    unsafe {
        for group in groups.filter(|group| *group > 1) {
            libc::kill(-group, signal);
        }
        libc::raise(signal);
    }
}
