//! Every agent that the master knows of, in memory.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_proto::AgentId;
use pinch_proto::keys::PublicKey;

use super::Credential;
use super::{Meter, day_at};
use crate::limits::{GRAIN_CHANGES, RESTART_GRACE};
use crate::messages::{Caller, ConnectionId, Earlier, Facts, Reached};
use crate::runtime::Runtime;
use crate::store::{self, AgentRecord, Hold, KeyState, Labels, Reads, Standing};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    New,
    /// Its key is pending.
    Waiting,
    /// It may make requests. An agent stays here until its grains are in, and a visitor for good.
    Welcomed,
    Present,
    Gone,
}

/// What the coordinator knows of a connection that a gateway holds.
pub struct Connection {
    pub id: ConnectionId,
    pub caller: Caller,
    /// In seconds since 1970, as of its gateway's last report.
    pub last_heard: Cell<i64>,
    /// Those who wait to hear whether it is alive.
    pub probes: RefCell<Vec<async_channel::Sender<bool>>>,
    /// The credentials of pillar renders under way for this connection. None outlasts it.
    pub credentials: RefCell<Vec<Credential>>,
    /// When its handshake ended, in milliseconds on this master's clock. It may be before the boot.
    pub began: i64,
    /// How far it had got with earlier coordinators. The event log has been told that much.
    pub reached: Cell<Reached>,
    /// It has been welcomed before its gateway's present link, and keeps what it was told then.
    pub has_past: bool,
    stage: Cell<Stage>,
}

impl Connection {
    pub fn new(id: ConnectionId, caller: Caller, earlier: Earlier, runtime: &Runtime) -> Self {
        Self {
            id,
            caller,
            last_heard: runtime.unix_seconds().into(),
            probes: RefCell::default(),
            credentials: RefCell::default(),
            began: runtime.now().as_millis() as i64 - earlier.age.as_millis() as i64,
            reached: earlier.reached.into(),
            has_past: matches!(earlier.reached, Reached::Welcomed | Reached::Present),
            stage: Stage::New.into(),
        }
    }

    pub fn stage(&self) -> Stage {
        self.stage.get()
    }

    pub fn is_present(&self) -> bool {
        self.stage() == Stage::Present
    }

    pub fn is_welcomed(&self) -> bool {
        matches!(self.stage(), Stage::Welcomed | Stage::Present)
    }
}

pub struct Agent {
    pub record: AgentRecord,
    /// The connection that takes its jobs or, while its key is pending, the one that waits.
    pub connection: Option<Rc<Connection>>,
    /// Since this master started.
    pub has_connected: bool,
    pub visitors: Vec<Rc<Connection>>,
    /// When and from where a second device last tried to connect with its key.
    pub clone_seen: Option<(i64, IpAddr)>,
    /// It may have ended: see [`Self::held`].
    pub(super) hold: Option<Arc<Hold>>,
    /// `None` until it has had a state run.
    pub standing: Option<Arc<Standing>>,
    /// It may be of an earlier day: see [`Meter::at`].
    pub meter: Meter,
}

impl Agent {
    fn new(record: AgentRecord) -> Self {
        Self {
            record,
            connection: None,
            has_connected: false,
            visitors: Vec::new(),
            clone_seen: None,
            hold: None,
            standing: None,
            meter: Meter::default(),
        }
    }

    /// Its connection, if it can be sent jobs.
    pub fn present(&self) -> Option<&Connection> {
        self.connection.as_deref().filter(|connection| connection.is_present())
    }

    pub fn connections(&self) -> Vec<Rc<Connection>> {
        self.connection.iter().chain(&self.visitors).cloned().collect()
    }

    pub fn facts(&self) -> Facts {
        Facts {
            grains: self.record.grains.clone(),
            labels: self.record.labels.clone(),
            ..Facts::default()
        }
    }

    /// Its hold, if that lasts beyond `now`.
    pub fn held(&self, now: i64) -> Option<&Arc<Hold>> {
        self.hold.as_ref().filter(|hold| hold.until > now)
    }

    /// In seconds since 1970.
    pub fn last_seen(&self) -> Option<i64> {
        self.present().map(|connection| connection.last_heard.get()).or(self.record.last_seen)
    }
}

pub struct Directory {
    pub agents: BTreeMap<AgentId, Agent>,
    pub denied: BTreeMap<AgentId, PublicKey>,
    /// Keys that are pending, connections that wait for one, and agents that are present.
    pub pending: usize,
    pub waiting: usize,
    pub present: usize,
    /// The bytes of all devices since it was loaded.
    pub carried: store::Volume,
    loaded_at: Duration,
    /// How often an agent's grains have changed, and whose did last.
    pub(super) grain_changes: u64,
    changed_grains: VecDeque<AgentId>,
}

