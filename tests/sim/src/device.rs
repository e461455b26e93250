//! One board: its disk, its workers, and its daemon around the real job table.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use pinch_agent::jobs::{Effect, JobTable, Launch, Order, Settings};
use pinch_agent::limits::{LEAST_SPOOL_BYTES, VOLATILE_WORKERS};
use pinch_agent::outbox::JOURNAL_NAME;
use pinch_agent::outbox::aside::ASIDE_SUFFIX;
use pinch_agent::worker::task::Task;
use pinch_proto::fleet::{CAPABILITIES, Hello, ToAgent, ToMaster};
use pinch_proto::limits::{RETURN_STREAMS, UNSTORED_RESULTS};
use pinch_proto::{
    AgentId, Ending, Incoming, InstanceId, Lane, Message, Status, StreamId, Ticket, decode,
};
use pinch_value::map;
use pinch_value::pack::pack;

use crate::Sabotage;
use crate::disk::{Mount, Platter};
use crate::events::Events;
use crate::master::{Masters, NAMES, TOKEN, VOLATILE_FUNCTION};
use crate::releases::opens_in;
use crate::scene::{Scene, Verdict, ensure};
use crate::wire::{self, End, Wire};
use crate::worker::Worker;

struct Daemon {
    jobs: Box<JobTable<Mount>>,
    mount: Mount,
    instance: InstanceId,
    uplink: Option<End>,
    is_welcomed: bool,
    owed: Owed,
}

#[derive(PartialEq)]
enum Hearing {
    Usual,
    Refusal,
}

fn grains() -> Vec<u8> {
    pack(&map! { "os" => "Sim" }.into()).expect("grains pack")
}

/// What the master has yet to answer on this connection.
#[derive(Default)]
struct Owed {
    streams: BTreeMap<StreamId, (Ticket, bool)>,
    /// Durable results that have been sent to their ends, and how each ended.
    results: Vec<(Ticket, Ending)>,
}

impl Owed {
    fn sending(&mut self, message: &ToMaster) -> Verdict {
        match *message {
            ToMaster::Offer { stream, ticket, durable, .. } => {
                self.streams.insert(stream, (ticket, durable));
            }
            ToMaster::End { stream, ref status, .. } => {
                let ticket = self.streams.get(&stream).filter(|(_, durable)| *durable);
                self.results.extend(ticket.map(|(ticket, _)| (*ticket, status.ending)));
            }
            ToMaster::Result { ticket, durable: true, ref status, .. } => {
                self.results.push((ticket, status.ending));
            }
            ToMaster::Reset { stream } => self.reset(stream),
            _ => {}
        }
        let (streams, results) = (self.streams.len(), self.results.len());
        ensure!(streams <= RETURN_STREAMS, "a bound is exceeded: {streams} streams are open");
        ensure!(results <= UNSTORED_RESULTS + streams, "a bound is exceeded: {results} results");
        Ok(())
    }

    fn reset(&mut self, stream: StreamId) {
        if let Some((ticket, _)) = self.streams.remove(&stream) {
            self.stored(ticket);
        }
    }

    fn stored(&mut self, ticket: Ticket) -> Option<Ending> {
        self.streams.retain(|_, (open, _)| *open != ticket);
        self.results.extract_if(.., |(sent, _)| *sent == ticket).last().map(|(_, ending)| ending)
    }
}

pub struct Device {
    pub id: AgentId,
    pub platter: Rc<Platter>,
    /// A copy of another device's card, which is taken away when the storm ends.
    pub is_clone: bool,
    /// It neither starts its daemon nor dials before this time.
    pub away_until: Duration,
    /// The master that it is connected to, or has tried last.
    pub master: usize,
    board: u64,
    settings: Settings,
    daemon: Option<Daemon>,
    events: Events,
    workers: Vec<Worker>,
    last_pid: u32,
}

