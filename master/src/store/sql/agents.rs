//! Agents' keys, and what was last known of each.

use std::collections::BTreeMap;

use pinch_proto::AgentId;
use pinch_proto::keys::PublicKey;

use super::{Row, Sql, checksum, params};
use crate::store::{AgentRecord, KeyState, Labels, Result};

fn agent_record(row: &Row<'_>) -> Result<(AgentId, AgentRecord)> {
    let id: AgentId = row.get(0)?;
    let state = if row.is_sound(7, &[row.bytes(0), row.bytes(1), row.bytes(2)])? {
        row.parsed(1, KeyState::from_name)?
    } else {
        log::error!(
            "the stored key of {id} is damaged, and counts as rejected until it is deleted"
        );
        KeyState::Rejected
    };
    let grains = row.bytes(3);
    let record = AgentRecord {
        state,
        key: PublicKey(row.get(2)?),
        grains: if row.is_sound(8, &[grains])? { grains.into() } else { [].into() },
        version: row.get(4)?,
        last_seen: row.get(5)?,
        clock_skew: row.get(6)?,
        labels: labels(row, 9, &id)?,
    };
    Ok((id, record))
}

/// From this column and the checksum that follows it.
fn labels(row: &Row<'_>, column: usize, id: &AgentId) -> Result<Labels> {
    let packed = row.bytes(column);
    if !row.is_sound(column + 1, &[packed])? {
        log::error!("the stored labels of {id} are damaged, so it has none; set them again");
        return Ok(Labels::default());
    }
    Ok(Labels::unpack(packed))
}

impl dyn Sql + '_ {
    pub fn has_agents(&self) -> Result<bool> {
        Ok(self.value("SELECT EXISTS (SELECT 1 FROM agents)", [])? == Some(true))
    }

    pub(super) fn read_agents(&self) -> Result<Vec<(AgentId, AgentRecord)>> {
        let sql = "SELECT id, state, key, grains, version, last_seen, clock_skew, checksum,
                       grains_checksum, labels, labels_checksum FROM agents";
        self.rows(sql, [], agent_record)
    }

    pub(super) fn read_denied_keys(&self) -> Result<Vec<(AgentId, PublicKey)>> {
        self.rows("SELECT id, key FROM denied", [], |row| Ok((row.get(0)?, PublicKey(row.get(1)?))))
    }

    pub(super) fn put_key(&self, id: &AgentId, state: KeyState, key: PublicKey) -> Result<()> {
        if state != KeyState::Denied {
            return self.put_keys(&[(id, (state, key))].into());
        }
        let sql =
            "INSERT INTO denied VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET key = excluded.key";
        self.send(sql, params![id, &key.0])
    }

    /// None of them is a denied one.
    pub(super) fn put_keys(&self, keys: &BTreeMap<&AgentId, (KeyState, PublicKey)>) -> Result<()> {
        let rows = keys.iter().map(|(id, (_, key))| params![*id, &key.0]);
        self.send_each("DELETE FROM agents WHERE id = ? AND key != ?", rows)?;
        let sql = "INSERT INTO agents (id, state, key, checksum) VALUES (?, ?, ?, ?)
                   ON CONFLICT (id) DO UPDATE SET state = excluded.state, checksum = excluded.checksum";
        let rows = keys.iter().map(|(id, (state, key))| {
            let sum = checksum(&[id.as_str().as_bytes(), state.name().as_bytes(), &key.0]);
            params![*id, state.name(), &key.0, sum]
        });
        self.send_each(sql, rows)
    }

    pub(super) fn delete_key(&self, id: &AgentId, state: KeyState) -> Result<()> {
        let sql = match state {
            KeyState::Denied => "DELETE FROM denied WHERE id = ?",
            _ => "DELETE FROM agents WHERE id = ?",
        };
        self.send(sql, params![id])
    }

    pub(super) fn label(&self, ids: &[AgentId], set: &Labels, remove: &[String]) -> Result<()> {
        let sql = "SELECT labels, labels_checksum FROM agents WHERE id = ?";
        let mut edited = BTreeMap::new();
        self.scan_each(sql, ids.iter().map(|id| params![id]), |index, row| {
            edited.insert(&ids[index], labels(row, 0, &ids[index])?.edited(set, remove).pack());
            Ok(true)
        })?;
        let sql = "UPDATE agents SET labels = ?, labels_checksum = ? WHERE id = ?";
        self.send_each(sql, edited.iter().map(|(id, it)| params![it, checksum(&[it]), *id]))
    }

    /// They are listed by id and key.
    pub(super) fn put_sightings(
        &self,
        sightings: &BTreeMap<(&AgentId, [u8; 32]), &AgentRecord>,
    ) -> Result<()> {
        let sql = "UPDATE agents SET grains = ?, grains_checksum = ?, version = ?, last_seen = ?,
                       clock_skew = ?
                   WHERE id = ? AND key = ?";
        let rows = sightings.iter().map(|((id, key), record)| {
            let AgentRecord { grains, version, last_seen, clock_skew, .. } = record;
            params![&grains[..], checksum(&[grains]), version, *last_seen, *clock_skew, *id, key]
        });
        self.send_each(sql, rows)
    }
}
