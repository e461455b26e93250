//! Erases a job wherever the store has a part of it.

use pinch_proto::{AgentId, Jid};
use pinch_value::pack::pack;
use rusqlite::params;

use super::Database;
use crate::store::{Result, Standing};

impl Database {
    /// A job's own events hold nothing once the job has gone. Those with data are emptied, since a
    /// gap in the log would count as a loss.
    pub(super) fn purge_job(
        &self,
        jid: Jid,
        standings: &[(AgentId, Standing)],
        blobs: &mut Vec<String>,
    ) -> Result<usize> {
        let (number, tags) = (jid.0 as i64, format!("salt/*/{jid}/*"));
        if self.read_job(jid)?.is_some_and(|job| job.finished.is_none()) {
            return Ok(0);
        }
        self.sql.execute_batch("PRAGMA secure_delete = ON")?;
        let sql = "DELETE FROM targets WHERE jid = ? RETURNING file";
        blobs.extend(
            self.rows(sql, [number], |row| row.get::<_, Option<String>>(0))?.into_iter().flatten(),
        );
        let mut count = self.run("DELETE FROM jobs WHERE jid = ?", [number])?;
        count += self.run("DELETE FROM history WHERE jid = ?", [number])?;
        for (id, standing) in standings {
            self.run(
                "UPDATE standings SET value = ? WHERE agent = ?",
                params![standing.pack(), id.as_str()],
            )?;
        }
        let empty = pack(&pinch_value::map! { "_purged" => true }.into()).unwrap_or_default();
        let sql = "UPDATE event_log SET bytes = bytes - (SELECT coalesce(sum(length(data) - length(?3)), 0)
                       FROM events WHERE position <= measured AND (jid = ?1 OR tag GLOB ?2))";
        self.run(sql, params![number, tags, empty])?;
        let sql = "DELETE FROM reactions WHERE state IS NOT NULL AND (jid = ?1 OR event_tag GLOB ?2
                       OR position IN (SELECT position FROM events WHERE jid = ?1))";
        self.run(sql, params![number, tags])?;
        let sql = "UPDATE events SET data = ?3, checksum = NULL WHERE (jid = ?1 OR tag GLOB ?2) AND data != ?3";
        count += self.run(sql, params![number, tags, empty])?;
        count += self.run("UPDATE audit SET args = '' WHERE jid = ? AND args != ''", [number])?;
        self.give_back(count)
    }

    /// After a purge, since the write-ahead log still has the pages as they were.
    pub(super) fn forget_old_pages(&self) {
        let done =
            self.sql.execute_batch("PRAGMA secure_delete = FAST; PRAGMA wal_checkpoint(TRUNCATE)");
        if let Err(error) = done {
            log::warn!("the store's log may keep parts of a purged job for a while: {error}");
        }
    }
}
