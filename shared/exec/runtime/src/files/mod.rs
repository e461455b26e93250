//! The files that a job reads: from the master or the local roots, this device, or the web.
//!
//! A URL is `salt://PATH`, with an optional `?saltenv=NAME`; `http://`, `https://` or `ftp://`;
//! or a local file, as `file://PATH` or an absolute path.

mod ahead;
mod delivery;
mod destination;
mod download;
mod remote;
mod reserve;
mod resume;
mod store;
mod strays;
mod transfer;
mod url;
mod versions;
pub mod web;

use std::io::Read;
use std::path::{Path, PathBuf};

pub use delivery::Delivery;
pub use destination::{Destination, Source, install};
pub use download::Download;
use pinch_config::Config;
use pinch_os::place::{Follow, Place, open_regular};
use pinch_roots::Roots;
pub use pinch_roots::{Digest, Info, Listing, sls_names};
pub use resume::Partial;
pub use transfer::{Base, Transfer};
pub use url::{Url, without_credentials};

use crate::limits::WHOLE_FILE_BYTES;
use crate::{Cx, Doing, Error, Result, fail};
use download::Downloads;
use remote::Remote;
use store::Store;

/// A job's way to its files.
#[derive(Clone, Copy)]
pub struct Files<'a>(&'a Cx, Option<&'a Path>);

impl Cx {
    pub fn files(&self) -> Files<'_> {
        Files(self, None)
    }

    /// The environment that was asked for, or else the configured one, or else `base`.
    pub fn saltenv(&self, given: Option<String>) -> String {
        given.unwrap_or_else(|| self.config().saltenv().unwrap_or("base").into())
    }
}

/// Whether a state run can begin while the master is away.
pub fn works_offline(config: &Config) -> bool {
    config.minion_pillar_cache() && Store::new(config).manifest_path().exists()
}

/// In the note of a job after which the device still has the modules and pillar of that job's release.
pub const NOT_GIVEN_BACK: &str = "the device's own tree was not fetched again: ";

/// Lets no state run begin until the master has listed its files again. The files stay cached.
pub fn forget_listing(config: &Config) {
    let _ = std::fs::remove_file(Store::new(config).manifest_path());
}

struct State {
    /// Serves `salt://` when there is no master, and remembers the hashes of local files.
    roots: Roots,
    remote: Option<Remote>,
    store: Store,
    downloads: Downloads,
}

/// Where a file's bytes are.
enum Found {
    Path(PathBuf),
    Bytes(Digest, Vec<u8>),
}

impl<'a> Files<'a> {
    fn with<R>(self, work: impl FnOnce(&mut State) -> R) -> R {
        self.0.with(|state: &mut Option<State>| work(self.ready(state)))
    }

    fn ready(self, state: &mut Option<State>) -> &mut State {
        let state = state.get_or_insert_with(|| State::new(self.0));
        if let Some(remote) = &mut state.remote {
            remote.replaced = self.1.map(Into::into);
        }
        state
    }

    /// For fetching what is to replace the file at `path`, and so may come as a delta from that.
    pub fn replacing(self, path: &'a Path) -> Self {
        Self(self.0, Some(path).filter(|path| path.is_absolute()))
    }

    /// Fetches a large file of the master's straight to a hidden name beside `destination`. `None`
    /// for any other file, and for one that is better copied from the cache.
    pub fn deliver(
        self,
        url: &str,
        saltenv: &str,
        destination: &Place,
    ) -> Result<Option<Delivery>> {
        let Url::Salt { saltenv, path } = Url::parse(url, saltenv)? else { return Ok(None) };
        self.with(|state| match &mut state.remote {
            Some(remote) => remote.deliver(&mut state.store, &saltenv, &path, destination),
            None => Ok(None),
        })
    }

