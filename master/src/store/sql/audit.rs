//! The audit log.

use std::collections::BTreeMap;

use pinch_pattern::glob;
use pinch_proto::{Jid, Outcome};
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, unpack};

use super::{Row, Sql, params};
use crate::limits::{AUDIT_PAGE_BYTES, AUDIT_PAGE_ROWS};
use crate::store::{AuditPage, AuditQuery, AuditRow, Result};

/// Rows removed in one transaction, so that other work is not held up.
const STEP_ROWS: i64 = 10_000;

fn audit_row(row: &Row<'_>) -> Result<AuditRow> {
    let text = |column| String::from_utf8_lossy(row.bytes(column)).into_owned();
    Ok(AuditRow {
        stamp: row.get(1)?,
        user: text(2),
        via: text(3),
        address: Some(text(4)).filter(|address| !address.is_empty()),
        action: text(5),
        function: text(6),
        args: text(7),
        jid: row.get(8)?,
        outcome: text(9),
        detail: text(10),
        ids: unpack(row.bytes(12), WHOLE_BYTES).map(|ids| ids.to_string()).unwrap_or_default(),
    })
}

fn is_wanted(query: &AuditQuery, row: &AuditRow) -> bool {
    let fits = |pattern: &str, text: &str| pattern.is_empty() || glob(pattern, text);
    query.stamps.contains(&row.stamp)
        && fits(&query.user, &row.user)
        && fits(&query.action, &row.action)
        && fits(&query.function, &row.function)
        && fits(&query.outcome, &row.outcome)
        && (query.id.is_empty() || row.ids.split_terminator(',').any(|id| glob(&query.id, id)))
}

impl dyn Sql + '_ {
    /// No two of them have the same stamp.
    pub(super) fn put_audit(&self, rows: &[&AuditRow]) -> Result<()> {
        let sql = r#"INSERT INTO audit (stamp, "user", via, address, action, function, args, jid,
                         outcome, detail, bytes, ids)
                     VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
                     ON CONFLICT (stamp) DO UPDATE SET jid = excluded.jid, ids = excluded.ids,
                         outcome = excluded.outcome, detail = excluded.detail,
                         bytes = CASE WHEN audit.position > (SELECT measured FROM audit_log)
                             THEN excluded.bytes ELSE audit.bytes END
                     WHERE audit.outcome = 'started' AND excluded.outcome != 'started'"#;
        let ids = rows.iter().map(|row| pack(&row.ids.as_str().into()).unwrap_or_default());
        let ids = Vec::from_iter(ids);
        let rows = rows.iter().zip(&ids).map(|(row, ids)| {
            let AuditRow { stamp, user, via, action, function, args, outcome, detail, .. } = row;
            let size = (row.weight() - row.ids.len() + ids.len()) as i64;
            let (address, jid) = (row.address.as_ref(), row.jid);
            params![
                stamp, user, via, address, action, function, args, jid, outcome, detail, size, ids
            ]
        });
        self.send_each(sql, rows)
    }

    /// Gives the row that started each job the outcome of its targets, from their counts by outcome.
    pub(super) fn settle_audit(&self, jobs: &[(Jid, BTreeMap<String, i64>)]) -> Result<()> {
        let settled = Vec::from_iter(jobs.iter().map(|(jid, counts)| {
            let is_good = counts.keys().all(|outcome| outcome == Outcome::Succeeded.name());
            let counts = counts.iter().map(|(outcome, count)| format!("{count} {outcome}"));
            (if is_good { "succeeded" } else { "failed" }, Vec::from_iter(counts).join(", "), *jid)
        }));
        // If PostgreSQL saw that few rows are 'started', it would read the whole log to find those.
        let sql = "UPDATE audit SET outcome = ?, detail = ?
                   WHERE jid = ? AND CASE outcome WHEN 'started' THEN true ELSE false END";
        self.send_each(sql, settled.iter().map(|(outcome, it, jid)| params![*outcome, it, *jid]))
    }

    pub(super) fn read_audit(&self, query: &AuditQuery) -> Result<AuditPage> {
        let (beyond, order) = if query.newest_first { ("<", "DESC") } else { (">", "ASC") };
        let job = if query.jid.is_some() { "jid = ?2" } else { "?2 IS NULL" };
        let sql = format!(
            "SELECT * FROM audit WHERE position {beyond} ? AND {job} ORDER BY position {order} LIMIT ?"
        );
        let (mut page, mut size) = (AuditPage::default(), 0);
        let beyond = query.beyond.min(i64::MAX as u64);
        self.scan(&sql, params![beyond, query.jid, AUDIT_PAGE_ROWS], |stored| {
            let (position, row) = (stored.get(0)?, audit_row(stored)?);
            (page.end, size) = (Some(position), size + row.weight());
            page.rows.extend(is_wanted(query, &row).then_some((position, row)));
            Ok(size < AUDIT_PAGE_BYTES)
        })?;
        Ok(page)
    }

    pub(super) fn prune_audit(&self, cutoff: i64, most_bytes: u64) -> Result<usize> {
        let last = self.number("SELECT coalesce(max(position), 0) FROM audit")? as i64;
        let sql = "UPDATE audit_log SET measured = ?1,
                       bytes = bytes + (SELECT sum(bytes) FROM audit WHERE position > measured)
                   WHERE measured < ?1";
        self.send(sql, params![last])?;
        let (mut total, mut cut) = (self.number("SELECT bytes FROM audit_log")? as i64, 0_i64);
        let sql =
            "SELECT position, stamp, bytes FROM audit WHERE position < ? ORDER BY position LIMIT ?";
        self.scan(sql, params![last, STEP_ROWS], |row| {
            let goes = row.get::<i64>(1)? < cutoff || total as u64 > most_bytes;
            if goes {
                (cut, total) = (row.get(0)?, total - row.get::<i64>(2)?);
            }
            Ok(goes)
        })?;
        if cut == 0 {
            return Ok(0);
        }
        self.send("UPDATE audit_log SET bytes = ?", params![total])?;
        self.give_back(self.run("DELETE FROM audit WHERE position <= ?", params![cut])?)
    }
}
