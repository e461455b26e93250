//! Signals a whole job: every process in the session that its worker leads.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

/// The leader comes first, so that it cannot start a next step in place of one that was ended.
/// `leader_alive` is false once it has been reaped: its pid may then be another process's.
pub fn signal(leader: u32, leader_alive: bool, signal: Signal) {
    let as_pid = |number: u32| Pid::from_raw(number.try_into().ok()?);
    let Some(leader) = as_pid(leader).filter(|leader| !leader.is_init()) else { return };
    if leader_alive {
        let _ = kill_process(leader, signal);
    }
    let names = fs::read_dir("/proc").into_iter().flatten().flatten().map(|it| it.file_name());
    for pid in names.filter_map(|name| as_pid(name.to_str()?.parse().ok()?)) {
        if pid != leader && session_of(pid) == Some(leader) {
            let _ = kill_process(pid, signal);
        }
    }
}

/// A kernel thread's session is 0, which rustix's `getsid` cannot return.
fn session_of(pid: Pid) -> Option<Pid> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = &stat[stat.iter().rposition(|&byte| byte == b')')? + 1..];
    Pid::from_raw(str::from_utf8(after_name).ok()?.split_whitespace().nth(3)?.parse().ok()?)
}
