//! Reading the audit log, and purging a job.

use std::sync::Arc;

use jiff::Timestamp;
use pinch_proto::{AgentId, Jid};
use pinch_value::{Map, Value, json, map};

use super::jobs::jid_at;
use super::{Context, runners};
use crate::limits::{LISTED_AUDIT_BYTES, LISTED_AUDIT_ROWS};
use crate::operations::{Answer, Operations, Tree};
use crate::store::blobs::Area;
use crate::store::{AuditQuery, AuditRow, Standing, Store, Write, is_state_run};

/// The rows that a search finds, a page at a time.
pub struct AuditRows {
    store: Store,
    query: AuditQuery,
    shows_arguments: bool,
}

impl AuditRows {
    /// `None` at the end. A page may be empty.
    pub async fn next(&mut self) -> Result<Option<Vec<Map>>, String> {
        let page = self.store.audit(self.query.clone()).await?;
        let Some(end) = page.end else { return Ok(None) };
        self.query.beyond = end;
        Ok(Some(page.rows.into_iter().map(|(at, row)| self.describe(at, row)).collect()))
    }

    fn describe(&self, position: u64, row: AuditRow) -> Map {
        let AuditRow {
            stamp,
            user,
            via,
            address,
            action,
            function,
            args,
            ids,
            jid,
            outcome,
            detail,
        } = row;
        map! {
            "position" => position,
            "time" => Timestamp::from_microsecond(stamp).ok().map(|time| format!("{time:.6}")),
            "user" => user,
            "via" => via,
            "address" => address,
            "action" => action,
            "function" => function,
            "request" => json::parse(&args).ok().filter(|_| self.shows_arguments),
            "ids" => ids.split_terminator(',').collect::<Value>(),
            "jid" => jid.map(|jid| jid.to_string()),
            "outcome" => outcome,
            "detail" => detail,
        }
    }
}

/// The globs for the user, the action, the function, the id and the outcome; a job; and a span.
type Terms = ([String; 5], Option<String>, [Option<String>; 2]);

async fn rows(
    cx: &Context,
    terms: Terms,
    beyond: u64,
    newest_first: bool,
) -> Result<AuditRows, String> {
    let ([user, action, function, id, outcome], jid, [start, end]) = terms;
    let stamp = |time: Option<String>, unset| {
        time.map_or(Ok(unset), |it| jid_at(&it).map(|it| it.0 as i64))
    };
    let (stamps, jid) =
        (stamp(start, 0)?..stamp(end, i64::MAX)?, jid.map(|it| it.parse()).transpose()?);
    let query =
        AuditQuery { beyond, newest_first, stamps, user, action, function, id, outcome, jid };
    cx.jobs.store_changes(None);
    let store = cx.store.current().await.clone();
    Ok(AuditRows { store, query, shows_arguments: cx.principal.reads_all_jobs() })
}

/// Takes the details out of the standings that may quote a job's returns, and gives those.
async fn unquote(cx: &Context, jid: Jid) -> Result<Vec<(AgentId, Standing)>, String> {
    let run = cx.store.job_with_targets(jid).await?.filter(|(job, _)| is_state_run(&job.function));
    let targets = run.map(|(_, targets)| targets).unwrap_or_default();
    let mut changed = Vec::new();
    for (id, agent) in &mut cx.fleet.directory_mut().agents {
        let was_target = targets.binary_search_by(|target| target.agent.cmp(id)).is_ok();
        let may_quote =
            |it: &&mut Arc<Standing>| !it.troubles.is_empty() && (was_target || it.jid == jid.0);
        if let Some(standing) = agent.standing.as_mut().filter(may_quote) {
            Arc::make_mut(standing)
                .troubles
                .iter_mut()
                .for_each(|trouble| trouble.detail = "(purged)".into());
            changed.push((id.clone(), Standing::clone(standing)));
        }
    }
    Ok(changed)
}

runners! {
    on Operations;

    /// Lists rows of the audit log, newest first. The searches are globs, and the times are UTC, as
    /// `2026-12-25 13:00`. For the next page, give the last row's `position` as `before`.
    "audit.search" fn search(
        cx,
        user: String = String::new(),
        action: String = String::new(),
        function: String = String::new(),
        id: String = String::new(),
        outcome: String = String::new(),
        jid: Option<String> = None,
        start_time: Option<String> = None,
        end_time: Option<String> = None,
        before: Option<u64> = None,
        limit: u32 = 100,
    ) -> Answer {
        let terms = ([user, action, function, id, outcome], jid, [start_time, end_time]);
        let mut rows = rows(cx, terms, before.unwrap_or(u64::MAX), true).await?;
        let (most, mut found, mut bytes) = (LISTED_AUDIT_ROWS.min(limit as usize), Vec::<Value>::new(), 0);
        while found.len() <= most && bytes < LISTED_AUDIT_BYTES && let Some(page) = rows.next().await? {
            bytes += page.iter().flat_map(Map::values).map(crate::events::weight).sum::<usize>();
            found.extend(page.into_iter().map(Value::from));
        }
        let is_cut = found.len() > most || bytes >= LISTED_AUDIT_BYTES;
        found.truncate(most);
        let last = found.last().and_then(|row| row.get("position")).filter(|_| is_cut);
        let notice = last.map(|position| format!("There may be more; go on with before={position}"));
        Ok(Answer { notice, ..Value::from(found).into() })
    }

    /// Prints rows of the audit log as JSON lines, oldest first. It searches as `audit.search` does.
    /// To go on from an earlier export, give its last `position` as `after`.
    "audit.export" fn export(
        cx,
        user: String = String::new(),
        action: String = String::new(),
        function: String = String::new(),
        id: String = String::new(),
        outcome: String = String::new(),
        jid: Option<String> = None,
        start_time: Option<String> = None,
        end_time: Option<String> = None,
        after: u64 = 0,
    ) -> Tree {
        let terms = ([user, action, function, id, outcome], jid, [start_time, end_time]);
        rows(cx, terms, after, false).await.map(|rows| Tree::Lines(rows.into()))
    }

    /// Erases a finished job: its arguments and returns, in the job cache, histories, the event
    /// log and the audit log. The audit log still says who ran which function where.
    "jobs.purge" fn purge(cx, jid: String) -> Map {
        let parsed: Jid = jid.parse()?;
        if cx.jobs.machine().job(parsed).is_some() {
            return Err(format!("job {jid} is still open; wait for its end, or cancel it first"));
        }
        cx.jobs.store_changes(None);
        cx.store.flush().await?;
        cx.history.catch_up().await?;
        let standings = unquote(cx, parsed).await?;
        let purged = cx.store.try_write([Write::PurgeJob { jid: parsed, standings }]).await?;
        let (blobs, names) = (cx.blobs.clone(), purged.blobs);
        cx.runtime.unblock(move || names.iter().for_each(|name| blobs.remove(Area::Returns, name))).await;
        match purged.count {
            0 => Err(format!("nothing of job {jid} is stored")),
            _ => Ok(map! { "purged" => jid }),
        }
    }
}
