//! The masters: their real code from the gateway to the database, in modelled surroundings.
//!
//! There is one that is alone, or a cluster of up to three. Commits, threads and messages between
//! their parts all come late, and a crash loses those that have not.

pub mod blobs;
mod clock;
mod disk;
mod host;
mod lease;
mod line;
pub mod network;
mod operator;
mod process;
pub mod rules;
mod scratch;
pub mod trees;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use pinch_config::{Config, key};
use pinch_master::coordinator::Coordinator;
use pinch_master::fleet::Pillars;
use pinch_master::store::{self, Phase, Token, Write};
use pinch_proto::fleet::Hello;
use pinch_proto::{Epoch, Jid};

use self::blobs::Files;
pub use self::disk::Disk;
use self::host::Host;
use self::lease::Lease;
use self::network::{Listener, Network, Place};
pub use self::operator::Operator;
use self::process::Process;
use self::trees::{Contents, Trees};
use crate::audit;
use crate::scene::{Scene, Verdict};
use crate::wire::End;

pub const NAMES: [&str; 3] = ["north", "south", "west"];
pub const EPOCH: Epoch = Epoch(7);
pub const VOLATILE_FUNCTION: &str = "file.read";
pub const DURABLE_FUNCTION: &str = "cmd.run";
/// Every device has it, and some masters know it.
pub const TOKEN: &str = "pinch1-sim";

/// Without `auto_accept`, and with it.
static CONFIGS: LazyLock<[Config; 2]> = LazyLock::new(|| {
    [false, true].map(|accepts| {
        let mut config = Config::default();
        config.set(key::auto_accept, accepts);
        config.set(key::gather_job_timeout, 10);
        // Nothing is kept there, and nothing can be.
        config.set(key::cachedir, "/dev/null");
        config.set(key::state_dir, "/dev/null");
        config
    })
});

pub fn stored<T>(result: store::Result<T>) -> Verdict<T> {
    result.map_err(|error| format!("the store failed: {error}"))
}

/// One master's machine.
#[derive(Default)]
pub struct Node {
    pub down_until: Duration,
    /// Its process is frozen, with all its threads.
    pub paused_until: Duration,
    has_power: bool,
    /// By how much its wall clock is ahead.
    skew: Duration,
    process: Option<Process>,
}

impl Node {
    fn awake(&self, now: Duration) -> Option<&Process> {
        self.process.as_ref().filter(|_| now >= self.paused_until)
    }
}

struct Backup {
    history: Vec<Vec<Write>>,
    lease: Lease,
    files: Files,
    trees: Contents,
}

pub struct Masters {
    pub nodes: Vec<Node>,
    pub is_cluster: bool,
    pub disk: Rc<Disk>,
    pub network: Rc<RefCell<Network>>,
    pub trees: Arc<Trees>,
    /// Whether devices are to send their token.
    pub has_token: bool,
    config: &'static Config,
    backup: Option<Backup>,
    now: Duration,
    /// The master that the operator tries first.
    nearest: usize,
}

impl Masters {
    pub fn new(scene: &mut Scene) -> Verdict<Self> {
        let (accepts, has_token) = (scene.rng.bool(), scene.rng.bool());
        let token = Token {
            hash: Token::hash(TOKEN),
            expires: i64::MAX,
            uses_left: 2,
            ids: "*".into(),
            labels: Default::default(),
        };
        let disk = Disk::new(&[vec![Write::PutToken { token, now: 0 }]], Files::default(), scene)?;
        let (is_cluster, count) = match scene.rng.u8(..16) {
            0..6 => (false, 1),
            6 => (true, 1),
            7..12 => (true, 2),
            _ => (true, 3),
        };
        scene.count(if is_cluster { "clusters" } else { "masters that are alone" }, &count);
        // Time passes in whole milliseconds, and no two real clocks would agree to the microsecond.
        let most_skew = if scene.one_in(4) { 5000 } else { 1 };
        let node = |at: u64| {
            let skew = Duration::from_micros(scene.rng.u64(..most_skew) * 1000 + at * 333);
            Node { skew, ..Node::default() }
        };
        Ok(Self {
            nodes: (0..count).map(node).collect(),
            is_cluster,
            disk: disk.into(),
            network: Rc::default(),
            trees: Trees::new(is_cluster).into(),
            has_token,
            config: &CONFIGS[usize::from(accepts)],
            backup: None,
            now: Duration::ZERO,
            nearest: 0,
        })
    }

