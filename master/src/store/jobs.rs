//! Writes the job machine's changes.

use std::time::Duration;

use pinch_proto::{AgentId, Ending, Jid, Outcome, Ticket};
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value, map};
use rusqlite::params;

use super::{Database, Result};
use crate::jobs::{Body, Change, Report};
use crate::limits::FUNCTION_NAME_BYTES;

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

fn origin(agent: &AgentId, ticket: Ticket) -> String {
    format!("{ticket} {agent}")
}

impl Database {
    /// `unix_seconds` is the time that a job which finishes is kept from.
    pub fn apply(&self, change: &Change, unix_seconds: i64) -> Result<()> {
        match change {
            Change::Created { jid, function, rollout, request, targets } => {
                self.create(*jid, function, *rollout, request, None, targets)?;
                self.put_job_event(*jid, None)
            }
            Change::Sent { jid, agent, instance } => {
                let sql = "UPDATE targets SET seat = ? WHERE jid = ? AND agent = ?";
                self.run(sql, params![instance.0 as i64, jid.0 as i64, agent.as_str()]).map(drop)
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
                self.put_report(*jid, agent, *outcome, report)
            }
            Change::Unawaited { agent, ticket, spare, about, report } => {
                self.put_unawaited(agent, *ticket, *spare, about, report, unix_seconds).map(drop)
            }
            Change::Phase { jid, phase } => {
                let sql = "UPDATE jobs SET phase = ? WHERE jid = ?";
                self.run(sql, params![phase.name(), jid.0 as i64]).map(drop)
            }
            Change::Finished { jid } => self.finish(*jid, unix_seconds),
        }
    }

    pub fn put_absence(&self, jid: Jid, agent: &AgentId, time: Duration) -> Result<()> {
        let sql = "UPDATE targets SET absence = ? WHERE jid = ? AND agent = ? AND outcome IS NULL";
        self.run(sql, params![time.as_secs() as i64, jid.0 as i64, agent.as_str()]).map(drop)
    }

    fn create(
        &self,
        jid: Jid,
        function: &str,
        rollout: bool,
        request: &[u8],
        origin: Option<String>,
        targets: &[AgentId],
    ) -> Result<()> {
        let jid = jid.0 as i64;
        let sql =
            "INSERT INTO jobs (jid, function, rollout, origin, request) VALUES (?, ?, ?, ?, ?)";
        self.run(sql, params![jid, function, rollout, origin, request])?;
        self.run("UPDATE master SET last_jid = max(last_jid, ?)", [jid])?;
        let mut insert =
            self.sql.prepare_cached("INSERT INTO targets (jid, agent) VALUES (?, ?)")?;
        targets.iter().try_for_each(|agent| insert.execute(params![jid, agent.as_str()]).map(drop))
    }

    /// A target that has its outcome keeps it.
    fn put_report(
        &self,
        jid: Jid,
        agent: &AgentId,
        outcome: Outcome,
        report: &Report,
    ) -> Result<()> {
        let Report { status, body } = report;
        let ending = ENDINGS.iter().find(|(ending, _)| *ending == status.ending).map(|it| it.1);
        let (file, bytes) = match body {
            Body::Inline(bytes) => (None, Some(&bytes[..])),
            Body::File { name, .. } => (Some(name), None),
        };
        let sql = "UPDATE targets SET outcome = coalesce(outcome, ?), ending = ?, retcode = ?,
                       outputter = ?, note = ?, length = ?, file = ?, body = ?
                   WHERE jid = ? AND agent = ?";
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
            jid,
            agent.as_str()
        ];
        if self.run(sql, row)? > 0 {
            self.put_job_event(Jid(jid as u64), Some(agent))?;
        }
        Ok(())
    }

    fn finish(&self, jid: Jid, unix_seconds: i64) -> Result<()> {
        // 128 bytes stand for a row and its index entries.
        let sql = "UPDATE jobs SET finished = ?1, bytes = 128 + length(request) +
                       (SELECT coalesce(sum(128 + 2 * length(agent) + coalesce(length + length(note), 0)), 0)
                        FROM targets WHERE jid = ?2)
                   WHERE jid = ?2";
        self.run(sql, [unix_seconds, jid.0 as i64]).map(drop)
    }

    /// The job that this agent's result belongs to, and how that has ended on the agent so far.
    fn place_of(&self, agent: &AgentId, ticket: Ticket) -> Result<Option<(Jid, Option<Ending>)>> {
        let adopted =
            self.value("SELECT jid FROM jobs WHERE origin = ?", [origin(agent, ticket)])?;
        let jid: i64 = match (adopted, ticket) {
            (Some(jid), _) => jid,
            (None, Ticket::Issued(epoch, jid)) if epoch == self.epoch()? => jid.0 as i64,
            _ => return Ok(None),
        };
        let sql = "SELECT ending FROM targets WHERE jid = ? AND agent = ?";
        let ending = self.value::<Option<String>>(sql, params![jid, agent.as_str()])?;
        Ok(ending.map(|ending| (Jid(jid as u64), ending.as_deref().and_then(ending_from_name))))
    }

    /// Whether the store has all that this agent will ever say of this job.
    pub fn has_return(&self, agent: &AgentId, ticket: Ticket) -> Result<bool> {
        let place = self.place_of(agent, ticket)?;
        Ok(matches!(place, Some((_, Some(Ending::Returned | Ending::Stopped)))))
    }

    /// Gives the job that the report went to, unless the store had it already.
    fn put_unawaited(
        &self,
        agent: &AgentId,
        ticket: Ticket,
        spare: Jid,
        about: &[u8],
        report: &Report,
        unix_seconds: i64,
    ) -> Result<Option<Jid>> {
        let jid = match self.place_of(agent, ticket)? {
            Some((jid, None)) => jid,
            // A clone may have said that it knew nothing of the job.
            Some((jid, Some(Ending::Interrupted))) if report.status.ending == Ending::Returned => {
                jid
            }
            Some(_) => return Ok(None),
            None => {
                let (function, request) = adopted_request(agent, ticket, about);
                let (origin, targets) = (Some(origin(agent, ticket)), [agent.clone()]);
                self.create(spare, &function, false, &request, origin, &targets)?;
                self.put_report(spare, agent, report.outcome(), report)?;
                return self.finish(spare, unix_seconds).map(|()| Some(spare));
            }
        };
        self.put_report(jid, agent, report.outcome(), report)?;
        let sql = "UPDATE jobs SET finished = ?, bytes = bytes + ? WHERE jid = ? AND finished IS NOT NULL";
        self.run(sql, [unix_seconds, report.body.length() as i64, jid.0 as i64])?;
        Ok(Some(jid))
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
    if let Ticket::Issued(_, jid) = ticket {
        request.insert("first_jid", jid.to_string());
    }
    (function, pack(&request.into()).unwrap_or_default())
}
