//! The reactor's rows: each rule's cursor, and the reactions that are open or have failed.

use pinch_proto::Jid;
use rusqlite::{Row, params};

use super::{Database, bytes, checksum, is_sound};
use crate::store::{Failure, ReactionRow, Reads, Result, RuleCounts, RuleKey};

const COLUMNS: &str = "id, tag, file, position, event_tag, source, name, attempt, jid, state, reason, cause, action, event, checksum";

fn reaction_row(row: &Row<'_>) -> rusqlite::Result<ReactionRow> {
    let failure = row.get::<_, Option<String>>(9)?.zip(row.get(10)?);
    Ok(ReactionRow {
        id: Jid(row.get::<_, i64>(0)? as u64),
        rule: RuleKey { tag: row.get(1)?, file: row.get(2)? },
        position: row.get::<_, i64>(3)? as u64,
        event_tag: row.get(4)?,
        source: row.get(5)?,
        name: row.get(6)?,
        attempt: row.get(7)?,
        jid: row.get::<_, Option<i64>>(8)?.map(|jid| Jid(jid as u64)),
        failure: failure.map(|(state, reason)| Failure { state, reason }),
        cause: row.get(11)?,
        action: if is_sound(row, 14, &[bytes(row, 12)?])? { row.get(12)? } else { Vec::new() },
        event: row.get(13)?,
    })
}

impl Database {
    pub(super) fn set_rules(&self, rules: &[RuleKey]) -> Result<()> {
        let read = |row: &Row<'_>| Ok(RuleKey { tag: row.get(0)?, file: row.get(1)? });
        for old in self.rows("SELECT tag, file FROM rules", [], read)? {
            if !rules.contains(&old) {
                self.run("DELETE FROM rules WHERE tag = ? AND file = ?", [&old.tag, &old.file])?;
                let sql = "DELETE FROM reactions WHERE tag = ? AND file = ? AND jid IS NOT NULL AND state IS NULL";
                self.run(sql, [&old.tag, &old.file])?;
                let sql =
                    "UPDATE reactions SET state = 'interrupted', reason = 'its rule was removed'
                           WHERE tag = ? AND file = ? AND state IS NULL";
                self.run(sql, [&old.tag, &old.file])?;
            }
        }
        let (sql, end) = (
            "INSERT OR IGNORE INTO rules (tag, file, cursor) VALUES (?, ?, ?)",
            self.newest_event()?,
        );
        rules
            .iter()
            .try_for_each(|rule| self.run(sql, params![rule.tag, rule.file, end as i64]).map(drop))
    }

    pub(super) fn read_rule_counts(&self, rule: &RuleKey) -> Result<RuleCounts> {
        let sql = "SELECT cursor, dropped, reactions,
                       (SELECT count(*) FROM reactions WHERE state IS NOT NULL AND tag = ?1 AND file = ?2)
                   FROM rules WHERE tag = ?1 AND file = ?2";
        let mut counts = self.rows(sql, [&rule.tag, &rule.file], |row| {
            let at = |column| row.get::<_, i64>(column).map(|count| count as u64);
            Ok(RuleCounts { cursor: at(0)?, dropped: at(1)?, reactions: at(2)?, failed: at(3)? })
        })?;
        Ok(counts.pop().unwrap_or_default())
    }

    pub(super) fn advance_rule(
        &self,
        rule: &RuleKey,
        cursor: u64,
        dropped: u64,
        reactions: &[ReactionRow],
    ) -> Result<()> {
        let sql = "UPDATE rules SET cursor = ?1, dropped = dropped + ?2, reactions = reactions + ?3
                   WHERE tag = ?4 AND file = ?5 AND cursor < ?1";
        let (cursor, dropped, count) = (cursor as i64, dropped as i64, reactions.len() as i64);
        match self.run(sql, params![cursor, dropped, count, rule.tag, rule.file])? {
            0 => Ok(()),
            _ => self.add_reactions(reactions),
        }
    }

    pub(super) fn replay(
        &self,
        rule: &RuleKey,
        failed: Jid,
        reactions: &[ReactionRow],
    ) -> Result<()> {
        let count = self.remove_reaction(failed)? * reactions.len();
        let sql = "UPDATE rules SET reactions = reactions + ? WHERE tag = ? AND file = ?";
        self.run(sql, params![count as i64, rule.tag, rule.file])?;
        self.add_reactions(reactions)
    }

    fn add_reactions(&self, reactions: &[ReactionRow]) -> Result<()> {
        reactions.iter().try_for_each(|reaction| self.put_reaction(reaction))?;
        // Their ids are jids, which must not be given out again.
        let Some(last) = reactions.iter().map(|reaction| reaction.id).max() else { return Ok(()) };
        self.note_jid(last)
    }

    pub(super) fn put_reaction(&self, reaction: &ReactionRow) -> Result<()> {
        let ReactionRow { rule, event_tag, source, name, attempt, cause, action, event, .. } =
            reaction;
        let (id, jid) = (reaction.id.0 as i64, reaction.jid.map(|jid| jid.0 as i64));
        let (state, reason) = reaction.failure.as_ref().map(|it| (&it.state, &it.reason)).unzip();
        let position = reaction.position as i64;
        let sql = format!(
            "INSERT OR REPLACE INTO reactions ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        );
        let row = params![
            id,
            rule.tag,
            rule.file,
            position,
            event_tag,
            source,
            name,
            attempt,
            jid,
            state,
            reason,
            cause,
            action,
            event,
            checksum(&[action])
        ];
        self.run(&sql, row).map(drop)
    }

    pub(super) fn remove_reaction(&self, id: Jid) -> Result<usize> {
        self.run("DELETE FROM reactions WHERE id = ?", [id.0 as i64])
    }

    pub(super) fn forget_failures(&self, ids: &[Jid]) -> Result<usize> {
        let sql = "DELETE FROM reactions WHERE id = ? AND state IS NOT NULL";
        ids.iter().map(|id| self.run(sql, [id.0 as i64])).sum()
    }

    pub(super) fn read_open_reactions(&self, rule: &RuleKey) -> Result<Vec<ReactionRow>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM reactions WHERE state IS NULL AND tag = ? AND file = ? ORDER BY id"
        );
        self.rows(&sql, [&rule.tag, &rule.file], reaction_row)
    }

    pub(super) fn read_failed_reactions(&self) -> Result<Vec<Jid>> {
        let sql = "SELECT id FROM reactions WHERE state IS NOT NULL ORDER BY id";
        self.rows(sql, [], |row| Ok(Jid(row.get::<_, i64>(0)? as u64)))
    }

    pub(super) fn read_failed_reaction(&self, id: Jid) -> Result<Option<ReactionRow>> {
        let sql = format!("SELECT {COLUMNS} FROM reactions WHERE id = ? AND state IS NOT NULL");
        Ok(self.rows(&sql, [id.0 as i64], reaction_row)?.pop())
    }
}
