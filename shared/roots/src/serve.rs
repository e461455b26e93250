//! Answers agents' requests for files.
//!
//! | Request | Arguments | Answer |
//! |---|---|---|
//! | `files.manifest` | `have`: a manifest's version; `saltenvs`: those beside `base` to describe in full, or without it all; `need`: one that must be | null if it is current, else `[from, changes]`, where `from` says whether the changes apply to it or to an empty one |
//! | `files.bundle` | `saltenv`, `paths` | each file's bytes, or null where it is gone or does not fit |
//! | `files.weigh` | the same | how many bytes that answer takes |
//! | `files.get` | `saltenv`, `path` | the file, as a download |

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Instant;

use pinch_value::pack::pack;
use pinch_value::{Map, Value, map};

use crate::limits::{BUNDLE_BYTES, BUNDLE_FILES};
use crate::{Info, Roots, Source};

#[derive(Debug)]
pub enum Served {
    Value(Value),
    /// A file to send from the offset asked for, and the answer that closes it.
    File {
        file: File,
        reply: Value,
        /// As the manifest has it.
        info: Info,
    },
}

impl Roots {
    /// Answers a request whose name starts with `files.`. It blocks on the disk.
    pub fn serve(&self, name: &str, args: &Map) -> Result<Served, String> {
        self.serve_from(self, name, args, Instant::now())
    }

    /// Answers from any tree, with these roots' settings and their memory of what agents have. The
    /// request may have waited its turn: any walk that began after it was `asked` will do.
    pub fn serve_from(
        &self,
        from: &dyn Source,
        name: &str,
        args: &Map,
        asked: Instant,
    ) -> Result<Served, String> {
        let text = |key| args.str(key).ok_or_else(|| format!("{name} needs '{key}'"));
        match name {
            "files.manifest" => self.changes(from, args, asked).map(Served::Value),
            "files.bundle" | "files.weigh" => match args.get("paths").and_then(Value::as_list) {
                Some(paths) if paths.len() <= BUNDLE_FILES => {
                    let bundle = bundle(from, text("saltenv")?, paths);
                    let weigh = || pack(&bundle).map_or(0, |packed| packed.len()).into();
                    Ok(Served::Value(if name == "files.weigh" { weigh() } else { bundle }))
                }
                _ => Err(format!("{name} needs a list of at most {BUNDLE_FILES} 'paths'")),
            },
            "files.get" => open(from, text("saltenv")?, text("path")?),
            _ => Err(format!("this master does not know the request {name:?}; upgrade it")),
        }
    }
}

fn bundle(from: &dyn Source, saltenv: &str, paths: &[Value]) -> Value {
    let (find, mut room) = (from.finder(saltenv), BUNDLE_BYTES);
    let contents = paths.iter().map(|path| {
        let bytes = read_within(&find(path.as_str()?)?, room)?;
        room -= bytes.len() as u64;
        Some(Value::Bytes(bytes))
    });
    contents.collect()
}

fn open(from: &dyn Source, saltenv: &str, path: &str) -> Result<Served, String> {
    let missing = || format!("the master has no file {path:?} in saltenv {saltenv:?}");
    let path = &crate::normal_path(path).ok_or_else(missing)?;
    let opened = File::open(from.finder(saltenv)(path).ok_or_else(missing)?);
    let with_size = opened.and_then(|file| Ok((file.metadata()?.len(), file)));
    let (size, file) =
        with_size.map_err(|error| format!("the master cannot read {path:?}: {error}"))?;
    let info = from.describe(saltenv, path).ok_or_else(missing)?;
    Ok(Served::File { file, reply: map! { "size" => size }.into(), info })
}

pub(crate) fn read_within(path: &Path, room: u64) -> Option<Vec<u8>> {
    let file = File::open(path).ok()?;
    let size = file.metadata().ok().map(|it| it.len()).filter(|size| *size <= room)?;
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(size).read_to_end(&mut bytes).ok().map(|_| bytes)
}
