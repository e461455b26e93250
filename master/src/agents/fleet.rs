//! Every agent that the master knows of, in memory.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use pinch_link::now;
use pinch_proto::AgentId;
use pinch_proto::keys::PublicKey;

use super::Session;
use crate::daemon::unix_seconds;
use crate::limits::RESTART_GRACE;
use crate::store::{self, AgentRecord, Database, KeyState};

pub struct Agent {
    pub record: AgentRecord,
    /// Its connection: the one that takes jobs if its key is accepted, else one that waits.
    pub session: Option<Rc<Session>>,
    /// Since this master started.
    pub has_connected: bool,
    pub visitors: Vec<Rc<Session>>,
    /// When and from where a second device last tried to connect with its key.
    pub clone_seen: Option<(i64, std::net::IpAddr)>,
}

impl Agent {
    pub fn new(record: AgentRecord) -> Self {
        Self { record, session: None, has_connected: false, visitors: Vec::new(), clone_seen: None }
    }

    /// In seconds since 1970.
    pub fn last_seen(&self) -> Option<i64> {
        let session = self.session.as_ref().filter(|session| session.is_present());
        let silent = session.map(|session| now().saturating_sub(session.connection.last_heard()));
        silent.map(|silent| unix_seconds() - silent.as_secs() as i64).or(self.record.last_seen)
    }
}

pub struct Fleet {
    pub agents: BTreeMap<AgentId, Agent>,
    pub denied: BTreeMap<AgentId, PublicKey>,
    /// Keys that are pending, connections that wait for one, and agents that are present.
    pub pending: usize,
    pub waiting: usize,
    pub present: usize,
    loaded_at: Duration,
}

impl Fleet {
    pub fn load(database: &Database) -> store::Result<Self> {
        let records = database.agents()?;
        Ok(Self {
            pending: records.iter().filter(|(_, record)| record.state == KeyState::Pending).count(),
            agents: records.into_iter().map(|(id, record)| (id, Agent::new(record))).collect(),
            denied: database.denied_keys()?.into_iter().collect(),
            waiting: 0,
            present: 0,
            loaded_at: now(),
        })
    }

    /// Whether the master started so lately that this agent may still be waiting to try again.
    pub fn may_be_returning(&self, id: &AgentId) -> bool {
        now() < self.loaded_at + RESTART_GRACE
            && self.agents.get(id).is_some_and(|agent| !agent.has_connected)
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

    /// Gives back the agent that had the id under another key, whose sessions must be closed.
    pub fn put_key(&mut self, id: &AgentId, state: KeyState, key: PublicKey) -> Option<Agent> {
        if state == KeyState::Denied {
            self.denied.insert(id.clone(), key);
            return None;
        }
        let mut before = self.remove(id);
        let same = before.take_if(|agent| agent.record.key == key);
        let mut agent = same.unwrap_or_else(|| Agent::new(AgentRecord::new(state, key)));
        agent.record.state = state;
        self.pending += usize::from(state == KeyState::Pending);
        self.agents.insert(id.clone(), agent);
        before
    }

    pub fn remove(&mut self, id: &AgentId) -> Option<Agent> {
        let agent = self.agents.remove(id)?;
        self.pending -= usize::from(agent.record.state == KeyState::Pending);
        Some(agent)
    }
}