impl Directory {
    pub(super) fn load(saved: &dyn Reads, runtime: &Runtime) -> store::Result<Self> {
        let records = saved.agents()?;
        let mut directory = Self {
            pending: records.iter().filter(|(_, record)| record.state == KeyState::Pending).count(),
            agents: records.into_iter().map(|(id, record)| (id, Agent::new(record))).collect(),
            denied: saved.denied_keys()?.into_iter().collect(),
            waiting: 0,
            present: 0,
            carried: store::Volume::default(),
            loaded_at: runtime.now(),
            grain_changes: 0,
            changed_grains: VecDeque::new(),
        };
        for (id, hold) in saved.holds()? {
            directory.agents.entry(id).and_modify(|agent| agent.hold = Some(hold.into()));
        }
        for (id, standing) in saved.standings()? {
            directory.agents.entry(id).and_modify(|agent| agent.standing = Some(standing.into()));
        }
        for (id, budget) in saved.budgets()? {
            directory.agents.entry(id).and_modify(|agent| agent.meter.set_budget(budget));
        }
        let now = runtime.unix_seconds();
        directory.agents.values_mut().for_each(|agent| _ = agent.meter.turn_to(now));
        for (id, usage) in saved.current_usage(day_at(now))? {
            directory.agents.entry(id).and_modify(|agent| agent.meter.restore(usage));
        }
        Ok(directory)
    }

    /// Whether the master started so lately that this agent may still be waiting to try again.
    pub fn may_be_returning(&self, id: &AgentId, now: Duration) -> bool {
        now < self.loaded_at + RESTART_GRACE
            && self.agents.get(id).is_some_and(|agent| !agent.has_connected)
    }

    pub fn is_present(&self, id: &AgentId) -> bool {
        self.agents.get(id).is_some_and(|agent| agent.present().is_some())
    }

    pub fn set_stage(&mut self, connection: &Connection, stage: Stage) {
        let before = connection.stage.replace(stage);
        let counted =
            |count: usize, kind| count + usize::from(stage == kind) - usize::from(before == kind);
        self.waiting = counted(self.waiting, Stage::Waiting);
        self.present = counted(self.present, Stage::Present);
    }

    pub fn accepted(&self) -> impl Iterator<Item = (&AgentId, &Agent)> {
        self.agents.iter().filter(|(_, agent)| agent.record.state == KeyState::Accepted)
    }

    pub fn keys(&self, state: KeyState) -> impl Iterator<Item = (&AgentId, PublicKey)> {
        let agents = self.agents.iter().filter(move |(_, agent)| agent.record.state == state);
        let denied = self.denied.iter().filter(move |_| state == KeyState::Denied);
        agents.map(|(id, agent)| (id, agent.record.key)).chain(denied.map(|(id, key)| (id, *key)))
    }

    /// The key that this id has in this state.
    pub fn key(&self, id: &str, state: KeyState) -> Option<PublicKey> {
        match state {
            KeyState::Denied => self.denied.get(id).copied(),
            _ => self.agents.get(id).filter(|it| it.record.state == state).map(|it| it.record.key),
        }
    }

    /// Gives back the agent that had the id under another key, whose connections must be closed.
    pub fn put_key(&mut self, id: &AgentId, state: KeyState, key: PublicKey) -> Option<Agent> {
        if state == KeyState::Denied {
            self.denied.insert(id.clone(), key);
            return None;
        }
        self.note_new_grains(id);
        let mut before = self.remove(id);
        let same = before.take_if(|agent| agent.record.key == key);
        let mut agent = same.unwrap_or_else(|| Agent::new(AgentRecord::new(state, key)));
        agent.record.state = state;
        self.pending += usize::from(state == KeyState::Pending);
        self.agents.insert(id.clone(), agent);
        before
    }

    /// Whoever changes an agent's grains must call this.
    pub fn note_new_grains(&mut self, id: &AgentId) {
        self.grain_changes += 1;
        self.changed_grains.push_front(id.clone());
        self.changed_grains.truncate(GRAIN_CHANGES);
    }

    /// Those whose grains have changed since there had been `changes`, if that is still known.
    pub(super) fn new_grains_since(&self, changes: u64) -> Option<BTreeSet<AgentId>> {
        let count = (self.grain_changes - changes) as usize;
        (count <= GRAIN_CHANGES).then(|| self.changed_grains.iter().take(count).cloned().collect())
    }

    pub fn label(&mut self, id: &AgentId, set: &Labels, remove: &[String]) {
        if let Some(agent) = self.agents.get_mut(id) {
            agent.record.labels = agent.record.labels.edited(set, remove);
        }
    }

    pub fn remove(&mut self, id: &AgentId) -> Option<Agent> {
        let agent = self.agents.remove(id)?;
        self.pending -= usize::from(agent.record.state == KeyState::Pending);
        Some(agent)
    }
}
