//! A state's `source`: which of several to use, what hash it must have, and fetching it.

use std::fs;
use std::path::{Path, PathBuf};

use pinch_runtime::files::{Digest, Info, Url, without_credentials};
use pinch_runtime::{Error, FromArg, Result, Step, fail};
use pinch_value::Value;

use crate::hash::Checksum;

/// One URL, with its own hash if it was given as `URL: HASH`.
pub struct Candidate {
    pub url: String,
    hash: Option<String>,
}

impl From<String> for Candidate {
    fn from(url: String) -> Self {
        Self { url, hash: None }
    }
}

impl FromArg for Candidate {
    const EXPECTED: &'static str = "a URL or path, or a list of them";

    fn from_arg(value: Value) -> Option<Self> {
        let Value::Map(map) = value else { return String::from_arg(value).map(Self::from) };
        let [(url, hash)] = <[_; 1]>::try_from(Vec::from_iter(map)).ok()?;
        Some(Self { url: String::from_arg(url)?, hash: FromArg::from_arg(hash)? })
    }
}

/// How a source is checked.
#[derive(Default)]
pub struct Verify {
    /// A hash, or the URL of a list of them.
    pub hash: Option<String>,
    /// The name to look for in that list.
    pub hash_name: Option<String>,
    /// Trust a download that has no hash.
    pub skip: bool,
}

pub struct Source<'a> {
    step: &'a Step<'a>,
    pub url: String,
    kind: Url,
    pub checksum: Option<Checksum>,
}

impl<'a> Source<'a> {
    /// The first candidate that exists. `target` is where it is going.
    pub fn choose(
        step: &'a Step<'a>,
        candidates: Vec<Candidate>,
        verify: &Verify,
        target: &Path,
    ) -> Result<Self> {
        let count = candidates.len();
        for (index, Candidate { url, hash }) in candidates.into_iter().enumerate() {
            let kind = Url::parse(&url, step.saltenv)?;
            let mut source = Self { step, url, kind, checksum: None };
            // The last download is not tried here: with a known hash it may never be needed.
            let is_last_resort = index + 1 == count && (count == 1 || source.is_download());
            if !is_last_resort && !source.exists()? {
                continue;
            }
            match hash.as_ref().or(verify.hash.as_ref()).filter(|hash| !hash.is_empty()) {
                _ if verify.skip => {}
                Some(hash) => source.checksum = Some(source.resolve(hash, verify, target)?),
                None if source.is_download() => fail!(
                    "Unable to verify {}: set source_hash, or skip_verify: True",
                    source.shown()
                ),
                None => {}
            }
            return Ok(source);
        }
        fail!("none of the specified sources were found")
    }

    fn exists(&self) -> Result<bool> {
        match self.step.files().info(&self.url, self.step.saltenv) {
            Err(_) if self.is_download() => Ok(false),
            info => Ok(info?.is_some()),
        }
    }

    pub fn is_download(&self) -> bool {
        matches!(self.kind, Url::Web(_))
    }

    pub fn is_local(&self) -> bool {
        matches!(self.kind, Url::Local(_))
    }

    /// The URL, fit for a message.
    pub fn shown(&self) -> String {
        without_credentials(&self.url)
    }

    /// For a `salt://` URL this comes from the manifest, and nothing is fetched.
    pub fn info(&self) -> Result<Info> {
        self.step.files().info(&self.url, self.step.saltenv)?.ok_or_else(|| {
            Error::failed(match &self.kind {
                Url::Salt { saltenv, .. } => {
                    format!("Source file {} not found in saltenv '{saltenv}'", self.url)
                }
                _ => format!("Local file source {} does not exist", self.shown()),
            })
        })
    }

    /// Whether it is known that [`fetch`](Self::fetch) has nothing to transfer.
    pub fn is_at_hand(&self) -> Result<bool> {
        let digest = match &self.kind {
            Url::Web(_) => self.checksum.as_ref().and_then(|it| Digest::from_hex(&it.hex)),
            Url::Salt { .. } if !self.step.is_masterless() => Some(self.info()?.sha256),
            _ => return self.info().map(|_| true),
        };
        Ok(digest.is_some_and(|digest| self.step.files().cached(digest).is_some()))
    }

