//! The store in PostgreSQL, which several masters may share.
//!
//! A [`Server`] says where it is, and gives [`Connection`]s. Those block, connect when they are
//! first used, and connect again after any trouble. No state of a session outlasts a transaction, so
//! a pooler may stand between.

mod blobs;
mod commits;
mod connection;
mod dial;
mod import;
mod membership;
mod migrate;
mod restored;
mod session;
mod socket;
mod statement;
mod tls;
mod url;
mod values;

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use pinch_config::Config;

pub use self::blobs::Chunks;
use self::commits::Commits;
pub use self::connection::Connection;
pub use self::import::{MOVED, Occupancy};
pub use self::membership::first_keys_memo;
use self::url::Url;
use super::Membership;
use crate::limits::DATABASE_SILENCE;

/// A connection as a [`Backend`](super::Backend) or as [`Reads`](super::Reads).
pub type Database = Connection;

/// Clones are cheap. It is shown without its password.
#[derive(Clone)]
pub struct Server {
    url: Arc<Url>,
    commits: Arc<Commits>,
    wait: Duration,
    silence: Duration,
}

impl Server {
    /// `None` if the store is SQLite's. It reads the files that the URL names, and dials nothing.
    pub fn from_config(config: &Config) -> Result<Option<Self>, String> {
        let Some(url) = config.store_url() else { return Ok(None) };
        Self::with_password_file(url, config.store_password_file()).map(Some)
    }

    pub fn new(url: &str) -> Result<Self, String> {
        Self::with_password_file(url, None)
    }

    pub fn with_password_file(url: &str, file: Option<std::path::PathBuf>) -> Result<Self, String> {
        let url = Url::parse(url, file).map_err(|fault| format!("store: {fault}"))?;
        url.password()?;
        tls::connector(&url.tls).map_err(|fault| format!("store: {fault}"))?;
        let (wait, silence) = (Duration::ZERO, DATABASE_SILENCE);
        Ok(Self { url: url.into(), commits: Arc::default(), wait, silence })
    }

    /// Its connections keep trying for this long after the server has gone away. From then on, and
    /// without this, each call tries once.
    pub fn waiting(&self, wait: Duration) -> Self {
        Self { wait, ..self.clone() }
    }

    /// Its connections give up on a server that has been silent for this long.
    pub fn with_patience(&self, silence: Duration) -> Self {
        Self { silence, ..self.clone() }
    }

    pub fn connection(&self) -> Connection {
        Connection::new(self.clone(), None)
    }

    /// For the coordinator of `term`. Once that has passed, each commit fails as
    /// [`Deposed`](super::Error::Deposed).
    pub fn writer(&self, term: u64) -> Database {
        Connection::new(self.clone(), Some(term))
    }

    pub fn reader(&self) -> Database {
        self.connection()
    }

    /// Each call tries once, and gives up on a server that has been silent for `patience`.
    pub fn membership(&self, patience: Duration) -> impl Membership + Send + use<> {
        self.waiting(Duration::ZERO).with_patience(patience).connection().for_short_statements()
    }
}

impl Display for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(out)
    }
}
