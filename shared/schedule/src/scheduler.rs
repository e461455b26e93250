//! The set of scheduled jobs, and which of them start now.
//!
//! The caller loops: [`Scheduler::poll`], store [`Scheduler::take_snapshot`] if there is one, start
//! the jobs, and sleep for [`Scheduler::next_wake`]. Storing before starting is what keeps a crash
//! from repeating a run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pinch_value::Map;

use crate::entry::Entry;
use crate::limits::JOBS;
use crate::snapshot::{self, Record};
use crate::{Clock, Job, JobError, is_job_name};

/// How a job is getting on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// When it is next considered, splay included. Its `range` may still rule that time out.
    pub next: Option<Timestamp>,
    /// When it last started, since the daemon did.
    pub last: Option<Timestamp>,
    /// It depends on a wall clock that cannot be believed yet.
    pub held: bool,
    pub running: u32,
    /// Times that went by unseen: the daemon was down, the device slept or the clock jumped.
    pub missed: u64,
    /// Times that were passed over because of `maxrunning`, since the daemon started.
    pub skipped: u64,
}

pub struct Scheduler {
    seed: u64,
    entries: Vec<Entry>,
    /// Runs under way by job name, which count even if their job is removed and added again.
    running: BTreeMap<String, u32>,
    /// Saved records of jobs not defined so far: those from pillar come later than the rest.
    unclaimed: BTreeMap<String, Record>,
    unsaved: bool,
}

impl Scheduler {
    /// `seed` must be random, so that devices splay differently.
    pub fn new(seed: u64) -> Self {
        let (running, unclaimed) = Default::default();
        Self { seed, entries: Vec::new(), running, unclaimed, unsaved: false }
    }

    /// Goes on from a snapshot. If that fails, [`Scheduler::new`] loses only the missed runs.
    pub fn restore(snapshot: &str) -> Result<Self, String> {
        let (seed, unclaimed) = snapshot::decode(snapshot)?;
        Ok(Self { unclaimed, ..Self::new(seed) })
    }

    /// Replaces all the jobs with those of a `schedule` mapping. One whose timing is unchanged
    /// keeps its timer; one with an error is left out.
    pub fn set_jobs(&mut self, schedule: &Map, clock: &Clock) -> Vec<JobError> {
        let mut old = BTreeMap::new();
        for entry in self.entries.drain(..) {
            old.insert(entry.job.name.clone(), entry);
        }
        let mut errors = Vec::new();
        for (name, definition) in schedule {
            let name = name.to_string();
            if !is_job_name(&name) {
                continue;
            }
            if self.entries.len() == JOBS {
                let message = format!("a schedule holds at most {JOBS} jobs");
                errors.push(JobError { job: name, message });
                continue;
            }
            match Job::parse_in(schedule, &name, definition) {
                Ok(job) => self.admit(job, old.remove(&name), clock),
                Err(error) => errors.push(error),
            }
        }
        self.unsaved |= old.values().any(|entry| entry.record().is_some());
        errors
    }

    fn admit(&mut self, job: Job, old: Option<Entry>, clock: &Clock) {
        let saved = self.unclaimed.remove(&job.name).or_else(|| old.as_ref()?.record());
        let mut entry = Entry::new(job, self.seed, clock);
        if let Some(old) = old.filter(|old| old.job.enabled && entry.job.enabled) {
            entry.inherit(&old);
        }
        match saved {
            Some(saved) if saved.timing_id == entry.job.timing_id && entry.job.enabled => {
                (entry.mark, entry.missed) = (Some(saved.mark), saved.missed);
            }
            _ => self.unsaved |= saved.is_some() || entry.record().is_some(),
        }
        self.entries.push(entry);
    }

    /// The jobs to start now. Each counts as running until [`Scheduler::finished`], even if it
    /// could not be started.
    pub fn poll(&mut self, clock: &Clock) -> Vec<Arc<Job>> {
        let mut due = Vec::new();
        for entry in self.entries.iter_mut().filter(|entry| entry.job.enabled) {
            if !entry.falls_due(clock, &mut self.unsaved) {
                continue;
            }
            let running = self.running.entry(entry.job.name.clone()).or_default();
            if *running < entry.job.max_running {
                *running += 1;
                entry.last = Some(clock.wall);
                due.push(entry.job.clone());
            } else {
                entry.skipped += 1;
            }
        }
        due
    }

    /// Counts a run that [`Scheduler::poll`] did not give out: one started by hand, or one that
    /// outlived the last daemon.
    pub fn started(&mut self, name: &str) {
        *self.running.entry(name.into()).or_default() += 1;
    }

    pub fn finished(&mut self, name: &str) {
        match self.running.get_mut(name) {
            Some(running @ 2..) => *running -= 1,
            _ => drop(self.running.remove(name)),
        }
    }

    /// How long to sleep before the next poll; nothing if no job will ever need one.
    pub fn next_wake(&self, clock: &Clock) -> Option<Duration> {
        self.entries.iter().filter(|it| it.job.enabled).filter_map(|it| it.wake(clock)).min()
    }

    /// The state to store, if it has changed: only calendar jobs change it, when they are defined
    /// and when they fall due.
    pub fn take_snapshot(&mut self) -> Option<String> {
        let live = self.entries.iter().filter_map(|it| Some((it.job.name.as_str(), it.record()?)));
        let unclaimed = self.unclaimed.iter().map(|(name, record)| (name.as_str(), *record));
        std::mem::take(&mut self.unsaved)
            .then(|| snapshot::encode(self.seed, live.chain(unclaimed)))
    }

    pub fn job(&self, name: &str) -> Option<&Arc<Job>> {
        Some(&self.entry(name)?.job)
    }

    pub fn status(&self, name: &str, clock: &Clock) -> Option<Status> {
        let entry = self.entry(name)?;
        Some(Status {
            next: entry.next(clock).filter(|_| entry.job.enabled),
            last: entry.last,
            held: entry.needs_wall_clock() && clock.second().is_none(),
            running: self.running.get(name).copied().unwrap_or(0),
            missed: entry.missed,
            skipped: entry.skipped,
        })
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.job.name == name)
    }
}
