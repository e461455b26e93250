//! Removes old jobs and events, and the blobs and frozen trees that nothing refers to.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_config::Config;
use pinch_render::Sources;

use crate::jobs::Dispatch;
use crate::limits::{PARTIAL_AGE, PRUNE_INTERVAL};
use crate::operations::Operations;
use crate::runtime::Runtime;
use crate::store::blobs::{Area, Room, STAGED, Shared};
use crate::store::{Blobs, Result, Store, Write};

const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

pub struct Housekeeping {
    pub runtime: Runtime,
    pub config: Config,
    pub store: Store,
    pub blobs: Arc<dyn Blobs>,
    pub jobs: Rc<Dispatch>,
    pub operations: Rc<Operations>,
    pub sources: Arc<Sources>,
}

/// Gives back the room of removed blobs, and announces what git has brought by itself.
async fn keep_shared(runtime: Runtime, shared: Arc<dyn Shared>, sources: Arc<Sources>) {
    loop {
        runtime.sleep(PRUNE_INTERVAL).await;
        let shared = shared.clone();
        let reclaimed = runtime.unblock(move || shared.reclaim()).await;
        if let Err(reason) = sources.announce().await.and(reclaimed.map_err(|it| it.to_string())) {
            log::debug!("cannot tidy what the masters share: {reason}");
        }
    }
}

impl Housekeeping {
    pub async fn run(self) {
        let mut next_sweep = self.runtime.now();
        if let Some(shared) = self.blobs.shared() {
            self.runtime.spawn(keep_shared(self.runtime.clone(), shared, self.sources.clone()));
        }
        loop {
            self.keep_ballast();
            self.runtime.sleep(PRUNE_INTERVAL).await;
            self.operations.remove_unused_staged().await;
            self.jobs.sweep_trees().await;
            // Before the jobs go. If the disk is too full for it, pruning must go on all the same.
            let noted = self.operations.history.catch_up().await;
            let mut done = self.prune().await.and(noted);
            if self.runtime.now() >= next_sweep {
                next_sweep = self.runtime.now() + SWEEP_INTERVAL;
                done = done
                    .and(self.sweep(Area::Returns).await)
                    .and(self.sweep(Area::Transfers).await);
            }
            // The store has logged a fault that lasts.
            if let Err(error) = done {
                log::debug!("cannot prune the job cache: {error}");
            }
        }
    }

    async fn on_blobs<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Blobs) -> T + Send + 'static,
    ) -> T {
        let blobs = self.blobs.clone();
        self.runtime.unblock(move || work(&*blobs)).await
    }

    /// This and other looks at the free space take no thread, so that an idle master starts none.
    fn keep_ballast(&self) {
        if self.blobs.room().is_some_and(|room| room.free >= 2 * room.reserve) {
            self.blobs.hold_ballast(true);
        }
    }

    async fn remove(&self, area: Area, names: Vec<String>) {
        if !names.is_empty() {
            self.on_blobs(move |blobs| names.iter().for_each(|name| blobs.remove(area, name)))
                .await;
        }
    }

    /// The bytes that the job cache and the event log may have now. That is less than configured if
    /// the disk is nearly full, but only if pruning would mend that: where something else has filled
    /// it, they would be lost for nothing.
    async fn allowances(&self) -> Result<(u64, u64)> {
        let configured = (self.config.job_cache_size(), self.config.event_log_size());
        // A blob is refused a little before the reserve is reached.
        let is_low = |room: &Room| room.free < room.reserve + room.reserve / 2;
        let Some(Room { free, reserve }) = self.blobs.room().filter(is_low) else {
            return Ok(configured);
        };
        let ((jobs, events), wanted) = (self.store.sizes().await?, 2 * reserve - free);
        if jobs + events < wanted {
            return Ok(configured);
        }
        log::warn!(
            "the master's disk has {free} bytes free, so the oldest jobs and events are pruned early; \
             lower job_cache_size or event_log_size, or give it more room"
        );
        self.blobs.hold_ballast(false);
        // The larger of the two is pruned first, and the other only for what is still wanted.
        let from_jobs =
            if jobs >= events { wanted.min(jobs) } else { wanted.saturating_sub(events) };
        Ok((configured.0.min(jobs - from_jobs), configured.1.min(events - (wanted - from_jobs))))
    }

    async fn prune(&self) -> Result<()> {
        let (job_bytes, event_bytes) = self.allowances().await?;
        let cutoff = match self.config.keep_jobs_seconds().as_secs() {
            0 => 0,
            keep => self.runtime.unix_seconds().saturating_sub_unsigned(keep),
        };
        let jobs = async {
            loop {
                let in_use = self.jobs.watchers.watched();
                let write = Write::PruneJobs { cutoff, most_bytes: job_bytes, in_use };
                let pruned = self.store.try_write([write]).await?;
                self.remove(Area::Returns, pruned.blobs).await;
                if pruned.count == 0 {
                    return Result::Ok(());
                }
            }
        };
        jobs.await.and(self.prune_events(event_bytes).await).and(self.prune_audit().await)
    }

    async fn prune_audit(&self) -> Result<()> {
        let cutoff = match self.config.keep_audit_seconds().as_micros() as i64 {
            0 => 0,
            keep => self.runtime.unix_micros().saturating_sub(keep),
        };
        let most_bytes = self.config.audit_log_size();
        while self.store.try_write([Write::PruneAudit { cutoff, most_bytes }]).await?.count > 0 {}
        Ok(())
    }

    async fn prune_events(&self, most_bytes: u64) -> Result<()> {
        while self.store.try_write([Write::PruneEvents { most_bytes }]).await?.count > 0 {}
        match self.store.try_write([Write::PruneReactions]).await?.count {
            0 => {}
            count => log::warn!("the oldest {count} failed reactions are forgotten, to make room"),
        }
        Ok(())
    }

    /// Parts of returns and of pushed files wait for their agents until they are too old, or until
    /// together they are larger than the job cache may be.
    async fn sweep(&self, area: Area) -> Result<()> {
        let mut listed = self.on_blobs(move |blobs| blobs.list(area)).await;
        listed.retain(|blob| blob.age > SWEEP_INTERVAL && !blob.name.starts_with(STAGED));
        if listed.is_empty() {
            return Ok(());
        }
        listed.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        let names = listed.iter().map(|blob| blob.name.clone()).collect();
        let unreferenced = self.store.current().await.unreferenced(names).await?;
        listed.retain(|blob| unreferenced.binary_search(&blob.name).is_ok());
        listed.sort_by_key(|blob| blob.age);
        let mut room = self.config.job_cache_size();
        listed.retain(|blob| {
            room = room.saturating_sub(blob.bytes);
            blob.age > PARTIAL_AGE || room == 0
        });
        self.remove(area, listed.into_iter().map(|blob| blob.name).collect()).await;
        Ok(())
    }
}
