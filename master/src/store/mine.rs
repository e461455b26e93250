//! The mine: values that agents publish for one another.

use std::collections::HashSet;

use pinch_proto::AgentId;
use rusqlite::params;

use super::{Database, Result};

/// An agent, and its packed value.
type Entry = (AgentId, Vec<u8>);

impl Database {
    /// False, and nothing is changed, if the agent would then have more than `most` functions.
    pub fn put_mine(
        &self,
        agent: &AgentId,
        values: &[(String, Vec<u8>)],
        clear: bool,
        most: usize,
    ) -> Result<bool> {
        let sql = "SELECT function FROM mine WHERE agent = ? AND NOT ?";
        let kept: Vec<String> = self.rows(sql, params![agent.as_str(), clear], |row| row.get(0))?;
        let names: HashSet<_> = kept.iter().chain(values.iter().map(|(name, _)| name)).collect();
        if names.len() > most {
            return Ok(false);
        }
        if clear {
            self.run("DELETE FROM mine WHERE agent = ?", [agent.as_str()])?;
        }
        for (function, value) in values {
            let sql = "INSERT OR REPLACE INTO mine VALUES (?, ?, ?)";
            self.run(sql, params![agent.as_str(), function, value])?;
        }
        Ok(true)
    }

    pub fn delete_mine(&self, agent: &AgentId, function: &str) -> Result<()> {
        let sql = "DELETE FROM mine WHERE agent = ? AND function = ?";
        self.run(sql, [agent.as_str(), function]).map(drop)
    }

    /// The packed values that these agents have for a function; `None` if they pass `limit` bytes.
    pub fn mine(
        &self,
        agents: Vec<AgentId>,
        function: &str,
        limit: usize,
    ) -> Result<Option<Vec<Entry>>> {
        let (mut found, mut bytes) = (Vec::new(), 0);
        for agent in agents {
            let sql = "SELECT value FROM mine WHERE agent = ? AND function = ?";
            if let Some(value) = self.value::<Vec<u8>>(sql, [agent.as_str(), function])? {
                bytes += value.len();
                if bytes > limit {
                    return Ok(None);
                }
                found.push((agent, value));
            }
        }
        Ok(Some(found))
    }
}
