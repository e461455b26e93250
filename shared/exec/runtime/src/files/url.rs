//! Tells what kind of file a URL names.

use std::path::PathBuf;

use pinch_roots::normal_path;

use crate::{Error, Result};

#[derive(Debug, PartialEq)]
pub enum Url {
    /// A path below the file roots, in its one spelling.
    Salt {
        saltenv: String,
        path: String,
    },
    Local(PathBuf),
    Web(String),
}

impl Url {
    /// A `salt://` URL's own `?saltenv=` wins over `saltenv`.
    pub fn parse(url: &str, saltenv: &str) -> Result<Self> {
        let refuse = |why| Error::invalid(format!("{} {why}", without_credentials(url)));
        if url.starts_with('/') {
            return Ok(Self::Local(url.into()));
        }
        match url.split_once("://") {
            Some(("salt", rest)) => {
                let (path, saltenv) = rest.split_once("?saltenv=").unwrap_or((rest, saltenv));
                // Salt marks a path that is to be taken literally with a bar.
                let path = normal_path(path.trim_start_matches(['/', '|']));
                let path = path.ok_or_else(|| refuse("leads outside the file roots"))?;
                Ok(Self::Salt { saltenv: saltenv.into(), path })
            }
            Some(("file", path)) if path.starts_with('/') => Ok(Self::Local(path.into())),
            Some(("http" | "https" | "ftp", _)) => Ok(Self::Web(url.into())),
            _ => Err(refuse("is not an absolute path or a salt, file, http, https or ftp URL")),
        }
    }
}

/// A URL fit for a message: without its user and password, or a web URL's query.
pub fn without_credentials(url: &str) -> String {
    match url.split_once("://") {
        None | Some(("salt" | "file", _)) => url.into(),
        Some((scheme, rest)) => {
            let rest = rest.split('?').next().unwrap_or(rest);
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or(authority))
        }
    }
}
