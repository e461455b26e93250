//! `ps.*` and `process.absent`: finding and signalling processes.

pub(crate) mod system;
pub(crate) mod table;

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use pinch_pattern::Regex;
use pinch_runtime::process::Command;
use pinch_runtime::{Cx, Doing, Error, Report, Result, fail, functions, states};
use pinch_value::{Map, Sort, Value, map};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

use crate::limits::PROCESS_END_WAIT;
use table::Process;

functions! {
    /// Lists the pids of all processes.
    Volatile "ps.get_pid_list" fn get_pid_list(_cx) -> Value {
        Ok(pids(&table::all()?))
    }

    /// Lists the pids of the processes whose name, or with `full` whose command line, holds a text.
    /// None if there are none. A command line of this job or of what started it does not count.
    Volatile "ps.pgrep" fn pgrep(
        _cx, pattern: String, user: Option<String> = None, full: bool = false, pattern_is_regex: bool = false,
    ) -> Option<Value> {
        let pattern = if pattern_is_regex { pattern } else { pinch_pattern::escape(&pattern) };
        Ok(Some(pids(&matching(&pattern, user.as_deref(), full)?)).filter(Value::truthy))
    }

    /// Sends a signal to the processes that `ps.pgrep` finds, and returns `killed`, or None.
    Durable "ps.pkill" fn pkill(
        _cx, pattern: String, user: Option<String> = None, signal: u32 = 15, full: bool = false,
    ) -> Option<Map> {
        let killed = signal_all(victims(&pattern, user.as_deref(), full)?, signal)?;
        Ok((!killed.is_empty()).then(|| map! { "killed" => pids(&killed) }))
    }

    /// Sends a signal to one process, and returns whether there was one.
    Durable "ps.kill_pid" fn kill_pid(_cx, pid: u32, signal: u32 = 15) -> bool {
        send(pid, signal)
    }

    /// Describes a process: `pid`, `ppid`, `name`, `cmdline`, `exe`, `cwd`, `status`, `username`,
    /// `num_threads`, `create_time`, `cpu_times` and `memory_info`, or those of them in `attrs`.
    Volatile "ps.proc_info" fn proc_info(_cx, pid: u32, attrs: Vec<String> = Vec::new()) -> Map {
        let Some(process) = Process::find(pid) else { fail!("there is no process {pid}") };
        let mut about = process.describe()?;
        if let Some(unknown) = attrs.iter().find(|name| !about.contains(name)) {
            return Err(Error::invalid(format!("a process has no attribute '{unknown}' here")));
        }
        about.retain(|name, _| attrs.is_empty() || attrs.contains(&name.to_string()));
        Ok(about)
    }

    /// Lists the `pid` and `name` of the processes in a state, such as `running` or `zombie`.
    Volatile "ps.status" fn status(_cx, status: String) -> Value {
        let all = table::all()?;
        let found = all.iter().filter(|it| it.status() == status);
        Ok(found.map(|it| map! { "pid" => it.pid, "name" => it.name() }).collect())
    }

    /// Describes the processes that use the most processor time in the next `interval` seconds.
    Volatile "ps.top" fn top(_cx, num_processes: u32 = 5, interval: Duration = Duration::from_secs(3)) -> Vec<Map> {
        let before = table::all()?;
        std::thread::sleep(interval);
        let again = |old: &Process| Process::find(old.pid).map(|now| (now.ticks().saturating_sub(old.ticks()), now));
        let mut busy: Vec<_> = before.iter().filter_map(again).collect();
        busy.order_by_key(|(ticks, _)| Reverse(*ticks));
        busy.iter().take(num_processes as usize).map(|(_, process)| summary(process)).collect()
    }

    /// Returns `name`, the lines of `ps aux` in which that regular expression is found, and a count.
    Volatile "ps.psaux" fn psaux(cx, name: String) -> Vec<Value> {
        let lines = lines_of(cx, ["ps", "aux"], &name)?;
        let count = format!("{} occurrence(s).", lines.len());
        Ok(vec![name.into(), lines.into(), count.into()])
    }

    /// Returns `name`, and the lines of `netstat -nap` that hold it.
    Volatile "ps.netstat" fn netstat(cx, name: String) -> Vec<Value> {
        Ok(vec![(&name).into(), lines_of(cx, ["netstat", "-nap"], &pinch_pattern::escape(&name))?.into()])
    }

    /// Returns `name`, and the lines of `ss -neap` that hold it.
    Volatile "ps.ss" fn ss(cx, name: String) -> Vec<Value> {
        Ok(vec![(&name).into(), lines_of(cx, ["ss", "-neap"], &pinch_pattern::escape(&name))?.into()])
    }

    /// Returns `name`, and what `lsof` says of the processes with that name.
    Volatile "ps.lsof" fn lsof(cx, name: String) -> Vec<String> {
        let listed = Command::new(cx, "lsof").arg(format!("-c{name}")).output()?.stdout;
        Ok(vec![name, listed.trim_end().into()])
    }
}

