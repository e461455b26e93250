//! Has every master use the modules that the coordinator has synced, and fetch when it has fetched.
//!
//! The coordinator announces both as blobs, whose labels are their digests. Before a master serves
//! or renders, it looks at those labels, unless it has done so within [`ANNOUNCEMENT_AGE`]. So that
//! long after an announcement, nothing is served from before it.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Instant;

use event_listener::Event;
use pinch_config::Config;
use pinch_render::{Peers, Sources, Synced};
use pinch_roots::Digest;
use smol::future::{self, Boxed};
use smol::{Timer, unblock};

use crate::limits::{ANNOUNCEMENT_AGE, CATCH_UP_WAIT};
use crate::store::blobs::{Area, Shared, Whole};

const MODULES: &str = "modules";
const COMMITS: &str = "commits";

/// The labels that this master has acted on.
#[derive(Default)]
struct Seen {
    modules: Option<Digest>,
    commits: Option<Digest>,
}

#[derive(Clone, Copy, Default)]
struct Looks {
    /// When the last one that has ended began.
    last: Option<Instant>,
    /// When the one that is under way did.
    current: Option<Instant>,
}

struct Follower {
    config: Config,
    shared: Arc<dyn Shared>,
    /// Weak, since they hold this.
    sources: Weak<Sources>,
    seen: smol::lock::Mutex<Seen>,
    looks: Mutex<Looks>,
    looked: Event,
}

pub(super) fn follow(config: &Config, shared: &Arc<dyn Shared>, sources: &Arc<Sources>) {
    sources.keep_up_with(Arc::new(Follower {
        config: config.clone(),
        shared: shared.clone(),
        sources: Arc::downgrade(sources),
        seen: Default::default(),
        looks: Mutex::default(),
        looked: Event::new(),
    }));
}

fn publish(
    shared: &Arc<dyn Shared>,
    name: &str,
    label: Digest,
    mut bytes: &[u8],
) -> io::Result<()> {
    shared.put(Area::Kept, name, &label.0, &mut bytes)?;
    let is_lost = !shared.touch(Area::Kept, &[name.into()])?.is_empty();
    if is_lost { Err(io::Error::other("the store has lost it")) } else { Ok(()) }
}

/// Stores the modules that are synced here, unless they are the `known` ones. Gives their digest if it did.
pub fn share_modules(
    config: &Config,
    shared: &Arc<dyn Shared>,
    known: Option<Digest>,
) -> io::Result<Option<Digest>> {
    let Some(synced) = Synced::current(config).filter(|it| Some(it.digest()) != known) else {
        return Ok(None);
    };
    let files = synced.files().map_err(|error| io::Error::other(error.into_message()))?;
    let packed = postcard::to_allocvec(&files).map_err(io::Error::other)?;
    publish(shared, MODULES, synced.digest(), &packed).map(|()| Some(synced.digest()))
}

impl Follower {
    fn looks(&self) -> MutexGuard<'_, Looks> {
        self.looks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn announced(&self, name: &str) -> io::Result<Option<Digest>> {
        let label = self.shared.label(Area::Kept, name)?;
        Ok(label.and_then(|label| label.try_into().ok()).map(Digest))
    }

    /// Installs the announced modules, unless they are the `known` ones, and gives their digest.
    fn take_modules(&self, known: Option<Digest>) -> io::Result<Option<Digest>> {
        let announced = self.announced(MODULES)?;
        let own = || Synced::current(&self.config).map(|it| it.digest());
        if announced.is_some() && announced != known && announced != own() {
            let mut packed = Vec::new();
            Whole::open(&*self.shared, Area::Kept, MODULES)?.0.read_to_end(&mut packed)?;
            let files: Vec<_> = postcard::from_bytes(&packed).map_err(io::Error::other)?;
            Synced::install(&self.config, &files)
                .map_err(|it| io::Error::other(it.into_message()))?;
        }
        Ok(announced)
    }

    async fn look(self: &Arc<Self>, sources: &Arc<Sources>, seen: &mut Seen) -> io::Result<()> {
        let (this, known) = (self.clone(), seen.modules);
        let modules = unblock(move || this.take_modules(known)).await;
        let modules = modules.map(|announced| seen.modules = announced);
        if sources.has_remotes() {
            let (this, own) = (self.clone(), sources.clone());
            let (announced, own) = unblock(move || (this.announced(COMMITS), own.commits())).await;
            let announced = announced?;
            if announced != seen.commits && announced != Some(own) {
                sources.fetch_remotes().await;
            }
            seen.commits = announced;
        }
        modules
    }

    async fn look_for_all(self: Arc<Self>) {
        if let Some(sources) = self.sources.upgrade()
            && let Err(error) = self.look(&sources, &mut *self.seen.lock().await).await
        {
            log::debug!("cannot see what the coordinator has synced and fetched: {error}");
        }
        let mut looks = self.looks();
        looks.last = looks.current.take();
        self.looked.notify(usize::MAX);
    }

    /// Says whether there was anything new.
    async fn tell(self: &Arc<Self>, sources: Arc<Sources>) -> io::Result<bool> {
        let mut seen = self.seen.lock().await;
        // A new coordinator must not announce what is older than the last one had.
        self.look(&sources, &mut seen).await?;
        let (this, modules, commits) = (self.clone(), seen.modules, seen.commits);
        let tell = move || {
            let modules = share_modules(&this.config, &this.shared, modules)?;
            let own = sources.has_remotes().then(|| sources.commits());
            let commits = own.filter(|own| Some(*own) != commits);
            commits.map(|it| publish(&this.shared, COMMITS, it, &[])).transpose()?;
            io::Result::Ok((modules, commits))
        };
        let (modules, commits) = unblock(tell).await?;
        *seen = Seen { modules: modules.or(seen.modules), commits: commits.or(seen.commits) };
        Ok(modules.or(commits).is_some())
    }
}

impl Peers for Follower {
    fn catch_up(self: Arc<Self>) -> Boxed<()> {
        let asked = Instant::now();
        Box::pin(async move {
            loop {
                let looked = self.looked.listen();
                let began = {
                    let mut looks = self.looks();
                    if looks.last.is_some_and(|last| asked < last + ANNOUNCEMENT_AGE) {
                        return;
                    }
                    *looks.current.get_or_insert_with(|| {
                        smol::spawn(self.clone().look_for_all()).detach();
                        Instant::now()
                    })
                };
                let has_ended = async {
                    looked.await;
                    true
                };
                let is_overdue = async {
                    Timer::at(began.min(asked) + CATCH_UP_WAIT).await;
                    false
                };
                if !future::or(has_ended, is_overdue).await {
                    return;
                }
            }
        })
    }

    fn announce(self: Arc<Self>) -> Boxed<Result<(), String>> {
        Box::pin(async move {
            let Some(sources) = self.sources.upgrade() else { return Ok(()) };
            let is_new = self.tell(sources).await.map_err(|error| {
                format!("other masters lack this one's modules and commits for now: {error}")
            })?;
            if is_new {
                Timer::after(ANNOUNCEMENT_AGE).await;
            }
            Ok(())
        })
    }
}
