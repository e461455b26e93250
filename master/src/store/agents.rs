//! Agents' keys, and what was last known of each.

use pinch_proto::keys::PublicKey;
use pinch_proto::{AgentId, Payload};
use rusqlite::params;

use super::database::parsed;
use super::{Database, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyState {
    Accepted,
    Pending,
    Rejected,
    /// Shown under an id that has another key.
    Denied,
}

impl KeyState {
    pub const ALL: [Self; 4] = [Self::Accepted, Self::Pending, Self::Rejected, Self::Denied];

    /// Salt's name for the keys in this state.
    pub fn name(self) -> &'static str {
        match self {
            Self::Accepted => "minions",
            Self::Pending => "minions_pre",
            Self::Rejected => "minions_rejected",
            Self::Denied => "minions_denied",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.name() == name)
    }
}

#[derive(Clone)]
pub struct AgentRecord {
    /// Never `Denied`.
    pub state: KeyState,
    pub key: PublicKey,
    /// Packed; empty until the agent has sent them.
    pub grains: Payload,
    pub version: String,
    /// Seconds since 1970.
    pub last_seen: Option<i64>,
    /// Seconds by which its clock was ahead of the master's.
    pub clock_skew: Option<i64>,
}

impl AgentRecord {
    pub fn new(state: KeyState, key: PublicKey) -> Self {
        let (grains, version) = Default::default();
        Self { state, key, grains, version, last_seen: None, clock_skew: None }
    }
}

impl Database {
    pub fn agents(&self) -> Result<Vec<(AgentId, AgentRecord)>> {
        let sql = "SELECT id, state, key, grains, version, last_seen, clock_skew FROM agents";
        self.rows(sql, [], |row| {
            let record = AgentRecord {
                state: parsed(row, 1, KeyState::from_name)?,
                key: PublicKey(row.get(2)?),
                grains: row.get_ref(3)?.as_blob()?.into(),
                version: row.get(4)?,
                last_seen: row.get(5)?,
                clock_skew: row.get(6)?,
            };
            Ok((parsed(row, 0, |id| id.parse().ok())?, record))
        })
    }

    pub fn denied_keys(&self) -> Result<Vec<(AgentId, PublicKey)>> {
        self.rows("SELECT id, key FROM denied", [], |row| {
            Ok((parsed(row, 0, |id| id.parse().ok())?, PublicKey(row.get(1)?)))
        })
    }

    /// What was known under another key for this id is forgotten.
    pub fn put_key(&self, id: &AgentId, state: KeyState, key: PublicKey) -> Result<()> {
        let (id, key) = (id.as_str(), key.0);
        if state == KeyState::Denied {
            return self
                .run("INSERT OR REPLACE INTO denied VALUES (?, ?)", params![id, key])
                .map(drop);
        }
        self.run("DELETE FROM agents WHERE id = ? AND key != ?", params![id, key])?;
        let sql = "INSERT INTO agents (id, state, key) VALUES (?, ?, ?)
                   ON CONFLICT DO UPDATE SET state = excluded.state";
        self.run(sql, params![id, state.name(), key]).map(drop)
    }

    pub fn delete_key(&self, id: &AgentId, state: KeyState) -> Result<()> {
        let sql = match state {
            KeyState::Denied => "DELETE FROM denied WHERE id = ?",
            _ => "DELETE FROM agents WHERE id = ?",
        };
        self.run(sql, [id.as_str()]).map(drop)
    }

    /// Saves all of a record but its key and state.
    pub fn put_sighting(&self, id: &AgentId, record: &AgentRecord) -> Result<()> {
        let AgentRecord { key, grains, version, last_seen, clock_skew, .. } = record;
        let sql = "UPDATE agents SET grains = ?, version = ?, last_seen = ?, clock_skew = ?
                   WHERE id = ? AND key = ?";
        self.run(sql, params![&grains[..], version, last_seen, clock_skew, id.as_str(), key.0])
            .map(drop)
    }
}
