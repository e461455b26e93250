//! Erases a job wherever the store has a part of it.

use pinch_proto::{AgentId, Jid};
use pinch_value::pack::pack;

use super::{Sql, params};
use crate::store::{Result, Standing};

impl dyn Sql + '_ {
    /// A job's own events hold nothing once the job has gone. Those with data are emptied, since a
    /// gap in the log would count as a loss.
    pub(super) fn purge_job(
        &self,
        jid: Jid,
        standings: &[(AgentId, Standing)],
        blobs: &mut Vec<String>,
    ) -> Result<usize> {
        let tags = &format!("salt/%/{jid}/%");
        if self.read_job(jid)?.is_some_and(|job| job.finished.is_none()) {
            return Ok(0);
        }
        self.wipe()?;
        let sql = "DELETE FROM targets WHERE jid = ? RETURNING file";
        blobs.extend(
            self.rows(sql, params![jid], |row| row.get::<Option<String>>(0))?.into_iter().flatten(),
        );
        let bytes: Option<i64> =
            self.value("DELETE FROM jobs WHERE jid = ? RETURNING bytes", params![jid])?;
        self.add_job_bytes(-bytes.unwrap_or_default())?;
        let mut count = usize::from(bytes.is_some());
        count += self.run("DELETE FROM history WHERE jid = ?", params![jid])?;
        for (id, standing) in standings {
            self.send(
                "UPDATE standings SET value = ? WHERE agent = ?",
                params![&standing.pack(), id],
            )?;
        }
        let empty = &pack(&pinch_value::map! { "_purged" => true }.into()).unwrap_or_default();
        let sql = "UPDATE event_log SET bytes = bytes - (SELECT coalesce(sum(length(data) - length(?3)), 0)
                       FROM events WHERE position <= measured AND (jid = ?1 OR tag LIKE ?2))";
        self.send(sql, params![jid, tags, empty])?;
        let sql = "DELETE FROM reactions WHERE state IS NOT NULL AND (jid = ?1 OR event_tag LIKE ?2
                       OR position IN (SELECT position FROM events WHERE jid = ?1))";
        self.send(sql, params![jid, tags])?;
        let sql = "UPDATE events SET data = ?3, checksum = NULL WHERE (jid = ?1 OR tag LIKE ?2) AND data != ?3";
        count += self.run(sql, params![jid, tags, empty])?;
        count +=
            self.run("UPDATE audit SET args = '' WHERE jid = ? AND args != ''", params![jid])?;
        self.give_back(count)
    }
}
