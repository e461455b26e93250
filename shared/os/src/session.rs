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
