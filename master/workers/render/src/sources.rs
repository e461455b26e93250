//! The daemon's view of where files come from: `file_roots`, and git remotes that it keeps fresh.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use pinch_archive::Archive;
use pinch_config::{Config, key};
use pinch_git::{Care, Purpose, Remotes, Revision};
use pinch_roots::{Digest, Roots, Served};
use pinch_runtime::Cx;
use pinch_value::{Map, Value, map};
use smol::Timer;
use smol::channel::{Receiver, Sender};
use smol::future::Boxed;

use crate::limits::{FETCH_TIME, FETCHES, FIRST_FETCH_WAIT, Limits, SLOW_FETCHES};
use crate::{Pool, Reloaded};

/// Takes `remote`, an index, and `thorough`.
pub(crate) const TASK: &str = "updating from git";

/// The roots as of this generation of the settings, and these revisions of the remotes' snapshots.
type Current = ((u64, Vec<Revision>), Arc<Roots>);

/// The other masters, which must serve the same commits and have the same synced modules.
pub trait Peers: Send + Sync {
    /// Takes up what has been announced.
    fn catch_up(self: Arc<Self>) -> Boxed<()>;
    /// When this ends, no master serves or renders by anything older than this one has.
    fn announce(self: Arc<Self>) -> Boxed<Result<(), String>>;
}

pub struct Sources {
    settings: Reloaded,
    remotes: Remotes,
    archive: Archive,
    /// Held while a tree is fetched, so that those who wait for it take no thread.
    fetching_tree: smol::lock::Mutex<()>,
    peers: OnceLock<Arc<dyn Peers>>,
    fetchers: Pool,
    current: Mutex<Option<Current>>,
    /// Nothing is sent. It closes when every remote has something to serve, or has failed to.
    first_fetches: Receiver<()>,
    /// They end when this is dropped.
    _updaters: Vec<smol::Task<()>>,
}

impl Sources {
    /// Begins to fetch each remote at its interval. With none, it starts nothing.
    /// The configuration has passed [`check`](crate::check).
    pub fn start(config: &Config) -> Self {
        let remotes = Remotes::configured(config).unwrap_or_default();
        if remotes.of(Purpose::Files).next().is_none() && !config.gitfs_remotes().is_empty() {
            log::warn!("gitfs_remotes has no effect, since fileserver_backend lacks gitfs");
        }
        remotes.forget_others();
        let limits = Limits {
            workers: FETCHES,
            slow_workers: SLOW_FETCHES,
            time: FETCH_TIME,
            // git inherits the limit, and unpacks a large file whole.
            memory_bytes: u64::MAX >> 1,
            ..Limits::default()
        };
        let (pool, (fetching, first_fetches)) =
            (Pool::with_limits(config, limits), smol::channel::bounded(1));
        let mut updaters = Vec::new();
        for (index, remote) in remotes.all.iter().enumerate() {
            let awaited = remote.snapshot().is_none().then(|| fetching.clone());
            updaters.push(smol::spawn(keep_fresh(pool.clone(), index, remote.clone(), awaited)));
        }
        if !updaters.is_empty() {
            let waiting = first_fetches.clone();
            updaters.push(smol::spawn(async move {
                Timer::after(FIRST_FETCH_WAIT).await;
                waiting.close();
            }));
        }
        let (settings, current) = (Reloaded::new(config), Mutex::default());
        Self {
            archive: Archive::new(config),
            fetching_tree: Default::default(),
            peers: OnceLock::new(),
            fetchers: pool,
            settings,
            remotes,
            current,
            first_fetches,
            _updaters: updaters,
        }
    }

    /// The configuration with the nodegroups and roots of now.
    pub fn settings(&self) -> &Reloaded {
        &self.settings
    }

    /// Waits for remotes that have never been fetched, so that a new master serves no half tree, and
    /// for what the coordinator has announced.
    pub async fn ready(&self) {
        let _closed = self.first_fetches.recv().await;
        self.catch_up().await;
    }

    /// Takes in what another master has synced or fetched.
    pub async fn catch_up(&self) {
        if let Some(peers) = self.peers.get() {
            peers.clone().catch_up().await;
        }
    }

    pub fn keep_up_with(&self, peers: Arc<dyn Peers>) {
        self.peers.get_or_init(|| peers);
    }

