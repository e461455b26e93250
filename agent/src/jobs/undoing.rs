//! Jobs whose state run must be kept or undone, whatever becomes of their worker.
//!
//! Such a job's worker leaves a marker before its first step. If the worker then ends with no
//! result, by power loss or because the job is stopped, a new one settles the run and reports.

use std::time::Duration;

use pinch_proto::{Payload, Ticket};
use pinch_value::map;
use pinch_value::pack::pack;

use super::JobTable;
use super::job::{Stage, Worker};
use crate::limits::UNDO_WORKERS;
use crate::outbox::Disk;
use crate::outbox::spool::Progress;

/// The function that settles a run.
pub const SETTLE: &str = "state.settle";

/// The name of a job's marker in the outbox.
pub fn undo_name(ticket: Ticket) -> String {
    format!("{ticket}.undo")
}

#[derive(Clone, Copy, Default)]
pub(super) struct Undoing {
    /// How many workers this daemon has given the job to settle its run.
    workers: u8,
    /// Whether the job's next worker is one of those.
    is_due: bool,
    /// The job has been stopped, so its run is being undone. That is not stopped in its turn.
    pub is_stopped: bool,
}

impl Undoing {
    /// The function and payload of the job's next worker, if that is to settle its run.
    pub fn take_due(&mut self) -> Option<(&'static str, Payload)> {
        let payload = || pack(&map! { "arg" => vec![self.is_stopped] }.into()).unwrap_or_default();
        std::mem::take(&mut self.is_due).then(|| (SETTLE, payload().into()))
    }
}

impl<D: Disk> JobTable<D> {
    pub fn has_undo_marker(&self, ticket: Ticket) -> bool {
        cfg!(feature = "states") && self.disk.open(&undo_name(ticket)).is_ok()
    }

    /// Keeps a job that has no worker and no result, if it has a run to settle.
    pub(super) fn hold_for_undo(&mut self, at: usize, is_stopped: bool) -> bool {
        let Undoing { workers, is_stopped: was_stopped, .. } = self.jobs[at].undoing;
        if workers == UNDO_WORKERS || !self.has_undo_marker(self.jobs[at].ticket) {
            return false;
        }
        self.discard_pause(at);
        let job = &mut self.jobs[at];
        job.undoing =
            Undoing { workers: workers + 1, is_due: true, is_stopped: is_stopped || was_stopped };
        let (attached, journalled, resume_at) = (true, Some(true), Some(Duration::ZERO));
        job.stage = Stage::Running(Worker { attached, journalled, resume_at, ..Worker::default() });
        (job.spool, job.progress) = (None, Progress::default());
        self.withdraw(at);
        true
    }
}
