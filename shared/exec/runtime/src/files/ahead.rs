//! Finds out which files a run would fetch, to count their bytes or to fetch them ahead.

use std::collections::BTreeSet;
use std::path::PathBuf;

use pinch_roots::Info;
use pinch_roots::limits::{BUNDLE_BYTES, BUNDLE_FILES};
use pinch_value::{Map, Value, map};

use super::delivery::part_path;
use super::remote::Remote;
use super::store::Store;
use super::{Files, Url};
use crate::Result;
use crate::limits::{LISTED_FILES, SMALL_FILE_BYTES};

/// The files that would be fetched: the environment, the path, and the file that each replaces.
#[derive(Default)]
pub(super) struct Foreseen {
    /// Whether they are only counted, so that none may be fetched meanwhile.
    pub is_test: bool,
    pub files: Vec<(String, String, Option<PathBuf>)>,
}

/// A file that is not in the cache.
struct Lacking<'a> {
    saltenv: &'a str,
    path: &'a str,
    replaced: &'a Option<PathBuf>,
    info: Info,
}

impl Lacking<'_> {
    fn url(&self) -> String {
        let query = if self.saltenv == "base" { ["", ""] } else { ["?saltenv=", self.saltenv] };
        ["salt://", self.path, query[0], query[1]].concat()
    }
}

impl Files<'_> {
    /// From now on [`foresee`](Self::foresee) takes note. With `is_test`, a file that is not in the
    /// cache is noted too, and fails in place of being fetched.
    pub fn begin_foreseeing(self, is_test: bool) {
        let foreseen = Foreseen { is_test, ..Foreseen::default() };
        self.with(|state| state.remote.as_mut().map(|it| it.foreseen = Some(foreseen)));
    }

    /// Says, in a test run, that a real one would fetch this file.
    pub fn foresee(self, url: &str, saltenv: &str) {
        if let Ok(Url::Salt { saltenv, path }) = Url::parse(url, saltenv) {
            self.with(|state| state.remote.as_mut().map(|it| it.foresee(&saltenv, &path)));
        }
    }

    /// Fetches what has been foreseen, and reserves it with all else that this job has read. It
    /// returns `count`, and the first URLs as `fetched`. For a test it returns `count`, `bytes`,
    /// and as `large` the bytes for each file that comes by itself.
    pub fn end_foreseeing(self) -> Result<Map> {
        let mut result = Map::new();
        self.with(|state| match &mut state.remote {
            Some(remote) => remote.end_foreseeing(&mut state.store, &mut result),
            None => crate::fail!("files are fetched ahead from a master, and this call has none"),
        })?;
        Ok(result)
    }

    /// Lets the cache evict the reserved files that this job has used, and drops old parts.
    pub fn release_used(self) {
        self.with(|state| {
            state.store.review_reserved(true);
            state.store.review_parts();
        });
    }
}

impl Remote {
    /// Says whether the file must not be fetched now.
    pub(super) fn foresee(&mut self, saltenv: &str, path: &str) -> bool {
        let Some(Foreseen { is_test, files }) = &mut self.foreseen else { return false };
        files.push((saltenv.into(), path.into(), self.replaced.clone()));
        *is_test
    }

    fn end_foreseeing(&mut self, store: &mut Store, result: &mut Map) -> Result<()> {
        let Foreseen { is_test, files } = self.foreseen.take().unwrap_or_default();
        let (mut lacking, mut seen) = (Vec::new(), BTreeSet::new());
        for (saltenv, path, replaced) in &files {
            let found = self.describing(store, saltenv, Some(path))?.file(saltenv, path);
            if let Some(info) = found.filter(|it| seen.insert(it.sha256))
                && store.hold(info.sha256).is_none()
            {
                lacking.push(Lacking { saltenv, path, replaced, info });
            }
        }
        result.insert("count", lacking.len());
        if is_test {
            return self.count_bytes(store, &lacking, result);
        }
        store.check_room_to_reserve(lacking.iter().map(|it| it.info.size).sum())?;
        store.reserve_used()?;
        for file in &lacking {
            self.replaced.clone_from(file.replaced);
            self.fetch(store, file.saltenv, file.path)?;
            // It may have changed on the master meanwhile.
            if let Some(info) = self.manifest(store)?.file(file.saltenv, file.path) {
                store.reserve(info.sha256)?;
            }
        }
        let urls = lacking.iter().take(LISTED_FILES).map(Lacking::url);
        result.insert("fetched", urls.collect::<Value>());
        Ok(())
    }

    fn count_bytes(
        &mut self,
        store: &Store,
        files: &[Lacking<'_>],
        result: &mut Map,
    ) -> Result<()> {
        let (mut total, mut large, mut small) = (0, Map::new(), Vec::new());
        for file @ Lacking { saltenv, path, replaced, info } in files {
            let beside = replaced.as_ref().map(|it| part_path(it, info.sha256));
            let parts = beside.into_iter().chain([store.part_path(info.sha256)]);
            let had = parts.filter_map(|it| it.metadata().ok()).map(|it| it.len()).max();
            let had = had.unwrap_or_default().min(info.size);
            let bases = || self.versions.bases(path, info.sha256, replaced.as_deref());
            let transfer = self.transfer(saltenv, path, *info, &bases);
            let is_small = info.size <= SMALL_FILE_BYTES;
            let cost = if is_small && !transfer.has_base() { None } else { transfer.cost(had)? };
            let Some(bytes) = cost.or((!is_small).then_some(info.size - had)) else {
                small.push(file);
                continue;
            };
            total += bytes;
            if large.len() < LISTED_FILES {
                large.insert(file.url(), bytes);
            }
        }
        let mut rest = &small[..];
        while let Some(first) = rest.first() {
            let (mut paths, mut size) = (Vec::<Value>::new(), 0);
            while let Some(file) = rest.first().filter(|it| it.saltenv == first.saltenv)
                && paths.len() < BUNDLE_FILES
                && size + file.info.size <= BUNDLE_BYTES
            {
                paths.push(file.path.into());
                (size, rest) = (size + file.info.size, &rest[1..]);
            }
            let args = map! { "saltenv" => first.saltenv, "paths" => paths };
            // A master of the first release cannot say what they come to when compressed.
            let weight = self.host.request("files.weigh", args).ok().and_then(|it| it.as_int());
            total += weight.map_or(size, |bytes| bytes as u64);
        }
        result.extend(map! { "bytes" => total, "large" => large });
        Ok(())
    }
}
