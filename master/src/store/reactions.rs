//! The reactor's rows: each rule's cursor, and the reactions that are open or have failed.

use pinch_proto::Jid;
use rusqlite::{Row, params};

use super::{Database, Result};
use crate::limits::{FAILED_REACTION_BYTES, FAILED_REACTIONS};

/// A glob of tags, and one file that reacts to them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RuleKey {
    pub tag: String,
    pub file: String,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RuleCounts {
    pub cursor: u64,
    pub dropped: u64,
    pub reactions: u64,
    pub failed: u64,
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// `failed`, `interrupted` or `looped`.
    pub state: String,
    pub reason: String,
}

#[derive(Clone, Debug)]
pub struct ReactionRow {
    pub id: Jid,
    pub rule: RuleKey,
    pub position: u64,
    pub event_tag: String,
    pub source: String,
    pub name: String,
    pub attempt: u32,
    pub jid: Option<Jid>,
    pub failure: Option<Failure>,
    pub cause: Vec<u8>,
    pub action: Vec<u8>,
    /// The event's packed data, kept once the reaction has failed, for the log may lose it.
    pub event: Option<Vec<u8>>,
}

const COLUMNS: &str = "id, tag, file, position, event_tag, source, name, attempt, jid, state, reason, cause, action, event";

fn reaction_row(row: &Row<'_>) -> Result<ReactionRow> {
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
        action: row.get(12)?,
        event: row.get(13)?,
    })
}

impl ReactionRow {
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.action.len() + self.event.as_ref().map_or(0, Vec::len)
    }
}

impl Database {
    /// Forgets every other rule. A new one begins at the end of the log.
    pub fn set_rules(&self, rules: &[RuleKey]) -> Result<()> {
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
            self.last_event()?,
        );
        rules
            .iter()
            .try_for_each(|rule| self.run(sql, params![rule.tag, rule.file, end as i64]).map(drop))
    }

    pub fn rule_counts(&self, rule: &RuleKey) -> Result<RuleCounts> {
        let sql = "SELECT cursor, dropped, reactions,
                       (SELECT count(*) FROM reactions WHERE state IS NOT NULL AND tag = ?1 AND file = ?2)
                   FROM rules WHERE tag = ?1 AND file = ?2";
        let mut counts = self.rows(sql, [&rule.tag, &rule.file], |row| {
            let at = |column| row.get::<_, i64>(column).map(|count| count as u64);
            Ok(RuleCounts { cursor: at(0)?, dropped: at(1)?, reactions: at(2)?, failed: at(3)? })
        })?;
        Ok(counts.pop().unwrap_or_default())
    }

    /// Moves a rule's cursor on, past `dropped` lost events and the events that had these reactions.
    pub fn advance_rule(
        &self,
        rule: &RuleKey,
        cursor: u64,
        dropped: u64,
        reactions: &[ReactionRow],
    ) -> Result<()> {
        reactions.iter().try_for_each(|reaction| self.put_reaction(reaction))?;
        let sql = "UPDATE rules SET cursor = max(cursor, ?), dropped = dropped + ?, reactions = reactions + ?
                   WHERE tag = ? AND file = ?";
        let (cursor, dropped, count) = (cursor as i64, dropped as i64, reactions.len() as i64);
        self.run(sql, params![cursor, dropped, count, rule.tag, rule.file])?;
        // Their ids are jids, which must not be given out again.
        let last = reactions.iter().map(|reaction| reaction.id.0 as i64).max();
        last.map_or(Ok(0), |last| self.run("UPDATE master SET last_jid = max(last_jid, ?)", [last]))
            .map(drop)
    }

    pub fn put_reaction(&self, reaction: &ReactionRow) -> Result<()> {
        let ReactionRow { rule, event_tag, source, name, attempt, cause, action, event, .. } =
            reaction;
        let (id, jid) = (reaction.id.0 as i64, reaction.jid.map(|jid| jid.0 as i64));
        let (state, reason) = reaction.failure.as_ref().map(|it| (&it.state, &it.reason)).unzip();
        let position = reaction.position as i64;
        let sql = format!(
            "INSERT OR REPLACE INTO reactions ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        );
        let row = params![
            id, rule.tag, rule.file, position, event_tag, source, name, attempt, jid, state,
            reason, cause, action, event
        ];
        self.run(&sql, row).map(drop)
    }

    pub fn remove_reaction(&self, id: Jid) -> Result<()> {
        self.run("DELETE FROM reactions WHERE id = ?", [id.0 as i64]).map(drop)
    }

    /// Oldest first.
    pub fn open_reactions(&self, rule: &RuleKey) -> Result<Vec<ReactionRow>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM reactions WHERE state IS NULL AND tag = ? AND file = ? ORDER BY id"
        );
        self.rows(&sql, [&rule.tag, &rule.file], reaction_row)
    }

    /// Oldest first.
    pub fn failed_reactions(&self) -> Result<Vec<Jid>> {
        let sql = "SELECT id FROM reactions WHERE state IS NOT NULL ORDER BY id";
        self.rows(sql, [], |row| Ok(Jid(row.get::<_, i64>(0)? as u64)))
    }

    pub fn failed_reaction(&self, id: Jid) -> Result<Option<ReactionRow>> {
        let sql = format!("SELECT {COLUMNS} FROM reactions WHERE id = ? AND state IS NOT NULL");
        Ok(self.rows(&sql, [id.0 as i64], reaction_row)?.pop())
    }

    /// Forgets the oldest failures past their limits, and gives how many.
    pub fn prune_reactions(&self) -> Result<usize> {
        let sql = "DELETE FROM reactions WHERE id IN (SELECT id FROM
                       (SELECT id, row_number() OVER newest AS place,
                           sum(length(action) + coalesce(length(event), 0)) OVER newest AS bytes
                        FROM reactions WHERE state IS NOT NULL WINDOW newest AS (ORDER BY id DESC))
                       WHERE place > ? OR bytes > ?)";
        self.run(sql, [FAILED_REACTIONS, FAILED_REACTION_BYTES])
    }
}
