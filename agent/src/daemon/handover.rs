//! The daemon's part in an update: becoming another program, and taking over from one.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use pinch_proto::Ticket;
use pinch_runtime::FromArg;
use pinch_value::{Map, Value};
use rustix::process::{WaitId, WaitIdOptions, WaitOptions, waitid, waitpid};

use super::jobs::Jobs;
use super::program;
use super::tasks::Tasks;
use crate::limits::ORPHAN_POLL;

/// Serves [`pinch_lifecycle::update::EXEC`]. The process keeps its id, so a service manager sees no
/// change. The request comes again to the program that is started, which answers it.
pub fn exec(jobs: &Jobs, caller: Option<Ticket>, args: &Map) -> Result<Value, String> {
    let program = PathBuf::from_arg(args.get("program").into()).ok_or("no program is named")?;
    let is_meant = args.get("pid") == Some(&std::process::id().into());
    if !is_meant || std::env::current_exe().is_ok_and(|own| own == program) {
        return Ok(Value::Null);
    }
    if jobs.read().iter().any(|job| Some(job.ticket) == caller && job.is_in_memory()) {
        return Err("state_dir is full or read-only, so the update's result would be lost".into());
    }
    log::info!("becoming {}", program.display());
    let error = Command::new(&program).arg0(program::NAME).args(std::env::args_os().skip(1)).exec();
    Err(format!("cannot run {}: {error}", program.display()))
}

/// Reaps the workers that this process started as the previous program. Call it before it has any
/// other child.
pub fn adopt_children(tasks: &Tasks) {
    let glance = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if waitid(WaitId::All, glance).is_err() {
        return;
    }
    let mut children = pinch_os::session::children();
    tasks.spawn(async move {
        while !children.is_empty() {
            async_io::Timer::after(ORPHAN_POLL).await;
            children.retain(|pid| matches!(waitpid(Some(*pid), WaitOptions::NOHANG), Ok(None)));
        }
    });
}
