//! The event log.

use std::borrow::Cow;
use std::collections::BTreeMap;

use pinch_proto::{AgentId, Jid};

use super::listing::{REPORT, report};
use super::{Row, Sql, checksum, params};
use crate::limits::{EVENT_MARKS, PAGE_BYTES, PAGE_EVENTS, PAGE_SCANNED};
use crate::store::{Error, EventRow, Kind, Result, StoredEvent, StoredPage, Tags};

/// Something to be logged.
pub(super) enum Entry<'a> {
    /// A job is new or, with an agent, it has returned there.
    Job { jid: Jid, agent: Option<&'a AgentId>, is_on_master: bool, stamp: i64 },
    /// See [`Write::Events`](crate::store::Write::Events).
    Sent { sender: Option<&'a AgentId>, run: u64, events: &'a [(u64, EventRow)] },
}

/// The last event of one run of a sender.
#[derive(Default)]
struct Mark {
    stored: Option<u64>,
    sequence: Option<u64>,
    position: u64,
}

type Marks<'a> = BTreeMap<(Option<&'a AgentId>, u64), Mark>;

fn job_event(jid: Jid, agent: Option<&AgentId>, is_on_master: bool, stamp: i64) -> EventRow {
    let (tag, kind) = match (agent, is_on_master) {
        (Some(_), true) => (format!("salt/run/{jid}/ret"), Kind::JobReturn),
        (None, true) => (format!("salt/run/{jid}/new"), Kind::JobNew),
        (Some(agent), false) => (format!("salt/job/{jid}/ret/{agent}"), Kind::JobReturn),
        (None, false) => (format!("salt/job/{jid}/new"), Kind::JobNew),
    };
    let (agent, jid) = (agent.map(ToString::to_string), Some(jid));
    EventRow { tag, stamp, kind, agent, jid, ..EventRow::default() }
}

fn event_row(row: &Row<'_>) -> Result<EventRow> {
    let kinds = [Kind::Master, Kind::Agent, Kind::JobNew, Kind::JobReturn];
    Ok(EventRow {
        tag: row.get(1)?,
        stamp: row.get(2)?,
        kind: kinds.get(row.get::<u32>(3)? as usize).copied().unwrap_or_default(),
        agent: row.get(4)?,
        jid: row.get(5)?,
        cause: row.get(6)?,
        data: row.get(7)?,
    })
}

/// Leaves the events from `index` on for the next page.
fn cut(page: &mut StoredPage, index: usize) {
    if index < page.events.len() {
        page.events.truncate(index);
        page.end = page.events.last().map_or(page.end, |event| event.position);
    }
}

