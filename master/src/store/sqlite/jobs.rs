//! Writes the job machine's changes.

use std::time::Duration;

use pinch_proto::{AgentId, Ending, Jid, Outcome, Ticket};
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value, map};
use rusqlite::params;

use super::{Database, checksum};
use crate::limits::FUNCTION_NAME_BYTES;
use crate::store::{Body, Change, Error, Phase, Reads, Report, Result};

/// What an agent may say of a job of its own, once unpacked.
const ABOUT_BYTES: usize = 256 * 1024;

const ENDINGS: [(Ending, &str); 4] = [
    (Ending::Returned, "returned"),
    (Ending::Stopped, "stopped"),
    (Ending::Interrupted, "interrupted"),
    (Ending::Refused, "refused"),
];

pub(super) fn ending_from_name(name: &str) -> Option<Ending> {
    ENDINGS.iter().find(|(_, known)| *known == name).map(|(ending, _)| *ending)
}

pub(super) fn report_checksum(Report { status, body }: &Report) -> u32 {
    let stored = match body {
        Body::Inline(bytes) => bytes,
        Body::File { name, .. } => name.as_bytes(),
    };
    let (retcode, length) = (status.retcode.to_le_bytes(), body.length().to_le_bytes());
    checksum(&[&retcode, status.note.as_bytes(), &length, stored])
}

fn seconds(stamp: i64) -> i64 {
    stamp / 1_000_000
}

fn origin(agent: &AgentId, ticket: Ticket) -> String {
    format!("{ticket} {agent}")
}

impl Database {
    pub(super) fn change_job(&self, change: &Change, stamp: i64) -> Result<()> {
        match change {
            Change::Created { jid, function, rollout, request, targets } => {
                match self.read_job(*jid)? {
                    None => self.create_job(*jid, function, *rollout, request, None, targets)?,
                    Some(known) if known.packed_request == **request => return Ok(()),
                    Some(_) => {
                        return Err(Error::Conflict(format!("another job has the jid {jid}")));
                    }
                }
                self.put_job_event(*jid, None, stamp)
            }
            Change::Sent { jid, agent, instance } => {
                let sql = "UPDATE targets SET seat = ? WHERE jid = ? AND agent = ?";
                self.run(sql, params![instance.0 as i64, jid.0 as i64, agent.as_str()]).map(drop)
            }
            Change::Unsent { jid, agent } => {
                let sql = "UPDATE targets SET seat = NULL WHERE jid = ? AND agent = ?";
                self.run(sql, params![jid.0 as i64, agent.as_str()]).map(drop)
            }
            Change::Accepted { jid, agent } => {
                let sql = "UPDATE targets SET accepted = 1 WHERE jid = ? AND agent = ?";
                self.run(sql, params![jid.0 as i64, agent.as_str()]).map(drop)
            }
            Change::Ended { jid, agent, outcome, report: None } => {
                let sql = "UPDATE targets SET outcome = ? WHERE jid = ? AND agent = ?";
                self.run(sql, params![outcome.name(), jid.0 as i64, agent.as_str()]).map(drop)
            }
            Change::Ended { jid, agent, outcome, report: Some(report) } => {
                self.put_report(*jid, agent, *outcome, report, stamp).map(drop)
            }
            Change::Unawaited { agent, ticket, spare, about, report } => {
                self.put_unawaited(agent, *ticket, *spare, about, report, stamp)
            }
            Change::Phase { jid, phase } => {
                let sql = "UPDATE jobs SET phase = ? WHERE jid = ?";
                self.run(sql, params![phase.name(), jid.0 as i64]).map(drop)
            }
            Change::Finished { jid } => {
                self.finish(*jid, stamp).and_then(|()| self.settle_audit(*jid))
            }
        }
    }

    pub(super) fn hold_open_jobs(&self) -> Result<usize> {
        let mut open = self.read_open_jobs()?;
        open.retain(|job| !job.is_on_master());
        for job in &open {
            let sql = "UPDATE targets SET accepted = 1 WHERE jid = ? AND seat IS NOT NULL";
            self.run(sql, [job.jid.0 as i64])?;
            if job.phase == Phase::Running {
                self.change_job(&Change::Phase { jid: job.jid, phase: Phase::Paused }, 0)?;
            }
        }
        Ok(open.len())
    }

    /// Whether a job is a runner's call. Its target is the master, whose id ends in `_master`, so
    /// for any other `agent` the job need not be read.
    pub(super) fn is_on_master(&self, jid: Jid, agent: Option<&AgentId>) -> Result<bool> {
        Ok(agent.is_none_or(|agent| agent.as_str().ends_with("_master"))
            && self.read_job(jid)?.is_some_and(|job| job.is_on_master()))
    }

    pub(super) fn note_jid(&self, jid: Jid) -> Result<()> {
        self.run("UPDATE master SET last_jid = max(last_jid, ?)", [jid.0 as i64]).map(drop)
    }

    pub(super) fn put_absence(&self, jid: Jid, agent: &AgentId, time: Duration) -> Result<()> {
        let sql = "UPDATE targets SET absence = ? WHERE jid = ? AND agent = ? AND outcome IS NULL";
        self.run(sql, params![time.as_secs() as i64, jid.0 as i64, agent.as_str()]).map(drop)
    }

    fn create_job(
        &self,
        jid: Jid,
        function: &str,
        rollout: bool,
        request: &[u8],
        origin: Option<String>,
        targets: &[AgentId],
    ) -> Result<()> {
        self.note_jid(jid)?;
        let (jid, sum) = (jid.0 as i64, checksum(&[function.as_bytes(), request]));
        let sql = "INSERT INTO jobs (jid, function, rollout, origin, request, checksum)
                   VALUES (?, ?, ?, ?, ?, ?)";
        self.run(sql, params![jid, function, rollout, origin, request, sum])?;
        self.mark_remembered(jid, function)?;
        let mut insert =
            self.sql.prepare_cached("INSERT INTO targets (jid, agent) VALUES (?, ?)")?;
        for agent in targets {
            insert.execute(params![jid, agent.as_str()])?;
        }
        Ok(())
    }

