//! `inotify`: an event for each change to the watched files and folders.
//!
//! It is paths that are watched: one that is replaced, or is not there yet, is picked up at a later
//! reading. While changes keep coming they are read once an interval, so a flood costs little.

mod rule;
mod watches;

use std::collections::HashSet;
use std::fs;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pinch_runtime::{Cx, Result};
use pinch_value::map;
use rustix::fs::inotify::{ReadFlags, WatchFlags};

use self::rule::Rule;
use self::watches::{Change, Watches};
use crate::settings::{self, Settings};
use crate::source::{Findings, Source};

struct Inotify {
    rules: Vec<Rule>,
    /// Report equal changes in one reading once.
    coalesce: bool,
    watches: Option<Watches>,
    /// The last reading found no change, and every rule's path is watched.
    idle: bool,
}

pub(crate) fn build(settings: &mut Settings) -> Result<Box<dyn Source>> {
    Ok(Box::new(Inotify {
        rules: settings.require("files", |value| settings::each(value, Rule::new))?,
        coalesce: settings.flag("coalesce", false)?,
        watches: None,
        idle: false,
    }))
}

impl Source for Inotify {
    fn read(&mut self, _: &Cx, _: Duration, found: &mut Findings) -> Result<()> {
        let mut watches = self.watches.take().map_or_else(Watches::new, Ok)?;
        let changes = watches.changes()?;
        let seen = self.coalesce.then(HashSet::new);
        let mut reading =
            Reading { rules: &self.rules, watches: &mut watches, found, seen, outcome: Ok(()) };
        for change in &changes {
            reading.take(change)?;
        }
        for (index, rule) in self.rules.iter().enumerate() {
            reading.watch(&rule.path, index, false);
        }
        let outcome = reading.outcome;
        self.idle = changes.is_empty() && self.rules.iter().all(|rule| watches.covers(&rule.path));
        self.watches = Some(watches);
        outcome
    }

    fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.watches.as_ref().filter(|_| self.idle).map(Watches::fd)
    }

    fn stop_watching(&mut self) -> bool {
        self.watches = None;
        true
    }
}

/// The work of one reading.
struct Reading<'a> {
    rules: &'a [Rule],
    watches: &'a mut Watches,
    found: &'a mut Findings,
    seen: Option<HashSet<(PathBuf, u32)>>,
    /// A path that cannot be watched does not keep the others from it.
    outcome: Result<()>,
}

impl Reading<'_> {
    fn take(&mut self, Change { watch, flags, name }: &Change) -> Result<()> {
        if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            // The kernel does not say how much was lost, and new folders may be among it.
            self.found.dropped += 1;
            *self.watches = Watches::new()?;
            return Ok(());
        }
        for (watched, index) in self.watches.paths(*watch) {
            let path = name.as_ref().map_or_else(|| watched.clone(), |name| watched.join(name));
            let rule = &self.rules[index];
            self.report(rule, &watched, &path, *flags);
            if flags.contains(ReadFlags::MOVE_SELF) && watched == rule.path {
                self.report(rule, &watched, &path, ReadFlags::IGNORED);
                self.watches.remove_tree(&path);
            } else if flags.contains(ReadFlags::IGNORED)
                || flags.contains(ReadFlags::MOVED_FROM | ReadFlags::ISDIR)
            {
                self.watches.remove_tree(&path);
            } else if rule.auto_add
                && flags.contains(ReadFlags::ISDIR)
                && flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO)
            {
                self.watch(&path, index, flags.contains(ReadFlags::CREATE));
            }
        }
        Ok(())
    }

    fn report(&mut self, rule: &Rule, watched: &Path, path: &Path, flags: ReadFlags) {
        if let Some(change) = rule.change(flags).filter(|_| !rule.excludes(path))
            && self.seen.as_mut().is_none_or(|seen| seen.insert((path.into(), flags.bits())))
        {
            self.found.add(&watched.to_string_lossy(), map! { "path" => path, "change" => change });
        }
    }

    /// Watches `root` and, as the rule says, the folders under it. In a folder that `is_new`, what
    /// is there already was made before the watch could see it, and is reported as created.
    fn watch(&mut self, root: &Path, index: usize, is_new: bool) {
        let rule = &self.rules[index];
        let mut pending = vec![root.to_owned()];
        while let Some(path) = pending.pop() {
            let mut flags = rule.watch_flags();
            if path != rule.path {
                // A folder with a rule of its own is that rule's.
                if rule.excludes(&path) || self.rules.iter().any(|other| other.path == path) {
                    continue;
                }
                flags |= WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
            }
            match self.watches.add(&path, index, flags) {
                Ok(true) if rule.recurse || is_new => {}
                Ok(_) => continue,
                Err(error) => {
                    self.outcome = Err(error);
                    continue;
                }
            }
            for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
                let mut created = ReadFlags::CREATE;
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    created |= ReadFlags::ISDIR;
                    pending.push(entry.path());
                }
                if is_new {
                    self.report(rule, &path, &entry.path(), created);
                }
            }
        }
    }
}
