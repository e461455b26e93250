//! What a master remembers of the manifests that it has served, to send agents only what changed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Instant;

use pinch_value::{Map, Value};

use crate::Manifest;
use crate::limits::{HISTORY_ENTRIES, HISTORY_MANIFESTS};
use crate::manifest::Entries;

#[derive(Default)]
pub(crate) struct History {
    /// The most recently served first.
    manifests: Mutex<VecDeque<Arc<Manifest>>>,
    /// Each has a lock of its own, so a long walk holds up only those who want its folders.
    walks: Mutex<BTreeMap<Vec<PathBuf>, Arc<Mutex<LastWalk>>>>,
}

#[derive(Default)]
struct LastWalk {
    began: Option<Instant>,
    /// It lasts as long as a manifest that has it.
    entries: Weak<Entries>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl History {
    /// What is in these folders, as of `asked` or later. All who queue up during one walk share the
    /// next.
    pub fn entries(
        &self,
        folders: &[PathBuf],
        asked: Instant,
        walk: impl FnOnce() -> Result<Entries, String>,
    ) -> Result<Arc<Entries>, String> {
        let last = {
            let mut walks = lock(&self.walks);
            walks.retain(|_, it| Arc::strong_count(it) > 1 || lock(it).entries.strong_count() > 0);
            walks.entry(folders.into()).or_default().clone()
        };
        let mut last = lock(&last);
        let known = last.entries.upgrade();
        if let Some(known) = known.as_ref().filter(|_| last.began > Some(asked)) {
            return Ok(known.clone());
        }
        let began = Instant::now();
        let found = walk()?;
        let entries = known.filter(|known| **known == found).unwrap_or_else(|| found.into());
        *last = LastWalk { began: Some(began), entries: Arc::downgrade(&entries) };
        Ok(entries)
    }

    pub fn find(&self, version: &Value) -> Option<Arc<Manifest>> {
        lock(&self.manifests).iter().find(|it| it.version() == *version).cloned()
    }

    /// The manifest of these parts, and whether it is new.
    pub fn record(
        &self,
        environments: Vec<(String, Arc<Entries>)>,
        settings: &Map,
    ) -> (Arc<Manifest>, bool) {
        let is_same =
            |it: &&Arc<Manifest>| it.environments == environments && it.settings() == settings;
        let known = lock(&self.manifests).iter().find(is_same).cloned();
        let is_new = known.is_none();
        let newest = known.unwrap_or_else(|| Manifest::new(environments, settings.clone()).into());
        let mut manifests = lock(&self.manifests);
        manifests.retain(|old| old.version() != newest.version());
        manifests.truncate(HISTORY_MANIFESTS);
        // Manifests share the environments in which they agree.
        let (mut counted, mut count) = (BTreeSet::new(), 0);
        manifests.retain(|old| {
            let parts = old.environments.iter().filter(|(_, it)| counted.insert(Arc::as_ptr(it)));
            count += parts.map(|(_, entries)| entries.len()).sum::<usize>();
            count <= HISTORY_ENTRIES
        });
        manifests.push_front(newest.clone());
        (newest, is_new)
    }
}
