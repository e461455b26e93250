//! Devices' data budgets, and what they have used.

use std::collections::BTreeMap;

use pinch_proto::AgentId;

use super::{Row, Sql, params};
use crate::limits::{METERED_DAYS, METERED_MONTHS};
use crate::store::{Budget, Day, Result, Usage, Volume};

fn usage(row: &Row<'_>) -> Result<(AgentId, Usage)> {
    let (sent, received) = (row.get(3)?, row.get(4)?);
    let (is_month, start, volume) = (row.get(1)?, row.get(2)?, Volume { sent, received });
    Ok((row.get(0)?, Usage { is_month, start, volume }))
}

impl dyn Sql + '_ {
    pub(super) fn read_budgets(&self) -> Result<Vec<(AgentId, Budget)>> {
        self.rows("SELECT agent, cap, rate, month_starts, lifted_until FROM budgets", [], |row| {
            let bytes = |at| row.get(at);
            let (month_starts, lifted_until) = (row.get::<i64>(3)? as u8, row.get(4)?);
            let budget = Budget { cap: bytes(1)?, rate: bytes(2)?, month_starts, lifted_until };
            Ok((row.get(0)?, budget))
        })
    }

    pub(super) fn put_budgets(&self, all: &[(AgentId, Budget)]) -> Result<()> {
        let all = BTreeMap::from_iter(all.iter().map(|(id, budget)| (id, budget)));
        self.send_each("DELETE FROM budgets WHERE agent = ?", all.keys().map(|id| params![*id]))?;
        let set = all.into_iter().filter(|(_, budget)| **budget != Budget::default());
        let rows = set.map(|(id, it)| {
            params![it.cap, it.rate, u32::from(it.month_starts), it.lifted_until, id]
        });
        self.send_each("INSERT INTO budgets SELECT id, ?, ?, ?, ? FROM agents WHERE id = ?", rows)
    }

    pub(super) fn read_current_usage(&self, today: Day) -> Result<Vec<(AgentId, Usage)>> {
        // By way of the agents, so that no device's past is read.
        let sql = "SELECT agent, is_month, start, sent, received FROM agents CROSS JOIN usage
                   WHERE agent = id AND is_month = ? AND start BETWEEN ? AND ?";
        let mut rows = self.rows(sql, params![false, today, today], usage)?;
        rows.extend(self.rows(sql, params![true, today - 30, today], usage)?);
        Ok(rows)
    }

    pub(super) fn read_usage(&self, id: &AgentId) -> Result<Vec<Usage>> {
        let sql = "SELECT agent, is_month, start, sent, received FROM usage WHERE agent = ?
                   ORDER BY is_month, start DESC";
        self.rows(sql, params![id], |row| Ok(usage(row)?.1))
    }

    pub(super) fn put_usage(&self, all: &[(AgentId, Usage)]) -> Result<()> {
        let all = BTreeMap::from_iter(
            all.iter().map(|(id, it)| ((id, it.is_month, it.start), it.volume)),
        );
        let sql = "INSERT INTO usage SELECT id, ?, ?, ?, ? FROM agents WHERE id = ?
                   ON CONFLICT (agent, is_month, start)
                   DO UPDATE SET sent = excluded.sent, received = excluded.received";
        let rows = all
            .iter()
            .map(|(&(id, is_month, start), it)| params![is_month, start, it.sent, it.received, id]);
        self.send_each(sql, rows)?;
        let newest =
            BTreeMap::from_iter(all.keys().map(|&(id, is_month, start)| ((id, is_month), start)));
        let rows = newest.into_iter().map(|((id, is_month), start)| {
            let kept = if is_month { METERED_MONTHS * 30 } else { METERED_DAYS };
            params![id, is_month, start - kept]
        });
        self.send_each("DELETE FROM usage WHERE agent = ? AND is_month = ? AND start <= ?", rows)
    }
}
