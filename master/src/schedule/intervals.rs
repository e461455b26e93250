//! Keeps a job that runs at its start, and then at an interval, from running again at each election.
//!
//! The store says when each job is next due. A new coordinator leaves such a job out of its schedule
//! until then, and the job's start is then its next run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use pinch_roots::Digest;
use pinch_schedule::{Clock, Job, Scheduler};
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value};

use crate::limits::COMMIT_AGAIN;
use crate::runtime::Runtime;
use crate::store::{Store, Write};

const MEMO: &str = "schedule-next";

pub(super) struct Intervals {
    store: Store,
    jobs: Map,
    /// In seconds since 1970, by a hash of the job's name and definition.
    next: Map,
    /// The names of the jobs that are left out, and until when.
    deferred: BTreeMap<String, i64>,
    has_polled: bool,
}

impl Intervals {
    pub async fn restore(runtime: &Runtime, store: Store, jobs: &Map) -> Self {
        let saved = loop {
            match store.memo(MEMO.into()).await {
                Ok(saved) => break saved.and_then(|it| unpack(&it, WHOLE_BYTES).ok()?.into_map()),
                Err(_) => runtime.sleep(COMMIT_AGAIN).await,
            }
        };
        let mut next = saved.unwrap_or_default();
        let known: Vec<_> = jobs.keys().map(|name| key(jobs, &name.to_string())).collect();
        next.retain(|key, _| known.contains(&key.to_string()));
        Self { store, jobs: jobs.clone(), next, deferred: BTreeMap::new(), has_polled: false }
    }

    /// As [`Scheduler::poll`]. The jobs may start once [`Self::save`] has ended.
    pub fn poll(&mut self, scheduler: &mut Scheduler, clock: &Clock) -> Vec<Arc<Job>> {
        let now = clock.wall.as_second();
        if self.deferred.extract_if(.., |_, until| *until <= now).count() > 0 {
            self.set_jobs(scheduler, clock);
        }
        let mut due = scheduler.poll(clock);
        if !std::mem::replace(&mut self.has_polled, true) {
            due.retain(|job| {
                let next = self.next.get(&key(&self.jobs, &job.name)).and_then(Value::as_int);
                let Some(next) = next.filter(|next| *next > now) else { return true };
                scheduler.finished(&job.name);
                self.deferred.insert(job.name.clone(), next);
                false
            });
            self.set_jobs(scheduler, clock);
        }
        for job in &due {
            let next = scheduler.status(&job.name, clock).and_then(|status| status.next);
            self.next.insert(key(&self.jobs, &job.name), next.map(|next| next.as_second()));
        }
        due
    }

    fn set_jobs(&self, scheduler: &mut Scheduler, clock: &Clock) {
        let mut jobs = self.jobs.clone();
        jobs.retain(|name, _| !self.deferred.contains_key(&name.to_string()));
        scheduler.set_jobs(&jobs, clock);
    }

    pub async fn save(&self) {
        let value = pack(&self.next.clone().into()).unwrap_or_default();
        let _ = self.store.write([Write::PutMemo { name: MEMO.into(), value }]).durable().await;
    }

    pub fn next_wake(&self, clock: &Clock) -> Option<Duration> {
        let seconds = self.deferred.values().min()? - clock.wall.as_second();
        Some(Duration::from_secs(seconds.clamp(0, 60).unsigned_abs()))
    }
}

fn key(jobs: &Map, name: &str) -> String {
    let definition = jobs.get(name).map(|it| it.repr().to_string()).unwrap_or_default();
    Digest::of(format!("{name} {definition}").as_bytes()).to_string()
}
