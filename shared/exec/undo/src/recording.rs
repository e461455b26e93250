//! The log of the run that this thread is in, for the code that changes things.
//!
//! Paths reach it through [`pinch_os::changes`]. Anything else that has an inverse gives it to
//! [`inverse`] before the change. Outside such a run all of this does nothing.

use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};

use pinch_os::changes::{self, Change};
use pinch_os::place::{Follow, Place};
use pinch_value::Map;
use pinch_value::pack::pack;

use crate::log::Log;
use crate::record::{Call, When};

struct Recording {
    log: Log,
    /// pinch's own folder, whose caches stay as they are.
    own: PathBuf,
    /// Of the step that is running.
    rank: u32,
    /// Those that watch the step, until it changes something.
    watchers: Vec<Call>,
    /// Once the log has refused something, it takes no more.
    fault: Option<String>,
}

thread_local!(static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) });

/// `own` is pinch's `state_dir`, with no link in it.
pub fn start(log: Log, own: PathBuf) {
    RECORDING.set(Some(Recording { log, own, rank: 0, watchers: Vec::new(), fault: None }));
    changes::set_witness(Some(witness));
}

pub fn stop() -> Option<Log> {
    changes::set_witness(None);
    RECORDING.take().map(|recording| recording.log)
}

/// The log's own files are no change of the run's, so nothing is recorded meanwhile.
fn visit(work: &mut dyn FnMut(&mut Recording)) {
    let Some(mut recording) = RECORDING.take() else { return };
    changes::set_witness(None);
    work(&mut recording);
    changes::set_witness(Some(witness));
    RECORDING.set(Some(recording));
}

/// For what must be in the log before the run goes on.
fn with(work: &mut dyn FnMut(&mut Recording) -> io::Result<()>) -> io::Result<()> {
    visit(&mut |recording| {
        if recording.fault.is_none()
            && let Err(error) = work(recording)
        {
            recording.fault = Some(format!("the undo log cannot take a change: {error}"));
        }
    });
    fault().map_or(Ok(()), |fault| Err(io::Error::other(fault)))
}

/// Why the run can change nothing more, if it cannot.
pub fn fault() -> Option<String> {
    RECORDING.with_borrow(|it| it.as_ref()?.fault.clone())
}

/// As [`Log::end_step`], for the step that has begun last.
pub fn end_step(has_changed: bool, has_failed: bool, mut result: Vec<u8>) {
    visit(&mut |it| it.log.end_step(it.rank, has_changed, has_failed, std::mem::take(&mut result)));
}

fn witness(path: &Path, change: Change<'_>) -> io::Result<()> {
    // A path that cannot be reached fails its own step, and is no fault of the log's.
    let real = Place::new(&std::path::absolute(path)?, Follow::No)?.path;
    with(&mut |Recording { log, own, watchers, .. }| {
        let is_own = match change {
            Change::Move(to) => to.starts_with(&*own) && real.starts_with(&*own),
            Change::Names(paths) => paths.iter().all(|path| path.starts_with(&*own)),
            _ => real.starts_with(&*own),
        };
        match change {
            Change::Note => log.before(path, change),
            _ if is_own => Ok(()),
            _ => log.add_calls(std::mem::take(watchers)).and_then(|()| log.before(path, change)),
        }
    })
}

/// `lasting` names a step whose changes have no inverse. Its `watchers` are logged when it changes
/// something that has one, or at once if it is itself to be run again.
pub fn begin_step(
    rank: u32,
    mut lasting: Option<String>,
    mut watchers: Vec<Call>,
) -> io::Result<()> {
    with(&mut |recording| {
        (recording.rank, recording.watchers) = (rank, std::mem::take(&mut watchers));
        if recording.log.has_watcher(rank) {
            recording.log.add_calls(std::mem::take(&mut recording.watchers))?;
        }
        recording.log.begin_step(rank, lasting.take())
    })
}

/// Whether [`inverse`] would log a call for this. Ask before the work of finding out what it is.
pub fn wants(what: &str) -> bool {
    RECORDING.with_borrow(|it| {
        it.as_ref().is_some_and(|it| it.fault.is_some() || !it.log.has_call(what))
    })
}

/// Logs how to put `what` back as it is now, unless the run has changed it before.
///
/// `action` has `state` or `function` with named `args`, or `program` with its words and `stdin`.
pub fn inverse(what: &str, when: When, action: Map) -> io::Result<()> {
    let action = pack(&action.into())?;
    with(&mut |Recording { log, rank, watchers, .. }| {
        let mut calls = std::mem::take(watchers);
        calls.push(Call { what: what.into(), when, rank: *rank, action: action.clone() });
        log.add_calls(calls)
    })
}
