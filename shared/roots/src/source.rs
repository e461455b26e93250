//! What agents' requests for files are answered from.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use crate::{Entries, Info, Roots};

/// A tree of files: the roots as they are now, or as they were once.
pub trait Source {
    /// In the order they are configured.
    fn environments(&self) -> Vec<String>;

    /// All that an environment has, as of `asked` or later.
    fn entries(&self, saltenv: &str, asked: Instant) -> Result<Arc<Entries>, String>;

    /// Finds the regular files of one environment, by their paths below its root.
    fn finder(&self, saltenv: &str) -> Finder<'_>;

    fn describe(&self, saltenv: &str, path: &str) -> Option<Info>;
}

/// Gives the place of a file's contents on this machine.
pub type Finder<'a> = Box<dyn Fn(&str) -> Option<PathBuf> + 'a>;

impl Source for Roots {
    fn environments(&self) -> Vec<String> {
        self.environments()
    }

    fn entries(&self, saltenv: &str, asked: Instant) -> Result<Arc<Entries>, String> {
        let folders = self.folders(saltenv);
        self.history.entries(&folders, asked, || self.walk(&folders, "", true))
    }

    fn finder(&self, saltenv: &str) -> Finder<'_> {
        let folders = self.folders(saltenv);
        Box::new(move |path| self.find_among(&folders, path))
    }

    fn describe(&self, saltenv: &str, path: &str) -> Option<Info> {
        self.info(&self.find(saltenv, path)?).ok()
    }
}
