//! `clean: True`, and the patterns that pick paths in a tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pinch_pattern::glob;
use pinch_runtime::{Result, Step};
use pinch_value::Value;

use super::recurse::Tree;
use crate::disk::path::follow;
use crate::disk::tree::{refuse_root, remove, walk};
use crate::edit::pattern::{Flags, Pattern};
use crate::limits::LISTED_PATHS;

/// Shell patterns, or after `E@`, regular expressions.
#[derive(Default)]
pub struct Patterns {
    globs: Vec<String>,
    regexes: Vec<Pattern>,
}

impl Patterns {
    pub fn new(texts: Vec<String>) -> Result<Self> {
        let mut patterns = Self::default();
        for text in texts.into_iter().filter(|text| !text.is_empty()) {
            match text.strip_prefix("E@") {
                Some(regex) => patterns.regexes.push(Pattern::new(regex, Flags::NONE)?),
                None => patterns.globs.push(text),
            }
        }
        Ok(patterns)
    }

    pub fn is_empty(&self) -> bool {
        self.globs.is_empty() && self.regexes.is_empty()
    }

    pub fn matches(&self, relative: &str) -> Result<bool> {
        for regex in &self.regexes {
            if regex.is_found(relative)? {
                return Ok(true);
            }
        }
        Ok(self.globs.iter().any(|pattern| glob(pattern, relative)))
    }
}

/// What cleaning leaves.
#[derive(Default)]
pub struct Keep {
    /// With every folder above them.
    paths: BTreeSet<PathBuf>,
    /// With all that is in them.
    trees: BTreeSet<PathBuf>,
}

impl Keep {
    /// What the `file` states that this one requires manage beneath `root`.
    pub fn required(step: &Step<'_>, root: &Path) -> Result<Self> {
        let mut keep = Self::default();
        // The engine adds their low data to that of a state with `clean`.
        let required =
            step.low.get("__required_files__").and_then(Value::as_list).unwrap_or_default();
        for low in required.iter().filter_map(Value::as_map) {
            let path = Path::new(low.str("name").unwrap_or_default());
            if low.str("state") != Some("file") || !path.starts_with(root) {
                continue;
            }
            keep.add(path);
            if low.str("fun") == Some("recurse") {
                Tree::of_state(step, low)?.keep_in(path, &mut keep);
            } else if path != root {
                keep.trees.insert(path.into());
            }
        }
        Ok(keep)
    }

    pub fn add(&mut self, path: &Path) {
        for path in path.ancestors() {
            if !self.paths.insert(path.into()) {
                break;
            }
        }
    }

    /// Removes everything else beneath `root`, unless it is excluded or holds something that is.
    /// Returns the paths, as many as are listed.
    pub fn clean(mut self, root: &Path, excluded: &Patterns, test: bool) -> Result<Vec<Value>> {
        refuse_root(root)?;
        follow(root)?;
        let is_excluded = |path: &Path| {
            excluded.matches(&path.strip_prefix(root).unwrap_or(path).to_string_lossy())
        };
        if !excluded.is_empty() {
            walk(root, &mut |path, _, _| {
                if is_excluded(path)? {
                    self.add(path);
                }
                Ok(true)
            })?;
        }
        let mut removed = Vec::new();
        walk(root, &mut |path, metadata, _| {
            if self.paths.contains(path) {
                return Ok(!self.trees.contains(path));
            }
            let mut list = |path: &Path| {
                let has_room = removed.len() < LISTED_PATHS;
                removed.extend(has_room.then(|| path.into()));
                Ok(has_room)
            };
            if list(path)? && metadata.is_dir() {
                walk(path, &mut |path, _, _| list(path))?;
            }
            if !test {
                remove(path)?;
            }
            Ok(false)
        })?;
        Ok(removed)
    }
}
