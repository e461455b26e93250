//! Keeps the job cache and the event log within their bounds. Open jobs are never removed.

use pinch_proto::Jid;

use super::Database;
use crate::limits::{FAILED_REACTION_BYTES, FAILED_REACTIONS};
use crate::store::{Reads, Result};

/// Rows removed in one transaction, about, so that other work is not held up.
const STEP_TARGETS: usize = 5000;
const STEP_JOBS: i64 = 1000;
const STEP_EVENTS: i64 = 20_000;

/// What an event's row is counted as, with 64 bytes for its numbers.
const EVENT_BYTES: &str = "64 + octet_length(tag) + coalesce(octet_length(agent), 0) + \
                           coalesce(length(cause), 0) + coalesce(length(data), 0)";

impl Database {
    pub(super) fn prune_jobs(
        &self,
        cutoff: i64,
        most_bytes: u64,
        in_use: &[Jid],
        blobs: &mut Vec<String>,
    ) -> Result<usize> {
        let mut total = self.sizes()?.0 as i64;
        let sql = "SELECT jid, finished, bytes FROM jobs WHERE finished IS NOT NULL
                   ORDER BY finished LIMIT ?";
        let oldest = self.rows(sql, [STEP_JOBS + in_use.len() as i64], |row| {
            Ok((row.get::<_, i64>(0)?, row.get::<_, i64>(1)?, row.get::<_, i64>(2)?))
        })?;
        let mut removed = 0;
        for (jid, finished, bytes) in oldest {
            if (finished >= cutoff && total as u64 <= most_bytes) || removed > STEP_TARGETS {
                break;
            }
            total -= bytes;
            if !in_use.contains(&Jid(jid as u64)) {
                let sql = "DELETE FROM targets WHERE jid = ? RETURNING file";
                let targets = self.rows(sql, [jid], |row| row.get::<_, Option<String>>(0))?;
                removed += 1 + targets.len();
                blobs.extend(targets.into_iter().flatten());
                self.run("DELETE FROM jobs WHERE jid = ?", [jid])?;
            }
        }
        self.give_back(removed)
    }

    pub(super) fn without_job(&self, names: Vec<String>) -> Result<Vec<String>> {
        let mut unreferenced = Vec::new();
        for name in names {
            let sql = "SELECT 1 FROM targets WHERE file = ? LIMIT 1";
            unreferenced.extend(self.value::<i64>(sql, [&name])?.is_none().then_some(name));
        }
        Ok(unreferenced)
    }

    pub(super) fn prune_events(&self, most_bytes: u64) -> Result<usize> {
        let last = self.newest_event()? as i64;
        let sql = format!(
            "UPDATE event_log SET measured = ?1, bytes = bytes +
                 (SELECT sum({EVENT_BYTES}) FROM events WHERE position > measured)
             WHERE measured < ?1"
        );
        self.run(&sql, [last])?;
        let mut bytes = self.sizes()?.1 as i64;
        if bytes as u64 <= most_bytes {
            return Ok(0);
        }
        let sql = format!(
            "SELECT position, {EVENT_BYTES} FROM events WHERE position < ? ORDER BY position LIMIT ?"
        );
        let oldest: Vec<(i64, i64)> =
            self.rows(&sql, [last, STEP_EVENTS], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut cut = 0;
        for (position, size) in oldest {
            if bytes as u64 > most_bytes {
                (cut, bytes) = (position, bytes - size);
            }
        }
        self.run("UPDATE event_log SET bytes = ?", [bytes])?;
        self.give_back(self.run("DELETE FROM events WHERE position <= ?", [cut])?)
    }

    pub(super) fn prune_reactions(&self) -> Result<usize> {
        let sql = "DELETE FROM reactions WHERE id IN (SELECT id FROM
                       (SELECT id, row_number() OVER newest AS place,
                           sum(length(action) + coalesce(length(event), 0)) OVER newest AS bytes
                        FROM reactions WHERE state IS NOT NULL WINDOW newest AS (ORDER BY id DESC))
                       WHERE place > ? OR bytes > ?)";
        self.run(sql, [FAILED_REACTIONS, FAILED_REACTION_BYTES])
    }

    /// Returns the pages of rows that have been `removed` to the file system.
    pub(super) fn give_back(&self, removed: usize) -> Result<usize> {
        if removed > 0 {
            self.rows("PRAGMA incremental_vacuum", [], |_| Ok(()))?;
        }
        Ok(removed)
    }
}
