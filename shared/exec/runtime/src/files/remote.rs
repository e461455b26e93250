//! Keeps up with the master's tree by manifest, and fetches files by their hash.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinch_os::place::Place;
use pinch_roots::limits::{BUNDLE_BYTES, BUNDLE_FILES};
use pinch_roots::{Digest, Info, Manifest};
use pinch_value::{Value, map};

use super::ahead::Foreseen;
use super::versions::Versions;
use super::{Base, Delivery, Found, Store, Transfer};
use crate::limits::{FIRST_PREFETCH_BYTES, PREFETCHED_FILE_BYTES, SMALL_FILE_BYTES};
use crate::{Cx, Error, ErrorKind, Host, Result, fail, saved};

/// What templates are made of. A run that lacks one file of a tree soon wants these.
const TEMPLATE_SUFFIXES: [&str; 4] = [".sls", ".jinja", ".yaml", ".yml"];

pub(super) struct Remote {
    pub(super) host: Arc<dyn Host>,
    /// Whether the saved manifest may stand in while the master is away.
    works_offline: bool,
    manifest: Option<Arc<Manifest>>,
    /// An environment that the next refresh must describe in full.
    needed: Option<String>,
    prefetch_bytes: u64,
    pub(super) versions: Versions,
    /// The file that the one being fetched is to replace.
    pub(super) replaced: Option<PathBuf>,
    pub(super) foreseen: Option<Foreseen>,
    /// Whether the master has failed to keep a file. It is away, or too old.
    keeps_nothing: bool,
}

impl Remote {
    pub(super) fn new(cx: &Cx) -> Self {
        Self {
            host: cx.host().clone(),
            works_offline: cx.config().minion_pillar_cache(),
            manifest: None,
            needed: None,
            prefetch_bytes: FIRST_PREFETCH_BYTES,
            versions: Versions::new(cx.config().cachedir().join("files/versions")),
            replaced: None,
            foreseen: None,
            keeps_nothing: false,
        }
    }

    pub(super) fn manifest(&mut self, store: &Store) -> Result<Arc<Manifest>> {
        if self.manifest.is_none() {
            self.refresh(store)?;
        }
        Ok(self.manifest.clone().unwrap_or_default())
    }

    /// The manifest, once it has what is at a path or, without one, all of an environment. The
    /// master only outlines an environment until this device uses it.
    pub(super) fn describing(
        &mut self,
        store: &Store,
        saltenv: &str,
        path: Option<&str>,
    ) -> Result<Arc<Manifest>> {
        if !self.manifest(store)?.describes(saltenv, path) {
            self.needed = Some(saltenv.into());
            self.refresh(store)?;
        }
        let manifest = self.manifest(store)?;
        if !manifest.describes(saltenv, path) {
            let reason = format!("the master is away, and saltenv '{saltenv}' is not cached");
            return Err(Error::new(ErrorKind::Offline, reason));
        }
        Ok(manifest)
    }

    pub(super) fn refresh(&mut self, store: &Store) -> Result<()> {
        let (empty, path) = (Manifest::default(), store.manifest_path());
        let known = self.manifest.clone();
        let known = known.or_else(|| empty.with_changes(&saved::load(&path)?).map(Arc::new));
        let have = known.as_deref().map(Manifest::version);
        // No cache can stand in for an environment that has never been listed.
        let has_fallback = self.needed.is_none()
            && (self.manifest.is_some() || (known.is_some() && self.works_offline));
        let in_use = known.as_deref().unwrap_or(&empty).in_use();
        let args = map! { "have" => have, "saltenvs" => in_use, "need" => self.needed.take() };
        let answer = match has_fallback {
            true => self.host.request_if_linked("files.manifest", args),
            false => self.host.request("files.manifest", args),
        };
        let changes = match answer {
            Err(error) if error.kind == ErrorKind::Offline && has_fallback => {
                pinch_os::notice::raise("the master was away, so the cached tree was used".into());
                Value::Null
            }
            answer => answer?,
        };
        let newest = match (changes.as_list(), &known) {
            (None, Some(_)) => {
                self.manifest = known;
                return Ok(());
            }
            (Some([Value::Bool(true), changes]), Some(known)) => known.with_changes(changes),
            (Some([Value::Bool(false), changes]), _) => empty.with_changes(changes),
            _ => None,
        };
        let newest =
            newest.ok_or_else(|| Error::failed("the master's list of files is damaged"))?;
        // A master that has restarted sends everything, though nothing may have changed.
        if known.as_deref() != Some(&newest) {
            saved::save_or_warn(&path, &newest.changes_since(&empty));
        }
        self.manifest = Some(Arc::new(newest));
        Ok(())
    }

