//! Synced modules on disk, as generations that never change.
//!
//! `custom/current` in the cache is a link to the newest. A job holds a shared lock on the index
//! of the one it uses; a sync removes the others that nobody holds. A generation without its index
//! does not exist, so the index is written last and removed first.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use pinch_config::Config;
use pinch_os::{durable, spare};
use pinch_runtime::files::Digest;
use pinch_runtime::{Cx, Doing, Result};
use pinch_value::{Map, Value, json, map};

use crate::kind::Kind;
use crate::limits::HOLD_ATTEMPTS;

const FORMAT: i64 = 1;
const CURRENT: &str = "current";
const INDEX: &str = "index.json";

/// Files by their path in the file roots, such as `_modules/led.py`.
pub type Index = BTreeMap<String, Entry>;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub sha256: Digest,
    /// The module names that the file may go by.
    pub names: Vec<String>,
}

pub struct Generation {
    pub folder: PathBuf,
    pub index: Index,
    _hold: File,
}

fn home(config: &Config) -> PathBuf {
    config.cachedir().join("custom")
}

impl Generation {
    /// The newest generation. One whose index and spare are both damaged counts as none, and the
    /// next sync replaces it.
    pub fn current(config: &Config) -> Option<Self> {
        let home = home(config);
        for _ in 0..HOLD_ATTEMPTS {
            let name = fs::read_link(home.join(CURRENT)).ok()?;
            if let Some(generation) = Self::hold(home.join(name)) {
                return Some(generation);
            }
        }
        // No sync keeps moving the link so long: the index itself has gone.
        let folder = home.join(fs::read_link(home.join(CURRENT)).ok()?);
        let index = folder.join(INDEX);
        let mended = spare::peek(&index).and_then(|it| durable::write(&index, &it, 0o600).ok());
        mended.and_then(|()| Self::hold(folder)).or_else(|| {
            log::warn!("{} is damaged; run saltutil.sync_all", home.display());
            None
        })
    }

    fn hold(folder: PathBuf) -> Option<Self> {
        let file = File::open(folder.join(INDEX)).ok()?;
        file.lock_shared().ok()?;
        let is_there = || file.metadata().is_ok_and(|it| it.nlink() > 0);
        if !is_there() {
            return None;
        }
        // An index is never rewritten, so it must equal its spare. Mending it makes a new file.
        let text =
            spare::read(&folder.join(INDEX), |text, spare| spare.is_none_or(|it| it == text));
        let text = text.ok()?.filter(|_| is_there())?;
        Some(Self { folder, index: parse_index(str::from_utf8(&text).ok()?)?, _hold: file })
    }

    /// Fetches a damaged file again, if the master still has that very file.
    pub fn mend(&self, cx: &Cx, path: &str) -> Option<()> {
        let (wanted, url) = (self.index.get(path)?.sha256, format!("salt://{path}"));
        let has_it = |saltenv: &String| {
            cx.files().info(&url, saltenv).is_ok_and(|it| it.is_some_and(|it| it.sha256 == wanted))
        };
        let saltenv = cx.files().environments().ok()?.iter().find(|it| has_it(it))?.clone();
        let contents = cx.files().read(&url, &saltenv).ok()?;
        durable::write(&self.folder.join(path), &contents, 0o700).ok()?;
        pinch_os::notice::raise(format!(
            "the synced copy of {path} was damaged, and is fetched again"
        ));
        self.sound_hash(path).map(drop)
    }

    /// A file's hash, if what is on the disk still has it.
    pub fn sound_hash(&self, path: &str) -> Option<Digest> {
        let wanted = self.index.get(path)?.sha256;
        let actual =
            File::open(self.folder.join(path)).and_then(|mut it| Digest::of_reader(&mut it));
        actual.ok().filter(|actual| *actual == wanted)
    }

    /// The paths of the modules of one kind: all, or those that may go by a name.
    pub fn modules<'a>(
        &'a self,
        kind: Kind,
        name: Option<&'a str>,
    ) -> impl Iterator<Item = &'a str> {
        let goes_by =
            move |entry: &Entry| entry.names.iter().any(|it| name.is_none_or(|name| it == name));
        let of_kind = self.index.iter().filter(move |(path, _)| path.starts_with(kind.folder()));
        of_kind.filter(move |(_, entry)| goes_by(entry)).map(|(path, _)| path.as_str())
    }
}

