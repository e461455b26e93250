//! The indexes that targets have lately used, by the names that they read.

use std::cell::RefCell;

use crate::limits::TARGET_INDEXES;

/// The last used is last.
pub(super) struct Recent<T>(RefCell<Vec<(Vec<String>, T)>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Clone> Recent<T> {
    pub fn get(&self, names: &[String]) -> Option<T> {
        let found = self.0.borrow().iter().find(|(known, _)| known == names)?.1.clone();
        Some(self.put(names, found))
    }

    pub fn put(&self, names: &[String], index: T) -> T {
        let mut all = self.0.borrow_mut();
        all.retain(|(known, _)| known != names);
        if all.len() == TARGET_INDEXES {
            all.remove(0);
        }
        all.push((names.into(), index.clone()));
        index
    }
}
