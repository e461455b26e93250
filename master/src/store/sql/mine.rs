//! The mine: values that agents publish for one another.

use std::collections::BTreeMap;

use pinch_proto::AgentId;

use super::{Sql, checksum, params};
use crate::limits::MINE_FUNCTIONS;
use crate::store::{Error, Refused, Result};

/// An agent, and its packed value.
type Entry = (AgentId, Vec<u8>);

impl dyn Sql + '_ {
    pub(super) fn put_mine(
        &self,
        agent: &AgentId,
        values: &[(String, Vec<u8>)],
        clear: bool,
    ) -> Result<()> {
        let values = BTreeMap::from_iter(values.iter().map(|(function, value)| (function, value)));
        let mut kept: Vec<String> = Vec::new();
        if clear {
            self.send("DELETE FROM mine WHERE agent = ?", params![agent])?;
        } else {
            let sql = "SELECT function FROM mine WHERE agent = ?";
            kept = self.rows(sql, params![agent], |row| row.get(0))?;
        }
        kept.retain(|function| !values.contains_key(function));
        if kept.len() + values.len() > MINE_FUNCTIONS {
            return Err(Error::Refused(Refused::TooManyMineFunctions));
        }
        let sql = "INSERT INTO mine VALUES (?, ?, ?, ?) ON CONFLICT (agent, function)
                   DO UPDATE SET value = excluded.value, checksum = excluded.checksum";
        let rows = values.into_iter().map(|(name, it)| params![agent, name, it, checksum(&[it])]);
        self.send_each(sql, rows)
    }

    pub(super) fn delete_mine(&self, agent: &AgentId, function: &str) -> Result<()> {
        let sql = "DELETE FROM mine WHERE agent = ? AND function = ?";
        self.send(sql, params![agent, function])
    }

    pub(super) fn read_mine(
        &self,
        agents: &[AgentId],
        function: &str,
        limit: usize,
    ) -> Result<Option<Vec<Entry>>> {
        let (mut found, mut size) = (Vec::new(), 0);
        let sql = "SELECT value, checksum FROM mine WHERE agent = ? AND function = ?";
        self.scan_each(sql, agents.iter().map(|agent| params![agent, function]), |index, row| {
            let (agent, value) = (&agents[index], row.bytes(0));
            if !row.is_sound(1, &[value])? {
                let what = format!("the mine's {function} of {agent}; run mine.update there");
                return Err(Error::Damaged(what));
            }
            size += value.len();
            found.push((agent.clone(), value.into()));
            Ok(size <= limit)
        })?;
        Ok((size <= limit).then_some(found))
    }
}
