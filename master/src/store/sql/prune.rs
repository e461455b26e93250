//! Keeps the job cache and the event log within their bounds. Open jobs are never removed.

use pinch_proto::Jid;

use super::{Sql, params};
use crate::limits::{FAILED_REACTION_BYTES, FAILED_REACTIONS};
use crate::store::Result;

/// Rows removed in one transaction, about, so that other work is not held up.
const STEP_TARGETS: usize = 5000;
const STEP_JOBS: usize = 1000;
const STEP_JOB_BYTES: i64 = 64 * 1024 * 1024;
const STEP_EVENTS: i64 = 20_000;

/// What an event's row is counted as, with 64 bytes for its numbers.
const EVENT_BYTES: &str = "64 + octet_length(tag) + coalesce(octet_length(agent), 0) + \
                           coalesce(length(cause), 0) + coalesce(length(data), 0)";

impl dyn Sql + '_ {
    pub(super) fn read_sizes(&self) -> Result<(u64, u64)> {
        let sql = "SELECT job_bytes, bytes FROM master, event_log";
        Ok(self.rows(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?.pop().unwrap_or_default())
    }

    pub(super) fn prune_jobs(
        &self,
        cutoff: i64,
        most_bytes: u64,
        in_use: &[Jid],
        blobs: &mut Vec<String>,
    ) -> Result<usize> {
        let (mut total, mut due, mut size) = (self.read_sizes()?.0 as i64, Vec::new(), 0);
        let sql = "SELECT jid, finished, bytes FROM jobs WHERE finished IS NOT NULL
                   ORDER BY finished, jid";
        self.scan(sql, [], |row| {
            let (jid, finished, bytes): (Jid, i64, i64) = (row.get(0)?, row.get(1)?, row.get(2)?);
            if finished >= cutoff && total as u64 <= most_bytes {
                return Ok(false);
            }
            total -= bytes;
            if !in_use.contains(&jid) {
                size += bytes;
                due.push((jid, bytes));
            }
            Ok(due.len() < STEP_JOBS && size < STEP_JOB_BYTES)
        })?;
        let (mut removed, mut taken) = (0, 0);
        let jids = |count| due[..count].iter().map(|(jid, _)| params![*jid]);
        self.scan_each("SELECT count(*) FROM targets WHERE jid = ?", jids(due.len()), |_, row| {
            (removed, taken) = (removed + 1 + row.get::<u64>(0)? as usize, taken + 1);
            Ok(removed <= STEP_TARGETS)
        })?;
        // With a test for null here, PostgreSQL might read every large return for each job.
        let sql = "SELECT file FROM targets WHERE jid = ? AND coalesce(file, '') != ''";
        self.scan_each(sql, jids(taken), |_, row| {
            blobs.push(row.get(0)?);
            Ok(true)
        })?;
        self.send_each("DELETE FROM targets WHERE jid = ?", jids(taken))?;
        self.send_each("DELETE FROM jobs WHERE jid = ?", jids(taken))?;
        self.add_job_bytes(-due[..taken].iter().map(|(_, bytes)| bytes).sum::<i64>())?;
        self.give_back(removed)
    }

    pub(super) fn without_job(&self, names: &[String]) -> Result<Vec<String>> {
        let sql = "SELECT 1 FROM targets WHERE file = ? LIMIT 1";
        let found = self.find_each(sql, names.iter().map(|name| params![name]), |_, _| Ok(()))?;
        Ok(names.iter().zip(found).filter(|it| it.1.is_none()).map(|it| it.0.clone()).collect())
    }

    pub(super) fn prune_events(&self, most_bytes: u64) -> Result<usize> {
        let last = self.last_event()? as i64;
        let sql = format!(
            "UPDATE event_log SET measured = ?1, bytes = bytes +
                 (SELECT sum({EVENT_BYTES}) FROM events WHERE position > measured)
             WHERE measured < ?1"
        );
        self.send(&sql, params![last])?;
        let mut bytes = self.read_sizes()?.1 as i64;
        if bytes as u64 <= most_bytes {
            return Ok(0);
        }
        let sql = format!(
            "SELECT position, {EVENT_BYTES} FROM events WHERE position < ? ORDER BY position LIMIT ?"
        );
        let oldest: Vec<(i64, i64)> =
            self.rows(&sql, params![last, STEP_EVENTS], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut cut = 0_i64;
        for (position, size) in oldest {
            if bytes as u64 > most_bytes {
                (cut, bytes) = (position, bytes - size);
            }
        }
        self.send("UPDATE event_log SET bytes = ?", params![bytes])?;
        self.give_back(self.run("DELETE FROM events WHERE position <= ?", params![cut])?)
    }

    pub(super) fn prune_reactions(&self) -> Result<usize> {
        let sql = "DELETE FROM reactions WHERE id IN (SELECT id FROM
                       (SELECT id, row_number() OVER newest AS place,
                           sum(length(action) + coalesce(length(event), 0)) OVER newest AS bytes
                        FROM reactions WHERE state IS NOT NULL WINDOW newest AS (ORDER BY id DESC))
                       AS failed WHERE place > ? OR bytes > ?)";
        self.run(sql, params![FAILED_REACTIONS, FAILED_REACTION_BYTES])
    }

    /// Gives back the room of rows that have been `removed`.
    pub(super) fn give_back(&self, removed: usize) -> Result<usize> {
        if removed > 0 {
            self.reclaim()?;
        }
        Ok(removed)
    }
}
