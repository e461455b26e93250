//! Jobs, with their targets and returns.

use std::io;
use std::rc::Rc;

use pinch_proto::{Jid, Outcome};
use pinch_runtime::{Args, args};
use pinch_value::Value;

use crate::limits::{LOOK_TIME, SHOWN_RETURN_BYTES};
use crate::operations::{Operations, Principal, Refusal, Request, Sight};
use crate::store::blobs::read_value;
use crate::store::{JobRecord, State, TargetRecord};

/// The request for up to `most` of the jobs before a jid that pass a test, newest first.
pub struct ListJobs<F> {
    pub before: Option<Jid>,
    pub only_rollouts: bool,
    pub most: usize,
    pub wanted: F,
}

pub struct JobPage {
    pub jobs: Vec<JobRecord>,
    /// The `before` of the next page. A page that took long may be short and still have one.
    pub next: Option<Jid>,
}

impl<F: Fn(&JobRecord) -> bool> Request for ListJobs<F> {
    type Response = JobPage;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<JobPage, Refusal> {
        operations.glance(principal, "jobs.list_page", Args::default())?;
        let (mut jobs, mut before) = (Vec::new(), self.before.unwrap_or(Jid(u64::MAX)));
        let mut deadline = None;
        loop {
            let page = operations.store.jobs_before(before, self.only_rollouts).await?;
            let deadline = *deadline.get_or_insert(operations.runtime.now() + LOOK_TIME);
            if page.is_empty() {
                return Ok(JobPage { jobs, next: None });
            }
            for job in page {
                if jobs.len() == self.most || operations.runtime.now() > deadline {
                    return Ok(JobPage { jobs, next: Some(before) });
                }
                before = job.jid;
                if (self.wanted)(&job) {
                    jobs.extend(operations.listed_for(principal, job).await?);
                }
            }
        }
    }
}

/// How many of a job's targets stand how.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub waiting: usize,
    pub running: usize,
    /// In the order of [`Outcome::ALL`].
    pub ended: [usize; Outcome::ALL.len()],
}

impl Progress {
    pub fn of(states: impl Iterator<Item = State>) -> Self {
        let mut progress = Self::default();
        for state in states {
            *match state {
                State::Ready | State::Parked => &mut progress.waiting,
                State::Sent(_) => &mut progress.running,
                State::Ended(outcome) => &mut progress.ended[outcome as usize],
            } += 1;
        }
        progress
    }

    pub fn with(&self, outcome: Outcome) -> usize {
        self.ended[outcome as usize]
    }

    /// What a failure budget counts.
    pub fn failures(&self) -> usize {
        Outcome::ALL.into_iter().filter(|it| it.is_failure()).map(|it| self.with(it)).sum()
    }

    pub fn done(&self) -> usize {
        self.ended.iter().sum()
    }

    pub fn total(&self) -> usize {
        self.waiting + self.running + self.done()
    }
}

/// The request for the progress of a job from a listing. For an open one the store is not asked.
pub struct CountOutcomes<'a>(pub &'a JobRecord);

impl Request for CountOutcomes<'_> {
    type Response = Progress;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<Progress, Refusal> {
        operations.glance(principal, "rollout.show", Args::default())?;
        if let Some(open) = operations.jobs.machine().job(self.0.jid) {
            let sight = principal.sight(&self.0.request());
            let seen = open.targets.iter().filter(|target| sight.shows(target.agent.as_str()));
            return Ok(Progress::of(seen.map(|target| target.state)));
        }
        let found = operations.job_for(principal, self.0.jid).await?;
        Ok(Progress::of(found.iter().flat_map(|(_, targets)| targets).map(|target| target.state)))
    }
}

/// The request for one job. The answer is `None` if it is not in the cache, or not to be seen.
pub struct ShowJob(pub Jid);

pub struct ShownJob {
    pub job: JobRecord,
    /// Those in sight, in the order of their ids.
    targets: Vec<TargetRecord>,
    /// Whether no target can be out of sight.
    pub is_whole: bool,
    operations: Rc<Operations>,
}

impl Request for ShowJob {
    type Response = Option<ShownJob>;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<Option<ShownJob>, Refusal> {
        operations.glance(principal, "jobs.list_job", args![self.0.to_string()])?;
        let mut found = operations.job_for(principal, self.0).await?;
        // One that has only just begun may not be stored yet.
        if found.is_none() {
            operations.jobs.store_changes(None);
            operations.store.current().await;
            found = operations.job_for(principal, self.0).await?;
        }
        Ok(found.map(|(job, targets)| {
            let is_whole = matches!(principal.sight(&job.request()), Sight::All);
            ShownJob { job, targets, is_whole, operations: operations.clone() }
        }))
    }
}

impl ShownJob {
    pub fn targets(&self) -> &[TargetRecord] {
        &self.targets
    }

    pub fn place_of(&self, id: &str) -> Option<usize> {
        self.targets.binary_search_by(|target| target.agent.as_str().cmp(id)).ok()
    }

    pub fn progress(&self) -> Progress {
        Progress::of(self.targets.iter().map(|target| target.state))
    }

    /// Makes something of the returns of the targets at these places, away from the master's own
    /// thread. One that is too large to show is the error `FileTooLarge`, and is not read.
    pub async fn read<T: Send + 'static>(
        &self,
        places: &[usize],
        make: fn(&TargetRecord, io::Result<Value>) -> T,
    ) -> Result<Vec<T>, Refusal> {
        let Operations { store, blobs, runtime, .. } = &*self.operations;
        let ask = |place: &usize| {
            let target = self.targets[*place].clone();
            let fits = target.length <= SHOWN_RETURN_BYTES as u64;
            (fits.then(|| store.body(self.job.jid, target.agent.clone())), target)
        };
        let mut bodies = Vec::new();
        for (asked, target) in Vec::from_iter(places.iter().map(ask)) {
            let body = match asked {
                None => Err(io::ErrorKind::FileTooLarge.into()),
                Some(asked) => match asked.await {
                    Ok(body) => body.ok_or(io::Error::other("it has left the job cache")),
                    Err(error @ crate::store::Error::Damaged(_)) => {
                        Err(io::Error::other(error.to_string()))
                    }
                    Err(error) => return Err(error.into()),
                },
            };
            bodies.push((target, body));
        }
        let blobs = blobs.clone();
        let work = move || {
            let value = |body| read_value(&*blobs, &body, 8 * SHOWN_RETURN_BYTES);
            bodies.into_iter().map(|(target, body)| make(&target, body.and_then(value))).collect()
        };
        Ok(runtime.unblock(work).await)
    }
}
