//! The one state machine behind plain, async, batch, queued and orchestrated runs, and runners' calls.
//!
//! It decides and does no waiting. Inputs are its methods, each with the time; outputs are batches
//! of changes for the store, and effects. It keeps these promises:
//!
//! - Every target ends in exactly one outcome.
//! - A durable job goes to an agent only once that is stored, and is only ever started on the instance id
//!   that it first went to, whose journal refuses a second run.
//! - An agent is told that a durable result is stored only once it is.
//! - No more targets have a job at once than its window allows, nor more of a site than its limit.

mod agents;
mod canaries;
mod effects;
mod holds;
mod hours;
mod job;
mod on_master;
mod sites;
mod spec;
mod steering;
mod targets;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use pinch_proto::{AgentId, Epoch, Jid, Outcome, Payload};

pub use self::effects::{Batch, Effect, Update};
use self::job::{Alarm, Index, Presence};
pub use self::job::{Job, Target};
pub use self::on_master::cannot_pause;
pub use self::sites::Site;
pub use self::spec::Spec;
pub use self::steering::Recovered;
use crate::limits::{OPEN_ARGUMENT_BYTES, OPEN_JOBS, OPEN_TARGETS};
use crate::store::{Change, Hold, State};

/// What is put off until the changes before it are durable.
enum Held {
    Start(Jid, Index),
    Effect(Effect),
}

pub struct Jobs {
    epoch: Epoch,
    /// Microseconds since 1970, made never to repeat or go back.
    clock: u64,
    jobs: BTreeMap<Jid, Job>,
    /// Those that limit how many targets of a site may be down.
    with_sites: BTreeSet<Jid>,
    agents: HashMap<AgentId, Presence>,
    /// Agents that have been sent a job and not answered it, and since when.
    busy: BTreeMap<AgentId, Duration>,
    alarms: BTreeSet<(Duration, Jid, Index, Alarm)>,
    holds: HashMap<AgentId, Arc<Hold>>,
    open_targets: usize,
    open_bytes: usize,
    changes: Vec<Change>,
    held: VecDeque<(u64, Held)>,
    /// The mark of the batch that is being gathered.
    mark: u64,
    effects: VecDeque<Effect>,
}

