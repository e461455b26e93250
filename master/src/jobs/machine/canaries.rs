//! The first targets of a rollout, which must succeed before any other starts.

use std::time::Duration;

use pinch_proto::Jid;

use super::job::{Alarm, Index};
use super::{Effect, Job, Jobs, Update};
use crate::store::{Change, Phase};

impl Job {
    pub fn may_be_canary(&self, index: Index) -> bool {
        self.spec.canaries.is_empty() || self.spec.canaries.binary_search(&index).is_ok()
    }

    pub(super) fn canaries_have_passed(&self) -> bool {
        let rest_were_absent =
            self.open_canaries == 0 && self.succeeded > 0 && !self.has_failed_canary;
        self.succeeded >= self.spec.canary || self.spec.spares_absent_canaries && rest_were_absent
    }

    pub(super) fn canaries_have_failed(&self) -> bool {
        let none_is_left = self.open_canaries == 0 && self.open > 0;
        (self.failures > 0 || none_is_left) && !self.canaries_have_passed()
    }
}

impl Jobs {
    /// Lets the other targets in, after any wait and any approval, if the canaries have just passed.
    pub(super) fn pass_canaries(&mut self, jid: Jid, now: Duration) {
        let job = self.jobs.get_mut(&jid);
        let Some(job) = job.filter(|job| job.is_proving && job.canaries_have_passed()) else {
            return;
        };
        job.is_proving = false;
        std::mem::take(&mut job.behind_canaries)
            .iter()
            .rev()
            .for_each(|it| job.ready.push_front(*it));
        let pauses = job.spec.canary_pause && job.phase == Phase::Running && job.open > 0;
        self.rest_after_canaries(jid, now);
        if pauses {
            self.changes.push(Change::Phase { jid, phase: Phase::Paused });
            let notice = format!(
                "The canaries of job {jid} have passed, and it is paused; `pinch-run \
                 rollout.resume {jid}` goes on, and rollout.cancel ends it"
            );
            self.emit(true, Effect::Tell(jid, Update::Notice(notice)));
            self.set_phase(jid, Phase::Paused, now);
        }
    }

    pub(super) fn rest_after_canaries(&mut self, jid: Jid, now: Duration) {
        if let Some(job) = self.jobs.get_mut(&jid).filter(|job| !job.spec.batch_wait.is_zero()) {
            job.is_resting = true;
            self.alarms.insert((now + job.spec.batch_wait, jid, 0, Alarm::CanariesRested));
        }
    }
}
