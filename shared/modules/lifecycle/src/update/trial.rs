//! Has the daemon become the candidate, and watches it.
//!
//! The watcher is the job's worker: the old binary, in a process that outlives the daemon. It needs
//! nothing of the candidate, which may crash, hang or never connect. Going back is ending the
//! candidate's process, since the installed file has not been touched.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use pinch_os::child::{Placement, Setup};
use pinch_os::session::birth;
use pinch_runtime::{Cx, Doing, Error, FromArg, Result, fail};
use pinch_value::{Map, Value, map};
use rustix::process::{Pid, Signal, kill_process};

use super::folder::UpdateFolder;
use super::{PROGRAM, VERSION};
use crate::limits::{POLL, PROBATION, RESTORE_WAIT};
use crate::{announce_absence, wait_until};

/// Requests to the daemon. An old worker makes them of a new daemon, so they never change.
///
/// `STATUS` is answered with [`status`]. `EXEC {pid, program}` has the daemon execute `program` with
/// its own arguments, if it is the process `pid` and not that program yet.
pub const STATUS: &str = "agent.status";
pub const EXEC: &str = "agent.exec";

/// Describes this process, the daemon, well enough to start another like it.
pub fn status() -> Map {
    let word = |word: std::ffi::OsString| Value::from(PathBuf::from(word).as_path());
    map! {
        "pid" => std::process::id(),
        "version" => VERSION,
        "program" => std::env::current_exe().ok().as_deref(),
        "args" => std::env::args_os().skip(1).map(word).collect::<Value>(),
        "cwd" => std::env::current_dir().ok().as_deref(),
    }
}

#[derive(Clone)]
pub(super) struct Daemon {
    pub version: String,
    pub program: PathBuf,
    pid: Pid,
    birth: String,
    args: Vec<PathBuf>,
    cwd: Option<PathBuf>,
}

impl Daemon {
    pub fn ask(cx: &Cx) -> Result<Self> {
        let status = cx.host().daemon(STATUS, Map::new())?;
        Self::read(&status).ok_or(Error::failed("the agent cannot be replaced without /proc"))
    }

    fn read(status: &Value) -> Option<Self> {
        let path = |value: &Value| PathBuf::from_arg(value.clone());
        let pid = Pid::from_raw(status.get("pid")?.as_int()?.try_into().ok()?)?;
        Some(Self {
            version: status.get("version")?.to_string(),
            program: path(status.get("program")?)?,
            pid,
            birth: birth(pid)?,
            args: status.get("args")?.as_list()?.iter().filter_map(path).collect(),
            cwd: status.get("cwd").and_then(path),
        })
    }

    /// Executing another program changes neither a process's id nor its birth.
    fn is_alive(&self) -> bool {
        birth(self.pid).as_ref() == Some(&self.birth)
    }
}

/// Installs the candidate if it reconnects, and otherwise brings the old agent back.
pub(super) fn run(
    cx: &Cx,
    daemon: &Daemon,
    folder: &UpdateFolder,
    timeout: Duration,
) -> Result<()> {
    let restart_wait = cx.config().update_restart_wait();
    announce_absence(cx, timeout + PROBATION + restart_wait + RESTORE_WAIT)?;
    let (old, candidate) = (daemon.clone(), folder.candidate());
    let exec = map! { "pid" => daemon.pid.as_raw_pid(), "program" => candidate.as_path() };
    let step = move |cx: &Cx| match cx.host().daemon(EXEC, exec.clone()) {
        Err(error) if error.kind != pinch_runtime::ErrorKind::Offline => Some(Err(error)),
        _ => is_welcomed(cx, &old, &candidate).then_some(Ok(())),
    };
    let problem = match attempt(cx, timeout, &|| !daemon.is_alive(), Box::new(step))? {
        // The daemon could not execute it, and is still the old agent.
        Some(Err(error)) => return Err(error),
        Some(Ok(())) if !wait_until(PROBATION, &mut || !daemon.is_alive()) => {
            match folder.install() {
                Ok(()) => return Ok(()),
                Err(error) => error.into_message(),
            }
        }
        None if daemon.is_alive() => {
            format!("the new agent has not reached the master in {} s", timeout.as_secs())
        }
        _ => "the new agent has stopped by itself".into(),
    };
    match restore(cx, daemon, folder, restart_wait) {
        Ok(()) => fail!("{problem}; the old agent, {}, is restored", daemon.version),
        Err(error) => fail!("{problem}; the old binary is in place, but {error}"),
    }
}

/// Whether the master answers through the candidate, as against an old agent that was restarted.
fn is_welcomed(cx: &Cx, old: &Daemon, candidate: &Path) -> bool {
    let is_candidate =
        || Daemon::ask(cx).is_ok_and(|it| it.pid == old.pid && it.program == *candidate);
    is_candidate() && announce_absence(cx, PROBATION + RESTORE_WAIT).is_ok() && is_candidate()
}

fn restore(cx: &Cx, daemon: &Daemon, folder: &UpdateFolder, restart_wait: Duration) -> Result<()> {
    if daemon.is_alive() {
        kill_process(daemon.pid, Signal::KILL).doing("end", "the new agent")?;
        wait_until(RESTORE_WAIT, &mut || !daemon.is_alive());
    }
    let answers = |limit| {
        let step = |cx: &Cx| Daemon::ask(cx).ok().map(|_| Ok(()));
        attempt(cx, limit, &|| false, Box::new(step)).map(|answer| answer.is_some())
    };
    // A service manager goes first, since it would not know of a daemon that is started here.
    if answers(restart_wait)? {
        return Ok(());
    }
    let mut command = Command::new(&folder.installed);
    command.arg0(PROGRAM).args(&daemon.args).stdin(Stdio::null());
    command.current_dir(daemon.cwd.as_deref().unwrap_or("/".as_ref()));
    Setup { placement: Placement::Session, ..Setup::default() }.apply(&mut command);
    command.spawn().doing("start", folder.installed.display())?;
    if answers(RESTORE_WAIT)? { Ok(()) } else { fail!("it does not answer") }
}

type Step = Box<dyn Fn(&Cx) -> Option<Result<()>> + Send>;

/// Repeats `step` until it gives something, `limit` has passed or it `is_hopeless`. A daemon that
/// hangs holds up whoever asks it, so the steps have a thread of their own.
fn attempt(
    cx: &Cx,
    limit: Duration,
    is_hopeless: &dyn Fn() -> bool,
    step: Step,
) -> Result<Option<Result<()>>> {
    let (cx, waiter) = (cx.clone(), Arc::new(()));
    let wanted = Arc::downgrade(&waiter);
    let steps = thread::Builder::new().spawn(move || {
        loop {
            match step(&cx) {
                None if wanted.strong_count() > 0 => thread::sleep(POLL),
                outcome => return outcome,
            }
        }
    })?;
    wait_until(limit, &mut || steps.is_finished() || is_hopeless());
    Ok(if steps.is_finished() { steps.join().ok().flatten() } else { None })
}
