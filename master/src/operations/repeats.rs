//! Finds the job that a command has already started, when it asks again after losing its connection.
//!
//! Such a command draws a key, which is stored with its job.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use pinch_proto::Jid;

use super::Operations;
use crate::limits::{RECENT_COMMAND_KEYS, REPEAT_MARGIN};
use crate::store::{self, JobRecord};

/// In a stored request.
pub(super) const COMMAND_KEY: &str = "command_key";

/// Jobs by their commands' keys, and those keys from the oldest on.
type Recent = (HashMap<Rc<str>, Jid>, VecDeque<Rc<str>>);

pub(super) struct Repeats {
    /// The last job of the coordinator before this one, whose clock may have been another.
    inherited: Jid,
    /// Catches a repeat that comes while the first request is still in the gate, and so is not in
    /// the store yet.
    recent: RefCell<Recent>,
}

impl Repeats {
    pub fn new(inherited: Jid) -> Self {
        Self { inherited, recent: RefCell::default() }
    }
}

impl Operations {
    pub fn lately_started_with(&self, key: &str) -> Option<Jid> {
        self.repeats.recent.borrow().0.get(key).copied()
    }

    pub fn note_started_with(&self, key: Rc<str>, jid: Jid) {
        let (jobs, order) = &mut *self.repeats.recent.borrow_mut();
        jobs.insert(key.clone(), jid);
        order.push_back(key);
        if order.len() > RECENT_COMMAND_KEYS {
            order.pop_front().map(|oldest| jobs.remove(&oldest));
        }
    }

    /// `jid` is the job's, if the command has heard it. Otherwise it first asked `age` ago.
    pub async fn started_with(
        &self,
        key: &str,
        jid: Option<Jid>,
        age: Duration,
    ) -> store::Result<Option<Jid>> {
        self.jobs.store_changes(None);
        self.store.flush().await?;
        let has_key = |job: &JobRecord| job.request().str(COMMAND_KEY) == Some(key);
        if let Some(jid) = jid {
            return Ok(self.store.job(jid).await?.filter(has_key).map(|job| job.jid));
        }
        let span = age.saturating_add(REPEAT_MARGIN).as_micros() as u64;
        let (now, inherited) = (self.runtime.unix_micros() as u64, self.repeats.inherited.0);
        for (mut before, newest) in [(Jid(u64::MAX), now), (Jid(inherited + 1), inherited)] {
            let oldest = Jid(newest.saturating_sub(span));
            while before > oldest {
                let page = self.store.jobs_before(before, false).await?;
                if let Some(job) = page.iter().find(|job| has_key(job)) {
                    return Ok(Some(job.jid));
                }
                before = page.last().map_or(oldest, |job| job.jid);
            }
        }
        Ok(None)
    }
}
