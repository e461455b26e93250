//! Answers agents' requests for files.
//!
//! | Request | Arguments | Answer |
//! |---|---|---|
//! | `files.manifest` | `have`: a manifest's version | null if it is current, else `[from, changes]`, where `from` says whether the changes apply to it or to an empty one |
//! | `files.bundle` | `saltenv`, `paths` | each file's bytes, or null where it is gone or does not fit |
//! | `files.get` | `saltenv`, `path` | the file, as a download |

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use pinch_value::{Map, Value, map};

use crate::limits::{BUNDLE_BYTES, BUNDLE_FILES, HISTORY_ENTRIES, HISTORY_MANIFESTS};
use crate::{Manifest, Roots};

#[derive(Debug)]
pub enum Served {
    Value(Value),
    /// A file to send from the offset asked for, and the answer that closes it.
    File {
        file: File,
        reply: Value,
    },
}

/// The manifests served lately, newest first.
#[derive(Default)]
pub(crate) struct History {
    manifests: VecDeque<Arc<Manifest>>,
    /// When the walk that found the newest to be current began.
    checked: Option<Instant>,
}

impl History {
    fn record(&mut self, newest: Manifest) {
        let version = newest.version();
        self.manifests.retain(|old| old.version() != version);
        self.manifests.truncate(HISTORY_MANIFESTS);
        let mut entries = 0;
        self.manifests.retain(|old| {
            entries += old.entry_count();
            entries <= HISTORY_ENTRIES
        });
        self.manifests.push_front(Arc::new(newest));
    }
}

impl Roots {
    /// Answers a request whose name starts with `files.`. It blocks on the disk.
    pub fn serve(&self, name: &str, args: &Map) -> Result<Served, String> {
        let text = |key| args.str(key).ok_or_else(|| format!("{name} needs '{key}'"));
        match name {
            "files.manifest" => self.changes(args.get("have")).map(Served::Value),
            "files.bundle" => match args.get("paths").and_then(Value::as_list) {
                Some(paths) if paths.len() <= BUNDLE_FILES => {
                    Ok(Served::Value(self.bundle(text("saltenv")?, paths)))
                }
                _ => Err(format!("{name} needs a list of at most {BUNDLE_FILES} 'paths'")),
            },
            "files.get" => self.open(text("saltenv")?, text("path")?),
            _ => Err(format!("this master does not know the request {name:?}; upgrade it")),
        }
    }

    fn changes(&self, have: Option<&Value>) -> Result<Value, String> {
        let asked = Instant::now();
        let mut history = self.history.lock().unwrap_or_else(PoisonError::into_inner);
        // All who queued up during one walk share the next, and none sees a tree older than its
        // request.
        if history.checked.is_none_or(|checked| checked <= asked) {
            let began = Instant::now();
            history.record(self.manifest()?);
            history.checked = Some(began);
        }
        let newest = history.manifests[0].clone();
        let theirs = history.manifests.iter().find(|it| Some(&it.version()) == have).cloned();
        drop(history);
        Ok(match theirs {
            Some(theirs) if Arc::ptr_eq(&theirs, &newest) => Value::Null,
            _ => {
                let from_theirs = Value::from(theirs.is_some());
                vec![from_theirs, newest.changes_since(&theirs.unwrap_or_default())].into()
            }
        })
    }

    fn bundle(&self, saltenv: &str, paths: &[Value]) -> Value {
        let (folders, mut room) = (self.folders(saltenv), BUNDLE_BYTES);
        let contents = paths.iter().map(|path| {
            let bytes = read_within(&self.find_among(&folders, path.as_str()?)?, room)?;
            room -= bytes.len() as u64;
            Some(Value::Bytes(bytes))
        });
        contents.collect()
    }

    fn open(&self, saltenv: &str, path: &str) -> Result<Served, String> {
        let missing = || format!("the master has no file {path:?} in saltenv {saltenv:?}");
        let opened = File::open(self.find(saltenv, path).ok_or_else(missing)?);
        let with_size = opened.and_then(|file| Ok((file.metadata()?.len(), file)));
        let (size, file) =
            with_size.map_err(|error| format!("the master cannot read {path:?}: {error}"))?;
        Ok(Served::File { file, reply: map! { "size" => size }.into() })
    }
}

fn read_within(path: &Path, room: u64) -> Option<Vec<u8>> {
    let file = File::open(path).ok()?;
    let size = file.metadata().ok().map(|it| it.len()).filter(|size| *size <= room)?;
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(size).read_to_end(&mut bytes).ok().map(|_| bytes)
}
