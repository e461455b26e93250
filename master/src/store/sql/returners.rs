//! Each returner's place in the event log.

use super::{Sql, params};
use crate::store::{Result, ReturnerRow};

impl dyn Sql + '_ {
    pub(super) fn put_returner(&self, row: &ReturnerRow) -> Result<()> {
        let sql = "INSERT INTO returners (feed, cursor, dropped) VALUES (?1, ?2, ?3)
                   ON CONFLICT (feed) DO UPDATE SET
                       cursor = CASE WHEN returners.cursor > ?2 THEN returners.cursor ELSE ?2 END,
                       dropped = CASE WHEN returners.dropped > ?3 THEN returners.dropped ELSE ?3 END";
        self.send(sql, params![&row.feed, row.cursor, row.dropped])
    }

    pub(super) fn forget_returner(&self, feed: &str) -> Result<()> {
        self.send("DELETE FROM returners WHERE feed = ?", params![feed])
    }

    pub(super) fn read_returners(&self) -> Result<Vec<ReturnerRow>> {
        self.rows("SELECT feed, cursor, dropped FROM returners ORDER BY feed", [], |row| {
            let count = |index| row.get(index).map(i64::unsigned_abs);
            Ok(ReturnerRow { feed: row.get(0)?, cursor: count(1)?, dropped: count(2)? })
        })
    }
}
