//! The event log.

use pinch_proto::{AgentId, Jid};
use rusqlite::{Row, params};

use super::{Database, bytes, checksum, is_sound};
use crate::limits::{EVENT_MARKS, PAGE_BYTES, PAGE_EVENTS, PAGE_SCANNED};
use crate::store::{Error, EventRow, Kind, Reads, Result, StoredEvent, StoredPage, Tags};

fn event_row(row: &Row<'_>) -> rusqlite::Result<EventRow> {
    let kinds = [Kind::Master, Kind::Agent, Kind::JobNew, Kind::JobReturn];
    Ok(EventRow {
        tag: row.get(1)?,
        stamp: row.get(2)?,
        kind: kinds.get(usize::from(row.get::<_, u8>(3)?)).copied().unwrap_or_default(),
        agent: row.get(4)?,
        jid: row.get::<_, Option<i64>>(5)?.map(|jid| Jid(jid as u64)),
        cause: row.get(6)?,
        data: row.get(7)?,
    })
}

impl Database {
    fn put_event(&self, event: &EventRow) -> Result<()> {
        let EventRow { tag, stamp, kind, agent, jid, cause, data } = event;
        let sql = "INSERT INTO events (tag, stamp, kind, agent, jid, cause, data, checksum)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let sender = agent.as_deref().unwrap_or_default().as_bytes();
        let sum = checksum(&[tag.as_bytes(), sender, data.as_deref().unwrap_or_default()]);
        let jid = jid.map(|jid| jid.0 as i64);
        self.run(sql, params![tag, stamp, *kind as u8, agent, jid, cause, data, sum]).map(drop)
    }

    /// Logs that a job is new or, with an agent, that it has returned there.
    pub(super) fn put_job_event(
        &self,
        jid: Jid,
        agent: Option<&AgentId>,
        stamp: i64,
    ) -> Result<()> {
        let (tag, kind) = match (agent, self.is_on_master(jid, agent)?) {
            (Some(_), true) => (format!("salt/run/{jid}/ret"), Kind::JobReturn),
            (None, true) => (format!("salt/run/{jid}/new"), Kind::JobNew),
            (Some(agent), false) => (format!("salt/job/{jid}/ret/{agent}"), Kind::JobReturn),
            (None, false) => (format!("salt/job/{jid}/new"), Kind::JobNew),
        };
        let (agent, jid) = (agent.map(ToString::to_string), Some(jid));
        self.put_event(&EventRow { tag, stamp, kind, agent, jid, ..EventRow::default() })
    }

    pub(super) fn put_events(
        &self,
        sender: Option<&AgentId>,
        run: u64,
        events: &[(u64, EventRow)],
    ) -> Result<()> {
        let (agent, run) = (sender.map(AgentId::as_str), run as i64);
        let known = match agent {
            Some(agent) => {
                let sql = "SELECT sequence FROM event_marks WHERE agent = ? AND run = ?";
                self.value::<i64>(sql, params![agent, run])?
            }
            None => self.value("SELECT sequence FROM master_marks WHERE run = ?", [run])?,
        };
        let known = known.map(|mark| mark as u64);
        let mut mark = known;
        for (sequence, event) in events {
            if Some(*sequence) > mark {
                self.put_event(event)?;
                mark = Some(*sequence);
            }
        }
        match mark.filter(|_| mark != known) {
            Some(mark) => self.put_mark(agent, run, mark as i64, known.is_none()),
            None => Ok(()),
        }
    }

    /// A run that `is_new` may push out its sender's oldest.
    fn put_mark(&self, agent: Option<&str>, run: i64, mark: i64, is_new: bool) -> Result<()> {
        let position = self.newest_event()? as i64;
        let Some(agent) = agent else {
            self.run(
                "INSERT OR REPLACE INTO master_marks VALUES (?, ?, ?)",
                [run, mark, position],
            )?;
            let sql = "DELETE FROM master_marks WHERE run IN
                           (SELECT run FROM master_marks ORDER BY position DESC LIMIT -1 OFFSET ?)";
            return if is_new { self.run(sql, [EVENT_MARKS]).map(drop) } else { Ok(()) };
        };
        let sql = "INSERT OR REPLACE INTO event_marks VALUES (?, ?, ?, ?)";
        self.run(sql, params![agent, run, mark, position])?;
        let sql = "DELETE FROM event_marks WHERE agent = ?1 AND run IN
                       (SELECT run FROM event_marks WHERE agent = ?1
                        ORDER BY position DESC LIMIT -1 OFFSET ?2)";
        if is_new { self.run(sql, params![agent, EVENT_MARKS]).map(drop) } else { Ok(()) }
    }

    pub(super) fn read_events(&self, after: u64, most: usize, tags: &Tags) -> Result<StoredPage> {
        let sql = "SELECT position, tag, stamp, kind, agent, jid, cause, data, checksum FROM events
                   WHERE position > ? ORDER BY position LIMIT ?";
        let mut statement = self.sql.prepare_cached(sql)?;
        let mut rows = statement.query([after as i64, PAGE_SCANNED])?;
        let (mut page, mut weight) = (StoredPage { end: after, ..StoredPage::default() }, 0);
        while page.events.len() < most.min(PAGE_EVENTS)
            && weight < PAGE_BYTES
            && let Some(row) = rows.next()?
        {
            let position = row.get::<_, i64>(0)? as u64;
            let is_whole = is_sound(row, 8, &[bytes(row, 1)?, bytes(row, 4)?, bytes(row, 7)?])?;
            let missed = position.saturating_sub(page.end + 1) + u64::from(!is_whole);
            // What a page has missed lies before all of its events.
            if missed > 0 && page.end != after {
                break;
            }
            (page.missed, page.end) = (page.missed + missed, position);
            if !is_whole {
                log::error!("the event at position {position} is damaged, and is passed over");
            } else if tags.matches(row.get_ref(1)?.as_str().unwrap_or_default()) {
                let event = self.with_job(position, event_row(row)?)?;
                weight += event.weight();
                page.events.push(event);
            }
        }
        Ok(page)
    }

    fn with_job(&self, position: u64, row: EventRow) -> Result<StoredEvent> {
        let mut event = StoredEvent { position, row, ..StoredEvent::default() };
        let Some(jid) = event.row.jid else { return Ok(event) };
        match (event.row.kind, event.row.agent.as_ref().and_then(|agent| agent.parse().ok())) {
            (Kind::JobNew, _) => {
                let sql = "SELECT agent FROM targets WHERE jid = ? ORDER BY agent";
                event.targets = self.rows(sql, [jid.0 as i64], |row| row.get(0))?;
            }
            (Kind::JobReturn, Some(agent)) => match self.read_report(jid, &agent) {
                // One damaged return must not stop the log's readers.
                Err(error @ Error::Damaged(_)) => log::error!("{error}"),
                report => event.report = report?,
            },
            _ => {}
        }
        Ok(event)
    }
}
