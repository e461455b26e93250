//! Shell sessions.

use super::{Row, Sql, params};
use crate::store::{Result, ShellId, ShellRow};

fn shell(row: &Row<'_>) -> Result<ShellRow> {
    Ok(ShellRow {
        id: ShellId(row.get(0)?),
        agent: row.get(1)?,
        user: row.get(2)?,
        account: row.get(3)?,
        purpose: row.get(4)?,
        what: row.get(5)?,
        started: row.get(6)?,
        ended: row.get(7)?,
        outcome: row.get(8)?,
        recorded: row.get::<Option<i64>>(9)?.map(i64::unsigned_abs),
    })
}

impl dyn Sql + '_ {
    pub(super) fn read_shells(&self, ended: bool) -> Result<Vec<ShellRow>> {
        let sql = "SELECT * FROM shell_sessions WHERE (ended IS NOT NULL) = ? ORDER BY started, id";
        self.rows(sql, params![ended], shell)
    }

    pub(super) fn put_shell(&self, row: &ShellRow) -> Result<()> {
        let ShellRow { id, agent, user, account, purpose, what, started, ended, outcome, recorded } =
            row;
        self.delete_shell(*id)?;
        let sql = "INSERT INTO shell_sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let values =
            params![id.0, agent, user, account, purpose, what, started, *ended, outcome, *recorded];
        self.send(sql, values)
    }

    pub(super) fn delete_shell(&self, id: ShellId) -> Result<()> {
        self.send("DELETE FROM shell_sessions WHERE id = ?", params![id.0])
    }
}