impl Device {
    pub fn new(id: AgentId, scene: &mut Scene) -> Self {
        let settings = Settings {
            durable_workers: scene.rng.usize(1..=4),
            outbox_bytes: LEAST_SPOOL_BYTES * scene.rng.u64(1..=6),
            grace: scene.seconds(60),
        };
        Self {
            id,
            platter: Rc::default(),
            is_clone: false,
            away_until: Duration::ZERO,
            master: scene.rng.usize(..NAMES.len()),
            board: scene.rng.u64(..),
            settings,
            daemon: None,
            events: Events::default(),
            workers: Vec::new(),
            last_pid: 0,
        }
    }

    pub fn clone_card(&self, scene: &mut Scene) -> Self {
        Self { platter: self.platter.copy(), is_clone: true, ..Self::new(self.id.clone(), scene) }
    }

    pub fn wire(&self) -> Option<&Rc<Wire>> {
        Some(&self.daemon.as_ref()?.uplink.as_ref()?.wire)
    }

    /// Makes the daemon die at this change to the disk, in the middle of whatever it is doing.
    pub fn set_fuse(&self, changes: Option<u32>) {
        self.daemon.iter().for_each(|daemon| daemon.mount.set_fuse(changes));
    }

    pub fn kill_daemon(&mut self) {
        self.daemon = None;
        for worker in &mut self.workers {
            (worker.is_child, worker.inbox) = (false, None);
        }
    }

    pub fn kill_worker(&mut self, scene: &mut Scene) -> bool {
        scene.rng.choice(&mut self.workers).map(Worker::kill).is_some()
    }

    pub fn lose_power(&mut self, scene: &mut Scene) {
        self.wire().inspect(|wire| wire.go_dead());
        (self.daemon, self.workers) = (None, Vec::new());
        self.platter = self.platter.after_power_loss(&mut scene.rng);
    }

    /// Connected, with no job, worker, spool or event.
    pub fn is_drained(&self, now: Duration) -> bool {
        self.workers.is_empty()
            && self.wire().is_some_and(|wire| wire.is_alive(now))
            && self.events.is_empty()
            && self
                .daemon
                .as_ref()
                .is_some_and(|it| it.is_welcomed && it.jobs.iter().next().is_none())
    }

    /// A clone's events would be lost with it, so it fires none.
    pub fn fire(&mut self, tag: &'static str, scene: &mut Scene) {
        if self.daemon.is_some() && !self.is_clone {
            let fired = scene.ledger.fired.entry(self.id.clone()).or_default();
            self.events.fire(tag, fired.len() as u64);
            fired.push(fired.len() as u64);
            scene.count("events", &self.id);
        }
    }

    fn hello(&self, instance: InstanceId, has_token: bool) -> Hello {
        Hello {
            id: self.id.clone(),
            version: String::new(),
            capabilities: CAPABILITIES,
            instance: Some(instance),
            heartbeat_seconds: wire::QUIET.as_secs() as u32,
            clock_seconds: 0,
            grains_checksum: crc32fast::hash(&grains()),
            token: if has_token { TOKEN.into() } else { String::new() },
        }
    }

    pub fn spools(&self) -> Vec<String> {
        let is_spool =
            |name: &String| !name.starts_with(JOURNAL_NAME) && !name.ends_with(ASIDE_SUFFIX);
        self.platter.names().into_iter().filter(is_spool).collect()
    }

