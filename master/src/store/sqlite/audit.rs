//! The audit log.

use pinch_pattern::glob;
use pinch_proto::{Jid, Outcome};
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, unpack};
use rusqlite::{Row, params};

use super::{Database, bytes};
use crate::limits::{AUDIT_PAGE_BYTES, AUDIT_PAGE_ROWS};
use crate::store::{AuditPage, AuditQuery, AuditRow, Result};

/// Rows removed in one transaction, so that other work is not held up.
const STEP_ROWS: i64 = 10_000;

fn audit_row(row: &Row<'_>) -> rusqlite::Result<AuditRow> {
    let text = |column| bytes(row, column).map(|it| String::from_utf8_lossy(it).into_owned());
    Ok(AuditRow {
        stamp: row.get(1)?,
        user: text(2)?,
        via: text(3)?,
        address: Some(text(4)?).filter(|address| !address.is_empty()),
        action: text(5)?,
        function: text(6)?,
        args: text(7)?,
        jid: row.get::<_, Option<i64>>(8)?.map(|jid| Jid(jid as u64)),
        outcome: text(9)?,
        detail: text(10)?,
        ids: unpack(bytes(row, 12)?, WHOLE_BYTES).map(|ids| ids.to_string()).unwrap_or_default(),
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

impl Database {
    pub(super) fn put_audit(&self, row: &AuditRow) -> Result<()> {
        let AuditRow { stamp, user, via, address, action, function, args, outcome, detail, .. } =
            row;
        let (ids, jid) =
            (pack(&row.ids.as_str().into()).unwrap_or_default(), row.jid.map(|it| it.0 as i64));
        let size = (row.weight() - row.ids.len() + ids.len()) as i64;
        let sql = "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
                   ON CONFLICT (stamp) DO UPDATE SET jid = excluded.jid, ids = excluded.ids,
                       outcome = excluded.outcome, detail = excluded.detail,
                       bytes = iif(position > (SELECT measured FROM audit_log), excluded.bytes, bytes)
                   WHERE outcome = 'started' AND excluded.outcome != 'started'";
        let values = params![
            stamp, user, via, address, action, function, args, jid, outcome, detail, size, ids
        ];
        self.run(sql, values).map(drop)
    }

    /// Gives the row that started a job the outcome of its targets.
    pub(super) fn settle_audit(&self, jid: Jid) -> Result<()> {
        let (jid, sql) = (
            jid.0 as i64,
            "SELECT coalesce(outcome, ''), count(*) FROM targets WHERE jid = ? GROUP BY 1",
        );
        let counts: Vec<(String, i64)> =
            self.rows(sql, [jid], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let is_good = counts.iter().all(|(outcome, _)| outcome == Outcome::Succeeded.name());
        let counts: Vec<_> =
            counts.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect();
        let sql = "UPDATE audit SET outcome = ?, detail = ? WHERE jid = ? AND outcome = 'started'";
        self.run(sql, params![if is_good { "succeeded" } else { "failed" }, counts.join(", "), jid])
            .map(drop)
    }

    pub(super) fn read_audit(&self, query: &AuditQuery) -> Result<AuditPage> {
        let (beyond, order) = if query.newest_first { ("<", "DESC") } else { (">", "ASC") };
        let job = query.jid.map_or(String::new(), |jid| format!("AND jid = {}", jid.0 as i64));
        let sql = format!(
            "SELECT * FROM audit WHERE position {beyond} ? {job} ORDER BY position {order} LIMIT ?"
        );
        let mut statement = self.sql.prepare(&sql)?;
        let mut found =
            statement.query([query.beyond.min(i64::MAX as u64) as i64, AUDIT_PAGE_ROWS])?;
        let (mut page, mut size) = (AuditPage::default(), 0);
        while let Some(stored) = found.next()?.filter(|_| size < AUDIT_PAGE_BYTES) {
            let (position, row) = (stored.get::<_, i64>(0)? as u64, audit_row(stored)?);
            (page.end, size) = (Some(position), size + row.weight());
            page.rows.extend(is_wanted(query, &row).then_some((position, row)));
        }
        Ok(page)
    }

    pub(super) fn prune_audit(&self, cutoff: i64, most_bytes: u64) -> Result<usize> {
        let last = self.number("SELECT coalesce(max(position), 0) FROM audit")? as i64;
        let sql = "UPDATE audit_log SET measured = ?1,
                       bytes = bytes + (SELECT sum(bytes) FROM audit WHERE position > measured)
                   WHERE measured < ?1";
        self.run(sql, [last])?;
        let (mut total, mut cut) = (self.number("SELECT bytes FROM audit_log")? as i64, 0);
        let sql =
            "SELECT position, stamp, bytes FROM audit WHERE position < ? ORDER BY position LIMIT ?";
        let mut statement = self.sql.prepare_cached(sql)?;
        let mut oldest = statement.query([last, STEP_ROWS])?;
        while let Some(row) = oldest.next()? {
            if row.get::<_, i64>(1)? >= cutoff && total as u64 <= most_bytes {
                break;
            }
            (cut, total) = (row.get(0)?, total - row.get::<_, i64>(2)?);
        }
        drop(oldest);
        if cut == 0 {
            return Ok(0);
        }
        self.run("UPDATE audit_log SET bytes = ?", [total])?;
        self.give_back(self.run("DELETE FROM audit WHERE position <= ?", [cut])?)
    }
}
