//! A command that a test has started, with all that it forks.

use std::fmt;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Json, wait_for, wait_until};

/// Killed, with its descendants, when dropped.
pub struct Process {
    child: Child,
    out: PathBuf,
    err: PathBuf,
}

/// What a command that has ended did.
pub struct Ran {
    /// For a command that a signal ended, 128 and the signal.
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl fmt::Display for Ran {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "exit {}\nstdout: {:.2000}\nstderr: {:.2000}", self.code, self.out, self.err)
    }
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self}"))
    }

    /// Checks the exit code, and that each text is on stdout or stderr.
    #[track_caller]
    pub fn expect(self, code: i32, texts: &[&str]) -> Self {
        assert_eq!(self.code, code, "{self}");
        for text in texts {
            assert!(self.out.contains(text) || self.err.contains(text), "no {text:?} in {self}");
        }
        self
    }
}

/// The fields of /proc/PID/stat after the name: state, parent and so on.
fn stat(pid: u32) -> Option<Vec<String>> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(text.rsplit_once(')')?.1.split_whitespace().map(Into::into).collect())
}

/// Whether a process, which need not be a child of this one, has ended.
pub fn has_ended(pid: u32) -> bool {
    stat(pid).is_none_or(|fields| fields[0] == "Z")
}

fn send(pid: u32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(pid as i32) {
        let _ = kill_process(pid, signal);
    }
}

fn tree_of(root: u32) -> Vec<u32> {
    let names = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let parents: Vec<(u32, u32)> =
        pids.filter_map(|pid| Some((pid, stat(pid)?.get(1)?.parse().ok()?))).collect();
    let (mut tree, mut at) = (vec![root], 0);
    while let Some(&parent) = tree.get(at) {
        tree.extend(parents.iter().filter(|(_, of)| *of == parent).map(|(pid, _)| pid));
        at += 1;
    }
    tree
}

/// For a program built in release, where a panic drops nothing: kills all that it has started.
pub fn kill_children_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        tree_of(std::process::id())[1..].iter().for_each(|pid| send(*pid, Signal::KILL));
    }));
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

impl Process {
    /// Output is appended to `STEM.out` and `STEM.err`.
    pub fn start(mut command: Command, stem: &Path) -> Self {
        let [out, err] = ["out", "err"].map(|kind| stem.with_added_extension(kind));
        let open =
            |path| File::options().append(true).create(true).open(path).expect("a log opens");
        let child = command.stdin(Stdio::null()).stdout(open(&out)).stderr(open(&err)).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), out, err }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn stdout(&self) -> String {
        read(&self.out)
    }

    pub fn stderr(&self) -> String {
        read(&self.err)
    }

    /// This process and its descendants, parents first.
    pub fn tree(&mut self) -> Vec<u32> {
        if self.is_running() { tree_of(self.pid()) } else { Vec::new() }
    }

    /// A figure in kB from this process's /proc/PID/status, such as `VmRSS` or `VmHWM`, in bytes.
    pub fn memory(&self, field: &str) -> u64 {
        let status = read(Path::new(&format!("/proc/{}/status", self.pid())));
        let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        let kilobytes =
            line.and_then(|line| line.trim().trim_end_matches(" kB").parse::<u64>().ok());
        kilobytes.expect("the process is alive") * 1024
    }

    /// Whether this process has a handler for a signal.
    pub fn catches(&self, signal: Signal) -> bool {
        let status = read(Path::new(&format!("/proc/{}/status", self.pid())));
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:"));
        let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
        mask.is_some_and(|mask| (mask >> (signal.as_raw() - 1)) & 1 == 1)
    }

    /// Signals this process alone.
    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            send(self.pid(), signal);
        }
    }

    /// Kills the whole tree at one moment, as a power cut would.
    pub fn kill_tree(&mut self) {
        let mut frozen = Vec::new();
        loop {
            let new: Vec<_> = self.tree().into_iter().filter(|pid| !frozen.contains(pid)).collect();
            if new.is_empty() {
                break;
            }
            new.iter().for_each(|pid| send(*pid, Signal::STOP));
            frozen.extend(new);
        }
        frozen.iter().for_each(|pid| send(*pid, Signal::KILL));
        let _ = self.child.wait();
        wait_until("a killed tree to go", || frozen.iter().all(|pid| has_ended(*pid)));
    }

    /// Signals this process alone and waits for it to end.
    pub fn end_with(&mut self, signal: Signal) -> Ran {
        self.signal(signal);
        self.wait()
    }

    #[track_caller]
    pub fn wait(&mut self) -> Ran {
        let status =
            wait_for("a command to end", || self.child.try_wait().expect("it is our child"));
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(-1);
        Ran { code, out: self.stdout(), err: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_running() {
            self.kill_tree();
        }
    }
}
