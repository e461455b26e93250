//! What is recorded of jobs that nothing waits for, while the store is in trouble.
//!
//! Jobs that only read must go on then, and must not queue writes without end. So one that begins in
//! trouble is left out of the store altogether. One that the store already has is recorded to its
//! end, or it would stay open there for ever.

use std::collections::BTreeSet;

use pinch_proto::Jid;

use crate::store::{Body, Change, Store};

/// The open jobs that are left out.
#[derive(Default)]
pub(super) struct Unrecorded(BTreeSet<Jid>);

impl Unrecorded {
    /// Takes out of a batch what is not to be stored. One that `must_last` loses nothing of its own.
    pub fn sift(&mut self, changes: &mut Vec<Change>, must_last: bool, store: &Store) {
        let is_sparing = !must_last && !changes.is_empty() && store.check().is_err();
        if !is_sparing && self.0.is_empty() {
            return;
        }
        let drops_returns = is_sparing && store.is_behind();
        changes.retain_mut(|change| match change {
            Change::Created { jid, .. } if is_sparing => !self.0.insert(*jid),
            Change::Finished { jid } => !self.0.remove(jid),
            Change::Unawaited { .. } => !is_sparing,
            Change::Ended { jid, report: Some(report), .. } if drops_returns => {
                report.body = Body::Inline([].into());
                report.status.add_note("the master's store had no room for its return");
                !self.0.contains(jid)
            }
            other => other.jid().is_none_or(|jid| !self.0.contains(&jid)),
        });
    }
}
