//! Writes the job machine's changes.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pinch_proto::{AgentId, Ending, Epoch, InstanceId, Jid, Outcome, Ticket};
use pinch_runtime::Class;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value, map};

use super::{Row, Sql, checksum, params};
use crate::limits::FUNCTION_NAME_BYTES;
use crate::store::{Body, Error, JobRecord, Phase, Report, Result};

/// What an agent may say of a job of its own, once unpacked.
const ABOUT_BYTES: usize = 256 * 1024;

const ENDINGS: [(Ending, &str); 4] = [
    (Ending::Returned, "returned"),
    (Ending::Stopped, "stopped"),
    (Ending::Interrupted, "interrupted"),
    (Ending::Refused, "refused"),
];

pub(super) type Target<'a> = (Jid, &'a AgentId);

/// The job that a result belongs to, and how that has ended on its agent so far.
type Place = (Jid, Option<Ending>);

pub(super) struct NewJob<'a> {
    pub jid: Jid,
    pub function: Cow<'a, str>,
    pub rollout: bool,
    pub request: Cow<'a, [u8]>,
    /// For a job that an agent began.
    pub origin: Option<String>,
    pub targets: &'a [AgentId],
    pub stamp: i64,
}

impl NewJob<'_> {
    pub fn is_on_master(&self) -> bool {
        JobRecord::is_runners_call(&self.function, &self.request)
    }

    /// Whether it may change a device, and so goes into its history.
    fn is_remembered(&self) -> bool {
        let class = pinch_catalog::REGISTRY.function(&self.function).map(|it| it.class);
        !self.function.starts_with("runner.") && class.is_none_or(|class| class == Class::Durable)
    }
}

pub(super) struct End<'a> {
    pub jid: Jid,
    pub agent: &'a AgentId,
    pub outcome: Outcome,
    pub report: Option<&'a Report>,
    /// Its job may have finished without it.
    pub is_late: bool,
    pub stamp: i64,
}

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

pub(super) fn origin(agent: &AgentId, ticket: Ticket) -> String {
    format!("{ticket} {agent}")
}