impl Jobs {
    /// `last_jid` is the highest that the store has seen.
    pub fn new(epoch: Epoch, last_jid: Jid) -> Self {
        Self {
            epoch,
            clock: last_jid.0,
            jobs: BTreeMap::new(),
            with_sites: BTreeSet::new(),
            agents: HashMap::new(),
            busy: BTreeMap::new(),
            alarms: BTreeSet::new(),
            holds: HashMap::new(),
            open_targets: 0,
            open_bytes: 0,
            changes: Vec::new(),
            held: VecDeque::new(),
            mark: 0,
            effects: VecDeque::new(),
        }
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// Tells the machine the wall clock, from which jids are made and nothing else.
    pub fn set_wall_clock(&mut self, since_1970: Duration) {
        self.clock = self.clock.max(since_1970.as_micros() as u64);
    }

    pub fn next_jid(&mut self) -> Jid {
        self.clock += 1;
        Jid(self.clock)
    }

    pub fn job(&self, jid: Jid) -> Option<&Job> {
        self.jobs.get(&jid)
    }

    pub fn open_jobs(&self) -> impl Iterator<Item = (Jid, &Job)> {
        self.jobs.iter().map(|(jid, job)| (*jid, job))
    }

    /// Starts a job. `request` is stored with it.
    pub fn submit(
        &mut self,
        spec: Spec,
        request: Payload,
        agents: Vec<AgentId>,
        now: Duration,
    ) -> Result<Jid, String> {
        if self.jobs.len() >= OPEN_JOBS
            || self.open_targets + agents.len() > OPEN_TARGETS
            || self.open_bytes + spec.weight() > OPEN_ARGUMENT_BYTES
        {
            return Err("too many jobs are open; cancel some, or wait for them to end".into());
        }
        let (jid, durable, on_master) = (self.next_jid(), spec.is_durable(), spec.on_master);
        let expires = spec.queue.map(|queue| now + queue);
        let job = Job::new(spec, agents, expires);
        let targets: Vec<_> = job.targets.iter().map(|target| target.agent.clone()).collect();
        let (function, rollout) = (job.spec.function.clone(), job.spec.is_rollout());
        self.changes.push(Change::Created {
            jid,
            function,
            rollout,
            request,
            targets: targets.clone(),
        });
        self.emit(durable, Effect::Tell(jid, Update::Recorded));
        self.insert(jid, job);
        for (index, agent) in (0..).zip(&targets) {
            if on_master {
                self.begin_on_master(jid);
            } else if expires.is_some() || self.is_online(agent) || self.is_expected(agent, now) {
                self.enlist(jid, index, now);
            } else {
                self.end(jid, index, Outcome::Unreachable, None, now);
            }
        }
        self.advance(jid, now);
        Ok(jid)
    }

    fn insert(&mut self, jid: Jid, job: Job) {
        self.open_targets += job.targets.len();
        self.open_bytes += job.spec.weight();
        self.with_sites.extend((!job.sites.is_empty()).then_some(jid));
        self.jobs.insert(jid, job);
    }

    fn emit(&mut self, after_commit: bool, effect: Effect) {
        if after_commit {
            self.held.push_back((self.mark, Held::Effect(effect)));
        } else {
            self.effects.push_back(effect);
        }
    }

    /// The changes since the last call. Batches must be stored in the order they are taken.
    pub fn take_batch(&mut self) -> Option<Batch> {
        let awaited = self.held.back().is_some_and(|(mark, _)| *mark == self.mark);
        if self.changes.is_empty() && !awaited {
            return None;
        }
        self.mark += 1;
        let changes = std::mem::take(&mut self.changes);
        Some(Batch { changes, mark: awaited.then_some(self.mark - 1) })
    }

    /// The batch with this mark is durable, and so is each one before it.
    pub fn committed(&mut self, mark: u64, now: Duration) {
        while let Some((_, held)) = self.held.pop_front_if(|(waits_for, _)| *waits_for <= mark) {
            match held {
                Held::Start(jid, index) => self.let_go(jid, index, now),
                Held::Effect(effect) => self.effects.push_back(effect),
            }
        }
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// Acts on every alarm that is due, and returns when the next is.
    pub fn tick(&mut self, now: Duration) -> Option<Duration> {
        loop {
            let &(due, jid, index, alarm) = self.alarms.first()?;
            if due > now {
                return Some(due);
            }
            self.alarms.pop_first();
            let Some(job) = self.jobs.get_mut(&jid) else { continue };
            match (alarm, job.targets.get(index as usize).map(|target| target.state)) {
                (Alarm::Rested, _) => {
                    (job.occupied, job.targets[index as usize].is_resting) =
                        (job.occupied - 1, false);
                    job.wake_site(index);
                }
                (Alarm::CanariesRested, _) => job.is_resting = false,
                (Alarm::Opens, _) => job.ready.push_back(index),
                (Alarm::Held, _) => self.skip_held(jid, index, now),
                (Alarm::PauseOver, _) => self.end_unsent(jid, Outcome::Expired, now),
                (Alarm::Deadline, _) => self.stop(jid, index, Outcome::TimedOut, now),
                (Alarm::GiveUp, Some(State::Sent(_))) => {
                    self.end(jid, index, Outcome::Lost, None, now)
                }
                (Alarm::GiveUp, _) => {
                    let outcome = job.expires.map_or(Outcome::Unreachable, |_| Outcome::Expired);
                    self.end(jid, index, outcome, None, now);
                }
            }
            self.advance(jid, now);
        }
    }
}
