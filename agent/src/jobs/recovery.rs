//! Picks up where an earlier daemon left off.

use pinch_proto::Ticket;

use super::job::{Stage, Worker};
use super::{Job, JobTable};
use crate::outbox::{Blob, Disk, spool};

impl<D: Disk> JobTable<D> {
    /// Reads the journal and the spools. Each unsettled job is taken to be running until
    /// [`advance`](Self::advance) finds that no worker holds its spool.
    pub fn recover(&mut self) {
        self.journal.load(self.attempts.u64(..));
        let entries = self.journal.open_entries().iter();
        let mut owed: Vec<_> = entries.map(|entry| (entry.ticket, entry.about.clone())).collect();
        for name in self.disk.names().unwrap_or_default() {
            let Ok(ticket) = name.parse::<Ticket>() else { continue };
            if self.journal.has_settled(ticket) {
                let _ = self.disk.remove(&name);
            } else if !owed.iter().any(|(known, _)| *known == ticket) {
                // Its record is lost, but its result may be sound.
                owed.push((ticket, Vec::new()));
            }
        }
        for (ticket, about) in owed {
            let file = self.disk.open(&ticket.to_string()).ok();
            let head = file.as_ref().map(spool::read_head).unwrap_or_default();
            // A pid from an earlier boot is some other process's now.
            let is_alive = file.as_ref().is_some_and(|file| !file.try_hold());
            let pid = head.pid.filter(|_| is_alive || head.is_of_boot(&self.boot));
            let attempt = head.attempt.unwrap_or_default();
            let worker = Worker { pid, journalled: Some(true), ..Worker::default() };
            let job = Job {
                spool: file,
                attempt,
                ..Job::at_stage(ticket, about, Stage::Running(worker))
            };
            if self.jobs.push(Box::new(job)).is_err() {
                log::warn!("the outbox holds too many results; the rest wait for the next start");
                return;
            }
            // Now, so that no more files are open than there are workers.
            self.check_orphan(self.jobs.len() - 1);
        }
    }
}
