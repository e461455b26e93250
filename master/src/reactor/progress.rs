//! Which of a rule's recorded runners have started, and which of those have not ended.
//!
//! Runners are recorded in the store many to a sync. This file is written just before each starts
//! and just after it ends, and is never synced: it outlives a killed master but not a power cut, so
//! it counts only within the boot that wrote it. Without it, any recorded runner may have run.
//!
//! Where the next coordinator may be another master, a memo in the store takes the file's place, and
//! each runner waits for that to be durable.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use pinch_proto::Jid;

use crate::store::{Result, Store, Write};

/// In `state_dir`.
pub const PROGRESS_FOLDER: &str = "reactor";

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
    fn parse(numbers: &str) -> Option<Self> {
        let mut numbers = numbers.split_whitespace().map(|number| number.parse().ok());
        Some(Self { last_started: numbers.next()??, running: numbers.collect::<Option<_>>()? })
    }

    pub fn fate(marks: Option<&Self>, id: Jid) -> Fate {
        match marks {
            Some(marks) if id.0 > marks.last_started => Fate::NotStarted,
            Some(marks) if !marks.running.contains(&id.0) => Fate::Ended,
            _ => Fate::Unknown,
        }
    }
}

/// A rule's file, which counts only within the boot that wrote it.
struct Sheet {
    path: PathBuf,
    /// How the file's line begins in this boot. Without it there is no file.
    head: Option<String>,
    file: Option<File>,
}

impl Sheet {
    fn new(path: PathBuf) -> Self {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
        Self { path, head: boot.map(|boot| format!("{VERSION} {}", boot.trim())), file: None }
    }

    fn read(&self) -> Option<String> {
        let (head, text) = (self.head.as_ref()?, fs::read_to_string(&self.path).ok()?);
        Some(text.split_once('\n')?.0.strip_prefix(head)?.into())
    }

    fn create(&mut self) {
        if self.head.is_some() {
            let _ = self.path.parent().map(pinch_os::durable::private_folder);
            self.file = File::create(&self.path).ok();
        }
    }

    fn write(&mut self, numbers: &str) {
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

fn memo_name(rule: &str) -> String {
    format!("reactor/{rule}")
}

/// What the files in this folder say and can be trusted in, as memos with their names.
pub fn progress_memos(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    let memo = |file: fs::DirEntry| {
        Some((memo_name(file.file_name().to_str()?), Sheet::new(file.path()).read()?.into()))
    };
    files.filter_map(memo).collect()
}

/// Each change gives the write that it needs, if the marks are kept in the store.
pub(super) struct Progress {
    memo: String,
    sheet: Option<Sheet>,
    marks: Marks,
}

impl Progress {
    pub fn new(rule: &str, folder: Option<&Path>) -> Self {
        let sheet = folder.map(|folder| Sheet::new(folder.join(rule)));
        Self { memo: memo_name(rule), sheet, marks: Marks::default() }
    }

    /// What the last master left, if that can be trusted.
    pub fn left(&self, store: &Store) -> impl Future<Output = Result<Option<Marks>>> + use<> {
        let filed =
            self.sheet.as_ref().map(Sheet::read).ok_or_else(|| store.memo(self.memo.clone()));
        async move {
            let numbers = match filed {
                Ok(numbers) => numbers,
                Err(stored) => stored.await?.and_then(|it| String::from_utf8(it).ok()),
            };
            Ok(numbers.as_deref().and_then(Marks::parse))
        }
    }

    /// Starts afresh, once the store has all that [`Self::left`] told.
    pub fn reset(&mut self) -> Option<Write> {
        self.sheet.iter_mut().for_each(Sheet::create);
        self.write()
    }

    pub fn start(&mut self, id: Jid) -> Option<Write> {
        self.marks.last_started = id.0;
        self.marks.running.push(id.0);
        self.write()
    }

    pub fn end(&mut self, id: Jid) -> Option<Write> {
        self.marks.running.retain(|running| *running != id.0);
        self.write()
    }

    pub fn running(&self) -> usize {
        self.marks.running.len()
    }

    fn write(&mut self) -> Option<Write> {
        let numbers =
            [self.marks.last_started].into_iter().chain(self.marks.running.iter().copied());
        let numbers: String = numbers.map(|number| format!(" {number}")).collect();
        let Some(sheet) = &mut self.sheet else {
            return Some(Write::PutMemo { name: self.memo.clone(), value: numbers.into() });
        };
        sheet.write(&numbers);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fates(numbers: Option<&str>) -> [Fate; 4] {
        let marks = numbers.and_then(Marks::parse);
        [1000, 2000, 3000, 4000].map(|id| Marks::fate(marks.as_ref(), Jid(id)))
    }

    #[test]
    fn it_tells_each_runners_fate_within_one_boot_only() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().join("reactor");
        let mut progress = Progress::new("rule", Some(&folder));
        progress.reset();
        [1000, 2000, 3000].into_iter().for_each(|id| drop(progress.start(Jid(id))));
        [1000, 3000].into_iter().for_each(|id| drop(progress.end(Jid(id))));
        let mut sheet = progress.sheet.unwrap();
        let told = [Fate::Ended, Fate::Unknown, Fate::Ended, Fate::NotStarted];
        assert_eq!(fates(sheet.read().as_deref()), told);
        assert_eq!(progress_memos(&folder), [("reactor/rule".into(), b" 3000 2000".into())]);
        sheet.head = Some(format!("{VERSION} another-boot"));
        assert!(fates(sheet.read().as_deref()).iter().all(|fate| *fate == Fate::Unknown));
    }
}
