//! The event log's rows.
//!
//! A job's events hold no data of their own: they refer to the job, and are filled in when read.

use pinch_proto::{AgentId, Jid, Status};
use rusqlite::{Row, params};

use super::{Database, Result};
use crate::jobs::Body;
use crate::limits::{EVENT_MARKS, PAGE_BYTES, PAGE_EVENTS, PAGE_SCANNED};
use crate::runners::recorded;

/// What a row is counted as, with 64 bytes for its numbers.
const ROW_BYTES: &str = "64 + octet_length(tag) + coalesce(octet_length(agent), 0) + \
                         coalesce(length(cause), 0) + coalesce(length(data), 0)";

/// Rows removed in one transaction, so that other work is not held up.
const PRUNE_STEP: i64 = 20_000;

/// The numbers are the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Master = 0,
    Agent = 1,
    JobNew = 2,
    JobReturn = 3,
}

#[derive(Clone, Debug, Default)]
pub struct EventRow {
    pub tag: String,
    /// Microseconds since 1970.
    pub stamp: i64,
    pub kind: Kind,
    pub agent: Option<String>,
    pub jid: Option<Jid>,
    pub cause: Option<Vec<u8>>,
    pub data: Option<Vec<u8>>,
}

/// An event with all that it refers to, as far as the job cache still has that.
#[derive(Default)]
pub struct StoredEvent {
    pub position: u64,
    pub row: EventRow,
    pub request: Option<Vec<u8>>,
    pub targets: Vec<String>,
    pub report: Option<(Status, Body)>,
}

impl StoredEvent {
    fn bytes(&self) -> usize {
        let body = self.report.as_ref().map_or(0, |(_, body)| body.length() as usize);
        let packed = [&self.row.data, &self.request].into_iter().flatten().map(Vec::len);
        packed.sum::<usize>() + body + self.targets.iter().map(String::len).sum::<usize>()
    }
}

#[derive(Default)]
pub struct StoredPage {
    /// How many events had left the log between the position asked for and its oldest.
    pub missed: u64,
    pub events: Vec<StoredEvent>,
    /// The last position that was looked at.
    pub end: u64,
}

