//! Jobs that wait for a reboot.
//!
//! Such a job's worker saves a [`Pause`] and ends with no result. The job counts as running until
//! there is a new boot or its time is up, and a new worker then writes its whole return anew.

use std::time::Duration;

use pinch_lifecycle::limits::PAUSE_LINE_BYTES;
use pinch_lifecycle::reboot::{Pause, RESUME};
use pinch_proto::{Ending, Payload, Status, Ticket};

use super::job::{Stage, Worker};
use super::{Effect, JobTable, Launch};
use crate::outbox::spool::{self, Progress};
use crate::outbox::{Blob, Disk};
use crate::worker::protocol::{Assignment, Keeping};

/// The name of a job's pause in the outbox.
pub fn pause_name(ticket: Ticket) -> String {
    format!("{ticket}.pause")
}

impl<D: Disk> JobTable<D> {
    /// Call it before [`recover`](Self::recover).
    pub fn set_boot(&mut self, boot_id: String) {
        self.boot = boot_id;
    }

    fn read_pause(&self, ticket: Ticket) -> Option<Pause> {
        let file = self.disk.open(&pause_name(ticket)).ok()?;
        let mut start = vec![0; file.size().ok()?.min(PAUSE_LINE_BYTES as u64) as usize];
        file.read(0, &mut start).ok()?;
        Pause::parse(&start).map(|(pause, _)| pause)
    }

    /// Keeps a job whose worker has gone, if it has paused. A worker that fails before it has taken
    /// up a pause is not started on the same one again.
    pub(super) fn hold(&mut self, at: usize) -> bool {
        let pause = self.read_pause(self.jobs[at].ticket);
        let job = &mut self.jobs[at];
        let Some(pause) = pause.filter(|pause| job.paused_until != Some(pause.due)) else {
            return false;
        };
        let resume_at = Some(if pause.boot == self.boot { pause.due } else { Duration::ZERO });
        let (attached, journalled) = (true, Some(true));
        job.stage = Stage::Running(Worker { attached, journalled, resume_at, ..Worker::default() });
        (job.paused_until, job.spool, job.progress) = (Some(pause.due), None, Progress::default());
        self.withdraw(at);
        true
    }

    /// Resumes or ends a paused job if it is time to, and otherwise says when it will be.
    pub(super) fn tend_pause(&mut self, at: usize, now: Duration) -> Option<Duration> {
        let worker = self.jobs[at].worker()?;
        let due = worker.resume_at?;
        let is_stopping = worker.stopping;
        if is_stopping && self.hold_for_undo(at, true) {
            return Some(now);
        } else if is_stopping {
            self.finish(
                at,
                Status::cut(Ending::Stopped, "it was stopped while it waited for a boot"),
            );
        } else if now < due {
            return Some(due);
        } else if let Err(error) = self.go_on(at) {
            let why = format!("it cannot go on after the reboot: {error}");
            self.finish(at, Status::cut(Ending::Interrupted, &why));
        }
        None
    }

    fn go_on(&mut self, at: usize) -> std::io::Result<()> {
        let (ticket, attempt) = (self.jobs[at].ticket, self.attempts.u32(1..));
        let (file, capacity) = self.disk_spool(ticket)?;
        spool::write_attempt(&file, attempt)?;
        let job = &mut self.jobs[at];
        job.stage = Stage::Running(Worker { attached: true, ..Worker::default() });
        (job.spool, job.progress.capacity) = (Some(file), capacity);
        (job.attempt, job.acked, job.damaged) = (attempt, 0, false);
        let (function, payload) = job.undoing.take_due().unwrap_or((RESUME, Payload::default()));
        let assignment =
            Assignment { ticket, function: function.into(), capacity, keeping: Keeping::OnDisk };
        let launch = Launch { assignment, payload, queued: false };
        self.effects.push_back(Effect::Launch(launch));
        Ok(())
    }

    /// A job that has its result never goes on.
    pub(super) fn discard_pause(&self, at: usize) {
        if self.jobs[at].durable {
            let _ = self.disk.remove(&pause_name(self.jobs[at].ticket));
        }
    }
}
