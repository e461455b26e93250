//! What outlasts the master's process: the real database, behind faults, and the blobs.

use std::cell::{Cell, RefCell};

use pinch_master::store::sqlite::Database;
use pinch_master::store::{self, Applied, Backend, Error, Reads, ReleaseChange, Write};

use super::blobs::Files;
use super::{EPOCH, stored};
use crate::scene::Verdict;

pub struct Disk {
    pub database: Database,
    pub files: Files,
    /// Every commit that has happened.
    pub history: RefCell<Vec<Vec<Write>>>,
    /// The next commit of jobs or events happens, and is said to have failed.
    pub loses_an_answer: Cell<bool>,
    /// Under [`Sabotage::Joining`](crate::Sabotage).
    pub forgets_joins: Cell<bool>,
    /// Under [`Sabotage::Commit`](crate::Sabotage): what is said to be durable and is not yet.
    pub withheld: RefCell<Option<Vec<Write>>>,
}

impl Disk {
    pub fn new(history: &[Vec<Write>], files: Files) -> Verdict<Self> {
        let (database, (log, loses_an_answer, forgets_joins, withheld)) =
            (stored(Database::in_memory(EPOCH))?, Default::default());
        let disk = Self { database, files, history: log, loses_an_answer, forgets_joins, withheld };
        history.iter().try_for_each(|writes| stored(disk.apply(writes.clone())).map(drop))?;
        Ok(disk)
    }

    pub fn set_full(&self, is_full: bool) {
        self.files.lock().is_full = is_full;
    }

    pub fn apply(&self, writes: Vec<Write>) -> store::Result<Applied> {
        let applied = self.database.commit(&Vec::from_iter(&writes))?;
        self.history.borrow_mut().push(writes);
        Ok(applied)
    }
}

impl Backend for Disk {
    fn reads(&self) -> &dyn Reads {
        &self.database
    }

    fn commit(&self, writes: &[&Write]) -> store::Result<Applied> {
        let has = |wanted: fn(&Write) -> bool| writes.iter().any(|write| wanted(write));
        let is_pruning = has(|it| {
            matches!(
                it,
                Write::PruneJobs { .. } | Write::PruneEvents { .. } | Write::PruneReactions
            )
        });
        let is_starting = has(|it| matches!(it, Write::SetRules(_)));
        let is_of_jobs = has(|it| matches!(it, Write::Jobs { .. } | Write::Events { .. }));
        // As in SQLite, a commit that changes nothing needs no room. And no run outlasts a job's keep.
        if writes.is_empty() || is_pruning {
            return Ok(Applied::default());
        } else if self.files.lock().is_full && !is_starting {
            return Err(Error::Full);
        }
        let mut writes: Vec<_> = writes.iter().copied().cloned().collect();
        for write in writes.iter_mut().filter(|_| self.forgets_joins.get()) {
            if let Write::Releases(changes) = write {
                changes.retain(|change| !matches!(change, ReleaseChange::Device(..)));
            }
        }
        if let Some(withheld) = self.withheld.borrow_mut().as_mut().filter(|_| is_of_jobs) {
            std::mem::swap(withheld, &mut writes);
        }
        let applied = self.apply(writes)?;
        match is_of_jobs && self.loses_an_answer.take() {
            true => Err(Error::Failed("the answer was lost".into())),
            false => Ok(applied),
        }
    }
}