impl dyn Sql + '_ {
    pub(super) fn read_epoch(&self) -> Result<Epoch> {
        self.number("SELECT epoch FROM master").map(Epoch)
    }

    pub(in crate::store) fn hold_open_jobs(&self) -> Result<usize> {
        let mut open = self.read_open_jobs()?;
        open.retain(|job| !job.is_on_master());
        let jids = || open.iter().map(|job| params![job.jid]);
        let sql = "UPDATE targets SET accepted = true WHERE jid = ? AND seat IS NOT NULL";
        self.send_each(sql, jids())?;
        let sql = "UPDATE jobs SET phase = 'paused' WHERE jid = ? AND phase = 'running'";
        self.send_each(sql, jids()).map(|()| open.len())
    }

    /// Whether a job is a runner's call. Its target is the master, whose id ends in `_master`, so
    /// for any other `agent` the job need not be read.
    pub(super) fn is_on_master(&self, jid: Jid, agent: &AgentId) -> Result<bool> {
        Ok(agent.as_str().ends_with("_master")
            && self.read_job(jid)?.is_some_and(|job| job.is_on_master()))
    }

    /// Keeps the highest of these from being given out again.
    pub(super) fn note_jids(&self, jids: impl Iterator<Item = Jid>) -> Result<()> {
        let sql = "UPDATE master SET last_jid = ?1 WHERE last_jid < ?1";
        jids.max().map_or(Ok(()), |jid| self.send(sql, params![jid]))
    }

    /// Keeps the sum of the jobs' sizes.
    pub(super) fn add_job_bytes(&self, bytes: i64) -> Result<()> {
        let sql = "UPDATE master SET job_bytes = job_bytes + ?";
        if bytes == 0 { Ok(()) } else { self.send(sql, params![bytes]) }
    }

    pub(super) fn put_absence(&self, jid: Jid, agent: &AgentId, time: Duration) -> Result<()> {
        let sql = "UPDATE targets SET absence = ? WHERE jid = ? AND agent = ? AND outcome IS NULL";
        self.send(sql, params![time.as_secs(), jid, agent])
    }

    /// Says of each whether it was new. Their targets take their `instances` with them.
    pub(super) fn create_jobs<'a>(
        &self,
        jobs: &[NewJob<'a>],
        instances: &mut BTreeMap<Target<'a>, Option<InstanceId>>,
    ) -> Result<Vec<bool>> {
        let jids = jobs.iter().map(|job| params![job.jid]);
        let known =
            self.find_each("SELECT request FROM jobs WHERE jid = ?", jids, |index, row| {
                let NewJob { jid, origin, request, .. } = &jobs[index];
                let is_same = origin.is_none() && row.bytes(0) == &**request;
                let taken = || Error::Conflict(format!("another job has the jid {jid}"));
                is_same.then_some(()).ok_or_else(taken)
            })?;
        let new = || jobs.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|it| it.0);
        self.note_jids(new().map(|job| job.jid))?;
        let sql = "INSERT INTO jobs (jid, function, rollout, origin, request, checksum, remembered)
                   VALUES (?, ?, ?, ?, ?, ?, ?)";
        let rows = new().map(|job| {
            let (function, request, origin) = (&*job.function, &*job.request, job.origin.as_ref());
            let sum = checksum(&[function.as_bytes(), request]);
            params![job.jid, function, job.rollout, origin, request, sum, job.is_remembered()]
        });
        self.send_each(sql, rows)?;
        let targets = new().flat_map(|job| job.targets.iter().map(|agent| (job.jid, agent)));
        let rows = targets.map(|(jid, agent)| {
            params![jid, agent, instances.remove(&(jid, agent)).flatten().map(|it| it.0)]
        });
        self.send_each("INSERT INTO targets (jid, agent, seat) VALUES (?, ?, ?)", rows)?;
        Ok(known.iter().map(Option::is_none).collect())
    }

    pub(super) fn put_progress(
        &self,
        instances: &BTreeMap<Target<'_>, Option<InstanceId>>,
        accepted: &BTreeSet<Target<'_>>,
        phases: &BTreeMap<Jid, Phase>,
    ) -> Result<()> {
        let rows = instances.iter().map(|(&(jid, id), it)| params![it.map(|it| it.0), jid, id]);
        self.send_each("UPDATE targets SET seat = ? WHERE jid = ? AND agent = ?", rows)?;
        let rows = accepted.iter().map(|&(jid, agent)| params![jid, agent]);
        self.send_each("UPDATE targets SET accepted = true WHERE jid = ? AND agent = ?", rows)?;
        let rows = phases.iter().map(|(jid, phase)| params![phase.name(), *jid]);
        self.send_each("UPDATE jobs SET phase = ? WHERE jid = ?", rows)
    }

    /// Says of each whether it was new, and puts those in line for their devices' histories.
    pub(super) fn end_targets(&self, ends: &[End<'_>]) -> Result<Vec<bool>> {
        let sql = "UPDATE targets SET outcome = ?1
                   WHERE jid = ?2 AND agent = ?3 AND outcome IS DISTINCT FROM ?1";
        let bare = ends.iter().filter(|end| end.report.is_none());
        let bare =
            self.run_each(sql, bare.map(|it| params![it.outcome.name(), it.jid, it.agent]))?;
        let (mut bare, mut reported) = (bare.into_iter(), self.put_reports(ends)?.into_iter());
        let is_new = Vec::from_iter(ends.iter().map(|end| {
            (if end.report.is_some() { reported.next() } else { bare.next() }) == Some(true)
        }));
        let new = || ends.iter().zip(&is_new).filter(|(_, is_new)| **is_new).map(|it| it.0);
        let sql = "INSERT INTO ended (jid, agent)
                   SELECT jid, id FROM jobs, agents WHERE jid = ? AND remembered AND id = ?";
        self.send_each(sql, new().map(|end| params![end.jid, end.agent]))?;

        let mut late = BTreeMap::<Jid, (i64, i64)>::new();
        for end in new().filter(|end| end.is_late) {
            let (stamp, bytes) = late.entry(end.jid).or_default();
            *stamp = end.stamp;
            *bytes += end.report.map_or(0, |report| report.body.length() as i64);
        }
        let sql = "UPDATE jobs SET finished = ?, bytes = bytes + ?
                   WHERE jid = ? AND finished IS NOT NULL";
        let rows = late.iter().map(|(&jid, &(stamp, bytes))| params![seconds(stamp), bytes, jid]);
        let grown = late.values().zip(self.run_each(sql, rows)?).filter(|it| it.1);
        self.add_job_bytes(grown.map(|((_, bytes), _)| bytes).sum())?;
        Ok(is_new)
    }

    /// A target keeps its outcome, and its report too unless that says "interrupted" and this one
    /// has a return: a clone may have said that it knew nothing of the job.
    fn put_reports(&self, ends: &[End<'_>]) -> Result<Vec<bool>> {
        let sql = "UPDATE targets SET outcome = coalesce(outcome, ?1), ending = ?2, retcode = ?,
                       outputter = ?, note = ?, length = ?, file = ?, body = ?, checksum = ?
                   WHERE jid = ? AND agent = ?
                       AND (ending IS NULL OR ending = 'interrupted' AND ?2 = 'returned')";
        let rows = ends.iter().filter_map(|end| {
            let report @ Report { status, body } = end.report?;
            let ending = ENDINGS.iter().find(|(ending, _)| *ending == status.ending);
            let (file, bytes) = match body {
                Body::Inline(bytes) => (None, Some(&bytes[..])),
                Body::File { name, .. } => (Some(name), None),
            };
            Some(params![
                end.outcome.name(),
                ending.map(|it| it.1),
                status.retcode,
                &status.outputter,
                &status.note,
                body.length(),
                file,
                bytes,
                report_checksum(report),
                end.jid,
                end.agent
            ])
        });
        self.run_each(sql, rows)
    }

    /// Measures each job, and gives the audit log the outcome of its targets.
    pub(super) fn finish_jobs(&self, stamps: &BTreeMap<Jid, i64>) -> Result<()> {
        // 128 bytes stand for a row and its index entries.
        let sql = "SELECT coalesce(outcome, ''), count(*),
                       CAST(sum(128 + 2 * length(agent) + coalesce(length + length(note), 0)) AS bigint)
                   FROM targets WHERE jid = ?1 GROUP BY outcome
                   UNION ALL
                   SELECT NULL, 0, 128 + length(request) FROM jobs WHERE jid = ?1 AND finished IS NULL";
        let mut outcomes = Vec::from_iter(stamps.keys().map(|jid| (*jid, BTreeMap::new())));
        let mut sizes = vec![(false, 0); stamps.len()];
        self.scan_each(sql, stamps.keys().map(|jid| params![*jid]), |index, row| {
            let (is_open, bytes) = &mut sizes[index];
            match row.get(0)? {
                Some(outcome) => drop(outcomes[index].1.insert(outcome, row.get(1)?)),
                None => *is_open = true,
            }
            *bytes += row.get::<i64>(2)?;
            Ok(true)
        })?;
        let open = || stamps.iter().zip(&sizes).filter(|(_, (is_open, _))| *is_open);
        let rows = open().map(|((jid, stamp), (_, bytes))| params![seconds(*stamp), bytes, *jid]);
        self.send_each("UPDATE jobs SET finished = ?, bytes = ? WHERE jid = ?", rows)?;
        self.add_job_bytes(open().map(|(_, (_, bytes))| bytes).sum())?;
        self.settle_audit(&outcomes)
    }

    /// Where each of these agents' results belongs, if the store has its job.
    pub(super) fn places(&self, results: &[(&AgentId, Ticket)]) -> Result<Vec<Option<Place>>> {
        let read = |_, row: &Row<'_>| {
            let ending = row.get::<Option<String>>(1)?;
            Ok((row.get(0)?, ending.as_deref().and_then(ending_from_name)))
        };
        let origins = Vec::from_iter(results.iter().map(|&(id, ticket)| (origin(id, ticket), id)));
        let sql = "SELECT jid, ending FROM jobs JOIN targets USING (jid)
                   WHERE origin = ? AND agent = ?";
        let mut places =
            self.find_each(sql, origins.iter().map(|(origin, id)| params![origin, *id]), read)?;
        let mut issued = Vec::new();
        for (index, &(agent, ticket)) in results.iter().enumerate() {
            if let (None, Ticket::Issued(epoch, jid)) = (places[index], ticket)
                && !self.is_on_master(jid, agent)?
            {
                issued.push((index, params![jid, agent, epoch.0]));
            }
        }
        let sql =
            "SELECT jid, ending FROM targets, master WHERE jid = ? AND agent = ? AND epoch = ?";
        let found = self.find_each(sql, issued.iter().map(|it| it.1), read)?;
        issued.iter().zip(found).for_each(|((index, _), place)| places[*index] = place);
        Ok(places)
    }

    pub(super) fn read_return(&self, agent: &AgentId, ticket: Ticket) -> Result<Option<Body>> {
        let Some((jid, _)) = self.places(&[(agent, ticket)])?.pop().flatten() else {
            return Ok(None);
        };
        Ok(self.read_report(jid, agent)?.map(|report| report.body))
    }

    pub(super) fn is_settled(&self, agent: &AgentId, ticket: Ticket) -> Result<bool> {
        let place = self.places(&[(agent, ticket)])?.pop().flatten();
        Ok(matches!(place, Some((_, Some(Ending::Returned | Ending::Stopped)))))
    }
}

/// The function and the packed request of a job that an agent began. The master says who it ran
/// on and for whom, whatever the agent says.
pub(super) fn adopted_request(agent: &AgentId, ticket: Ticket, about: &[u8]) -> (String, Vec<u8>) {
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
