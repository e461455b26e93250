//! Keeps each device's history and standing, which outlast the job cache.
//!
//! The store puts every target that ends in line, in the same transaction. They are read from there a
//! moment later, so no job waits for this and a crash loses nothing.

mod entry;
mod standing;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_proto::{AgentId, Jid};
use pinch_value::Map;
use smol::lock::Mutex;

use self::entry::Reader;
pub use self::entry::words;
use crate::fleet::Fleet;
use crate::runtime::Runtime;
use crate::store::{Blobs, Noted, Result, Store, Write};

/// How long returns gather before they are read, unless someone asks.
const GATHERING: Duration = Duration::from_secs(1);

pub struct History {
    runtime: Runtime,
    store: Store,
    blobs: Arc<dyn Blobs>,
    fleet: Rc<Fleet>,
    /// Runs must be read in their order, so by one task at a time.
    turn: Mutex<()>,
}

impl History {
    pub fn start(
        runtime: &Runtime,
        store: &Store,
        blobs: &Arc<dyn Blobs>,
        fleet: &Rc<Fleet>,
    ) -> Rc<Self> {
        let (store, blobs, fleet) = (store.clone(), blobs.clone(), fleet.clone());
        let history =
            Rc::new(Self { runtime: runtime.clone(), store, blobs, fleet, turn: Mutex::new(()) });
        runtime.spawn(history.clone().follow_returns());
        history
    }

    async fn follow_returns(self: Rc<Self>) {
        loop {
            self.runtime.sleep(GATHERING).await;
            let seen = self.store.last_event();
            // The store has logged a fault that lasts.
            if let Err(error) = self.catch_up().await {
                log::debug!("cannot keep the devices' histories: {error}");
            }
            self.store.event_after(seen).await;
        }
    }

    /// Takes in every target that had ended when it was called.
    pub async fn catch_up(&self) -> Result<()> {
        let _turn = self.turn.lock().await;
        loop {
            // In a busy fleet the line is never empty, so this stops at what was its end.
            let (page, is_last) = self.store.ended().await?;
            if page.is_empty() {
                return Ok(());
            }
            let mut reader = Reader::new(&self.blobs, self.runtime.unix_seconds());
            let read =
                move || Vec::from_iter(page.into_iter().map(|(at, it)| (at, reader.read(&it), it)));
            let mut noted = Vec::new();
            for (position, (entry, run), target) in self.runtime.unblock(read).await {
                let mut directory = self.fleet.directory_mut();
                let standing =
                    directory.agents.get_mut(&target.agent).zip(run).map(|(agent, run)| {
                        let standing = standing::after(agent.standing.as_deref(), &run);
                        agent.standing.insert(standing.into()).clone()
                    });
                let (agent, jid, is_own) = (target.agent, target.job.jid, target.job.adopted);
                noted.push(Noted { position, agent, jid, is_own, entry, standing });
            }
            self.store.try_write([Write::Note(noted)]).await?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Newest first. Jobs that only read are among them for as long as the job cache has them.
    pub async fn of(&self, id: &AgentId) -> Result<Vec<(Jid, Map)>> {
        let cached = self.store.unremembered(id.clone()).await?;
        let mut entries = self.store.history(id.clone()).await?;
        let mut reader = Reader::new(&self.blobs, self.runtime.unix_seconds());
        let read = move || Vec::from_iter(cached.iter().map(|it| (it.job.jid, reader.read(it).0)));
        entries.extend(self.runtime.unblock(read).await);
        entries.sort_by_key(|(jid, _)| std::cmp::Reverse(*jid));
        entries.dedup_by_key(|(jid, _)| *jid);
        Ok(entries)
    }
}
