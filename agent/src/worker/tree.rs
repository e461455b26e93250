//! Jobs for which the master has fixed the tree of files and pillar.
//!
//! Such a job names itself in its requests, so that others on the device keep to the device's own
//! tree. If the job's tree is another, what it has cached and synced must not stay in use.

use pinch_runtime::files::{self, NOT_GIVEN_BACK};
use pinch_runtime::{Args, Cx};

use crate::limits::GIVE_BACK_WAIT;

/// Whose tree a job has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tree {
    /// The device's own, as it was when the job began.
    Own,
    /// A release that the device is on once this job has succeeded.
    Trial,
    /// A release that is for this job alone.
    Loan,
}

impl Tree {
    pub fn name(self) -> &'static str {
        ["own", "trial", "loan"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Own, Self::Trial, Self::Loan].into_iter().find(|tree| tree.name() == name)
    }

    pub fn is_given_back(self, has_succeeded: bool) -> bool {
        self == Self::Loan || self == Self::Trial && !has_succeeded
    }
}

/// Fetches the device's own modules, list of files and pillar again. Requests must no longer name
/// the job, nor be answered from the cache, which has the job's tree.
pub fn give_back(cx: &Cx) {
    let own = Cx::new(cx.config().clone(), cx.grains(), cx.registry(), cx.host().clone(), None);
    own.host().wait_out_outages(GIVE_BACK_WAIT.min(cx.config().state_outage_wait()));
    for function in ["saltutil.sync_all", "saltutil.refresh_pillar"] {
        if own.registry().function(function).is_some()
            && let Err(error) = own.call(function, Args::default())
        {
            // Or a run while the master is away would install the release that has just failed.
            files::forget_listing(cx.config());
            pinch_os::notice::raise(format!("{NOT_GIVEN_BACK}{error}"));
            return;
        }
    }
}
