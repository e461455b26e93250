//! Brings a file from the web into the cache, once in a job.

use std::fs::{self, File};
use std::path::PathBuf;

use pinch_os::durable;
use pinch_roots::Digest;

use super::store::Store;
use super::web::{Request, Response, Trust};
use super::without_credentials;
use crate::limits::ETAGS;
use crate::{Cx, Doing, Result, fail};

const NOT_MODIFIED: u32 = 304;

#[derive(Clone, Copy, Default)]
pub struct Download {
    pub trust: Trust,
    /// Ask the server whether the copy of an earlier job is still the file.
    pub use_etag: bool,
}

/// What this job has fetched.
#[derive(Default)]
pub(super) struct Downloads {
    done: Vec<(String, Trust, Digest)>,
    /// URLs whose contents the job has promised to check.
    pub(super) checked: Vec<String>,
}

impl Downloads {
    pub(super) fn get(
        &mut self,
        cx: &Cx,
        store: &mut Store,
        url: &str,
        mut how: Download,
    ) -> Result<PathBuf> {
        if how.trust == Trust::Certificate && self.checked.iter().any(|it| it == url) {
            how.trust = Trust::Hash;
        }
        let earlier =
            self.done.iter().rfind(|(known, trust, _)| known == url && *trust == how.trust);
        if let Some(path) = earlier.and_then(|(_, _, digest)| store.hold(*digest)) {
            return Ok(path);
        }
        let tag = (how.use_etag && url.starts_with("http")).then(|| Tag::new(cx, url, how.trust));
        let known = tag.as_ref().and_then(Tag::load);
        let known = known.and_then(|(digest, tag)| Some((digest, store.hold(digest)?, tag)));
        let headers = known.iter().map(|(_, _, tag)| format!("If-None-Match: {tag}")).collect();
        let wants_status = tag.is_some();
        let request =
            Request { url, trust: how.trust, headers, wants_status, ..Request::default() };
        let mut response = Response::default();
        let adopted = store.adopt(&mut |into| {
            let mut file = File::options().write(true).open(into).doing("write", into.display())?;
            response = request.send(cx, &mut file)?;
            if response.status >= 300 {
                let (shown, Response { status, reason, .. }) =
                    (without_credentials(url), &response);
                fail!("cannot fetch {shown}: the server answered {status} {reason}");
            }
            Ok(())
        });
        let (digest, path) = match known {
            Some((digest, path, _)) if response.status == NOT_MODIFIED => (digest, path),
            _ => adopted?,
        };
        if let Some((tag, value)) = tag.zip(response.header("etag")) {
            tag.save(digest, value);
        }
        self.done.push((url.into(), how.trust, digest));
        Ok(path)
    }
}

/// A file that holds the hash and the ETag of a URL's last download, and a hash of both.
pub(super) struct Tag(PathBuf);

impl Tag {
    pub(super) fn new(cx: &Cx, url: &str, trust: Trust) -> Self {
        let key = Digest::of(&[url.as_bytes(), &[trust as u8]].concat()).to_string();
        Self(cx.config().cachedir().join("etags").join(key))
    }

    pub(super) fn load(&self) -> Option<(Digest, String)> {
        let text = fs::read_to_string(&self.0).ok()?;
        let (check, rest) = text.split_once(' ')?;
        let (digest, tag) = rest.split_once(' ')?;
        let is_whole = Digest::from_hex(check) == Some(Digest::of(rest.as_bytes()));
        Some((Digest::from_hex(digest).filter(|_| is_whole)?, tag.into()))
    }

    /// If this fails, the file is only fetched again.
    fn save(&self, digest: Digest, tag: &str) {
        let Some(folder) = self.0.parent() else { return };
        if self.load().is_some_and(|old| old.0 == digest && old.1 == tag) {
            return;
        }
        if fs::read_dir(folder).is_ok_and(|all| all.count() >= ETAGS) {
            let _ = fs::remove_dir_all(folder);
        }
        let rest = format!("{digest} {tag}");
        let text = format!("{} {rest}", Digest::of(rest.as_bytes()));
        let _ = durable::private_folder(folder)
            .and_then(|()| durable::write(&self.0, text.as_bytes(), 0o600));
    }
}
