//! Reads jobs and their targets back.

use std::time::Duration;

use pinch_proto::{AgentId, InstanceId, Jid, Outcome, Status};
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::unpack;
use pinch_value::{Map, Value};
use rusqlite::{Row, params};

use super::database::parsed;
use super::jobs::ending_from_name;
use super::{Database, Result};
use crate::jobs::{Body, Phase, Sent, State};

pub struct JobRecord {
    pub jid: Jid,
    pub function: String,
    pub rollout: bool,
    pub phase: Phase,
    /// Seconds since 1970.
    pub finished: Option<i64>,
    /// Whether an agent began it.
    pub adopted: bool,
    packed_request: Vec<u8>,
}

impl JobRecord {
    pub fn request(&self) -> Map {
        unpack(&self.packed_request, WHOLE_BYTES).ok().and_then(Value::into_map).unwrap_or_default()
    }
}

pub struct TargetRecord {
    pub agent: AgentId,
    pub state: State,
    pub status: Option<Status>,
    /// Of its packed return, which [`Database::body`] gives.
    pub length: u64,
    /// How long its agent has asked to be waited for.
    pub absence: Duration,
}

const JOB_COLUMNS: &str = "jid, function, rollout, phase, finished, origin IS NOT NULL, request";
const TARGET_COLUMNS: &str =
    "agent, seat, accepted, outcome, ending, retcode, outputter, note, length, absence";

fn job_record(row: &Row<'_>) -> Result<JobRecord> {
    Ok(JobRecord {
        jid: Jid(row.get::<_, i64>(0)? as u64),
        function: row.get(1)?,
        rollout: row.get(2)?,
        phase: parsed(row, 3, Phase::from_name)?,
        finished: row.get(4)?,
        adopted: row.get(5)?,
        packed_request: row.get(6)?,
    })
}

fn target_record(row: &Row<'_>) -> Result<TargetRecord> {
    let is_set = |column| row.get_ref(column).map(|value| value != rusqlite::types::ValueRef::Null);
    let state = match (is_set(3)?, row.get::<_, Option<i64>>(1)?) {
        (true, _) => State::Ended(parsed(row, 3, Outcome::from_name)?),
        (false, Some(instance)) => State::Sent(Sent {
            instance: InstanceId(instance as u64),
            left: true,
            accepted: row.get(2)?,
            stop: None,
        }),
        (false, None) => State::Ready,
    };
    let status = || {
        let ending = parsed(row, 4, ending_from_name)?;
        Result::Ok(Status {
            ending,
            retcode: row.get(5)?,
            outputter: row.get(6)?,
            note: row.get(7)?,
        })
    };
    Ok(TargetRecord {
        agent: parsed(row, 0, |id| id.parse().ok())?,
        state,
        status: is_set(4)?.then(status).transpose()?,
        length: row.get::<_, Option<i64>>(8)?.unwrap_or_default() as u64,
        absence: Duration::from_secs(row.get::<_, u32>(9)?.into()),
    })
}

impl Database {
    pub fn job(&self, jid: Jid) -> Result<Option<JobRecord>> {
        let sql = format!("SELECT {JOB_COLUMNS} FROM jobs WHERE jid = ?");
        Ok(self.rows(&sql, [jid.0 as i64], job_record)?.pop())
    }

    /// Oldest first.
    pub fn open_jobs(&self) -> Result<Vec<JobRecord>> {
        let sql = format!("SELECT {JOB_COLUMNS} FROM jobs WHERE finished IS NULL ORDER BY jid");
        self.rows(&sql, [], job_record)
    }

    /// One page of the jobs before `before`, newest first. It is empty when there are no more.
    pub fn jobs_before(&self, before: Jid, only_rollouts: bool) -> Result<Vec<JobRecord>> {
        const PAGE_JOBS: usize = 1000;
        const PAGE_BYTES: usize = 4 * 1024 * 1024;
        let filter = if only_rollouts { "AND rollout" } else { "" };
        let sql =
            format!("SELECT {JOB_COLUMNS} FROM jobs WHERE jid < ? {filter} ORDER BY jid DESC");
        let (mut statement, mut page, mut bytes) = (self.sql.prepare_cached(&sql)?, Vec::new(), 0);
        let mut rows = statement.query([before.0.min(i64::MAX as u64) as i64])?;
        while let Some(row) = rows.next()?.filter(|_| page.len() < PAGE_JOBS && bytes < PAGE_BYTES)
        {
            let job = job_record(row)?;
            bytes += job.packed_request.len();
            page.push(job);
        }
        Ok(page)
    }

    /// In the order of their ids.
    pub fn targets(&self, jid: Jid) -> Result<Vec<TargetRecord>> {
        let sql = format!("SELECT {TARGET_COLUMNS} FROM targets WHERE jid = ? ORDER BY agent");
        self.rows(&sql, [jid.0 as i64], target_record)
    }

    pub(super) fn status(&self, jid: Jid, agent: &AgentId) -> Result<Option<Status>> {
        let sql = format!("SELECT {TARGET_COLUMNS} FROM targets WHERE jid = ? AND agent = ?");
        let mut targets = self.rows(&sql, params![jid.0 as i64, agent.as_str()], target_record)?;
        Ok(targets.pop().and_then(|target| target.status))
    }

    pub fn body(&self, jid: Jid, agent: &AgentId) -> Result<Option<Body>> {
        let sql = "SELECT length, file, body FROM targets
                   WHERE jid = ? AND agent = ? AND ending IS NOT NULL";
        let mut bodies = self.rows(sql, params![jid.0 as i64, agent.as_str()], |row| {
            Ok(match row.get(1)? {
                Some(name) => Body::File { name, length: row.get::<_, i64>(0)? as u64 },
                None => Body::Inline(row.get_ref(2)?.as_blob()?.into()),
            })
        })?;
        Ok(bodies.pop())
    }
}