    /// What tells these contents from others without a transfer. `None` for a file on this device,
    /// which needs no transfer, and for a download that has no hash.
    pub fn identity(&self) -> Result<Option<String>> {
        let given = self.checksum.as_ref().map(|it| it.hex.clone());
        Ok(match self.is_served() {
            true => Some(format!("{} {}", self.info()?.sha256, given.unwrap_or_default())),
            false => given.filter(|_| self.is_download()),
        })
    }

    fn is_served(&self) -> bool {
        matches!(self.kind, Url::Salt { .. }) && !self.step.is_masterless()
    }

    /// A path at which to read the file, once it is known to have its hash.
    pub fn fetch(&self) -> Result<PathBuf> {
        let files = self.step.files();
        let Some(wanted) = &self.checksum else { return files.cache(&self.url, self.step.saltenv) };
        let earlier = Digest::from_hex(&wanted.hex).filter(|_| self.is_download());
        let path = match earlier.and_then(|digest| files.cached(digest)) {
            Some(path) if wanted.matches(&path)? => return Ok(path),
            _ => files.cache(&self.url, self.step.saltenv)?,
        };
        let (kind, actual) = (wanted.algorithm.name, wanted.algorithm.of_file(&path)?);
        if actual != wanted.hex {
            let (url, wanted) = (self.shown(), &wanted.hex);
            fail!("the {kind} checksum of {url} is {actual}, but source_hash says {wanted}");
        }
        Ok(path)
    }

    /// Removes a copy that [`fetch`](Self::fetch) made, for `keep_source: False`.
    pub fn discard(&self, fetched: &Path) {
        if self.is_download() || self.is_served() {
            // If this fails, the cache's own bound still holds.
            let _ = fs::remove_file(fetched);
        }
    }

    fn resolve(&self, hash: &str, verify: &Verify, target: &Path) -> Result<Checksum> {
        if !hash.starts_with('/') && !hash.contains("://") {
            return Checksum::parse(hash);
        }
        let list = self.step.files().read(hash, self.step.saltenv)?;
        let (url, target) =
            (self.url.split('?').next().unwrap_or_default(), target.to_string_lossy());
        let names =
            [verify.hash_name.as_deref().unwrap_or_default(), base_name(&target), base_name(url)];
        find_in_list(&String::from_utf8_lossy(&list), &names).ok_or_else(|| {
            Error::failed(format!("{} has no hash in it", without_credentials(hash)))
        })
    }
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// From the output of `sha256sum` or its BSD kin: the hash for the first of `names` that is there,
/// or else the first hash of all.
fn find_in_list(list: &str, names: &[&str]) -> Option<Checksum> {
    let hash_in =
        |line: &str| line.split(|c: char| !c.is_ascii_alphanumeric()).find_map(Checksum::from_hex);
    let for_name = |name: &&str| {
        let is_name = |word: &str| word == *name || base_name(word) == *name;
        let names_it = |line: &&str| line.split([' ', '\t', '*', '(', ')']).any(is_name);
        list.lines().filter(names_it).find_map(hash_in)
    };
    let mut names = names.iter().filter(|name| !name.is_empty());
    names.find_map(for_name).or_else(|| list.lines().find_map(hash_in))
}

#[test]
fn a_list_of_hashes_is_searched_by_name() {
    let [a, b, c] = ["a", "b", "c"].map(|digit| digit.repeat(64));
    let list = format!("# release\n{a}  app.tar\n{b} *dist/my-app.tar\r\nSHA256 (tool) = {c}\n");
    let found = |name| find_in_list(&list, &["", name]).unwrap().hex;
    assert_eq!([found("my-app.tar"), found("tool"), found("other")], [b, c, a]);
}
