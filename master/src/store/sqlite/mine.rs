//! The mine: values that agents publish for one another.

use std::collections::HashSet;

use pinch_proto::AgentId;
use rusqlite::params;

use super::{Database, bytes, checksum, is_sound};
use crate::limits::MINE_FUNCTIONS;
use crate::store::{Error, Refused, Result};

/// An agent, and its packed value.
type Entry = (AgentId, Vec<u8>);

impl Database {
    pub(super) fn put_mine(
        &self,
        agent: &AgentId,
        values: &[(String, Vec<u8>)],
        clear: bool,
    ) -> Result<()> {
        if clear {
            self.run("DELETE FROM mine WHERE agent = ?", [agent.as_str()])?;
        }
        let sql = "SELECT function FROM mine WHERE agent = ?";
        let kept: Vec<String> = self.rows(sql, [agent.as_str()], |row| row.get(0))?;
        let names: HashSet<_> = kept.iter().chain(values.iter().map(|(name, _)| name)).collect();
        if names.len() > MINE_FUNCTIONS {
            return Err(Error::Refused(Refused::TooManyMineFunctions));
        }
        for (function, value) in values {
            let sql = "INSERT OR REPLACE INTO mine VALUES (?, ?, ?, ?)";
            self.run(sql, params![agent.as_str(), function, value, checksum(&[value])])?;
        }
        Ok(())
    }

    pub(super) fn delete_mine(&self, agent: &AgentId, function: &str) -> Result<()> {
        let sql = "DELETE FROM mine WHERE agent = ? AND function = ?";
        self.run(sql, [agent.as_str(), function]).map(drop)
    }

    pub(super) fn read_mine(
        &self,
        agents: Vec<AgentId>,
        function: &str,
        limit: usize,
    ) -> Result<Option<Vec<Entry>>> {
        let (mut found, mut size) = (Vec::new(), 0);
        for agent in agents {
            let sql = "SELECT value, checksum FROM mine WHERE agent = ? AND function = ?";
            let mut rows = self.rows(sql, [agent.as_str(), function], |row| {
                let value = bytes(row, 0)?;
                Ok(is_sound(row, 1, &[value])?.then(|| value.to_vec()))
            })?;
            let Some(value) = rows.pop() else { continue };
            let value = value.ok_or_else(|| {
                Error::Damaged(format!("the mine's {function} of {agent}; run mine.update there"))
            })?;
            size += value.len();
            if size > limit {
                return Ok(None);
            }
            found.push((agent, value));
        }
        Ok(Some(found))
    }
}