    pub(super) fn fetch(
        &mut self,
        store: &mut Store,
        saltenv: &str,
        path: &str,
    ) -> Result<Option<Found>> {
        // A file may change on the master between the manifest and the fetch.
        for _ in 0..2 {
            let manifest = self.describing(store, saltenv, Some(path))?;
            let Some(info) = manifest.file(saltenv, path) else { return Ok(None) };
            if self.foreseen.is_some() && !store.has(info.sha256) && self.foresee(saltenv, path) {
                fail!("salt://{path} is only being counted");
            }
            let found = if info.size <= SMALL_FILE_BYTES {
                self.fetch_small(store, saltenv, path, info)
            } else {
                self.fetch_large(store, saltenv, path, info)
            };
            match found {
                Ok(None) => self.refresh(store)?,
                Ok(found) => return Ok(found),
                Err(error) => return Err(cannot_fetch(path, error)),
            }
        }
        fail!("salt://{path} keeps changing on the master while it is fetched; try again")
    }

    pub(super) fn transfer<'a>(
        &'a self,
        saltenv: &str,
        path: &str,
        info: Info,
        bases: &'a dyn Fn() -> Vec<Base>,
    ) -> Transfer<'a> {
        let args = map! { "saltenv" => saltenv, "path" => path };
        Transfer::new(&*self.host, "files.get", args, (info.size, info.sha256), bases)
    }

    fn bases(&self, path: &str, info: Info) -> Vec<Base> {
        self.versions.bases(path, info.sha256, self.replaced.as_deref())
    }

    /// Fetches a large file beside its destination. `None` leaves it to [`fetch`](Self::fetch).
    pub(super) fn deliver(
        &mut self,
        store: &mut Store,
        saltenv: &str,
        path: &str,
        destination: &Place,
    ) -> Result<Option<Delivery>> {
        // A file may change on the master between the manifest and the fetch.
        for _ in 0..2 {
            let info = self.describing(store, saltenv, Some(path))?.file(saltenv, path);
            let Some(info) = info.filter(|info| info.size > SMALL_FILE_BYTES) else { break };
            let Some(mut delivery) = Delivery::begin(store, info.sha256, destination) else {
                break;
            };
            let bases = || self.bases(path, info);
            let completed = self.transfer(saltenv, path, info, &bases).complete(&mut delivery.part);
            match completed {
                Ok(true) => {
                    let installed = self.replaced.as_ref().unwrap_or(&destination.path);
                    self.versions.note(path, installed);
                    self.versions.note_contents(info.sha256, installed);
                    return Ok(Some(delivery));
                }
                Ok(false) => self.refresh(store)?,
                Err(error) => {
                    delivery.suspend();
                    return Err(cannot_fetch(path, error));
                }
            }
        }
        Ok(None)
    }

    pub(super) fn keep_as_base(&mut self, saltenv: &str, path: &str, installed: &Path) {
        if self.keeps_nothing {
            return;
        }
        let args = map! { "saltenv" => saltenv, "path" => path };
        match self.host.request_if_linked("files.plan", args) {
            Ok(_) => self.versions.note(path, installed),
            Err(_) => self.keeps_nothing = true,
        }
    }

    fn fetch_large(
        &mut self,
        store: &mut Store,
        saltenv: &str,
        path: &str,
        info: Info,
    ) -> Result<Option<Found>> {
        if let Some(cached) = store.hold(info.sha256) {
            return Ok(Some(Found::Path(cached)));
        }
        let bases = || self.bases(path, info);
        let fetched = store.fetch_large(info, &self.transfer(saltenv, path, info, &bases))?;
        Ok(fetched.inspect(|cached| self.versions.note(path, cached)).map(Found::Path))
    }

    fn fetch_small(
        &mut self,
        store: &mut Store,
        saltenv: &str,
        path: &str,
        info: Info,
    ) -> Result<Option<Found>> {
        if let Some(bytes) = store.read_small(info.sha256) {
            return Ok(Some(Found::Bytes(info.sha256, bytes)));
        }
        let bases = || self.bases(path, info);
        let transfer = self.transfer(saltenv, path, info, &bases);
        let bytes = match transfer.has_base().then(|| transfer.in_memory()).transpose()?.flatten() {
            Some(bytes) => {
                store.add_small(vec![(info.sha256, bytes.clone())]);
                Some(bytes)
            }
            None => self.fetch_bundle(store, saltenv, path, info)?,
        };
        if bytes.is_some() && info.size > PREFETCHED_FILE_BYTES {
            self.versions.note(path, &store.path(info.sha256));
        }
        store.used.insert(info.sha256);
        Ok(bytes.map(|bytes| Found::Bytes(info.sha256, bytes)))
    }

    fn fetch_bundle(
        &mut self,
        store: &mut Store,
        saltenv: &str,
        path: &str,
        info: Info,
    ) -> Result<Option<Vec<u8>>> {
        let manifest = self.manifest(store)?;
        // What is only guessed at must not push much else out of the cache.
        let room = self.prefetch_bytes.min(store.limit_bytes() / 4);
        self.prefetch_bytes = (2 * self.prefetch_bytes).min(BUNDLE_BYTES - SMALL_FILE_BYTES);
        let wanted = choose_bundle(&manifest, store, saltenv, (path, info.sha256), room);
        let paths: Value = wanted.iter().map(|(path, _)| *path).collect();
        let args = map! { "saltenv" => saltenv, "paths" => paths };
        let Value::List(contents) = self.host.request("files.bundle", args)? else {
            fail!("the master's answer is damaged");
        };
        let mut intact = Vec::new();
        for ((_, digest), contents) in wanted.into_iter().zip(contents) {
            match contents {
                Value::Bytes(bytes) if Digest::of(&bytes) == digest => intact.push((digest, bytes)),
                _ => {}
            }
        }
        let asked_for = intact.first().filter(|(digest, _)| *digest == info.sha256).cloned();
        store.add_small(intact);
        Ok(asked_for.map(|(_, bytes)| bytes))
    }
}

