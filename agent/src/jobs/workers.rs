//! Starts workers, hears from them, stops them, and notices when they are gone.

use std::io;
use std::time::Duration;

use pinch_proto::limits::ABOUT_BYTES;
use pinch_proto::{Ending, Payload, Status, Ticket};

use super::job::{Stage, Worker};
use super::{Effect, JobTable, Uplink};
use crate::limits::{MEMORY_SPOOL_BYTES, MEMORY_SPOOLS, ORPHAN_POLL, STOP_GRACE, VOLATILE_WORKERS};
use crate::outbox::spool::{self, Progress};
use crate::outbox::{Blob, Disk, Entry};
use crate::worker::protocol::{Assignment, Keeping, ToWorker};

/// What a new worker is given, beside its spool.
pub struct Launch {
    pub assignment: Assignment,
    pub payload: Payload,
    pub queued: bool,
}

impl<D: Disk> JobTable<D> {
    pub(super) fn launch_waiting(&mut self) {
        if !self.iter().any(|job| matches!(job.stage, Stage::Waiting { .. })) {
            return;
        }
        for (durable, places) in [(false, VOLATILE_WORKERS), (true, self.settings.durable_workers)]
        {
            let running = self.iter().filter(|job| job.durable == durable && job.is_running());
            for _ in running.count()..places {
                let Some(at) = self.next_to_launch(durable) else { break };
                self.launch(at);
            }
        }
    }

    /// Results in memory are freed only when the master stores them. With [`MEMORY_SPOOLS`] of
    /// those, the master's jobs wait, and the device's own jobs run and keep no result.
    fn next_to_launch(&mut self, durable: bool) -> Option<usize> {
        let of_class = || self.iter().enumerate().filter(|(_, job)| job.durable == durable);
        let held = of_class().filter(|(_, job)| job.in_memory && !job.muted).count();
        let mut waiting = of_class().filter(|(_, job)| matches!(job.stage, Stage::Waiting { .. }));
        if held < MEMORY_SPOOLS {
            return waiting.next().map(|(at, _)| at);
        }
        let (at, job) = waiting.find(|(_, job)| matches!(job.ticket, Ticket::Local(_)))?;
        let ticket = job.ticket;
        if !job.muted {
            pinch_os::notice::raise(format!("the outbox is full, so job {ticket} keeps no result"));
        }
        drop(waiting);
        self.mute(ticket);
        Some(at)
    }

    fn launch(&mut self, at: usize) {
        let job = &mut self.jobs[at];
        let stage = std::mem::replace(&mut job.stage, Stage::Running(Worker::default()));
        let Stage::Waiting { function, payload, sent } = stage else { return };
        let ticket = job.ticket;
        let mut keeping = Keeping::Volatile;
        let mut on_disk = None;
        if job.durable {
            let journalled = self.journal.start(Entry { ticket, sent, about: job.about.clone() });
            let recorded = journalled.is_ok();
            match journalled.and_then(|()| self.disk_spool(ticket)) {
                Ok(spool) => (keeping, on_disk) = (Keeping::OnDisk, Some(spool)),
                Err(error) => {
                    log::warn!("degraded: job {ticket} is kept in memory only: {error}");
                    keeping = Keeping::InMemory { recorded, cause: error.to_string() };
                }
            }
        }
        let in_memory = on_disk.is_none();
        let spool = on_disk.map_or_else(|| Ok((self.disk.in_memory()?, MEMORY_SPOOL_BYTES)), Ok);
        let (file, capacity) = match spool {
            Ok(spool) => spool,
            Err::<_, io::Error>(error) => {
                let why = format!("not run: there is no memory for its return: {error}");
                return self.finish(at, Status::cut(Ending::Refused, &why));
            }
        };
        let job = &mut self.jobs[at];
        let arguments = (payload.len() <= ABOUT_BYTES).then(|| payload.clone());
        job.stage = Stage::Running(Worker { attached: true, arguments, ..Worker::default() });
        (job.spool, job.in_memory, job.progress.capacity) = (Some(file), in_memory, capacity);
        let (assignment, queued) = (Assignment { ticket, function, capacity, keeping }, job.queued);
        self.effects.push_back(Effect::Launch(Launch { assignment, payload, queued }));
    }

