//! Agents' keys, and what was last known of each.

use pinch_proto::AgentId;
use pinch_proto::keys::PublicKey;
use rusqlite::{Row, params};

use super::{Database, bytes, checksum, is_sound, parsed};
use crate::store::{AgentRecord, KeyState, Labels, Result};

fn agent_record(row: &Row<'_>) -> rusqlite::Result<(AgentId, AgentRecord)> {
    let id: AgentId = parsed(row, 0, |id| id.parse().ok())?;
    let state = if is_sound(row, 7, &[bytes(row, 0)?, bytes(row, 1)?, bytes(row, 2)?])? {
        parsed(row, 1, KeyState::from_name)?
    } else {
        log::error!(
            "the stored key of {id} is damaged, and counts as rejected until it is deleted"
        );
        KeyState::Rejected
    };
    let grains = bytes(row, 3)?;
    let record = AgentRecord {
        state,
        key: PublicKey(row.get(2)?),
        grains: if is_sound(row, 8, &[grains])? { grains.into() } else { [].into() },
        version: row.get(4)?,
        last_seen: row.get(5)?,
        clock_skew: row.get(6)?,
        labels: labels(row, 9, &id)?,
    };
    Ok((id, record))
}

/// From this column and the checksum that follows it.
fn labels(row: &Row<'_>, column: usize, id: &AgentId) -> rusqlite::Result<Labels> {
    let packed = bytes(row, column)?;
    if !is_sound(row, column + 1, &[packed])? {
        log::error!("the stored labels of {id} are damaged, so it has none; set them again");
        return Ok(Labels::default());
    }
    Ok(Labels::unpack(packed))
}

impl Database {
    pub fn has_agents(&self) -> Result<bool> {
        Ok(self.number("SELECT EXISTS (SELECT 1 FROM agents)")? > 0)
    }

    pub(super) fn read_agents(&self) -> Result<Vec<(AgentId, AgentRecord)>> {
        let sql = "SELECT id, state, key, grains, version, last_seen, clock_skew, checksum,
                       grains_checksum, labels, labels_checksum FROM agents";
        self.rows(sql, [], agent_record)
    }

    pub(super) fn read_denied_keys(&self) -> Result<Vec<(AgentId, PublicKey)>> {
        self.rows("SELECT id, key FROM denied", [], |row| {
            Ok((parsed(row, 0, |id| id.parse().ok())?, PublicKey(row.get(1)?)))
        })
    }

    pub(super) fn put_key(&self, id: &AgentId, state: KeyState, key: PublicKey) -> Result<()> {
        let (id, key) = (id.as_str(), key.0);
        if state == KeyState::Denied {
            let sql = "INSERT OR REPLACE INTO denied VALUES (?, ?)";
            return self.run(sql, params![id, key]).map(drop);
        }
        self.run("DELETE FROM agents WHERE id = ? AND key != ?", params![id, key])?;
        let sql = "INSERT INTO agents (id, state, key, checksum) VALUES (?, ?, ?, ?)
                   ON CONFLICT DO UPDATE SET state = excluded.state, checksum = excluded.checksum";
        let sum = checksum(&[id.as_bytes(), state.name().as_bytes(), &key]);
        self.run(sql, params![id, state.name(), key, sum]).map(drop)
    }

    pub(super) fn delete_key(&self, id: &AgentId, state: KeyState) -> Result<()> {
        let sql = match state {
            KeyState::Denied => "DELETE FROM denied WHERE id = ?",
            _ => "DELETE FROM agents WHERE id = ?",
        };
        self.run(sql, [id.as_str()]).map(drop)
    }

    pub(super) fn label(&self, id: &AgentId, set: &Labels, remove: &[String]) -> Result<()> {
        let sql = "SELECT labels, labels_checksum FROM agents WHERE id = ?";
        let before = self.rows(sql, [id.as_str()], |row| labels(row, 0, id))?.pop();
        let packed = before.unwrap_or_default().edited(set, remove).pack();
        let sql = "UPDATE agents SET labels = ?, labels_checksum = ? WHERE id = ?";
        self.run(sql, params![packed, checksum(&[&packed]), id.as_str()]).map(drop)
    }

    pub(super) fn put_sighting(&self, id: &AgentId, record: &AgentRecord) -> Result<()> {
        let AgentRecord { key, grains, version, last_seen, clock_skew, .. } = record;
        let sql = "UPDATE agents SET grains = ?, grains_checksum = ?, version = ?, last_seen = ?,
                       clock_skew = ?
                   WHERE id = ? AND key = ?";
        let (grains, sum, id) = (&grains[..], checksum(&[grains]), id.as_str());
        self.run(sql, params![grains, sum, version, last_seen, clock_skew, id, key.0]).map(drop)
    }
}