impl dyn Sql + '_ {
    pub(super) fn log(&self, entries: &[Entry<'_>]) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let (mut marks, last, mut new) =
            (self.read_marks(entries)?, self.last_event()?, Vec::new());
        for entry in entries {
            match *entry {
                Entry::Job { jid, agent, is_on_master, stamp } => {
                    new.push(Cow::Owned(job_event(jid, agent, is_on_master, stamp)))
                }
                Entry::Sent { sender, run, events } => {
                    let mark = marks.entry((sender, run)).or_default();
                    for (sequence, event) in events {
                        if Some(*sequence) > mark.sequence {
                            new.push(Cow::Borrowed(event));
                            mark.sequence = Some(*sequence);
                            mark.position = last + new.len() as u64;
                        }
                    }
                }
            }
        }
        let rows = (last + 1..).zip(&new).map(|(position, event)| {
            let EventRow { tag, stamp, kind, agent, jid, cause, data } = &**event;
            let (agent, cause, data) = (agent.as_deref(), cause.as_deref(), data.as_deref());
            let sender = agent.unwrap_or_default().as_bytes();
            let sum = checksum(&[tag.as_bytes(), sender, data.unwrap_or_default()]);
            params![position, tag, stamp, *kind as u32, agent, *jid, cause, data, sum]
        });
        let sql =
            "INSERT INTO events (position, tag, stamp, kind, agent, jid, cause, data, checksum)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.send_each(sql, rows)?;
        self.note_last_event(last + new.len() as u64)?;
        marks.retain(|_, mark| mark.sequence != mark.stored);
        self.put_marks(&marks)
    }

    fn read_marks<'a>(&self, entries: &[Entry<'a>]) -> Result<Marks<'a>> {
        let mut marks = Marks::from_iter(entries.iter().filter_map(|entry| match *entry {
            Entry::Sent { sender, run, .. } => Some(((sender, run), Mark::default())),
            Entry::Job { .. } => None,
        }));
        let sql = "SELECT sequence FROM event_marks WHERE agent = ?1 AND run = ?2 UNION ALL
                   SELECT sequence FROM master_marks WHERE ?1 IS NULL AND run = ?2";
        let runs = marks.keys().map(|&(sender, run)| params![sender, run]);
        let stored = self.find_each(sql, runs, |_, row| row.get(0))?;
        for (mark, stored) in marks.values_mut().zip(stored) {
            (mark.stored, mark.sequence) = (stored, stored);
        }
        Ok(marks)
    }

    /// A new run may push out its sender's oldest.
    fn put_marks(&self, marks: &Marks<'_>) -> Result<()> {
        let of = |agents: bool| marks.iter().filter(move |((id, _), _)| id.is_some() == agents);
        let sql = "INSERT INTO master_marks VALUES (?, ?, ?) ON CONFLICT (run)
                   DO UPDATE SET sequence = excluded.sequence, position = excluded.position";
        self.send_each(
            sql,
            of(false).map(|(&(_, run), it)| params![run, it.sequence, it.position]),
        )?;
        let sql = "INSERT INTO event_marks VALUES (?, ?, ?, ?) ON CONFLICT (agent, run)
                   DO UPDATE SET sequence = excluded.sequence, position = excluded.position";
        let rows = of(true).map(|(&(id, run), it)| params![id, run, it.sequence, it.position]);
        self.send_each(sql, rows)?;

        if of(false).any(|(_, mark)| mark.stored.is_none()) {
            let sql = "DELETE FROM master_marks WHERE position <=
                           (SELECT position FROM master_marks ORDER BY position DESC LIMIT 1 OFFSET ?)";
            self.send(sql, params![EVENT_MARKS])?;
        }
        let sql = "DELETE FROM event_marks WHERE agent = ?1 AND position <=
                       (SELECT position FROM event_marks WHERE agent = ?1
                        ORDER BY position DESC LIMIT 1 OFFSET ?2)";
        let new = of(true).filter(|(_, mark)| mark.stored.is_none());
        self.send_each(sql, new.map(|(&(agent, _), _)| params![agent, EVENT_MARKS]))
    }

    pub(super) fn read_events(&self, after: u64, most: usize, tags: &Tags) -> Result<StoredPage> {
        let sql = "SELECT position, tag, stamp, kind, agent, jid, cause, data, checksum FROM events
                   WHERE position > ? ORDER BY position LIMIT ?";
        let (mut page, mut weight) = (StoredPage { end: after, ..StoredPage::default() }, 0);
        self.scan(sql, params![after, PAGE_SCANNED], |row| {
            let position: u64 = row.get(0)?;
            let is_whole = row.is_sound(8, &[row.bytes(1), row.bytes(4), row.bytes(7)])?;
            let missed = position.saturating_sub(page.end + 1) + u64::from(!is_whole);
            // What a page has missed lies before all of its events.
            if most == 0 || missed > 0 && page.end != after {
                return Ok(false);
            }
            (page.missed, page.end) = (page.missed + missed, position);
            if !is_whole {
                log::error!("the event at position {position} is damaged, and is passed over");
            } else if tags.matches(str::from_utf8(row.bytes(1)).unwrap_or_default()) {
                let event = StoredEvent { position, row: event_row(row)?, ..Default::default() };
                weight += event.weight();
                page.events.push(event);
            }
            Ok(page.events.len() < most.min(PAGE_EVENTS) && weight < PAGE_BYTES)
        })?;
        self.add_targets(&mut page)?;
        self.add_reports(&mut page)?;
        let weights = page.events.iter().scan(0, |sum, event| {
            *sum += event.weight();
            Some(*sum)
        });
        let fitting = weights.take_while(|sum| *sum < PAGE_BYTES).count();
        cut(&mut page, fitting + 1);
        Ok(page)
    }

    fn add_targets(&self, page: &mut StoredPage) -> Result<()> {
        let new = page.events.iter().enumerate().filter(|(_, it)| it.row.kind == Kind::JobNew);
        let new = Vec::from_iter(new.filter_map(|(index, it)| Some((index, it.row.jid?))));
        let (mut weight, mut end) = (0, usize::MAX);
        let jids = new.iter().map(|(_, jid)| params![*jid]);
        self.scan_each("SELECT agent FROM targets WHERE jid = ?", jids, |set, row| {
            let (index, _) = new[set];
            let targets = &mut page.events[index].targets;
            if targets.is_empty() && weight >= PAGE_BYTES {
                end = index;
                return Ok(false);
            }
            weight += row.bytes(0).len();
            targets.push(row.get(0)?);
            Ok(true)
        })?;
        cut(page, end);
        page.events.iter_mut().for_each(|event| event.targets.sort_unstable());
        Ok(())
    }

    fn add_reports(&self, page: &mut StoredPage) -> Result<()> {
        let all = page.events.iter().enumerate().filter(|(_, it)| it.row.kind == Kind::JobReturn);
        let all = Vec::from_iter(all.filter_map(|(index, StoredEvent { row, .. })| {
            Some((index, row.jid?, row.agent.as_ref()?.parse::<AgentId>().ok()?))
        }));
        let (mut weight, mut end) = (0, usize::MAX);
        self.scan_each(REPORT, all.iter().map(|(_, jid, id)| params![*jid, id]), |set, row| {
            let (index, jid, _) = all[set];
            match report(jid, row) {
                // One damaged return must not stop the log's readers.
                Err(error @ Error::Damaged(_)) => log::error!("{error}"),
                report => page.events[index].report = report?,
            }
            weight += page.events[index].weight();
            if weight >= PAGE_BYTES {
                end = index + 1;
            }
            Ok(weight < PAGE_BYTES)
        })?;
        cut(page, end);
        Ok(())
    }
}
