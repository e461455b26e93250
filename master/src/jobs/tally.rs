//! How jobs and their targets have ended since the master started, for its metrics.

use std::collections::BTreeMap;

use pinch_proto::{Jid, Outcome};

use crate::store::{Change, Phase};

#[derive(Default)]
pub struct Tally {
    /// In the order of [`Self::ENDS`].
    pub jobs: [u64; Self::ENDS.len()],
    /// In the order of [`Outcome::ALL`].
    pub targets: [u64; Outcome::ALL.len()],
    /// The open jobs that will not have succeeded, each with the worst that has befallen it.
    marred: BTreeMap<Jid, usize>,
}

impl Tally {
    /// From the best to the worst. A job has failed if any of its targets has not succeeded.
    pub const ENDS: [&str; 4] = ["succeeded", "failed", "halted", "cancelled"];

    pub(super) fn count(&mut self, change: &Change) {
        let (jid, end) = match change {
            Change::Ended { jid, outcome, .. } => {
                self.targets[*outcome as usize] += 1;
                (jid, usize::from(*outcome != Outcome::Succeeded))
            }
            Change::Phase { jid, phase: Phase::Halted } => (jid, 2),
            Change::Phase { jid, phase: Phase::Cancelled } => (jid, 3),
            Change::Finished { jid } => {
                return self.jobs[self.marred.remove(jid).unwrap_or_default()] += 1;
            }
            _ => return,
        };
        if end > 0 {
            let worst = self.marred.entry(*jid).or_default();
            *worst = end.max(*worst);
        }
    }
}