fn event_row(row: &Row<'_>) -> Result<EventRow> {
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

pub fn stamp() -> i64 {
    pinch_link::unix_time().as_micros() as i64
}

impl Database {
    pub fn put_event(&self, event: &EventRow) -> Result<()> {
        let EventRow { tag, stamp, kind, agent, jid, cause, data } = event;
        let sql = "INSERT INTO events (tag, stamp, kind, agent, jid, cause, data)
                   VALUES (?, ?, ?, ?, ?, ?, ?)";
        let jid = jid.map(|jid| jid.0 as i64);
        self.run(sql, params![tag, stamp, *kind as u8, agent, jid, cause, data]).map(drop)
    }

    /// Logs that a job is new or, with an agent, that it has returned there.
    pub(super) fn put_job_event(&self, jid: Jid, agent: Option<&AgentId>) -> Result<()> {
        // The name spares nearly every return a look at its job.
        let is_runner = agent.is_none_or(|agent| agent.as_str().ends_with("_master"))
            && self.job(jid)?.is_some_and(|job| recorded::is_call(&job));
        let (tag, kind) = match agent {
            Some(_) if is_runner => (format!("salt/run/{jid}/ret"), Kind::JobReturn),
            None if is_runner => (format!("salt/run/{jid}/new"), Kind::JobNew),
            Some(agent) => (format!("salt/job/{jid}/ret/{agent}"), Kind::JobReturn),
            None => (format!("salt/job/{jid}/new"), Kind::JobNew),
        };
        let (agent, jid) = (agent.map(ToString::to_string), Some(jid));
        self.put_event(&EventRow { tag, stamp: stamp(), kind, agent, jid, ..EventRow::default() })
    }

    /// Stores those of a batch's events, each with its sequence number, that are not stored yet.
    pub fn put_agent_events(
        &self,
        agent: &AgentId,
        run: u64,
        events: &[(u64, EventRow)],
    ) -> Result<()> {
        let (agent, run) = (agent.as_str(), run as i64);
        let sql = "SELECT sequence FROM event_marks WHERE agent = ? AND run = ?";
        let known = self.value::<i64>(sql, params![agent, run])?.map(|mark| mark as u64);
        let mut mark = known;
        for (sequence, event) in events {
            if Some(*sequence) > mark {
                self.put_event(event)?;
                mark = Some(*sequence);
            }
        }
        let Some(mark) = mark.filter(|_| mark != known) else { return Ok(()) };
        let sql = "INSERT OR REPLACE INTO event_marks VALUES (?, ?, ?, ?)";
        self.run(sql, params![agent, run, mark as i64, self.last_event()? as i64])?;
        if known.is_none() {
            let sql = "DELETE FROM event_marks WHERE agent = ?1 AND run IN
                           (SELECT run FROM event_marks WHERE agent = ?1
                            ORDER BY position DESC LIMIT -1 OFFSET ?2)";
            self.run(sql, params![agent, EVENT_MARKS])?;
        }
        Ok(())
    }

    /// The newest position, or 0 if there has been no event.
    pub fn last_event(&self) -> Result<u64> {
        let last = self.value::<i64>("SELECT coalesce(max(position), 0) FROM events", [])?;
        Ok(last.unwrap_or_default() as u64)
    }

    /// Up to `most` of the events that follow `after` and whose tags are wanted.
    pub fn events_after(
        &self,
        after: u64,
        most: usize,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<StoredPage> {
        let sql = "SELECT position, tag, stamp, kind, agent, jid, cause, data FROM events
                   WHERE position > ? ORDER BY position LIMIT ?";
        let mut statement = self.sql.prepare_cached(sql)?;
        let mut rows = statement.query([after as i64, PAGE_SCANNED])?;
        let (mut page, mut bytes) = (StoredPage { end: after, ..StoredPage::default() }, 0);
        while page.events.len() < most.min(PAGE_EVENTS)
            && bytes < PAGE_BYTES
            && let Some(row) = rows.next()?
        {
            let position = row.get::<_, i64>(0)? as u64;
            page.missed += position - page.end - 1;
            page.end = position;
            if is_wanted(row.get_ref(1)?.as_str()?) {
                let event = self.with_job(position, event_row(row)?)?;
                bytes += event.bytes();
                page.events.push(event);
            }
        }
        Ok(page)
    }

    fn with_job(&self, position: u64, row: EventRow) -> Result<StoredEvent> {
        let mut event = StoredEvent { position, row, ..StoredEvent::default() };
        let Some(jid) = event.row.jid else { return Ok(event) };
        event.request = self.value("SELECT request FROM jobs WHERE jid = ?", [jid.0 as i64])?;
        match (event.row.kind, event.row.agent.as_ref().and_then(|agent| agent.parse().ok())) {
            (Kind::JobNew, _) => {
                let sql = "SELECT agent FROM targets WHERE jid = ? ORDER BY agent";
                event.targets = self.rows(sql, [jid.0 as i64], |row| row.get(0))?;
            }
            (Kind::JobReturn, Some(agent)) => {
                event.report = self.status(jid, &agent)?.zip(self.body(jid, &agent)?);
            }
            _ => {}
        }
        Ok(event)
    }

    /// Removes some of the oldest events past `most_bytes`, and says whether it removed any.
    pub fn prune_events(&self, most_bytes: u64) -> Result<bool> {
        let last = self.last_event()? as i64;
        let sql = format!(
            "UPDATE event_log SET measured = ?1, bytes = bytes +
                 (SELECT sum({ROW_BYTES}) FROM events WHERE position > measured)
             WHERE measured < ?1"
        );
        self.run(&sql, [last])?;
        let mut bytes: i64 = self.value("SELECT bytes FROM event_log", [])?.unwrap_or_default();
        if bytes as u64 <= most_bytes {
            return Ok(false);
        }
        let sql = format!(
            "SELECT position, {ROW_BYTES} FROM events WHERE position < ? ORDER BY position LIMIT ?"
        );
        let oldest: Vec<(i64, i64)> =
            self.rows(&sql, [last, PRUNE_STEP], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut cut = 0;
        for (position, size) in oldest {
            if bytes as u64 > most_bytes {
                (cut, bytes) = (position, bytes - size);
            }
        }
        if cut > 0 {
            self.run("DELETE FROM events WHERE position <= ?", [cut])?;
            self.run("UPDATE event_log SET bytes = ?", [bytes])?;
        }
        Ok(cut > 0)
    }
}
