//! What one master's connections know together of how far the database has durably got.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::Connection;
use crate::limits::COMMIT_CONFIRMATION;
use crate::store::sql::params;
use crate::store::{Error, Result};

/// Two numbers that only ever rise, unless the database loses commits.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub term: u64,
    pub commits: u64,
}

impl Progress {
    pub fn is_behind(self, seen: Self) -> bool {
        self.term < seen.term || self.commits < seen.commits
    }
}

#[derive(Default)]
struct State {
    /// The coordinator's commits that have been sent, and up to which they are known to be durable.
    /// Others can read what one wrote before a synchronous replica has it.
    sent: u64,
    confirmed: u64,
    seen: Progress,
}

#[derive(Default)]
pub(super) struct Commits {
    state: Mutex<State>,
    grown: Condvar,
}

impl Commits {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn watch(&self, commit: impl FnOnce() -> Result<()>) -> Result<()> {
        let number = {
            let mut state = self.state();
            state.sent += 1;
            state.sent
        };
        commit()?;
        let mut state = self.state();
        state.confirmed = state.confirmed.max(number);
        self.grown.notify_all();
        Ok(())
    }

    /// Waits until the commits that have been sent so far are durable.
    pub fn confirm(&self) -> Result<()> {
        let state = self.state();
        let sent = state.sent;
        let waited =
            self.grown.wait_timeout_while(state, COMMIT_CONFIRMATION, |it| it.confirmed < sent);
        match waited.unwrap_or_else(PoisonError::into_inner).1.timed_out() {
            true => Err(Error::Away("it has not confirmed the last commit".into())),
            false => Ok(()),
        }
    }

    /// Only a statement that is sent after this may be compared with it.
    pub fn seen(&self) -> Progress {
        self.state().seen
    }

    /// For what a transaction has read or written, once that has been committed.
    pub fn see(&self, Progress { term, commits }: Progress) {
        let seen = &mut self.state().seen;
        (seen.term, seen.commits) = (seen.term.max(term), seen.commits.max(commits));
    }

    /// After [`Connection::end_term_after_loss`] has been committed.
    pub fn start_over(&self, paused: usize) {
        self.state().seen = Progress::default();
        log::error!(
            "the database has lost commits, as in a failover to an asynchronous replica. A key or \
             token that was deleted lately may count again. {paused} open jobs are paused, since they \
             may have been cancelled: see `pinch-run jobs.active` and rollout.resume"
        );
    }
}

impl Connection {
    /// Treats a database that is behind what was `seen` of it as a restored backup: the coordinator's
    /// memory no longer fits it, so the next one must start from the store. Counts the paused jobs.
    pub(super) fn end_term_after_loss(&self, seen: Progress) -> Result<usize> {
        let sql = "UPDATE lease SET holder = NULL, term = greatest(term, ?) + 1";
        self.send(sql, params![seen.term])?;
        self.hold_open_jobs()
    }
}
