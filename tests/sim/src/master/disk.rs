//! What outlasts the masters' processes: the real database, behind faults, with the lease and the blobs.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use fastrand::Rng;
use pinch_master::store::{self, Applied, Backend, Error, Reads, ReleaseChange, Write};

use super::blobs::Files;
use super::lease::Lease;
use super::scratch::Scratch;
use super::stored;
use crate::Sabotage;
use crate::scene::{Scene, Verdict};

/// The term of a master that is alone, and has no lease.
pub const NO_TERM: u64 = 0;

pub struct Disk {
    pub database: Scratch,
    pub files: Files,
    pub lease: RefCell<Lease>,
    /// Every commit that has happened.
    pub history: RefCell<Vec<Vec<Write>>>,
    /// This many of the next commits are said to have failed, whatever becomes of them.
    pub lost_answers: Cell<u32>,
    /// Commits that are said to have failed and are still on their way, at most one for each term.
    late: RefCell<Vec<(u64, Vec<Write>)>>,
    /// Under [`Sabotage::Commit`]: what is said to be durable and is not yet.
    pub withheld: RefCell<Vec<Write>>,
    sabotage: Option<Sabotage>,
    rng: RefCell<Rng>,
    /// What has happened since the tally was last told.
    pub events: RefCell<Vec<&'static str>>,
}

impl Disk {
    pub fn new(history: &[Vec<Write>], files: Files, scene: &mut Scene) -> Verdict<Self> {
        let disk = Self {
            database: stored(Scratch::take())?,
            files,
            lease: RefCell::default(),
            history: RefCell::default(),
            lost_answers: Cell::new(0),
            late: RefCell::default(),
            withheld: RefCell::default(),
            sabotage: scene.options.sabotage,
            rng: scene.rng.fork().into(),
            events: RefCell::default(),
        };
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

    /// Lets late commits arrive, each after a few seconds on average.
    pub fn advance(&self, time: Duration, scene: &mut Scene) {
        let terms = Vec::from_iter(self.late.borrow().iter().map(|(term, _)| *term));
        for term in terms {
            if scene.is_calm || scene.seconds(16) < time {
                self.settle(term);
            }
        }
    }

    /// The late commit of this term arrives now, or never.
    pub fn settle(&self, term: u64) {
        let late = self.late.borrow_mut().extract_if(.., |(of, _)| *of == term).next();
        if let Some((term, writes)) = late.filter(|_| self.rng.borrow_mut().u8(..4) > 0)
            && self.commit(term, writes).is_ok()
        {
            self.events.borrow_mut().push("commits that arrive late");
        }
    }

    fn commit(&self, term: u64, mut writes: Vec<Write>) -> store::Result<Applied> {
        if term != self.lease.borrow().term && self.sabotage != Some(Sabotage::TermCheck) {
            self.events.borrow_mut().push("commits refused for their term");
            return Err(Error::Deposed);
        }
        let has = |wanted: fn(&Write) -> bool| writes.iter().any(wanted);
        let is_starting = has(|it| matches!(it, Write::SetRules(_)));
        let is_of_jobs = has(|it| matches!(it, Write::Jobs { .. } | Write::Events { .. }));
        if self.files.lock().is_full && !is_starting {
            return Err(Error::Full);
        }
        for write in writes.iter_mut().filter(|_| self.sabotage == Some(Sabotage::Joining)) {
            if let Write::Releases(changes) = write {
                changes.retain(|change| !matches!(change, ReleaseChange::Device(..)));
            }
        }
        if is_of_jobs && self.sabotage == Some(Sabotage::Commit) {
            writes = self.withheld.replace(writes);
        }
        self.apply(writes)
    }
}

/// One coordinator's connection to the store.
pub struct Session<'a> {
    pub disk: &'a Disk,
    pub term: u64,
    pub is_cut: bool,
}

impl Backend for Session<'_> {
    fn reads(&self) -> &dyn Reads {
        if self.is_cut { self.disk.database.unreachable() } else { &*self.disk.database }
    }

    /// As in PostgreSQL, a commit waits for the fate of the same term's last one.
    fn commit(&self, writes: &[&Write]) -> store::Result<Applied> {
        let Self { disk, term, is_cut } = *self;
        let away = || Err(Error::Away("the connection is lost".into()));
        // As in SQLite, a commit that changes nothing needs no room. And no run outlasts a job's keep.
        if writes.iter().all(|write| is_pruning(write)) {
            return if is_cut { away() } else { Ok(Applied::default()) };
        }
        let writes = Vec::from_iter(writes.iter().copied().cloned());
        if !is_cut {
            disk.settle(term);
            let Some(left) = disk.lost_answers.get().checked_sub(1) else {
                return disk.commit(term, writes);
            };
            disk.lost_answers.set(left);
        }
        if !is_cut && disk.rng.borrow_mut().bool() {
            let happened = disk.commit(term, writes).ok().map(|_| "commits that are said to fail");
            disk.events.borrow_mut().extend(happened);
        } else if disk.late.borrow().iter().all(|(of, _)| *of != term) {
            disk.late.borrow_mut().push((term, writes));
        }
        away()
    }
}

fn is_pruning(write: &Write) -> bool {
    use Write::{PruneAudit, PruneEvents, PruneJobs, PruneReactions};
    matches!(write, PruneJobs { .. } | PruneEvents { .. } | PruneAudit { .. } | PruneReactions)
}
