//! The reactor's rows: each rule's cursor, and the reactions that are open or have failed.

use std::collections::BTreeMap;

use pinch_proto::Jid;

use super::{Row, Sql, checksum, params};
use crate::store::{Failure, ReactionRow, Result, RuleCounts, RuleKey};

const COLUMNS: &str = "id, tag, file, position, event_tag, source, name, attempt, jid, state, reason, cause, action, event, checksum";

fn reaction_row(row: &Row<'_>) -> Result<ReactionRow> {
    let failure = row.get::<Option<String>>(9)?.zip(row.get(10)?);
    Ok(ReactionRow {
        id: row.get(0)?,
        rule: RuleKey { tag: row.get(1)?, file: row.get(2)? },
        position: row.get(3)?,
        event_tag: row.get(4)?,
        source: row.get(5)?,
        name: row.get(6)?,
        attempt: row.get(7)?,
        jid: row.get(8)?,
        failure: failure.map(|(state, reason)| Failure { state, reason }),
        cause: row.get(11)?,
        action: if row.is_sound(14, &[row.bytes(12)])? { row.get(12)? } else { Vec::new() },
        event: row.get(13)?,
    })
}

/// How far one rule has moved in a commit.
pub(super) struct Advance<'a> {
    pub rule: &'a RuleKey,
    /// `None` if the store has no such rule.
    cursor: Option<u64>,
    dropped: u64,
    reactions: u64,
    /// Reactions' ids are jids, which must not be given out again.
    last_id: Option<Jid>,
}

impl<'a> Advance<'a> {
    pub fn new(rule: &'a RuleKey, cursor: Option<u64>) -> Self {
        Self { rule, cursor, dropped: 0, reactions: 0, last_id: None }
    }

    /// Says whether that was a step forward, and so whether the reactions are to be put.
    pub fn step(&mut self, cursor: u64, dropped: u64, reactions: &[ReactionRow]) -> bool {
        let moves = self.cursor.is_some_and(|before| before < cursor);
        if moves {
            self.cursor = Some(cursor);
            self.dropped += dropped;
            self.reactions += reactions.len() as u64;
            self.last_id = self.last_id.max(reactions.iter().map(|it| it.id).max());
        }
        moves
    }
}

impl dyn Sql + '_ {
    pub(super) fn set_rules(&self, rules: &[RuleKey]) -> Result<()> {
        let read = |row: &Row<'_>| Ok(RuleKey { tag: row.get(0)?, file: row.get(1)? });
        for old in self.rows("SELECT tag, file FROM rules", [], read)? {
            if !rules.contains(&old) {
                self.send(
                    "DELETE FROM rules WHERE tag = ? AND file = ?",
                    params![&old.tag, &old.file],
                )?;
                let sql = "DELETE FROM reactions WHERE tag = ? AND file = ? AND jid IS NOT NULL AND state IS NULL";
                self.send(sql, params![&old.tag, &old.file])?;
                let sql =
                    "UPDATE reactions SET state = 'interrupted', reason = 'its rule was removed'
                           WHERE tag = ? AND file = ? AND state IS NULL";
                self.send(sql, params![&old.tag, &old.file])?;
            }
        }
        let (sql, end) = (
            "INSERT INTO rules (tag, file, cursor) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            self.last_event()?,
        );
        self.send_each(sql, rules.iter().map(|rule| params![&rule.tag, &rule.file, end]))
    }

    pub(super) fn read_rule_counts(&self, rule: &RuleKey) -> Result<RuleCounts> {
        let sql = "SELECT cursor, dropped, reactions,
                       (SELECT count(*) FROM reactions WHERE state IS NOT NULL AND tag = ?1 AND file = ?2)
                   FROM rules WHERE tag = ?1 AND file = ?2";
        let mut counts = self.rows(sql, params![&rule.tag, &rule.file], |row| {
            let at = |column| row.get(column);
            Ok(RuleCounts { cursor: at(0)?, dropped: at(1)?, reactions: at(2)?, failed: at(3)? })
        })?;
        Ok(counts.pop().unwrap_or_default())
    }

    pub(super) fn read_cursor(&self, rule: &RuleKey) -> Result<Option<u64>> {
        self.value(
            "SELECT cursor FROM rules WHERE tag = ? AND file = ?",
            params![&rule.tag, &rule.file],
        )
    }

    pub(super) fn advance_rules(&self, advances: &[Advance<'_>]) -> Result<()> {
        let sql = "UPDATE rules SET cursor = ?, dropped = dropped + ?, reactions = reactions + ?
                   WHERE tag = ? AND file = ?";
        let rows = advances.iter().filter_map(|it| {
            Some(params![it.cursor?, it.dropped, it.reactions, &it.rule.tag, &it.rule.file])
        });
        self.send_each(sql, rows)?;
        self.note_jids(advances.iter().filter_map(|it| it.last_id))
    }

    pub(super) fn replay(
        &self,
        rule: &RuleKey,
        failed: Jid,
        reactions: &[ReactionRow],
    ) -> Result<()> {
        let count =
            self.run("DELETE FROM reactions WHERE id = ?", params![failed])? * reactions.len();
        let sql = "UPDATE rules SET reactions = reactions + ? WHERE tag = ? AND file = ?";
        self.send(sql, params![count as i64, &rule.tag, &rule.file])?;
        self.note_jids(reactions.iter().map(|it| it.id))?;
        self.put_reactions(&reactions.iter().map(|it| (it.id, Some(it))).collect())
    }

    /// `None` removes the one with that id.
    pub(super) fn put_reactions(
        &self,
        reactions: &BTreeMap<Jid, Option<&ReactionRow>>,
    ) -> Result<()> {
        self.send_each(
            "DELETE FROM reactions WHERE id = ?",
            reactions.keys().map(|id| params![*id]),
        )?;
        let sql = format!(
            "INSERT INTO reactions ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        );
        let rows = reactions.values().flatten().map(|it| {
            let (state, reason) = it.failure.as_ref().map(|it| (&it.state, &it.reason)).unzip();
            params![
                it.id,
                &it.rule.tag,
                &it.rule.file,
                it.position,
                &it.event_tag,
                &it.source,
                &it.name,
                it.attempt,
                it.jid,
                state,
                reason,
                &it.cause,
                &it.action,
                it.event.as_ref(),
                checksum(&[&it.action])
            ]
        });
        self.send_each(&sql, rows)
    }

    pub(super) fn forget_failures(&self, ids: &[Jid]) -> Result<usize> {
        let sql = "DELETE FROM reactions WHERE id = ? AND state IS NOT NULL";
        let forgotten = self.run_each(sql, ids.iter().map(|id| params![*id]))?;
        Ok(forgotten.into_iter().filter(|it| *it).count())
    }

    pub(super) fn read_open_reactions(&self, rule: &RuleKey) -> Result<Vec<ReactionRow>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM reactions WHERE state IS NULL AND tag = ? AND file = ? ORDER BY id"
        );
        self.rows(&sql, params![&rule.tag, &rule.file], reaction_row)
    }

    pub(super) fn read_failed_reactions(&self) -> Result<Vec<Jid>> {
        let sql = "SELECT id FROM reactions WHERE state IS NOT NULL ORDER BY id";
        self.rows(sql, [], |row| row.get(0))
    }

    pub(super) fn read_failed_reaction(&self, id: Jid) -> Result<Option<ReactionRow>> {
        let sql = format!("SELECT {COLUMNS} FROM reactions WHERE id = ? AND state IS NOT NULL");
        Ok(self.rows(&sql, params![id], reaction_row)?.pop())
    }
}
