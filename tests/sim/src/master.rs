//! The master's process around the real job machine and the real database.
//!
//! Batches are committed late, and a crash loses those that were not.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::Duration;

use pinch_master::jobs::{
    Batch, Body, Change, Effect, JobResult, Jobs, Recovered, Report, Spec, Update,
};
use pinch_master::store::{self, Database};
use pinch_proto::fleet::{CAPABILITIES, ToAgent, ToMaster, Welcome};
use pinch_proto::{
    AgentId, Epoch, Incoming, InstanceId, Jid, Lane, Message, NoBulk, Payload, decode,
};

use crate::intake::{self, Files, Intake};
use crate::scene::{Scene, Verdict};
use crate::wire::End;
use crate::{Sabotage, audit};

pub const EPOCH: Epoch = Epoch(7);
pub const VOLATILE_FUNCTION: &str = "look";

pub fn stored<T>(result: store::Result<T>) -> Verdict<T> {
    result.map_err(|error| format!("the store failed: {error}"))
}

/// What outlasts the process.
pub struct Store {
    pub database: Database,
    pub files: Files,
    /// All that the database has committed.
    pub history: Vec<Change>,
    pub is_full: bool,
}

impl Store {
    fn new(history: Vec<Change>, files: Files) -> Verdict<Self> {
        let database = Database::open(Path::new(":memory:"), EPOCH)?;
        let mut store = Self { database, files, history: Vec::new(), is_full: false };
        store.commit(history).map(|()| store)
    }

    fn commit(&mut self, changes: Vec<Change>) -> Verdict {
        let apply = |database: &Database| changes.iter().try_for_each(|it| database.apply(it, 0));
        if !changes.is_empty() {
            stored(self.database.transaction(apply))?;
        }
        self.history.extend(changes);
        Ok(())
    }
}

struct Session {
    instance: InstanceId,
    end: End,
    intake: Intake,
}

struct Process {
    jobs: Jobs,
    uncommitted: VecDeque<Batch>,
    sessions: BTreeMap<AgentId, Session>,
}

pub struct Master {
    pub store: Store,
    pub down_until: Duration,
    process: Option<Process>,
    backup: Option<(Vec<Change>, Files)>,
}

impl Master {
    pub fn new() -> Verdict<Self> {
        let store = Store::new(Vec::new(), Files::new())?;
        Ok(Self { store, down_until: Duration::ZERO, process: None, backup: None })
    }

    pub fn jobs(&mut self) -> Option<&mut Jobs> {
        self.process.as_mut().map(|process| &mut process.jobs)
    }

    pub fn is_idle(&self) -> bool {
        let is_idle =
            |it: &Process| it.jobs.open_jobs().next().is_none() && it.uncommitted.is_empty();
        self.process.as_ref().is_some_and(is_idle)
    }

    /// Without power, it tells no agent that it has gone.
    pub fn crash(&mut self, has_power: bool) {
        for session in self.process.take().iter().flat_map(|process| process.sessions.values()) {
            if !has_power {
                session.end.wire.go_dead();
            }
        }
    }

    pub fn back_up(&mut self) {
        self.backup = Some((self.store.history.clone(), self.store.files.clone()));
    }

    /// False if there is no backup yet.
    pub fn restore(&mut self) -> Verdict<bool> {
        let Some((history, files)) = self.backup.clone() else { return Ok(false) };
        self.crash(false);
        self.store = Store::new(history, files)?;
        Ok(true)
    }

    /// `None` if the master is down, or refuses the job because it cannot store it.
    pub fn submit(&mut self, spec: Spec, agents: Vec<AgentId>, scene: &Scene) -> Option<Jid> {
        let is_refused = self.store.is_full && spec.is_durable();
        let jobs = self.jobs().filter(|_| !is_refused)?;
        jobs.set_wall_clock(scene.wall_clock());
        jobs.submit(spec, Payload::default(), agents, scene.now).ok()
    }

