//! Each returner's place in the event log.

use rusqlite::params;

use super::Database;
use crate::store::{Result, ReturnerRow};

impl Database {
    pub(super) fn put_returner(&self, row: &ReturnerRow) -> Result<()> {
        let sql = "INSERT INTO returners (feed, cursor, dropped) VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET cursor = max(cursor, ?2), dropped = max(dropped, ?3)";
        self.run(sql, params![row.feed, row.cursor as i64, row.dropped as i64]).map(drop)
    }

    pub(super) fn forget_returner(&self, feed: &str) -> Result<()> {
        self.run("DELETE FROM returners WHERE feed = ?", [feed]).map(drop)
    }

    pub(super) fn read_returners(&self) -> Result<Vec<ReturnerRow>> {
        self.rows("SELECT feed, cursor, dropped FROM returners ORDER BY feed", [], |row| {
            let count = |index| row.get(index).map(i64::unsigned_abs);
            Ok(ReturnerRow { feed: row.get(0)?, cursor: count(1)?, dropped: count(2)? })
        })
    }
}