states! {
    /// Ends the processes whose command line holds `name`, and fails if any is still there some
    /// seconds later. It spares this job and what started it.
    "process.absent" fn absent(step, name: String, user: Option<String> = None, signal: Option<u32> = None) {
        let found = victims(&name, user.as_deref(), true)?;
        if found.is_empty() {
            return Ok(Report::unchanged("No matching processes running"));
        }
        if step.test {
            return Ok(Report::pending(format!("{} processes will be killed", found.len()), Map::new()));
        }
        let mut left = signal_all(found, signal.filter(|it| *it != 0).unwrap_or(15))?;
        let (comment, changes) = (format!("Killed {} processes", left.len()), map! { "killed" => pids(&left) });
        let began = Instant::now();
        while !left.is_empty() && began.elapsed() < PROCESS_END_WAIT {
            std::thread::sleep(Duration::from_millis(20));
            left.retain(Process::is_alive);
        }
        Ok(match left.is_empty() {
            true => Report::changed(comment, changes),
            false => Report::new(Some(false), format!("The processes {} outlive the signal", pids(&left)), changes),
        })
    }
}

fn pids(processes: &[Process]) -> Value {
    processes.iter().map(|it| it.pid).collect()
}

fn matching(pattern: &str, user: Option<&str>, full: bool) -> Result<Vec<Process>> {
    let regex = Regex::new(pattern).map_err(Error::invalid)?;
    // The command that asks holds the pattern too, and so may a `sudo` or a shell above it.
    let parent = |pid: &u32| Process::find(*pid).map(|it| it.parent());
    let askers: Vec<_> = std::iter::successors(Some(std::process::id()), parent).collect();
    let mut found = Vec::new();
    for process in table::all()? {
        let text = if full { process.arguments.join(" ") } else { process.name().into() };
        if !(full && askers.contains(&process.pid))
            && regex.is_found(&text).map_err(Error::failed)?
            && user.is_none_or(|user| user == process.user())
        {
            found.push(process);
        }
    }
    Ok(found)
}

fn victims(text: &str, user: Option<&str>, full: bool) -> Result<Vec<Process>> {
    if text.trim().is_empty() {
        return Err(Error::invalid("an empty name would match every process"));
    }
    let mut found = matching(&pinch_pattern::escape(text), user, full)?;
    found.retain(|it| it.pid != std::process::id());
    Ok(found)
}

/// Returns those that were still there to be signalled.
fn signal_all(processes: Vec<Process>, signal: u32) -> Result<Vec<Process>> {
    let mut signalled = Vec::new();
    for process in processes {
        if send(process.pid, signal)? {
            signalled.push(process);
        }
    }
    Ok(signalled)
}

fn send(pid: u32, number: u32) -> Result<bool> {
    let target = i32::try_from(pid).ok().and_then(Pid::from_raw);
    let target = target.ok_or_else(|| Error::invalid(format!("{pid} is not a pid")))?;
    let sent = match Signal::from_named_raw(number.cast_signed()) {
        Some(signal) => kill_process(target, signal),
        None if number == 0 => rustix::process::test_kill_process(target),
        None => return Err(Error::invalid(format!("{number} is not a signal"))),
    };
    if sent == Err(Errno::SRCH) {
        Ok(false)
    } else {
        sent.doing("signal the process", pid).map(|()| true)
    }
}

fn summary(process: &Process) -> Result<Map> {
    let about = process.describe()?;
    let command = if process.arguments.is_empty() { "name" } else { "cmdline" };
    let names = ["cmd", "user", "status", "pid", "create_time", "cpu", "mem"].into_iter();
    let sources = [command, "username", "status", "pid", "create_time", "cpu_times", "memory_info"];
    Ok(names.zip(sources.map(|name| about.get(name))).collect())
}

fn lines_of(cx: &Cx, [program, flags]: [&str; 2], pattern: &str) -> Result<Vec<String>> {
    let regex = Regex::new(pattern).map_err(Error::invalid)?;
    let mut found = Vec::new();
    for line in Command::new(cx, program).arg(flags).checked()?.lines() {
        if !line.contains("ps.psaux") && regex.is_found(line).map_err(Error::failed)? {
            found.push(line.into());
        }
    }
    Ok(found)
}