    fn start(&self, scene: &Scene) -> Verdict<Process> {
        let database = &self.store.database;
        let mut jobs = Jobs::new(stored(database.epoch())?, stored(database.last_jid())?);
        jobs.set_wall_clock(scene.wall_clock());
        for job in stored(database.open_jobs())? {
            let targets = stored(database.targets(job.jid))?.into_iter();
            let targets = targets.map(|target| (target.agent, target.state)).collect();
            let spec = scene.ledger.jobs[&job.jid].spec.clone();
            jobs.recover(Recovered { jid: job.jid, spec, phase: job.phase, targets }, scene.now);
        }
        Ok(Process { jobs, uncommitted: VecDeque::new(), sessions: BTreeMap::new() })
    }

    /// A device is a clone, and is refused, if another with its key answers a ping.
    pub fn admits(&self, id: &AgentId, instance: InstanceId, scene: &Scene) -> bool {
        let is_rival = |it: &Session| it.instance != instance && it.end.wire.is_alive(scene.now);
        self.process.as_ref().is_some_and(|process| !process.sessions.get(id).is_some_and(is_rival))
    }

    pub fn welcome(
        &mut self,
        id: &AgentId,
        instance: InstanceId,
        mut end: End,
        scene: &mut Scene,
    ) -> Verdict {
        let Some(process) = &mut self.process else { return Ok(()) };
        let welcome = Welcome {
            epoch: EPOCH,
            capabilities: CAPABILITIES,
            keys: Vec::new(),
            retired: Vec::new(),
            wants_grains: false,
            clock_seconds: 0,
        };
        end.send(Lane::Urgent, Message::new(&ToAgent::Welcome(welcome)))?;
        if process.sessions.remove(id).is_some() {
            process.jobs.agent_down(id, scene.now);
        }
        process.carry_out(false, scene)?;
        process.sessions.insert(id.clone(), Session { instance, end, intake: Intake::default() });
        process.jobs.set_wall_clock(scene.wall_clock());
        process.jobs.agent_up(id, instance, scene.now);
        process.carry_out(true, scene)
    }

    pub fn step(&mut self, scene: &mut Scene) -> Verdict {
        if self.process.is_none() && scene.now >= self.down_until {
            self.process = Some(self.start(scene)?);
        }
        let Some(process) = self.process.as_mut().filter(|_| !scene.lags()) else { return Ok(()) };
        let Process { jobs, sessions, .. } = process;
        jobs.set_wall_clock(scene.wall_clock());
        let mut closed = Vec::new();
        for (id, session) in sessions.iter_mut() {
            if !session.serve(id, jobs, &mut self.store, scene)? {
                jobs.agent_down(id, session.end.last_heard());
                closed.push(id.clone());
            }
        }
        sessions.retain(|id, _| !closed.contains(id));
        jobs.tick(scene.now);
        process.write(&mut self.store, scene)?;
        process.carry_out(false, scene)?;
        audit::windows(&process.jobs, scene)?;
        let mut ends = process.sessions.values_mut().map(|session| &mut session.end);
        ends.try_for_each(|end| end.transmit(scene.now, &mut NoBulk))
    }
}

impl Process {
    fn write(&mut self, store: &mut Store, scene: &mut Scene) -> Verdict {
        match self.jobs.take_batch() {
            Some(Batch { mark: None, changes }) if store.is_full => scene.ledger.dropped(&changes),
            Some(batch) => {
                let is_early = scene.options.sabotage == Some(Sabotage::Commit);
                if let Some(mark) = batch.mark.filter(|_| is_early) {
                    self.jobs.committed(mark, scene.now);
                }
                self.uncommitted.push_back(batch);
            }
            None => {}
        }
        while !store.is_full
            && !scene.lags()
            && let Some(Batch { changes, mark }) = self.uncommitted.pop_front()
        {
            scene.trace(format_args!("the master commits {} changes", changes.len()));
            store.commit(changes)?;
            if let Some(mark) = mark {
                self.jobs.committed(mark, scene.now);
            }
        }
        Ok(())
    }