fn cannot_fetch(path: &str, error: Error) -> Error {
    Error::new(error.kind, format!("cannot fetch salt://{path}: {error}"))
}

/// The file asked for, then up to `room` bytes of those likely to be asked for next: the others in
/// its top folder, and templates anywhere.
fn choose_bundle<'a>(
    manifest: &'a Manifest,
    store: &Store,
    saltenv: &str,
    asked_for: (&'a str, Digest),
    mut room: u64,
) -> Vec<(&'a str, Digest)> {
    let top_folder = |path: &'a str| path.split_once('/').map(|(folder, _)| folder);
    let home = top_folder(asked_for.0);
    let neighbours = manifest.entries(saltenv, home.unwrap_or_default());
    let neighbours = neighbours.filter(|(path, _)| top_folder(path) == home);
    let templates = manifest.entries(saltenv, "");
    let templates =
        templates.filter(|(path, _)| TEMPLATE_SUFFIXES.iter().any(|it| path.ends_with(it)));
    let (mut chosen, mut seen) = (vec![asked_for], BTreeSet::from([asked_for.1]));
    for (path, entry) in neighbours.chain(templates) {
        if chosen.len() == BUNDLE_FILES {
            break;
        }
        if let Some(Info { size, sha256, .. }) = entry.file
            && size <= room.min(PREFETCHED_FILE_BYTES)
            && seen.insert(sha256)
            && !store.has(sha256)
        {
            room -= size;
            chosen.push((path, sha256));
        }
    }
    chosen
}
