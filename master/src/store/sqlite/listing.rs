//! Reads jobs and their targets back.

use std::time::Duration;

use pinch_proto::{AgentId, InstanceId, Jid, Outcome, Status};
use rusqlite::{Row, params};

use super::jobs::{ending_from_name, report_checksum};
use super::{Database, bytes, is_sound, parsed};
use crate::store::{Body, Error, JobRecord, Phase, Report, Result, Sent, State, TargetRecord};

const JOB_COLUMNS: &str =
    "jid, function, rollout, phase, finished, origin IS NOT NULL, request, checksum";
const TARGET_COLUMNS: &str =
    "agent, seat, accepted, outcome, ending, retcode, outputter, note, length, absence";

fn job_record(row: &Row<'_>) -> rusqlite::Result<JobRecord> {
    let is_whole = is_sound(row, 7, &[bytes(row, 1)?, bytes(row, 6)?])?;
    Ok(JobRecord {
        jid: Jid(row.get::<_, i64>(0)? as u64),
        function: row.get(1)?,
        rollout: row.get(2)?,
        phase: parsed(row, 3, Phase::from_name)?,
        finished: row.get(4)?,
        adopted: row.get(5)?,
        packed_request: if is_whole { row.get(6)? } else { Vec::new() },
    })
}

fn target_record(row: &Row<'_>) -> rusqlite::Result<TargetRecord> {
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
        Ok::<_, rusqlite::Error>(Status {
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
    pub(super) fn read_job(&self, jid: Jid) -> Result<Option<JobRecord>> {
        let sql = format!("SELECT {JOB_COLUMNS} FROM jobs WHERE jid = ?");
        Ok(self.rows(&sql, [jid.0 as i64], job_record)?.pop())
    }

    pub(super) fn read_open_jobs(&self) -> Result<Vec<JobRecord>> {
        let sql = format!("SELECT {JOB_COLUMNS} FROM jobs WHERE finished IS NULL ORDER BY jid");
        self.rows(&sql, [], job_record)
    }

    pub(super) fn read_jobs_before(
        &self,
        before: Jid,
        only_rollouts: bool,
    ) -> Result<Vec<JobRecord>> {
        const PAGE_JOBS: usize = 1000;
        const PAGE_BYTES: usize = 4 * 1024 * 1024;
        let filter = if only_rollouts { "AND rollout" } else { "" };
        let sql =
            format!("SELECT {JOB_COLUMNS} FROM jobs WHERE jid < ? {filter} ORDER BY jid DESC");
        let (mut statement, mut page, mut size) = (self.sql.prepare_cached(&sql)?, Vec::new(), 0);
        let mut rows = statement.query([before.0.min(i64::MAX as u64) as i64])?;
        while let Some(row) = rows.next()?.filter(|_| page.len() < PAGE_JOBS && size < PAGE_BYTES) {
            let job = job_record(row)?;
            size += job.packed_request.len();
            page.push(job);
        }
        Ok(page)
    }

    pub(super) fn read_targets(&self, jid: Jid) -> Result<Vec<TargetRecord>> {
        let sql = format!("SELECT {TARGET_COLUMNS} FROM targets WHERE jid = ? ORDER BY agent");
        self.rows(&sql, [jid.0 as i64], target_record)
    }

    pub(super) fn read_report(&self, jid: Jid, agent: &AgentId) -> Result<Option<Report>> {
        let sql = format!(
            "SELECT {TARGET_COLUMNS}, file, body, checksum FROM targets WHERE jid = ? AND agent = ?"
        );
        let mut reports = self.rows(&sql, params![jid.0 as i64, agent.as_str()], |row| {
            let TargetRecord { status, length, .. } = target_record(row)?;
            let body = match row.get(10)? {
                Some(name) => Body::File { name, length },
                None => Body::Inline(bytes(row, 11)?.into()),
            };
            Ok(status
                .map(|status| Report { status, body })
                .zip(Some(row.get::<_, Option<i64>>(12)?)))
        })?;
        match reports.pop().flatten() {
            Some((report, Some(sum))) if sum != i64::from(report_checksum(&report)) => {
                Err(Error::Damaged(format!("the return of {agent} in job {jid}")))
            }
            found => Ok(found.map(|(report, _)| report)),
        }
    }
}
