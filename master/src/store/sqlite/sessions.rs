//! Shell sessions.

use rusqlite::{Row, params};

use super::{Database, parsed};
use crate::store::{Result, ShellId, ShellRow};

fn shell(row: &Row<'_>) -> rusqlite::Result<ShellRow> {
    Ok(ShellRow {
        id: ShellId(row.get::<_, i64>(0)? as u64),
        agent: parsed(row, 1, |id| id.parse().ok())?,
        user: row.get(2)?,
        account: row.get(3)?,
        purpose: row.get(4)?,
        what: row.get(5)?,
        started: row.get(6)?,
        ended: row.get(7)?,
        outcome: row.get(8)?,
        recorded: row.get::<_, Option<i64>>(9)?.map(i64::unsigned_abs),
    })
}

impl Database {
    pub(super) fn read_shells(&self, ended: bool) -> Result<Vec<ShellRow>> {
        let sql = "SELECT * FROM shell_sessions WHERE (ended IS NOT NULL) = ? ORDER BY started, id";
        self.rows(sql, [ended], shell)
    }

    pub(super) fn put_shell(&self, row: &ShellRow) -> Result<()> {
        let ShellRow { id, agent, user, account, purpose, what, started, ended, outcome, recorded } =
            row;
        let (id, agent, recorded) = (id.0 as i64, agent.as_str(), recorded.map(|it| it as i64));
        let sql = "INSERT OR REPLACE INTO shell_sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let values =
            params![id, agent, user, account, purpose, what, started, ended, outcome, recorded];
        self.run(sql, values).map(drop)
    }

    pub(super) fn delete_shell(&self, id: ShellId) -> Result<()> {
        self.run("DELETE FROM shell_sessions WHERE id = ?", [id.0 as i64]).map(drop)
    }
}
