//! A state's `source`: which of several to use, what hash it must have, and fetching it.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use pinch_os::place::Follow;
use pinch_runtime::files::web::Trust;
use pinch_runtime::files::{
    Delivery, Digest, Download, Files, Info, Url, read_whole, without_credentials,
};
use pinch_runtime::limits::SMALL_FILE_BYTES;
use pinch_runtime::{Cx, Error, FromArg, Result, Step, fail};
use pinch_value::{Map, Value};

use super::foreseen;
use super::managed::Utf8;
use crate::disk::path::place;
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
    /// Trust it too, and ask the server whether the cached copy is still the file.
    pub use_etag: bool,
    /// `verify_ssl: False`.
    pub any_certificate: bool,
}

pub struct Source<'a> {
    step: &'a Step<'a>,
    pub url: String,
    kind: Url,
    pub checksum: Option<Checksum>,
    download: Download,
    /// The file that it is to replace, or the empty path.
    target: PathBuf,
}

/// What Salt can fetch or render, among a state's arguments, and pinch cannot.
pub fn unsupported(_: &Cx, given: &Map) -> Option<String> {
    let urls = ["source", "sources", "source_hash"].into_iter().filter_map(|key| given.get(key));
    for url in urls.flat_map(|it| it.as_list().unwrap_or(std::slice::from_ref(it))) {
        let url = url.as_map().and_then(|it| it.keys().next()).unwrap_or(url);
        if let Some((scheme @ ("s3" | "swift"), _)) =
            url.as_str().and_then(|it| it.split_once("://"))
        {
            return Some(format!("{scheme}:// sources are not supported"));
        }
    }
    let is_other_engine = |it: &&str| matches!(*it, "py" | "mako" | "wempy" | "genshi" | "cheetah");
    let engine = given.str("template").filter(is_other_engine);
    let encoding =
        given.get("encoding").filter(|it| Option::<Utf8>::from_arg((*it).clone()).is_none());
    let engine = engine.map(|it| format!("template must be jinja, not '{it}'"));
    engine.or_else(|| encoding.map(|it| format!("encoding must be utf-8, not '{it}'")))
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
            let hash = hash.as_ref().or(verify.hash.as_ref());
            let hash = hash.filter(|hash| !hash.is_empty() && !verify.skip);
            let trust = match hash {
                _ if verify.any_certificate => Trust::Nothing,
                Some(_) => Trust::Hash,
                None => Trust::Certificate,
            };
            let download = Download { trust, use_etag: verify.use_etag };
            let mut source =
                Self { step, url, kind, checksum: None, download, target: target.into() };
            // The last download is not tried here: with a known hash it may never be needed.
            let is_last_resort = index + 1 == count && (count == 1 || source.is_download());
            if !is_last_resort && !source.exists()? {
                continue;
            }
            match hash {
                Some(hash) => source.checksum = Some(source.resolve(hash, verify, target)?),
                None if source.is_download() && !verify.skip && !verify.use_etag => fail!(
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
        match self.is_download() {
            true => Ok(self.cache().is_ok()),
            false => Ok(self.step.files().info(&self.url, self.step.saltenv)?.is_some()),
        }
    }

    fn cache(&self) -> Result<PathBuf> {
        match self.is_download() {
            true => self.step.files().download(&self.url, self.download),
            false => self.files().cache(&self.url, self.step.saltenv),
        }
    }

    fn files(&self) -> Files<'_> {
        self.step.files().replacing(&self.target)
    }

    /// Says that the target is `right` already, or else that a real run fetches the source.
    pub fn assessed(&self, right: Option<&Metadata>) {
        let Step { saltenv, test, .. } = *self.step;
        match right {
            None if test => self.files().foresee(&self.url, saltenv),
            // It may have come with the device's image, or from Salt.
            Some(file) if !test && file.len() > SMALL_FILE_BYTES => {
                self.files().keep_as_base(&self.url, saltenv, &self.target, true);
            }
            _ => {}
        }
    }

    /// Fetches a large file of the master's beside `path`, once `provide_folder` has seen to that.
    pub fn deliver(
        &self,
        path: &Path,
        provide_folder: &dyn Fn() -> Result<()>,
    ) -> Result<Option<Delivery>> {
        if !self.is_served() || self.checksum.is_some() || self.info()?.size <= SMALL_FILE_BYTES {
            return Ok(None);
        }
        provide_folder()?;
        self.files().deliver(&self.url, self.step.saltenv, &place(path, Follow::No)?)
    }

    pub fn is_download(&self) -> bool {
        matches!(self.kind, Url::Web(_))
    }

    pub fn is_local(&self) -> bool {
        matches!(self.kind, Url::Local(_))
    }

    /// Whether it is a file on this device that an earlier state of this test run may be about to
    /// write.
    pub fn may_appear(&self) -> bool {
        matches!(&self.kind, Url::Local(path) if foreseen::may_differ(self.step, path))
    }

    /// The URL, fit for a message.
    pub fn shown(&self) -> String {
        without_credentials(&self.url)
    }

    /// For a `salt://` URL this comes from the manifest, and nothing is fetched.
    pub fn info(&self) -> Result<Info> {
        let fetched = self.is_download().then(|| self.cache()).transpose()?;
        let fetched = fetched.as_ref().map(|path| path.to_string_lossy());
        self.step
            .files()
            .info(fetched.as_deref().unwrap_or(&self.url), self.step.saltenv)?
            .ok_or_else(|| {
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
        let Some(wanted) = &self.checksum else { return self.cache() };
        let earlier = Digest::from_hex(&wanted.hex).filter(|_| self.is_download());
        let path = match earlier.and_then(|digest| files.cached(digest)) {
            Some(path) if wanted.matches(&path)? => return Ok(path),
            _ => self.cache()?,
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
        let (files, saltenv) = (self.step.files(), self.step.saltenv);
        let list = match Url::parse(hash, saltenv)? {
            Url::Web(_) if verify.any_certificate => {
                read_whole(&files.download(hash, self.download)?, hash)?
            }
            _ => files.read(hash, saltenv)?,
        };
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