    /// The master whose coordinator can still commit.
    pub fn coordinator(&self) -> Option<usize> {
        let term = Some(self.disk.lease.borrow().term);
        self.nodes.iter().position(|it| it.process.as_ref().is_some_and(|it| it.term() == term))
    }

    pub fn with_coordinator<T>(&self, look: impl FnOnce(&Coordinator) -> T) -> Option<T> {
        self.nodes[self.coordinator()?].process.as_ref()?.with_coordinator(look)
    }

    /// A master that takes itself for the coordinator, rightly or not.
    fn answering(&self) -> Option<&Process> {
        let nodes = self.nodes.iter().cycle().skip(self.nearest).take(self.nodes.len());
        nodes.filter_map(|node| node.awake(self.now)).find(|it| it.term().is_some())
    }

    /// `None` while no master answers.
    pub fn operator(&self) -> Option<Operator> {
        self.answering().and_then(|process| process.host.operator(process.term()?))
    }

    pub fn open_jobs(&self) -> Vec<(Jid, Phase)> {
        let open = |it: &Coordinator| {
            it.jobs.machine().open_jobs().map(|(jid, job)| (jid, job.phase)).collect()
        };
        self.answering().and_then(|it| it.with_coordinator(open)).unwrap_or_default()
    }

    pub fn has_pending_keys(&self) -> bool {
        let pending = |it: &Coordinator| it.fleet.directory().pending;
        self.answering().and_then(|it| it.with_coordinator(pending)) > Some(0)
    }

    /// Whether this master is awake, and linked to the coordinator of the newest term.
    pub fn is_linked(&self, at: usize) -> bool {
        let term = self.disk.lease.borrow().term;
        self.nodes[at].awake(self.now).is_some_and(|process| {
            process.member().is_none_or(|it| it.leader().is_ok_and(|it| it.term == term))
        })
    }

    pub fn is_draining(&self, at: usize) -> bool {
        self.nodes[at].process.as_ref().and_then(Process::member).is_some_and(|it| it.is_draining())
    }

    /// Whether every master is sound, and has nothing to do.
    pub fn is_idle(&self) -> bool {
        let has_no_work = |it: &Coordinator| {
            it.jobs.machine().open_jobs().next().is_none() && it.reactor.is_idle()
        };
        self.with_coordinator(has_no_work) == Some(true)
            && self.network.borrow().is_whole(self.now)
            && (0..self.nodes.len()).all(|at| self.is_linked(at) && !self.is_draining(at))
            && self.nodes.iter().flat_map(|node| &node.process).all(|it| it.host.is_idle())
    }

    /// Without power, it tells nobody that it has gone.
    pub fn crash(&mut self, at: usize, has_power: bool) {
        let node = &mut self.nodes[at];
        (node.has_power, node.paused_until) = (has_power, Duration::ZERO);
        if let Some(process) = node.process.take().filter(|_| !has_power) {
            process.lines.iter().for_each(|line| line.end.wire.go_dead());
            self.network.borrow_mut().lose_power(at);
        }
        self.disk.withheld.take();
    }

    /// False if it is not running, or is no member of a cluster.
    pub fn stop(&mut self, at: usize) -> bool {
        self.nodes[at].process.as_mut().is_some_and(Process::begin_stopping)
    }

    pub fn cut(&self, at: usize, from: Place, until: Duration) {
        self.network.borrow_mut().cut(at, from, until);
        let process = self.nodes[at].process.iter().filter(|_| from == Place::Agents);
        process.flat_map(|it| &it.lines).for_each(|line| line.end.wire.stall(until));
    }

    pub fn back_up(&mut self) {
        self.backup = Some(Backup {
            history: self.disk.history.borrow().clone(),
            lease: self.disk.lease.borrow().clone(),
            files: self.disk.files.durable_copy(),
            trees: self.trees.lock().clone(),
        });
    }