    pub fn step(&mut self, masters: &mut Masters, scene: &mut Scene) -> Verdict {
        for worker in &mut self.workers {
            for _ in 0..scene.rng.u8(u8::from(scene.is_calm)..5) {
                let jobs = self.daemon.as_mut().map(|daemon| &mut *daemon.jobs);
                worker.step(jobs, !self.is_clone, scene)?;
            }
        }
        self.reap();
        if scene.lags() {
            return Ok(());
        }
        let is_back = scene.now >= self.away_until;
        let daemon = self.daemon.take().or_else(|| is_back.then(|| self.start_daemon(scene)));
        let Some(mut daemon) = daemon else { return Ok(()) };
        if daemon.uplink.is_none() && is_back {
            self.dial(&mut daemon, masters, scene)?;
        }
        if daemon.listen(&self.id, &mut self.events, scene)? == Hearing::Refusal {
            scene.count("refusals", &self.id);
            self.away_until = scene.now + scene.seconds(5);
        }
        daemon.jobs.advance(scene.now);
        if daemon.mount.has_blown() {
            scene.count("daemon kills amid writes", &self.id);
            self.kill_daemon();
            return Ok(());
        }
        while let Some(effect) = daemon.jobs.next_effect() {
            self.carry_out(effect, &mut daemon, scene)?;
        }
        if let Some(uplink) = &mut daemon.uplink {
            if let Some(batch) = daemon.is_welcomed.then(|| self.events.next_batch()).flatten() {
                uplink.send(Lane::Ordered, batch)?;
            }
            uplink.transmit(scene.now, &mut *daemon.jobs)?;
        }
        let running = daemon.jobs.iter().filter(|job| job.is_running()).count();
        let places = self.settings.durable_workers + VOLATILE_WORKERS;
        ensure!(running <= places, "a bound is exceeded: {running} workers run on {}", self.id);
        self.daemon = Some(daemon);
        Ok(())
    }

    /// Tries the masters in turn, from the last or the one after it.
    fn dial(&mut self, daemon: &mut Daemon, masters: &mut Masters, scene: &mut Scene) -> Verdict {
        let (first, count) = (self.master + scene.rng.usize(..2), masters.nodes.len());
        let mut listed = (first..first + count).map(|at| at % count);
        let Some(at) = listed.find(|at| masters.takes_agents(*at)) else { return Ok(()) };
        scene.trace(format_args!("{} dials {}", self.id, NAMES[at]));
        let hello = self.hello(daemon.instance, masters.has_token);
        let [ours, theirs] = wire::connect(&hello, scene)?;
        masters.accept(at, theirs, hello);
        (self.master, daemon.uplink, daemon.owed) = (at, Some(ours), Owed::default());
        Ok(())
    }

    fn start_daemon(&mut self, scene: &mut Scene) -> Daemon {
        if scene.options.sabotage == Some(Sabotage::DuplicateCheck) {
            self.platter = Rc::default();
        }
        let mount = Mount::of(&self.platter);
        let mut jobs = JobTable::new(mount.clone(), self.settings, scene.rng.u64(..), scene.now);
        jobs.recover();
        self.events.begin_run(scene.rng.u64(..));
        let instance = InstanceId(self.board ^ jobs.salt());
        scene.trace(format_args!("{}: the daemon starts on {instance:?}", self.id));
        Daemon {
            jobs: Box::new(jobs),
            mount,
            instance,
            uplink: None,
            is_welcomed: false,
            owed: Owed::default(),
        }
    }

    fn reap(&mut self) {
        for worker in self.workers.extract_if(.., |worker| worker.is_gone()) {
            let Some(Daemon { jobs, .. }) = &mut self.daemon else { continue };
            if worker.is_child {
                jobs.worker_gone(worker.ticket, Status::cut(Ending::Stopped, "it ended early"));
            } else if worker.inbox.is_some() {
                jobs.worker_detached(worker.ticket);
            }
        }
    }

