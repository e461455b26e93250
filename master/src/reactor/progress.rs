//! Which of a rule's recorded runners have started, and which of those have not ended.
//!
//! Runners are recorded in the store many to a sync. This file is written just before each starts
//! and just after it ends, and is never synced: it outlives a killed master but not a power cut, so
//! it counts only within the boot that wrote it. Without it, any recorded runner may have run.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use pinch_proto::Jid;

const VERSION: &str = "pinch-progress-1";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Fate {
    NotStarted,
    Ended,
    Unknown,
}

/// Runners start in the order of their ids.
#[derive(Default)]
pub(super) struct Marks {
    last_started: u64,
    running: Vec<u64>,
}

impl Marks {
    pub fn fate(marks: Option<&Self>, id: Jid) -> Fate {
        match marks {
            Some(marks) if id.0 > marks.last_started => Fate::NotStarted,
            Some(marks) if !marks.running.contains(&id.0) => Fate::Ended,
            _ => Fate::Unknown,
        }
    }
}

pub(super) struct Progress {
    path: PathBuf,
    /// How the file's line begins in this boot. Without it there is no file.
    head: Option<String>,
    file: Option<File>,
    marks: Marks,
}

impl Progress {
    pub fn new(path: Option<PathBuf>) -> Self {
        let boot =
            path.as_ref().and_then(|_| fs::read_to_string("/proc/sys/kernel/random/boot_id").ok());
        let head = boot.map(|boot| format!("{VERSION} {}", boot.trim()));
        Self { path: path.unwrap_or_default(), head, file: None, marks: Marks::default() }
    }

    /// What the last master left, if that can be trusted.
    pub fn left(&self) -> Option<Marks> {
        let (head, text) = (self.head.as_ref()?, fs::read_to_string(&self.path).ok()?);
        let numbers = text.split_once('\n')?.0.strip_prefix(head)?;
        let mut numbers = numbers.split_whitespace().map(|number| number.parse().ok());
        Some(Marks { last_started: numbers.next()??, running: numbers.collect::<Option<_>>()? })
    }

    /// Starts afresh, once the store has all that [`Self::left`] told.
    pub fn reset(&mut self) {
        if self.head.is_some() {
            let _ = self.path.parent().map(pinch_os::durable::private_folder);
            self.file = File::create(&self.path).ok();
        }
        self.write();
    }

    pub fn start(&mut self, id: Jid) {
        self.marks.last_started = id.0;
        self.marks.running.push(id.0);
        self.write();
    }

    pub fn end(&mut self, id: Jid) {
        self.marks.running.retain(|running| *running != id.0);
        self.write();
    }

    pub fn running(&self) -> usize {
        self.marks.running.len()
    }

    fn write(&mut self) {
        let numbers =
            [self.marks.last_started].into_iter().chain(self.marks.running.iter().copied());
        let numbers: String = numbers.map(|number| format!(" {number}")).collect();
        let written = self.file.as_ref().zip(self.head.as_ref()).is_some_and(|(file, head)| {
            file.write_all_at(format!("{head}{numbers}\n").as_bytes(), 0).is_ok()
        });
        // A file that is behind would have a runner run twice.
        if !written && self.head.is_some() {
            self.file = None;
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_tells_each_runners_fate_within_one_boot_only() {
        let folder = tempfile::tempdir().unwrap();
        let mut progress = Progress::new(Some(folder.path().join("reactor/rule")));
        progress.reset();
        [1000, 2000, 3000].into_iter().for_each(|id| progress.start(Jid(id)));
        [1000, 3000].into_iter().for_each(|id| progress.end(Jid(id)));
        let fates = |progress: &Progress| {
            [1000, 2000, 3000, 4000].map(|id| Marks::fate(progress.left().as_ref(), Jid(id)))
        };
        assert_eq!(fates(&progress), [Fate::Ended, Fate::Unknown, Fate::Ended, Fate::NotStarted]);
        progress.head = Some(format!("{VERSION} another-boot"));
        assert!(fates(&progress).iter().all(|fate| *fate == Fate::Unknown));
    }
}