    /// `on_arrival` if the effects follow from an agent's coming back.
    fn carry_out(&mut self, on_arrival: bool, scene: &mut Scene) -> Verdict {
        while let Some(effect) = self.jobs.next_effect() {
            match effect {
                Effect::Tell(jid, Update::Ended { agent, outcome, .. }) => {
                    scene.count(outcome.name(), &format_args!("{jid} on {agent}"));
                    scene.ledger.told(jid, &agent, outcome)?;
                }
                Effect::Tell(jid, Update::Recorded) => scene.ledger.recorded(jid),
                Effect::Tell(..) => {}
                Effect::Send { agent, instance, message, payload } => {
                    let session =
                        self.sessions.get_mut(&agent).filter(|it| it.instance == instance);
                    let Some(Session { end, .. }) = session else { continue };
                    if let (ToAgent::Start(start), true) = (&message, on_arrival) {
                        scene.ledger.sent_on_arrival(start.jid, &agent, scene.now)?;
                    }
                    let overtakes = match &message {
                        ToAgent::Start(start) => !scene.ledger.jobs[&start.jid].spec.is_durable(),
                        message => matches!(message, ToAgent::Stored { .. }),
                    };
                    let lane = if overtakes { Lane::Urgent } else { Lane::Ordered };
                    end.send(lane, Message::new(&message).with(payload.unwrap_or_default()))?;
                }
            }
        }
        Ok(())
    }
}

impl Session {
    /// False once the connection is over.
    fn serve(
        &mut self,
        id: &AgentId,
        jobs: &mut Jobs,
        store: &mut Store,
        scene: &mut Scene,
    ) -> Verdict<bool> {
        let Self { instance, end, intake } = self;
        let report = |jobs: &mut Jobs, result: JobResult, files: &Files, scene: &Scene| {
            audit::report(result.ticket, id, &result.report, files)?;
            jobs.reported(id, *instance, result, scene.now);
            Verdict::Ok(())
        };
        let mut take = |incoming: Incoming<'_>, scene: &mut Scene| {
            let (message, payload) = match incoming {
                Incoming::Data(stream, bytes) => return intake.data(stream, bytes),
                Incoming::Message(bytes) => decode(bytes).map_err(|fault| fault.to_string())?,
            };
            match message {
                ToMaster::Accepted { jid, journalled } => jobs.accepted(id, jid, journalled),
                ToMaster::Result { ticket, durable, about, status } => {
                    let whole = Report { status, body: Body::Inline(payload.into()) };
                    let result = JobResult { ticket, durable, about, report: whole };
                    report(jobs, result, &store.files, scene)?;
                }
                ToMaster::Offer { stream, ticket, attempt, durable, .. } => {
                    let is_awaited = jobs.awaits(id, ticket).is_some();
                    if !is_awaited && stored(store.database.has_return(id, ticket))? {
                        intake.replies.push(ToAgent::Stored { ticket });
                    } else {
                        intake.open(
                            stream,
                            (id, ticket, attempt),
                            durable,
                            &mut store.files,
                            scene,
                        );
                    }
                }
                ToMaster::End { stream, length, checksum, status } => {
                    intake.end(stream, intake::End { length, checksum, status });
                }
                ToMaster::Reset { stream } => intake.close(stream),
                other => return Err(format!("the job table sent {other:?}")),
            }
            Ok(())
        };
        let is_open = end.receive(scene, &mut take)?;
        if store.is_full {
            intake.put_off();
        } else if !scene.lags() {
            for result in intake.sync(&mut store.files, scene) {
                report(jobs, result, &store.files, scene)?;
            }
        }
        for reply in intake.replies.drain(..) {
            end.send(Lane::Urgent, Message::new(&reply))?;
        }
        Ok(is_open)
    }
}