    fn carry_out(&mut self, effect: Effect, daemon: &mut Daemon, scene: &mut Scene) -> Verdict {
        match effect {
            Effect::Send(body, payload) => {
                scene.trace(format_args!("{} says {body:?}", self.id));
                daemon.owed.sending(&body)?;
                let message = Message::new(&body).with(payload.unwrap_or_default());
                let uplink = daemon.uplink.as_mut().ok_or("the job table sends with no link")?;
                uplink.send(Lane::Urgent, message)?;
            }
            Effect::Launch(Launch { assignment, payload, .. }) => {
                scene.trace(format_args!("{} launches {assignment:?}", self.id));
                self.last_pid += 1;
                let (pid, ticket) = (self.last_pid, assignment.ticket);
                let spool = daemon.jobs.spool(ticket).ok_or("a job starts with no spool")?;
                let mount = Mount::of(&self.platter);
                let mut worker = Worker::new(&self.id, pid, assignment, spool, mount);
                worker.health = Task::unpack(&payload).ok().and_then(|task| task.health);
                self.workers.push(worker);
                daemon.jobs.launched(ticket, pid);
            }
            Effect::Tell(ticket, message) => {
                let mut own = self.workers.iter_mut().filter(|worker| worker.ticket == ticket);
                if let Some(inbox) = own.find_map(|worker| worker.inbox.as_mut()) {
                    inbox.push_back(message);
                }
            }
            // Some jobs take no notice of SIGTERM.
            Effect::Signal { pid, kill } if kill || scene.rng.bool() => {
                self.workers.iter_mut().filter(|worker| worker.pid == pid).for_each(Worker::kill);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Daemon {
    fn listen(&mut self, id: &AgentId, events: &mut Events, scene: &mut Scene) -> Verdict<Hearing> {
        let Self { jobs, uplink: Some(uplink), is_welcomed, owed, .. } = self else {
            return Ok(Hearing::Usual);
        };
        let (mut hearing, mut owes_grains) = (Hearing::Usual, false);
        let mut take = |incoming: Incoming<'_>, scene: &mut Scene| {
            let Incoming::Message(bytes) = incoming else { return Err("unasked data".into()) };
            let (message, payload) = decode(bytes).map_err(|fault| fault.to_string())?;
            scene.trace(format_args!("{id} hears {message:?}"));
            match message {
                ToAgent::Stored { ticket: ticket @ Ticket::Issued(_, jid) }
                    if owed.stored(ticket) == Some(Ending::Returned) =>
                {
                    scene.ledger.acked.insert((jid, id.clone()));
                }
                ToAgent::Reset { stream, .. } => owed.reset(stream),
                _ => {}
            }
            let taken = match message {
                ToAgent::Welcome(welcome) => {
                    jobs.link_up(welcome.epoch);
                    events.link_up();
                    (*is_welcomed, owes_grains) = (true, welcome.wants_grains);
                    Ok(())
                }
                ToAgent::Wait => Ok(()),
                ToAgent::Refuse { .. } => {
                    hearing = Hearing::Refusal;
                    Ok(())
                }
                ToAgent::EventsStored => {
                    events.stored();
                    Ok(())
                }
                ToAgent::StartInWindow { start, window, .. }
                    if let Some(seconds) = opens_in(window, scene.now) =>
                {
                    scene.count("jobs that wait for their window", id);
                    jobs.put_off(start.jid, seconds)
                }
                ToAgent::Start(start)
                | ToAgent::StartQueued(start)
                | ToAgent::StartInWindow { start, .. } => {
                    let (function, payload) = (start.function.clone(), payload.into());
                    // The master sends the second after a release's job that was cut short.
                    let durable =
                        ![VOLATILE_FUNCTION, "saltutil.refresh_pillar"].contains(&&*function);
                    jobs.start(&start, Order { function, payload, durable, about: Vec::new() })
                }
                message => jobs.handle(message, scene.now),
            };
            taken.map_err(|fault| format!("{id} refuses its master: {fault}"))
        };
        if !uplink.receive(scene, &mut take)?
            || !uplink.beat(scene.now)
            || hearing == Hearing::Refusal
        {
            (self.uplink, self.is_welcomed) = (None, false);
            self.jobs.link_down(scene.now);
        } else if owes_grains {
            uplink.send(Lane::Urgent, Message::new(&ToMaster::Grains).with(grains()))?;
        }
        Ok(hearing)
    }
}
