//! Freezing the live tree, and letting go of frozen ones that nothing needs.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::{Rc, Weak};
use std::time::Duration;

use pinch_archive::Care;
use pinch_render::Sources;
use pinch_roots::Digest;
use smol::lock::Mutex;

use super::Fleet;
use crate::limits::SPARE_TREE_TIME;
use crate::store::Write;

/// Where frozen trees are. The daemon's is its archive, and the simulator's is a model.
pub trait Freezer: Send + Sync {
    /// Whether nothing was ever frozen. It must not block.
    fn is_unused(&self) -> bool;
    fn freeze(&self, care: Care) -> Result<Digest, String>;
    /// False if some other tree had to be spared for now.
    fn sweep(&self, keep: &BTreeSet<Digest>) -> Result<bool, String>;
    /// Whether masters share the trees. It must not block either.
    fn is_shared(&self) -> bool;
    /// If masters share the trees, the time by the clock of the place where they do.
    fn shared_clock(&self) -> Result<Option<i64>, String> {
        Ok(None)
    }
    /// Sweeps that place, but for what has been frozen `since`.
    fn sweep_shared(&self, _keep: &BTreeSet<Digest>, _since: i64) -> Result<(), String> {
        Ok(())
    }
}

impl Freezer for Sources {
    fn is_unused(&self) -> bool {
        !self.archive().is_shared() && !self.archive().exists()
    }

    fn freeze(&self, care: Care) -> Result<Digest, String> {
        self.freeze(care)
    }

    fn sweep(&self, keep: &BTreeSet<Digest>) -> Result<bool, String> {
        self.archive().sweep(keep)
    }

    fn is_shared(&self) -> bool {
        self.archive().is_shared()
    }

    fn shared_clock(&self) -> Result<Option<i64>, String> {
        self.archive().origin_clock()
    }

    fn sweep_shared(&self, keep: &BTreeSet<Digest>, since: i64) -> Result<(), String> {
        self.archive().sweep_origin(keep, since)
    }
}

/// Keeps a tree that no release or job may have yet, until this is dropped.
pub type Held = Rc<Digest>;

#[derive(Default)]
pub(super) struct Freezing {
    /// One freeze or sweep at a time.
    turn: Mutex<()>,
    held: RefCell<Vec<Weak<Digest>>>,
    /// The last tree that was frozen for a job, and when. It spares the next one most of its copying.
    spare: Cell<Option<(Digest, Duration)>>,
    /// The trees that the last sweep kept. `None` if there may be others by now.
    swept_to: RefCell<Option<BTreeSet<Digest>>>,
}

impl Fleet {
    pub fn hold_tree(&self, tree: Digest) -> Held {
        let (held, mut all) = (Rc::new(tree), self.freezing.held.borrow_mut());
        all.retain(|other| other.strong_count() > 0);
        all.push(Rc::downgrade(&held));
        held
    }

    pub async fn freeze(&self, care: Care) -> Result<Held, String> {
        self.pillars.sources().ready().await;
        let (_turn, freezer) = (self.freezing.turn.lock().await, self.pillars.freezer());
        self.freezing.swept_to.take();
        let tree = self.runtime.unblock(move || freezer.freeze(care)).await?;
        if care == Care::AsItIs {
            self.freezing.spare.set(Some((tree, self.runtime.now())));
        }
        Ok(self.hold_tree(tree))
    }

    /// Removes the trees that no release has, and that `of_jobs` does not give.
    pub async fn sweep_trees(&self, of_jobs: impl FnOnce() -> Vec<Digest>) -> Result<(), String> {
        let (Freezing { turn, held, spare, swept_to }, freezer) =
            (&self.freezing, self.pillars.freezer());
        let (_turn, of_jobs) = (turn.lock().await, of_jobs());
        let mut keep = self.releases().trees();
        keep.extend(of_jobs);
        keep.extend(held.borrow().iter().filter_map(|held| held.upgrade().map(|tree| *tree)));
        let is_recent = |(_, since): &(_, Duration)| self.runtime.now() < *since + SPARE_TREE_TIME;
        keep.extend(spare.get().filter(is_recent).map(|(tree, _)| tree));
        if swept_to.borrow().as_ref() == Some(&keep) || freezer.is_unused() {
            return Ok(());
        }
        // A crash must not bring back a release or a job whose tree has gone.
        self.store.flush().await?;
        if freezer.is_shared() {
            self.sweep_shared_trees(keep.clone()).await?;
        }
        let kept = keep.clone();
        let swept = self.runtime.unblock(move || freezer.sweep(&kept)).await;
        // One that has failed would fail again, until something changes.
        swept_to.replace((swept != Ok(false)).then_some(keep));
        swept.map(drop)
    }

    async fn sweep_shared_trees(&self, keep: BTreeSet<Digest>) -> Result<(), String> {
        let (freezer, same) = (self.pillars.freezer(), self.pillars.freezer());
        let Some(since) = self.runtime.unblock(move || same.shared_clock()).await? else {
            return Ok(());
        };
        // Only the coordinator can write. So if another takes over, all that it freezes comes after
        // `since`, however late this sweep gets to the store.
        let value = since.to_string().into();
        self.store.write([Write::PutMemo { name: "trees swept".into(), value }]).next().await?;
        self.runtime.unblock(move || freezer.sweep_shared(&keep, since)).await
    }
}
