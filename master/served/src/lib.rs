//! The large files that a master has served, and the deltas between them.
//!
//! A device says which old versions of a file it has, and is told the cheapest way to get the new
//! one. Each delta is made once, however many ask for it. It is all a cache, in `cachedir/served`:
//! nothing is synced, everything is checked by hash before it is used, and a loss costs only bytes.
//!
//! Both requests name a file as `files.get` does. The caller finds it, and so decides that the
//! device may have it. Files that `pinch-cp` has staged are never kept here.
//!
//! | Request | Further arguments | Answer |
//! |---|---|---|
//! | `files.plan` | `format`: of deltas, without which the file is only kept; `version`: half of the file's hash; `bases`: [proofs](pinch_roots::Hasher::for_proof); `had`: how much of the file has come | null to fetch it as it is, `changed`, `making` to ask again, or `[base, tag, from, to]` |
//! | `files.delta` | `base`: one of the proofs, or null for the file compressed; `tag` | the delta as a download, from `from` to `to`; or at once false, if this master has none with that tag |

mod folder;
pub mod limits;
mod making;
mod tasks;

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pinch_delta::Contents;
use pinch_roots::Digest;
use pinch_value::{Map, Value};

use crate::folder::{Folder, Name};
use crate::limits::BASES;
use crate::making::Delta;
pub use crate::tasks::Pending;
use crate::tasks::{Progress, Task, Tasks};

/// A file that a device has asked for.
pub struct Subject {
    /// Its hash.
    pub id: Digest,
    pub size: u64,
    pub contents: Box<dyn Contents + Send>,
}

pub struct Plan {
    pub answer: Value,
    /// Once this is over there is a better answer.
    pub pending: Option<Pending>,
}

/// Its methods block on the disk, but never for the making of a delta.
#[derive(Clone)]
pub struct ServedFiles(Arc<Tasks>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ServedFiles {
    /// It touches nothing, and has no thread, until it is used.
    pub fn new(folder: PathBuf, limit_bytes: u64) -> Self {
        Self(Arc::new(Tasks::new(Folder::new(folder, limit_bytes))))
    }

    /// Answers `files.plan`. The file is kept, as a base for its next version.
    pub fn plan(&self, subject: Subject, args: &Map) -> Plan {
        let (id, folder) = (subject.id, &self.0.folder);
        let settled = |answer| Plan { answer, pending: None };
        if args.get("version").is_some_and(|it| *it != id.version()) {
            return settled("changed".into());
        } else if args.get("format").and_then(Value::as_int) < Some(pinch_delta::FORMAT) {
            self.keep(subject);
            return settled(Value::Null);
        }
        let offered = args.get("bases").and_then(Value::as_list).unwrap_or_default();
        let is_usable = |base: &Digest| {
            folder.has(Name::Delta(id, Some(*base))) || folder.has(Name::Base(*base))
        };
        let base = offered.iter().take(BASES).filter_map(Digest::from_value).find(is_usable);
        let had = args.get("had").and_then(Value::as_int).and_then(|it| it.try_into().ok());
        match self.0.want(subject, Task::Encode(base)) {
            Progress::Pending(it) => Plan { answer: "making".into(), pending: Some(it) },
            Progress::Done(None) => settled(Value::Null),
            Progress::Done(Some(name)) => {
                let delta = Delta::open(folder, name);
                settled(delta.and_then(|it| it.describe(had.unwrap_or(0))).unwrap_or_default())
            }
        }
    }

    /// What `files.delta` sends, if it is here.
    pub fn delta(&self, subject: &Subject, args: &Map) -> Option<File> {
        let name = Name::Delta(subject.id, args.get("base").and_then(Digest::from_value));
        let delta = Delta::open(&self.0.folder, name).ok()?;
        (args.get("tag") == Some(&delta.tag())).then_some(delta.file)
    }

    /// Keeps a file that is being served as it is, as a base for its next version.
    pub fn keep(&self, subject: Subject) -> Option<Pending> {
        match self.0.want(subject, Task::Keep) {
            Progress::Pending(pending) => Some(pending),
            Progress::Done(_) => None,
        }
    }
}