    /// For the coordinator, after anything that may have synced modules or fetched from git.
    pub async fn announce(&self) -> Result<(), String> {
        match self.peers.get() {
            Some(peers) => peers.clone().announce().await,
            None => Ok(()),
        }
    }

    pub fn has_remotes(&self) -> bool {
        !self.remotes.all.is_empty()
    }

    /// The same on masters whose remotes serve the same commits. It blocks.
    pub fn commits(&self) -> Digest {
        let served = self.remotes.all.iter().map(|it| it.snapshot().unwrap_or_default().commits());
        Digest::of(served.collect::<Value>().repr().to_string().as_bytes())
    }

    /// Fetches every remote now. One that fails serves what it did.
    pub async fn fetch_remotes(&self) {
        let fetch = |(index, remote): (usize, &pinch_git::Remote)| {
            let (pool, remote) = (self.fetchers.clone(), remote.to_string());
            smol::spawn(async move {
                if let Err(reason) = pool.run(TASK, map! { "remote" => index }).await {
                    log::error!("{remote} is not updated: {reason}");
                }
            })
        };
        for fetch in self.remotes.all.iter().enumerate().map(fetch).collect::<Vec<_>>() {
            fetch.await;
        }
    }

    /// Waits until this master has a frozen tree, which another may have frozen.
    pub async fn fetch_tree(self: &Arc<Self>, tree: Digest) -> Result<(), String> {
        if !self.archive.lacks(tree) {
            return Ok(());
        }
        let (_turn, sources) = (self.fetching_tree.lock().await, self.clone());
        smol::unblock(move || sources.archive.open(tree).map(drop)).await
    }

    pub fn archive(&self) -> &Archive {
        &self.archive
    }

    /// Stores the file roots and the pillar sources as they are now. It blocks.
    pub fn freeze(&self, care: pinch_archive::Care) -> Result<Digest, String> {
        self.archive.freeze(&self.settings.config(), &|| self.files(), care)
    }

    /// Answers a request for files from a frozen tree, or else from the live one. It blocks.
    pub fn serve(
        &self,
        tree: Option<Digest>,
        name: &str,
        args: &Map,
        asked: Instant,
    ) -> Result<Served, String> {
        let live = self.files();
        match tree {
            Some(tree) => {
                live.serve_from(&self.archive.open(tree)?.serving(&live), name, args, asked)
            }
            None => live.serve_from(&*live, name, args, asked),
        }
    }

    /// The file roots now. It blocks on the disk, since a runner may have updated a remote.
    pub fn files(&self) -> Arc<Roots> {
        let revisions = (self.settings.generation(), self.remotes.revisions());
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, roots)) = current.as_ref().filter(|(known, _)| *known == revisions) {
            return roots.clone();
        }
        let mut config = self.settings.config();
        config.set(key::file_roots, pinch_git::file_roots(&config, &self.remotes));
        let mut roots = Roots::files(&config);
        if let Some((_, earlier)) = current.as_ref() {
            roots = roots.succeeding(earlier);
        }
        current.insert((revisions, roots.into())).1.clone()
    }
}

async fn keep_fresh(
    pool: Pool,
    index: usize,
    remote: pinch_git::Remote,
    mut awaited: Option<Sender<()>>,
) {
    // What an earlier master left is checked once.
    let mut is_checked = false;
    loop {
        match pool.run(TASK, map! { "remote" => index, "thorough" => !is_checked }).await {
            Ok(_) => is_checked = true,
            Err(reason) => log::error!("{remote} is not updated: {reason}"),
        }
        drop(awaited.take());
        Timer::after(remote.interval).await;
    }
}

/// Does [`TASK`], in a worker.
pub(crate) fn update(cx: &Cx, args: &Map) -> Result<Value, String> {
    let remotes = Remotes::configured(cx.config())?;
    let index = args.get("remote").and_then(Value::as_int).unwrap_or_default();
    let remote = remotes.all.get(index as usize).ok_or("there is no such remote")?;
    let is_thorough = args.get("thorough").is_some_and(Value::truthy);
    let updated = remote.update(cx, if is_thorough { Care::Thorough } else { Care::Usual });
    updated.map(|_| Value::Null).map_err(|error| error.into_message())
}