    /// Says whether it was new. A target keeps its outcome, and its report too unless that says
    /// "interrupted" and this one has a return: a clone may have said that it knew nothing of the job.
    fn put_report(
        &self,
        jid: Jid,
        agent: &AgentId,
        outcome: Outcome,
        report: &Report,
        stamp: i64,
    ) -> Result<bool> {
        let Report { status, body } = report;
        let ending = ENDINGS.iter().find(|(ending, _)| *ending == status.ending).map(|it| it.1);
        let (file, bytes) = match body {
            Body::Inline(bytes) => (None, Some(&bytes[..])),
            Body::File { name, .. } => (Some(name), None),
        };
        let sql = "UPDATE targets SET outcome = coalesce(outcome, ?1), ending = ?2, retcode = ?,
                       outputter = ?, note = ?, length = ?, file = ?, body = ?, checksum = ?
                   WHERE jid = ? AND agent = ?
                       AND (ending IS NULL OR ending = 'interrupted' AND ?2 = 'returned')";
        let (outcome, length, jid) = (outcome.name(), body.length() as i64, jid.0 as i64);
        let (retcode, outputter, note) = (status.retcode, &status.outputter, &status.note);
        let row = params![
            outcome,
            ending,
            retcode,
            outputter,
            note,
            length,
            file,
            bytes,
            report_checksum(report),
            jid,
            agent.as_str()
        ];
        let is_new = self.run(sql, row)? > 0;
        if is_new {
            self.put_job_event(Jid(jid as u64), Some(agent), stamp)?;
        }
        Ok(is_new)
    }

    fn finish(&self, jid: Jid, stamp: i64) -> Result<()> {
        // 128 bytes stand for a row and its index entries.
        let sql = "UPDATE jobs SET finished = ?1, bytes = 128 + length(request) +
                       (SELECT coalesce(sum(128 + 2 * length(agent) + coalesce(length + length(note), 0)), 0)
                        FROM targets WHERE jid = ?2)
                   WHERE jid = ?2 AND finished IS NULL";
        self.run(sql, [seconds(stamp), jid.0 as i64]).map(drop)
    }

    /// The job that this agent's result belongs to, and how that has ended on the agent so far.
    fn place_of(&self, agent: &AgentId, ticket: Ticket) -> Result<Option<(Jid, Option<Ending>)>> {
        let adopted =
            self.value("SELECT jid FROM jobs WHERE origin = ?", [origin(agent, ticket)])?;
        let jid: i64 = match (adopted, ticket) {
            (Some(jid), _) => jid,
            (None, Ticket::Issued(epoch, jid))
                if epoch == self.epoch()? && !self.is_on_master(jid, Some(agent))? =>
            {
                jid.0 as i64
            }
            _ => return Ok(None),
        };
        let sql = "SELECT ending FROM targets WHERE jid = ? AND agent = ?";
        let ending = self.value::<Option<String>>(sql, params![jid, agent.as_str()])?;
        Ok(ending.map(|ending| (Jid(jid as u64), ending.as_deref().and_then(ending_from_name))))
    }

    pub(super) fn is_settled(&self, agent: &AgentId, ticket: Ticket) -> Result<bool> {
        let place = self.place_of(agent, ticket)?;
        Ok(matches!(place, Some((_, Some(Ending::Returned | Ending::Stopped)))))
    }

    fn put_unawaited(
        &self,
        agent: &AgentId,
        ticket: Ticket,
        spare: Jid,
        about: &[u8],
        report: &Report,
        stamp: i64,
    ) -> Result<()> {
        let Some((jid, _)) = self.place_of(agent, ticket)? else {
            let (function, request) = adopted_request(agent, ticket, about);
            let (origin, targets) = (Some(origin(agent, ticket)), [agent.clone()]);
            self.create_job(spare, &function, false, &request, origin, &targets)?;
            self.put_report(spare, agent, report.outcome(), report, stamp)?;
            return self.finish(spare, stamp);
        };
        if self.put_report(jid, agent, report.outcome(), report, stamp)? {
            let sql = "UPDATE jobs SET finished = ?, bytes = bytes + ?
                       WHERE jid = ? AND finished IS NOT NULL";
            self.run(sql, [seconds(stamp), report.body.length() as i64, jid.0 as i64])?;
        }
        Ok(())
    }
}

/// The function and the packed request of a job that an agent began. The master says who it ran
/// on and for whom, whatever the agent says.
fn adopted_request(agent: &AgentId, ticket: Ticket, about: &[u8]) -> (String, Vec<u8>) {
    let mut said = unpack(about, ABOUT_BYTES).ok().and_then(Value::into_map).unwrap_or_default();
    let function = said.str("fun").filter(|name| name.len() <= FUNCTION_NAME_BYTES);
    let function = function.unwrap_or("unknown").to_owned();
    let mut request: Map = map! { "fun" => &function, "tgt" => agent.as_str(), "tgt_type" => "glob", "user" => "agent" };
    for key in ["arg", "schedule", "metadata"] {
        request.extend(said.remove(key).map(|value| (key, value)));
    }
    request.extend(said.get("began").and_then(Value::as_int).map(|time| ("began", time)));
    if let Ticket::Issued(_, jid) = ticket {
        request.insert("first_jid", jid.to_string());
    }
    (function, pack(&request.into()).unwrap_or_default())
}
