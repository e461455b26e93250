//! Local jobs whose results are for nobody.

use pinch_proto::Ticket;

use super::job::Stage;
use super::{Job, JobTable};
use crate::limits::{MEMORY_SPOOLS, SCHEDULED_RESULTS};
use crate::outbox::Disk;

impl<D: Disk> JobTable<D> {
    /// Sends nothing of a job. Call it before the job table next acts.
    pub fn mute(&mut self, ticket: Ticket) {
        if let Some(at) = self.find(ticket) {
            // A damaged return is never offered, and its worker never waits for room.
            (self.jobs[at].muted, self.jobs[at].damaged) = (true, true);
        }
    }

    pub(super) fn drop_muted(&mut self) {
        let ended = |job: &Job<_>| match &job.stage {
            Stage::Finished(status) if job.muted => Some((job.ticket, status.retcode)),
            _ => None,
        };
        while let Some((ticket, retcode)) = { self.iter().find_map(ended) } {
            if retcode != 0 {
                log::warn!("job {ticket}, whose result is not kept, ended with code {retcode}");
            }
            self.stored(ticket);
        }
    }

    /// Whether so many results wait that more of them would crowd other jobs out.
    pub fn is_backed_up(&self) -> bool {
        let results = || self.iter().filter(|job| job.is_finished());
        results().count() >= SCHEDULED_RESULTS
            || results().filter(|job| job.in_memory).count() >= MEMORY_SPOOLS / 2
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::jobs::{Order, Settings};
    use crate::outbox::Folder;

    #[test]
    fn results_back_up_at_their_limit_and_muted_ones_never() {
        let (folder, now) = (tempfile::tempdir().unwrap(), Duration::ZERO);
        let settings = Settings { durable_workers: 1, outbox_bytes: 0, grace: now };
        let mut jobs = JobTable::new(Folder(folder.path().into()), settings, 1, now);
        for number in 0..2 * SCHEDULED_RESULTS {
            assert!(!jobs.is_backed_up());
            let (function, payload, about) = Default::default();
            let ticket =
                jobs.start_local(Order { function, payload, durable: true, about }).unwrap();
            if number % 2 == 0 {
                jobs.mute(ticket);
            }
            jobs.stop(ticket, now);
            jobs.drop_muted();
        }
        assert!(jobs.is_backed_up());
    }
}