    /// Asks the master to keep a file of its own that is `installed` already, so that its next
    /// version is a delta. With `if_unknown`, only if no version of it has come from there. What
    /// has come of another version is dropped.
    pub fn keep_as_base(self, url: &str, saltenv: &str, installed: &Path, if_unknown: bool) {
        let Ok(Url::Salt { saltenv, path }) = Url::parse(url, saltenv) else { return };
        self.with(|state| state.store.drop_part_for(installed));
        self.with(|state| match &mut state.remote {
            Some(remote) if !(if_unknown && remote.versions.has(&path)) => {
                remote.keep_as_base(&saltenv, &path, installed);
            }
            _ => {}
        });
    }

    /// Catches up with the master's tree. The first use of `salt://` in a job does so by itself;
    /// after that the job sees one unchanging tree until it calls this.
    pub fn refresh(self) -> Result<()> {
        self.with(|state| state.remote.as_mut().map_or(Ok(()), |it| it.refresh(&state.store)))
    }

    /// As [`refresh`](Self::refresh), and for the rest of the job the master's settings for its
    /// tree, such as `nodegroups` and `state_top`, take the place of the device's own.
    pub fn begin_state_run(self) -> Result<()> {
        self.refresh()?;
        let manifest = self.with(|state| Some(state.remote.as_mut()?.manifest(&state.store)));
        if let Some(manifest) = manifest.transpose()? {
            self.0.overlay_config(manifest.settings());
        }
        Ok(())
    }

    pub fn environments(self) -> Result<Vec<String>> {
        self.with(|state| match &mut state.remote {
            Some(remote) => Ok(remote.manifest(&state.store)?.environments()),
            None => Ok(state.roots.environments()),
        })
    }

    /// Everything in an environment whose path starts with `prefix`: end it in `/` for a folder.
    pub fn list(self, saltenv: &str, prefix: &str) -> Result<Listing> {
        self.with(|state| match &mut state.remote {
            Some(remote) => {
                Ok(remote.describing(&state.store, saltenv, None)?.list(saltenv, prefix))
            }
            None => state.roots.list(saltenv, prefix).map_err(Error::failed),
        })
    }

    /// Describes a file, if it exists. Only a file on the web is fetched for this.
    pub fn info(self, url: &str, saltenv: &str) -> Result<Option<Info>> {
        let url = Url::parse(url, saltenv)?;
        self.with(|state| state.info(self.0, &url))
    }

    /// A path at which to read a file, if it exists. Open it soon, and do not write to it. Its name
    /// says nothing of the file's own.
    pub fn find(self, url: &str, saltenv: &str) -> Result<Option<PathBuf>> {
        let url = Url::parse(url, saltenv)?;
        self.with(|state| match state.find(self.0, &url)? {
            Some(Found::Bytes(digest, bytes)) => state.store.path_of(digest, &bytes).map(Some),
            Some(Found::Path(path)) => Ok(Some(path)),
            None => Ok(None),
        })
    }

    /// As [`find`](Self::find), where a missing file is an error.
    pub fn cache(self, url: &str, saltenv: &str) -> Result<PathBuf> {
        self.find(url, saltenv)?.ok_or_else(|| missing(url, saltenv))
    }

    /// As [`cache`](Self::cache), for a URL on the web.
    pub fn download(self, url: &str, how: Download) -> Result<PathBuf> {
        self.with(|state| state.downloads.get(self.0, &mut state.store, url, how))
    }

    /// Promises that the job checks what this URL holds, by a hash or a signature. It can then be
    /// fetched by a program that checks no certificate.
    pub fn will_check(self, url: &str) {
        self.with(|state| state.downloads.checked.push(url.into()));
    }

    /// The cached copy of a URL that was last fetched with its ETag. The server is not asked.
    pub fn tagged(self, url: &str) -> Option<PathBuf> {
        self.cached(download::Tag::new(self.0, url, web::Trust::Certificate).load()?.0)
    }

    /// The contents of a file, if it exists.
    pub fn try_read(self, url: &str, saltenv: &str) -> Result<Option<Vec<u8>>> {
        let parsed = Url::parse(url, saltenv)?;
        if matches!(parsed, Url::Salt { .. }) && !self.0.is_masterless() {
            // Refuse before fetching.
            check_size(self.info(url, saltenv)?.map_or(0, |info| info.size), url)?;
        }
        match self.with(|state| state.find(self.0, &parsed))? {
            Some(Found::Bytes(_, bytes)) => Ok(Some(bytes)),
            Some(Found::Path(path)) => read_whole(&path, url).map(Some),
            None => Ok(None),
        }
    }

