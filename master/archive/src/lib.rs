//! Frozen trees: the file roots and the pillar sources as they were at one moment.
//!
//! A [`Tree`] goes by the hash of its index, which names a listing for each environment, which names
//! each file by its hash. So trees share all that they have in common, and none ever changes. The
//! archive does not know what a tree is for: its owner says which to [keep](Archive::sweep).
//!
//! It is the folder `state_dir/releases`:
//!
//! | Name | Holds |
//! |---|---|
//! | `trees` | each tree's index, which is written last |
//! | `objects` | files and listings, once each |
//! | `folders` | listings as folders of hard links, made when pillar is first rendered from them |
//! | `incoming` | what is being written |
//!
//! With several masters the folder is a cache of their [`Origin`]. Everything here blocks.

mod compare;
mod folders;
mod freeze;
mod index;
pub mod limits;
mod objects;
mod origin;
mod pillar;
mod sweep;
mod tree;

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

pub use freeze::Care;
pub use origin::Origin;
pub use pillar::git_trees;
use pinch_config::Config;
use pinch_roots::Digest;
pub use tree::{Serving, Tree};

use crate::limits::OPEN_TREES;
use crate::objects::Objects;

/// Its folder's name, in `state_dir` and in a backup.
pub const NAME: &str = "releases";

pub struct Archive {
    objects: Arc<Objects>,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    all: BTreeMap<Digest, Weak<Tree>>,
    /// The most recently used first.
    recent: VecDeque<Arc<Tree>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Archive {
    /// It touches nothing until it is used.
    pub fn new(config: &Config) -> Self {
        let objects = Objects::new(config.state_dir().join(NAME)).into();
        Self { objects, open: Mutex::default() }
    }

    /// Whether anything was ever frozen here.
    pub fn exists(&self) -> bool {
        self.objects.top.exists()
    }

    /// A tree is not swept away while it is open.
    pub fn open(&self, name: Digest) -> Result<Arc<Tree>, String> {
        let fetched = self.lacks(name).then(|| self.fill(name)).transpose();
        let _turn = fetched.map_err(|error| format!("cannot fetch the tree {name}: {error}"))?;
        let mut open = lock(&self.open);
        let tree = match open.all.get(&name).and_then(Weak::upgrade) {
            Some(tree) => tree,
            None => Arc::new(Tree::read(&self.objects, name)?),
        };
        open.recent.retain(|other| other.name != name);
        open.recent.truncate(OPEN_TREES - 1);
        open.recent.push_front(tree.clone());
        open.all.retain(|_, tree| tree.strong_count() > 0);
        open.all.insert(name, Arc::downgrade(&tree));
        Ok(tree)
    }
}

/// What is in a folder. One that does not exist is empty.
fn children(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    match std::fs::read_dir(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}

fn remove_folder(folder: &Path) -> std::io::Result<()> {
    if folder.exists() { std::fs::remove_dir_all(folder) } else { Ok(()) }
}
