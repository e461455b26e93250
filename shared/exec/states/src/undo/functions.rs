//! `state.revert`, and the function that a job goes on with after power loss.

use std::time::Duration;

use pinch_runtime::{Cx, Doing, Output, Report, Result, fail, functions};
use pinch_undo::{Account, Device, Log, Shelf};
use pinch_value::Value;

use super::device::{ThisDevice, unpack_map};
use super::{in_the_way, is_own, load, lock, mark, report};
use crate::limits::{QUEUE_WAIT, UNDO_MASTER_WAIT};
use crate::run::lock::{self, Lock};
use crate::run::results::Results;
use crate::run::{STATE_FAILED, write_undo_step};

const ON_REQUEST: &str = "state.revert was called";

functions! {
    /// Undoes the last run with `--auto-revert` that changed something, and lists what it could
    /// not. It needs no master. `test=True` only lists; `queue=True` waits for a run that is going.
    Durable "state.revert" fn revert([cx, out], test: Option<bool> = None, queue: bool = false) {
        revert_last(cx, test.unwrap_or(cx.config().test()), queue || cx.is_queued(), out)
    }

    /// Keeps or undoes a run with `--auto-revert` that power loss cut short, or that was `stopped`.
    /// The agent calls this by itself.
    Durable "state.settle" fn settle([cx, out], stopped: bool = false) {
        settle_own(cx, stopped, out)
    }
}

fn revert_last(cx: &Cx, test: bool, queue: bool, out: &mut dyn Output) -> Result<()> {
    let Some(_lock) = Lock::take(cx, if queue { QUEUE_WAIT } else { Duration::ZERO })? else {
        let holder = lock::holder(cx)?.unwrap_or_else(|| "Another state run was going".into());
        fail!("{holder}; use queue=True to wait");
    };
    let found = load(cx, Shelf::Open).transpose().or_else(|| load(cx, Shelf::Last).transpose());
    let Some(mut log) = found.transpose()? else {
        fail!("there is nothing to undo: no run with --auto-revert has changes that still stand");
    };
    if test {
        let account = log.preview(&ThisDevice(cx).boot()).doing("read", "the undo log")?;
        return write_alone(report::describe(&account, None, "The last run would be undone"), out);
    }
    // A full disk must not keep a bad change in place.
    let _ = mark(cx);
    log.revoke(&super::job(cx).name, ON_REQUEST).doing("open", "the undo log")?;
    cx.host().limit_waits(UNDO_MASTER_WAIT);
    finish_request(cx, &mut log, out)
}

fn finish_request(cx: &Cx, log: &mut Log, out: &mut dyn Output) -> Result<()> {
    let settled = log.settle(&ThisDevice(cx)).doing("read", "the undo log")?;
    let account: Account = settled.unwrap_or_default();
    let is_whole = account.failed.is_empty();
    let comment =
        if is_whole { "The last run is undone" } else { "The last run is undone in part" };
    write_alone(report::describe(&account, Some(is_whole), comment), out)
}

fn write_alone(report: Report, out: &mut dyn Output) -> Result<()> {
    let retcode = if report.result == Some(false) { STATE_FAILED } else { 0 };
    let mut results = Results::begin(out, false)?;
    write_undo_step(&mut results, "state.revert", report)?;
    results.end(retcode)
}

/// Writes the job's whole return anew: the steps that its log has, and then the verdict.
pub(crate) fn settle_own(cx: &Cx, stopped: bool, out: &mut dyn Output) -> Result<()> {
    let _lock = lock(cx)?;
    cx.host().limit_waits(UNDO_MASTER_WAIT);
    in_the_way(cx, true)?;
    let mut own = None;
    for shelf in Shelf::ALL {
        own = load(cx, shelf)?.filter(|log| is_own(cx, log));
        if own.is_some() {
            break;
        }
    }
    let Some(mut log) = own else {
        fail!("this job has no undo log; if it had one, another call has settled it");
    };
    if log.undoing() == Some(ON_REQUEST) {
        return finish_request(cx, &mut log, out);
    } else if stopped {
        log.condemn("the job was stopped");
    }
    let mut results = Results::begin(out, false)?;
    let steps = log.results().unwrap_or_default();
    let last = report::settle(cx, &mut log);
    for (tag, result) in steps.iter().filter_map(|packed| unpack_map(packed).ok()).flatten() {
        if let Value::Map(result) = result {
            results.write(&tag.to_string(), result)?;
        }
    }
    let retcode = if last.is_some() { STATE_FAILED } else { 0 };
    last.map_or(Ok(()), |report| write_undo_step(&mut results, "auto_revert", report))?;
    results.end(retcode)
}