fn parse_index(text: &str) -> Option<Index> {
    let index = json::parse(text).ok().filter(|it| it.get("format") == Some(&FORMAT.into()))?;
    let entry = |(path, entry): (&Value, &Value)| {
        let names = entry.get("names")?.as_list()?.iter().map(Value::to_string).collect();
        let sha256 = Digest::from_hex(entry.get("sha256")?.as_str()?)?;
        Some((path.to_string(), Entry { sha256, names }))
    };
    index.get("files")?.as_map()?.iter().map(entry).collect()
}

fn write_index(index: &Index) -> String {
    let entry = |entry: &Entry| map! { "sha256" => entry.sha256.to_string(), "names" => entry.names.clone() };
    let files: Map = index.iter().map(|(path, it)| (path, entry(it))).collect();
    json::to_string(&map! { "format" => FORMAT, "files" => files }.into(), &json::Style::default())
}

/// The next generation while it is being made. There is one at a time.
pub struct Draft {
    home: PathBuf,
    folder: PathBuf,
    index: Index,
    _turn: File,
}

impl Draft {
    pub fn begin(config: &Config) -> Result<Self> {
        let home = home(config);
        let begin = || {
            durable::private_folder(&home)?;
            let turn = File::open(&home)?;
            turn.lock()?;
            // Numbers only rise, so that a name never means two generations to a job that reads it.
            let names = home.read_dir()?.flatten().map(|entry| entry.file_name());
            let last = names.filter_map(|name| name.to_str()?.parse::<u64>().ok()).max();
            let folder = home.join(last.map_or(1, |last| last.saturating_add(1)).to_string());
            fs::create_dir(&folder)?;
            io::Result::Ok(Self { home: home.clone(), folder, index: Index::new(), _turn: turn })
        };
        begin().doing("write to", home.display())
    }

    pub fn add(&mut self, path: &str, contents: &[u8]) -> Result<()> {
        let place = self.place(path)?;
        durable::write(&place, contents, 0o700).doing("write", place.display())?;
        let names = crate::names::names(path, contents);
        self.index.insert(path.into(), Entry { sha256: Digest::of(contents), names });
        Ok(())
    }

    /// Takes a file over from an earlier generation.
    pub fn keep(&mut self, path: &str, entry: &Entry, from: &Generation) -> Result<()> {
        let (old, new) = (from.folder.join(path), self.place(path)?);
        if fs::hard_link(&old, &new).is_err() {
            return self.add(path, &fs::read(&old).doing("read", old.display())?);
        }
        durable::sync_folder(new.parent().unwrap_or(&self.folder))?;
        self.index.insert(path.into(), entry.clone());
        Ok(())
    }

    fn place(&self, path: &str) -> Result<PathBuf> {
        let place = self.folder.join(path);
        let folder = place.parent().unwrap_or(&self.folder);
        durable::private_folder(folder).doing("create", folder.display())?;
        Ok(place)
    }

    /// Makes this the current generation.
    pub fn publish(&self) -> Result<()> {
        let publish = || {
            spare::write(&self.folder.join(INDEX), write_index(&self.index).as_bytes())?;
            let link = self.folder.join(CURRENT);
            symlink(self.folder.file_name().unwrap_or_default(), &link)?;
            fs::rename(link, self.home.join(CURRENT))?;
            durable::sync_folder(&self.home)
        };
        publish().doing("write to", self.home.display())
    }
}

impl Drop for Draft {
    /// Removes the generations that are neither current nor held, this one too if it is unfinished.
    fn drop(&mut self) {
        let current = fs::read_link(self.home.join(CURRENT)).unwrap_or_default();
        for entry in self.home.read_dir().into_iter().flatten().flatten() {
            if entry.file_name() != CURRENT && entry.file_name() != current {
                let _ = remove_unless_held(&entry.path());
            }
        }
    }
}

fn remove_unless_held(folder: &Path) -> io::Result<()> {
    match File::open(folder.join(INDEX)) {
        Ok(index) => {
            index.try_lock()?;
            fs::remove_file(folder.join(INDEX))?;
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    fs::remove_dir_all(folder)
}