    /// As [`try_read`](Self::try_read), where a missing file is an error.
    pub fn read(self, url: &str, saltenv: &str) -> Result<Vec<u8>> {
        self.try_read(url, saltenv)?.ok_or_else(|| missing(url, saltenv))
    }

    /// As [`read`](Self::read), for a file that a person wrote.
    pub fn read_text(self, url: &str, saltenv: &str) -> Result<String> {
        text_of(self.read(url, saltenv)?, url)
    }

    /// The cached file with this hash, from whatever URL it came. Nothing is fetched.
    pub fn cached(self, sha256: Digest) -> Option<PathBuf> {
        self.with(|state| state.store.hold(sha256))
    }

    /// Lets this job's files stay when it ends, even if they are more than the cache's size,
    /// because their paths are its return. The next job that adds a file may evict them.
    pub fn keep(self) {
        self.with(|state| state.store.keep());
    }
}

impl State {
    fn new(cx: &Cx) -> Self {
        Self {
            roots: Roots::files(cx.config()),
            remote: (!cx.is_masterless()).then(|| Remote::new(cx)),
            store: Store::new(cx.config()),
            downloads: Downloads::default(),
        }
    }

    fn info(&mut self, cx: &Cx, url: &Url) -> Result<Option<Info>> {
        if let (Url::Salt { saltenv, path }, Some(remote)) = (url, &mut self.remote) {
            return Ok(remote.describing(&self.store, saltenv, Some(path))?.file(saltenv, path));
        }
        let Some(Found::Path(path)) = self.find(cx, url)? else { return Ok(None) };
        self.roots.info(&path).doing("read", path.display()).map(Some)
    }

    fn find(&mut self, cx: &Cx, url: &Url) -> Result<Option<Found>> {
        let path = match (url, &mut self.remote) {
            (Url::Salt { saltenv, path }, Some(remote)) => {
                return remote.fetch(&mut self.store, saltenv, path);
            }
            (Url::Salt { saltenv, path }, None) => self.roots.find(saltenv, path),
            (Url::Local(path), _) if path.is_file() => {
                Place::new(path, Follow::ToRead).doing("read", path.display())?;
                Some(path.clone())
            }
            (Url::Local(_), _) => None,
            (Url::Web(url), _) => {
                Some(self.downloads.get(cx, &mut self.store, url, Download::default())?)
            }
        };
        Ok(path.map(Found::Path))
    }
}

fn missing(url: &str, saltenv: &str) -> Error {
    Error::failed(match Url::parse(url, saltenv) {
        Ok(Url::Salt { saltenv, .. }) => {
            format!("Source file {url} not found in saltenv '{saltenv}'")
        }
        _ => format!("Local file source {url} does not exist"),
    })
}

fn check_size(size: u64, url: &str) -> Result<()> {
    if size > WHOLE_FILE_BYTES {
        let url = without_credentials(url);
        fail!("{url} is larger than the {WHOLE_FILE_BYTES} bytes that can be read whole");
    }
    Ok(())
}

/// The contents of a local file of bounded size. `url` names it in an error.
pub fn read_whole(path: &Path, url: &str) -> Result<Vec<u8>> {
    let file = open_regular(path).doing("read", path.display())?;
    let size = file.metadata()?.len();
    check_size(size, url)?;
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(WHOLE_FILE_BYTES + 1).read_to_end(&mut bytes).doing("read", path.display())?;
    check_size(bytes.len() as u64, url)?;
    Ok(bytes)
}

/// The text of a file that a person wrote. `url` names it in the error.
pub fn text_of(bytes: Vec<u8>, url: &str) -> Result<String> {
    pinch_value::file_text(bytes)
        .map_err(|problem| Error::failed(format!("{} {problem}", without_credentials(url))))
}