    /// The file that a job's worker writes to.
    pub fn spool(&self, ticket: Ticket) -> Option<&D::File> {
        self.jobs[self.find(ticket)?].spool.as_ref()
    }

    pub(super) fn running(&mut self, ticket: Ticket) -> Option<(usize, &mut Worker)> {
        let at = self.find(ticket)?;
        Some((at, self.jobs[at].worker()?))
    }

    pub fn launched(&mut self, ticket: Ticket, pid: u32) {
        let Some((at, worker)) = self.running(ticket) else { return };
        worker.pid = Some(pid);
        if let Some(file) = &self.jobs[at].spool {
            // If this write fails, the only cost is that a later daemon cannot stop this job.
            let _ = spool::write_pid(file, pid).and_then(|()| spool::write_boot(file, &self.boot));
        }
    }

    /// A worker of an earlier daemon has connected. False if its job is not running, or has been
    /// started afresh in another worker, as one that was kept in memory may be.
    pub fn worker_attached(&mut self, ticket: Ticket, pid: u32) -> bool {
        let Some((_, worker)) = self.running(ticket) else { return false };
        let is_its_own = *worker.pid.get_or_insert(pid) == pid;
        worker.attached |= is_its_own;
        is_its_own
    }

    pub fn worker_detached(&mut self, ticket: Ticket) {
        if let Some((_, worker)) = self.running(ticket) {
            worker.attached = false;
        }
    }

    /// The worker has tried to sync the journal. If it could not, it waits for `Proceed`.
    pub fn worker_started(&mut self, ticket: Ticket, journalled: bool) {
        let Some((at, worker)) = self.running(ticket) else { return };
        worker.journalled = Some(journalled);
        match ticket {
            Ticket::Issued(..) => self.announce(at),
            // Nobody will ever send a local job again.
            Ticket::Local(_) if !journalled => self.proceed(ticket),
            Ticket::Local(_) => {}
        }
    }

    pub(super) fn proceed(&mut self, ticket: Ticket) {
        if self.running(ticket).is_some_and(|(_, worker)| worker.journalled == Some(false)) {
            self.effects.push_back(Effect::Tell(ticket, ToWorker::Proceed));
        }
    }

    pub fn worker_wrote(&mut self, ticket: Ticket, progress: Progress) {
        if let Some((at, _)) = self.running(ticket) {
            self.jobs[at].progress = progress;
        }
    }

    pub fn worker_finished(&mut self, ticket: Ticket, progress: Progress, status: Status) {
        if let Some((at, _)) = self.running(ticket) {
            self.jobs[at].progress = progress;
            self.finish(at, status);
            if matches!(self.uplink, Uplink::Down { .. }) {
                self.effects.push_back(Effect::Tell(ticket, ToWorker::Sync));
            }
        }
    }

    /// The worker's process has ended, or never began. `status` stands unless the job has one.
    pub fn worker_gone(&mut self, ticket: Ticket, mut status: Status) {
        let Some((at, worker)) = self.running(ticket) else { return };
        let (pid, is_stopping, kill_at) = (worker.pid, worker.stopping, worker.kill_at);
        if is_stopping {
            status = Status::cut(Ending::Stopped, "the job was stopped");
        } else if self.hold(at) {
            return;
        }
        let head = self.jobs[at].spool.as_ref().map(spool::read_head).unwrap_or_default();
        // The children of a stopped job get the rest of their time to end by themselves. Those of a
        // killed worker must end too, or a command would run on beside the next state run.
        if is_stopping {
            self.sweeps.extend(pid.map(|pid| (pid, Some(kill_at.unwrap_or_default()))));
        } else if head.seal.is_none() && !head.is_damaged {
            self.sweeps.extend(pid.map(|pid| (pid, None)));
        }
        if head.seal.is_none() && self.hold_for_undo(at, is_stopping) {
            return;
        }
        let job = &mut self.jobs[at];
        match (head.seal, &job.spool) {
            (Some(sealed), _) => (job.progress, status) = sealed,
            (None, _) if head.is_damaged => {
                job.damaged = true;
                status = Status::cut(Ending::Interrupted, "it ran, but its result is damaged");
            }
            (None, Some(file)) => drop(spool::seal(file, job.progress, &status)),
            (None, None) => {}
        }
        self.finish(at, status);
    }

