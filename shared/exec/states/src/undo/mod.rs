//! State runs that are undone unless they prove harmless: `auto_revert`.
//!
//! [`pinch_undo`] keeps the log and decides. This folder joins it to a run and to its job.

mod coverage;
mod device;
pub(crate) mod functions;
mod guard;
mod report;
mod room;

use std::path::PathBuf;
use std::time::Duration;

use pinch_config::Config;
use pinch_os::durable;
use pinch_runtime::{Cx, Doing, Result, fail};
use pinch_undo::{Log, RealDisk, Shelf, recording};
use pinch_value::{Map, Value, map};

pub use self::device::LINK;
use self::device::ThisDevice;
pub(crate) use self::guard::Guard;
use crate::limits::QUEUE_WAIT;
use crate::run::lock::Lock;

/// Runs a saved health check, of which no try may take longer than the time given.
pub type CheckHealth = fn(&Cx, Map, Duration) -> Result<()>;

/// What the process that runs a job tells its state run.
#[derive(Clone, Default)]
pub struct Job {
    /// As the daemon knows it. Empty in `pinch-call`.
    pub name: String,
    pub auto_revert: Option<Duration>,
    /// The file that has the daemon go on with `state.settle`, if the job has a disk for that.
    pub marker: Option<PathBuf>,
    /// What that file holds for the job's next process.
    pub marker_text: &'static str,
    pub health: Map,
    pub check_health: Option<CheckHealth>,
}

/// How a run with `auto_revert` has ended. Its health check has been seen to.
#[derive(Clone)]
pub enum Verdict {
    Kept,
    /// It had changed nothing, and has failed for this reason.
    Failed(String),
    Reverted(String),
}

pub fn arrange(cx: &Cx, job: Job) {
    cx.with(|known: &mut Job| *known = job);
}

fn job(cx: &Cx) -> Job {
    cx.with(|job: &mut Job| job.clone())
}

/// For a job that is about to end. A run that an error has left unsettled is undone now.
pub fn verdict(cx: &Cx) -> Option<Verdict> {
    let is_marked = || job(cx).marker.is_some_and(|marker| marker.exists());
    if cx.with(|verdict: &mut Option<Verdict>| verdict.is_none())
        && is_marked()
        && let Some(mut log) = recording::stop().or_else(|| own_open(cx))
    {
        crate::keep_lock(cx, false);
        let _lock = lock(cx);
        log.condemn("the run could not go on");
        report::settle(cx, &mut log);
    }
    cx.with(|verdict: &mut Option<Verdict>| verdict.take())
}

fn home(config: &Config) -> PathBuf {
    config.state_dir().join("undo")
}

/// Whether some run has yet to be kept or undone.
pub fn is_open(config: &Config) -> bool {
    Shelf::Open.folder(&home(config)).exists()
}

fn load(cx: &Cx, shelf: Shelf) -> Result<Option<Log>> {
    let Ok(home) = home(cx.config()).canonicalize() else { return Ok(None) };
    Log::load(Box::new(RealDisk), &home, shelf).doing("read the undo log in", home.display())
}

fn is_own(cx: &Cx, log: &Log) -> bool {
    !log.terms.job.is_empty() && log.terms.job == job(cx).name
}

fn own_open(cx: &Cx) -> Option<Log> {
    load(cx, Shelf::Open).ok().flatten().filter(|log| is_own(cx, log))
}

/// Whether the job's run is neither settled nor being undone.
pub(crate) fn is_going(cx: &Cx) -> bool {
    own_open(cx).is_some_and(|log| log.undoing().is_none())
}

fn mark(cx: &Cx) -> std::io::Result<()> {
    let Job { marker, marker_text, .. } = job(cx);
    marker.map_or(Ok(()), |marker| durable::write(&marker, marker_text.as_bytes(), 0o600))
}

fn lock(cx: &Cx) -> Result<Lock> {
    let Some(lock) = Lock::take(cx, QUEUE_WAIT)? else { fail!("another state run does not end") };
    Ok(lock)
}

/// For one who holds the lock: says why no other run may start, if a job has yet to come back to
/// its own. One that no job will come back to is settled first, if `may_change`.
pub(crate) fn in_the_way(cx: &Cx, may_change: bool) -> Result<Option<String>> {
    if !is_open(cx.config()) {
        return Ok(None);
    }
    let Some(mut log) = load(cx, Shelf::Open)?.filter(|log| !is_own(cx, log)) else {
        return Ok(None);
    };
    let name = log.terms.job.clone();
    let is_awaited = !name.is_empty()
        && cx
            .host()
            .daemon(LINK, map! { "job" => &name })
            .map_or(true, |said| said.get("running").is_some_and(Value::truthy));
    if is_awaited {
        return Ok(Some(format!(
            "The state run of job {name} has yet to be kept or undone, which takes a running agent \
             or state.revert"
        )));
    }
    if may_change
        && let Some(account) =
            log.settle(&ThisDevice(cx)).doing("settle", "an earlier state run")?
        && log.has_changes()
    {
        pinch_os::notice::raise(format!(
            "an earlier state run is undone: {}",
            report::note(&account)
        ));
    }
    Ok(None)
}

/// For a job that goes on after a reboot: waits for a fresh connection if its run needs one. False
/// if there was none, and the run is to be undone.
pub fn may_go_on(cx: &Cx) -> bool {
    let _lock = is_open(cx.config()).then(|| lock(cx));
    own_open(cx).is_none_or(|mut log| {
        log.after_reboot(&ThisDevice(cx));
        log.undoing().is_none()
    })
}
