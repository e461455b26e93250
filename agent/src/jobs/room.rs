//! Shares the outbox's room among jobs, and tells a worker with a full spool whether to wait.

use std::io;
use std::time::Duration;

use pinch_proto::Ticket;

use super::job::Stage;
use super::{Effect, JobTable, Uplink};
use crate::limits::{LEAST_SPOOL_BYTES, MOST_SPOOL_BYTES, STALLED_RETURN};
use crate::outbox::{Blob, Disk, spool};
use crate::worker::protocol::ToWorker;

impl<D: Disk> JobTable<D> {
    /// What is neither taken by a result nor promised to a running job.
    fn free_bytes(&self) -> u64 {
        let used = self.iter().filter(|job| !job.in_memory).map(|job| match job.stage {
            Stage::Running(_) => job.progress.capacity,
            _ => job.progress.file_size(),
        });
        self.settings.outbox_bytes.saturating_sub(used.fold(0, u64::saturating_add))
    }

    /// What is free beyond the least room of each job that may yet start beside those that run.
    fn spare_bytes(&self) -> u64 {
        let running = self.iter().filter(|job| job.durable && job.is_running()).count();
        let to_come = self.settings.durable_workers.saturating_sub(running) as u64;
        self.free_bytes().saturating_sub(to_come * LEAST_SPOOL_BYTES)
    }

    /// A spool on disk, and its room to begin with: so little that every job which may run at once
    /// gets as much.
    pub(super) fn disk_spool(&self, ticket: Ticket) -> io::Result<(D::File, u64)> {
        let free = self.free_bytes();
        if free < LEAST_SPOOL_BYTES {
            return Err(io::Error::other("the outbox has reached outbox_size"));
        }
        let name = ticket.to_string();
        let file = self.disk.create(&name)?;
        file.try_hold();
        spool::prepare(&file).inspect_err(|_| drop(self.disk.remove(&name)))?;
        let share = self.spare_bytes() / (2 * self.settings.durable_workers.max(1) as u64);
        Ok((file, share.clamp(LEAST_SPOOL_BYTES, MOST_SPOOL_BYTES)))
    }

    /// The worker is about to use up its room. It gets twice as much, up to half of what the other
    /// jobs can spare.
    pub fn worker_outgrows(&mut self, ticket: Ticket) {
        let Some(at) = self.find(ticket) else { return };
        let spare = self.spare_bytes();
        let job = &mut self.jobs[at];
        let had = job.progress.capacity;
        // A return that is never sent needs no more room.
        if job.is_running() && !job.in_memory && !job.damaged {
            let most = (spare.saturating_add(had) / 2).min(MOST_SPOOL_BYTES);
            job.progress.capacity = had.saturating_mul(2).min(most).max(had);
        }
        let capacity = job.progress.capacity;
        self.effects.push_back(Effect::Tell(ticket, ToWorker::Capacity { capacity }));
    }

    /// The worker wants to hear when more than `acked` is acknowledged.
    pub fn worker_waits(&mut self, ticket: Ticket, acked: u64) {
        if let Some((_, worker)) = self.running(ticket) {
            worker.waits_beyond = Some(acked);
        }
    }

    /// When jobs stop waiting for a link that is down.
    pub(super) fn cut_off_at(&self) -> Option<Duration> {
        match self.uplink {
            Uplink::Up(_) => None,
            Uplink::Down { since } => Some(since.saturating_add(self.settings.grace)),
        }
    }

    /// Answers a worker that waits, if there is room or no hope of any. Otherwise it says when the
    /// hope runs out.
    pub(super) fn tend_room(&mut self, at: usize, now: Duration) -> Option<Duration> {
        let (cut_off_at, patience) = (self.cut_off_at(), self.settings.grace.max(STALLED_RETURN));
        let job = &mut self.jobs[at];
        // What can never be delivered whole need not wait for room.
        let (ticket, acked) =
            (job.ticket, if job.damaged { job.progress.written } else { job.acked });
        let worker = job.worker()?;
        let has_room = acked > worker.waits_beyond?;
        // A link that is up may bring no room either: the master's disk is full, or it keeps breaking.
        let stalled_at = worker.starved_since.get_or_insert(now).saturating_add(patience);
        let gives_up_at = cut_off_at.map_or(stalled_at, |time| time.min(stalled_at));
        if has_room {
            worker.starved_since = None;
        } else if now < gives_up_at {
            return Some(gives_up_at);
        }
        worker.waits_beyond = None;
        self.effects.push_back(Effect::Tell(ticket, ToWorker::Room { acked, cut_off: !has_room }));
        None
    }
}