    pub(super) fn finish(&mut self, at: usize, status: Status) {
        self.discard_pause(at);
        let job = &mut self.jobs[at];
        job.stage = Stage::Finished(status);
        if !job.in_memory && job.delivery.stream().is_none() {
            job.spool = None;
        }
        self.effects.push_back(Effect::Finished(job.ticket));
    }

    /// Ends a job: SIGTERM now, and SIGKILL if that is not enough.
    pub fn stop(&mut self, ticket: Ticket, now: Duration) {
        let Some(at) = self.find(ticket).filter(|at| !self.jobs[*at].undoing.is_stopped) else {
            return;
        };
        match &mut self.jobs[at].stage {
            Stage::Waiting { .. } => {
                self.finish(at, Status::cut(Ending::Stopped, "it was stopped before it began"));
            }
            Stage::Running(worker) if !worker.stopping => {
                (worker.stopping, worker.kill_at) = (true, Some(now + STOP_GRACE));
                self.effects.extend(worker.pid.map(|pid| Effect::Signal { pid, kill: false }));
            }
            _ => {}
        }
    }

    /// For a launch that was put off: ends the job if it has been stopped since, and says so.
    pub fn end_if_stopping(&mut self, ticket: Ticket) -> bool {
        let Some((at, worker)) = self.running(ticket) else { return true };
        let is_stopping = worker.stopping;
        if is_stopping {
            self.finish(at, Status::cut(Ending::Stopped, "it was stopped before it began"));
        }
        is_stopping
    }

    /// Ends the job of an earlier daemon's worker, if that worker is gone.
    pub(super) fn check_orphan(&mut self, at: usize) {
        let job = &self.jobs[at];
        if job.spool.as_ref().is_none_or(Blob::try_hold) {
            let why = "power loss or a crash cut the job short; it is not run again";
            self.worker_gone(job.ticket, Status::cut(Ending::Interrupted, why));
        }
    }

    /// Returns when the workers next need looking at.
    pub(super) fn tend_workers(&mut self, now: Duration) -> Option<Duration> {
        let cut_off_at = self.cut_off_at();
        let cut_off = cut_off_at.is_some_and(|time| now >= time);
        let mut next = None::<Duration>;
        for at in 0..self.jobs.len() {
            if self.jobs[at].worker().is_some_and(|worker| !worker.attached) {
                self.check_orphan(at);
            }
            next = next
                .into_iter()
                .chain(self.tend_pause(at, now))
                .chain(self.tend_room(at, now))
                .min();
            let job = &mut self.jobs[at];
            let (ticket, durable) = (job.ticket, job.durable);
            let Some(worker) = job.worker() else { continue };
            if worker.kill_at.take_if(|time| now >= *time).is_some() {
                self.effects.extend(worker.pid.map(|pid| Effect::Signal { pid, kill: true }));
            }
            let polled = (!worker.attached).then_some(now + ORPHAN_POLL);
            let times = [next, worker.kill_at, polled, cut_off_at.filter(|_| !cut_off)];
            next = times.into_iter().flatten().min();
            // Nobody waits for a volatile job any more, and it can be run again.
            if cut_off && !durable && matches!(ticket, Ticket::Issued(..)) && !worker.stopping {
                self.stop(ticket, now);
                next = Some(now);
            }
        }
        self.sweep(now).into_iter().chain(next).min()
    }

    /// Ends what dead workers have left running, and returns when to go on with that.
    fn sweep(&mut self, now: Duration) -> Option<Duration> {
        self.sweeps.retain_mut(|(pid, kill_at)| {
            let kill = kill_at.is_some_and(|time| now >= time);
            if kill || kill_at.is_none() {
                self.effects.push_back(Effect::Sweep { pid: *pid, kill });
                *kill_at = Some(now + STOP_GRACE);
            }
            !kill
        });
        self.sweeps.iter().filter_map(|&(_, time)| time).min()
    }
}
