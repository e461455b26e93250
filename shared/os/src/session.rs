//! Finds processes in `/proc`, and signals a whole job: the session that its worker leads.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

/// Fields of `/proc/PID/stat`, counted from the one after the name.
const STATE: usize = 0;
const PARENT: usize = 1;
const SESSION: usize = 3;
const START_TIME: usize = 19;

/// The leader comes first, so that it cannot start a next step in place of one that was ended.
/// `leader_alive` is false once it has been reaped: its pid may then be another process's.
pub fn signal(leader: u32, leader_alive: bool, signal: Signal) {
    let Some(leader) = as_pid(leader).filter(|leader| !leader.is_init()) else { return };
    if leader_alive {
        let _ = kill_process(leader, signal);
    }
    for pid in processes() {
        if pid != leader && of(pid) == Some(leader) {
            let _ = kill_process(pid, signal);
        }
    }
}

/// The session that a process is in. It has none that can be named if its leader is outside this
/// PID namespace, or if it is still in the kernel's own, as what an `init` starts may be.
pub fn of(pid: Pid) -> Option<Pid> {
    related(pid, SESSION)
}

/// What tells the session that this process leads from every other, in any boot. `None` if it leads
/// none.
pub fn own_name() -> Option<String> {
    let own = Some(rustix::process::getpid()).filter(|own| of(*own) == Some(*own))?;
    Some(format!("{} {} {}", own.as_raw_pid(), birth(own)?, boot()?))
}

/// A process, other than its leader, that still runs in the session of this [`own_name`].
pub fn survivor(name: &str) -> Option<u32> {
    let mut parts = name.split(' ');
    let (leader, born) = (as_pid(parts.next()?.parse().ok()?)?, parts.next()?);
    // A pid is given out again only when its session is empty.
    if parts.next()? != boot()? || birth(leader).is_some_and(|other| other != born) {
        return None;
    }
    let survives = |pid: &Pid| *pid != leader && of(*pid) == Some(leader) && birth(*pid).is_some();
    processes().find(survives).map(|pid| pid.as_raw_pid().unsigned_abs())
}

/// Signals what is left of a session whose leader has ended. If a process has the leader's pid, it
/// is a stranger, and the session was empty before that began.
pub fn sweep(leader: u32, kind: Signal) {
    if as_pid(leader).is_some_and(|pid| birth(pid).is_none()) {
        signal(leader, false, kind);
    }
}

fn boot() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into())
}

/// This process's children, among them those that it had before it was this program.
pub fn children() -> Vec<Pid> {
    let own = Some(rustix::process::getpid());
    processes().filter(|pid| related(*pid, PARENT) == own).collect()
}

/// When a process began, which tells it from a later one with its pid. `None` once it has ended.
pub fn birth(pid: Pid) -> Option<String> {
    field(pid, STATE).filter(|state| state != "Z").and_then(|_| field(pid, START_TIME))
}

fn processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| as_pid(entry.file_name().to_str()?.parse().ok()?))
}

fn as_pid(number: u32) -> Option<Pid> {
    Pid::from_raw(number.try_into().ok()?)
}

/// The field may be 0, which rustix's `getsid` cannot return.
fn related(pid: Pid, index: usize) -> Option<Pid> {
    as_pid(field(pid, index)?.parse().ok()?)
}

fn field(pid: Pid, index: usize) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = &stat[stat.iter().rposition(|&byte| byte == b')')? + 1..];
    str::from_utf8(after_name).ok()?.split_whitespace().nth(index).map(Into::into)
}