    /// False if there is no backup yet. A plain copy of the files is not known to be a backup, so
    /// only sometimes are the open jobs held.
    pub fn restore(&mut self, scene: &mut Scene) -> Verdict<bool> {
        let Some(Backup { history, lease, files, trees }) = &self.backup else { return Ok(false) };
        self.trees.lock().frozen.clone_from(&trees.frozen);
        self.disk = Disk::new(history, files.durable_copy(), scene)?.into();
        self.disk.lease.replace(lease.clone());
        (0..self.nodes.len()).for_each(|at| self.crash(at, false));
        if scene.rng.bool() {
            stored(self.disk.apply(vec![Write::HoldOpenJobs]))?;
        }
        Ok(true)
    }

    /// Whether an agent's handshake with this master would succeed.
    pub fn takes_agents(&self, at: usize) -> bool {
        self.nodes[at].awake(self.now).is_some()
            && !self.network.borrow().is_cut(at, Place::Agents, self.now)
    }

    /// Takes a connection whose handshake is done.
    pub fn accept(&mut self, at: usize, end: End, hello: Hello) {
        if let Some(process) = &mut self.nodes[at].process {
            process.accept(end, hello);
        }
    }

    fn start(&mut self, at: usize, scene: &mut Scene) -> Verdict {
        let host = Host {
            at,
            config: self.config,
            disk: self.disk.clone(),
            network: self.network.clone(),
            files: self.disk.files.for_process(),
            pillars: Pillars::new(self.config).with_freezer(self.trees.clone()),
            sabotage: scene.options.sabotage,
            work: Default::default(),
        };
        let node = &mut self.nodes[at];
        node.process = match Process::start(host, self.is_cluster.then_some(node.skew), scene) {
            Err(store::Error::Away(_)) => None,
            started => Some(stored(started)?),
        };
        Ok(())
    }

    pub fn step(&mut self, scene: &mut Scene) -> Verdict {
        let (now, count) = (scene.now, self.nodes.len());
        self.disk.advance(now - std::mem::replace(&mut self.now, now), scene);
        self.nearest = scene.rng.usize(..count);
        let mut running = Vec::new();
        for at in 0..count {
            if self.nodes[at].process.as_ref().is_some_and(Process::has_stopped) {
                self.crash(at, true);
            }
            if self.nodes[at].process.is_none() && now >= self.nodes[at].down_until {
                self.start(at, scene)?;
            }
            let Some(process) = &self.nodes[at].process else { continue };
            process.host.set_cut(self.network.borrow().is_cut(at, Place::Database, now));
            if now < self.nodes[at].paused_until {
                // What it had sent to the database goes on without it.
                process.host.run_lease(scene);
            } else if !scene.lags() {
                running.push(at);
            }
        }
        scene.rng.shuffle(&mut running);
        self.for_each(&running, |process| process.receive(scene))?;
        let mut is_moving = true;
        while std::mem::take(&mut is_moving) {
            self.for_each(&running, |process| process.turn(scene).map(|moved| is_moving |= moved))?;
            is_moving |= self.network.borrow_mut().carry(|at| self.listener(at), scene)?;
        }
        self.for_each(&running, |process| process.transmit(scene))?;
        let events = std::mem::take(&mut self.disk.files.lock().events);
        events.into_iter().chain(self.disk.events.take()).for_each(|it| scene.count(it, &"store"));
        let audited = self.with_coordinator(|coordinator| {
            audit::releases::served(coordinator, &self.trees.lock(), scene)?;
            audit::windows(&coordinator.jobs.machine(), scene)
        });
        audited.unwrap_or(Ok(()))
    }

    fn for_each(&mut self, all: &[usize], mut act: impl FnMut(&mut Process) -> Verdict) -> Verdict {
        all.iter().try_for_each(|at| self.nodes[*at].process.iter_mut().try_for_each(&mut act))
    }

    fn listener(&self, at: usize) -> Listener {
        let node = &self.nodes[at];
        match node.awake(self.now).and_then(Process::member) {
            Some(member) => Listener::Member(member.clone()),
            None if node.process.is_none() && node.has_power => Listener::Refuses,
            None => Listener::Silent,
        }
    }
}
