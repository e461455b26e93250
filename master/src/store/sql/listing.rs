//! Reads jobs and their targets back.

use std::time::Duration;

use pinch_proto::{AgentId, InstanceId, Jid, Outcome, Status};

use super::jobs::{ending_from_name, report_checksum};
use super::{Row, Sql, params};
use crate::store::{Body, Error, JobRecord, Phase, Report, Result, Sent, State, TargetRecord};

const JOB_COLUMNS: &str =
    "jid, function, rollout, phase, finished, origin IS NOT NULL, request, checksum";
const TARGETS: &str =
    "SELECT agent, seat, accepted, outcome, ending, retcode, outputter, note, length, absence
     FROM targets WHERE jid = ? ORDER BY agent";

/// Finds a target for [`report`].
pub(super) const REPORT: &str =
    "SELECT agent, seat, accepted, outcome, ending, retcode, outputter, note, length, absence,
         file, body, checksum
     FROM targets WHERE jid = ? AND agent = ?";

fn job_record(row: &Row<'_>) -> Result<JobRecord> {
    let is_whole = row.is_sound(7, &[row.bytes(1), row.bytes(6)])?;
    Ok(JobRecord {
        jid: row.get(0)?,
        function: row.get(1)?,
        rollout: row.get(2)?,
        phase: row.parsed(3, Phase::from_name)?,
        finished: row.get(4)?,
        adopted: row.get(5)?,
        packed_request: if is_whole { row.get(6)? } else { Vec::new() },
    })
}

fn target_record(row: &Row<'_>) -> Result<TargetRecord> {
    let is_set = |column| !row.cell(column).is_null();
    let state = match (is_set(3), row.get::<Option<i64>>(1)?) {
        (true, _) => State::Ended(row.parsed(3, Outcome::from_name)?),
        (false, Some(instance)) => State::Sent(Sent {
            instance: InstanceId(instance as u64),
            left: true,
            accepted: row.get(2)?,
            stop: None,
        }),
        (false, None) => State::Ready,
    };
    let status = || {
        let ending = row.parsed(4, ending_from_name)?;
        Ok::<_, Error>(Status {
            ending,
            retcode: row.get(5)?,
            outputter: row.get(6)?,
            note: row.get(7)?,
        })
    };
    Ok(TargetRecord {
        agent: row.get(0)?,
        state,
        status: is_set(4).then(status).transpose()?,
        length: row.get::<Option<i64>>(8)?.unwrap_or_default() as u64,
        absence: Duration::from_secs(row.get::<u32>(9)?.into()),
    })
}

pub(super) fn report(jid: Jid, row: &Row<'_>) -> Result<Option<Report>> {
    let TargetRecord { agent, status, length, .. } = target_record(row)?;
    let Some(status) = status else { return Ok(None) };
    let body = match row.get(10)? {
        Some(name) => Body::File { name, length },
        None => Body::Inline(row.bytes(11).into()),
    };
    let report = Report { status, body };
    match row.get::<Option<i64>>(12)? {
        Some(sum) if sum != i64::from(report_checksum(&report)) => {
            Err(Error::Damaged(format!("the return of {agent} in job {jid}")))
        }
        _ => Ok(Some(report)),
    }
}

impl dyn Sql + '_ {
    pub(super) fn read_job(&self, jid: Jid) -> Result<Option<JobRecord>> {
        let sql = format!("SELECT {JOB_COLUMNS} FROM jobs WHERE jid = ?");
        Ok(self.rows(&sql, params![jid], job_record)?.pop())
    }

    /// In order, up to the one with which their requests pass `most_bytes`.
    pub(super) fn read_jobs(
        &self,
        jids: impl Iterator<Item = Jid>,
        most_bytes: usize,
    ) -> Result<Vec<JobRecord>> {
        let sql = format!("SELECT {JOB_COLUMNS} FROM jobs WHERE jid = ?");
        let (mut jobs, mut size) = (Vec::new(), 0);
        self.scan_each(&sql, jids.map(|jid| params![jid]), |_, row| {
            let job = job_record(row)?;
            size += job.packed_request.len();
            jobs.push(job);
            Ok(size <= most_bytes)
        })?;
        Ok(jobs)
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
        let (mut page, mut size) = (Vec::new(), 0);
        self.scan(&sql, params![before.0.min(i64::MAX as u64)], |row| {
            let job = job_record(row)?;
            size += job.packed_request.len();
            page.push(job);
            Ok(page.len() < PAGE_JOBS && size < PAGE_BYTES)
        })?;
        Ok(page)
    }

    pub(super) fn read_targets(&self, jid: Jid) -> Result<Vec<TargetRecord>> {
        self.rows(TARGETS, params![jid], target_record)
    }

    pub(super) fn read_report(&self, jid: Jid, agent: &AgentId) -> Result<Option<Report>> {
        Ok(self.rows(REPORT, params![jid, agent], |row| report(jid, row))?.pop().flatten())
    }
}
