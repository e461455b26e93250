//! Holds, standings and histories.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pinch_proto::{AgentId, Jid, Outcome};
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value};

use super::listing::{REPORT, report};
use super::{Row, Sql, params};
use crate::limits::{HISTORY_JOBS, HISTORY_PAGE, HISTORY_PAGE_BYTES};
use crate::store::{Body, CachedTarget, Error, Hold, Noted, Result, Standing, is_state_run};

impl dyn Sql + '_ {
    pub(super) fn read_holds(&self) -> Result<Vec<(AgentId, Hold)>> {
        self.rows(r#"SELECT agent, reason, "user", until FROM holds"#, [], |row| {
            Ok((row.get(0)?, Hold { reason: row.get(1)?, user: row.get(2)?, until: row.get(3)? }))
        })
    }

    pub(super) fn put_hold(&self, ids: &[AgentId], hold: Option<&Hold>) -> Result<()> {
        let ids = BTreeSet::from_iter(ids);
        self.send_each("DELETE FROM holds WHERE agent = ?", ids.iter().map(|id| params![*id]))?;
        let Some(Hold { reason, user, until }) = hold else { return Ok(()) };
        let sql = "INSERT INTO holds SELECT id, ?, ?, ? FROM agents WHERE id = ?";
        self.send_each(sql, ids.iter().map(|id| params![reason, user, until, *id]))
    }

    pub(super) fn read_standings(&self) -> Result<Vec<(AgentId, Standing)>> {
        let read = |row: &Row<'_>| Ok(Some(row.get(0)?).zip(Standing::unpack(row.bytes(1))));
        Ok(self
            .rows("SELECT agent, value FROM standings", [], read)?
            .into_iter()
            .flatten()
            .collect())
    }

    /// These targets in order, up to the one with which they and their jobs pass `most_bytes`. Each
    /// comes with its index.
    fn cached_targets(
        &self,
        mut targets: &[(Jid, AgentId)],
        most_bytes: usize,
    ) -> Result<Vec<(usize, CachedTarget)>> {
        let mut seen = BTreeSet::new();
        let jids = targets.iter().map(|(jid, _)| *jid).filter(|jid| seen.insert(*jid));
        let jobs = self.read_jobs(jids, most_bytes)?;
        let mut size = jobs.iter().map(|job| job.packed_request.len()).sum::<usize>();
        let jobs = BTreeMap::from_iter(jobs.into_iter().map(|job| (job.jid, Arc::new(job))));
        targets = &targets[..targets.iter().take_while(|(jid, _)| jobs.contains_key(jid)).count()];
        let mut found = Vec::new();
        self.scan_each(REPORT, targets.iter().map(|(jid, id)| params![*jid, id]), |index, row| {
            let (jid, agent) = targets[index].clone();
            let job = jobs[&jid].clone();
            let outcome = row.get::<Option<String>>(3)?.as_deref().and_then(Outcome::from_name);
            let mut report = match report(jid, row) {
                Err(Error::Damaged(_)) => None,
                report => report?,
            };
            if let Some(report) = report.as_mut().filter(|_| !is_state_run(&job.function)) {
                report.body = Body::Inline([].into());
            }
            size += report.as_ref().map_or(0, |report| report.body.length() as usize);
            found.push((index, CachedTarget { agent, job, outcome, report }));
            Ok(size <= most_bytes)
        })?;
        Ok(found)
    }

    pub(super) fn read_ended(&self) -> Result<(Vec<(u64, CachedTarget)>, bool)> {
        // With a join, PostgreSQL might read every target to find the first few.
        let sql = "SELECT jid, agent, position FROM ended
                   WHERE (SELECT true FROM targets WHERE jid = ended.jid AND agent = ended.agent)
                   ORDER BY position LIMIT ?";
        let read = |row: &Row<'_>| Ok(((row.get(0)?, row.get(1)?), row.get::<u64>(2)?));
        let (targets, positions): (Vec<_>, Vec<_>) =
            self.rows(sql, params![HISTORY_PAGE], read)?.into_iter().unzip();
        let page = self.cached_targets(&targets, HISTORY_PAGE_BYTES)?;
        let is_last = page.len() == targets.len() && targets.len() < HISTORY_PAGE as usize;
        Ok((page.into_iter().map(|(index, it)| (positions[index], it)).collect(), is_last))
    }

    pub(super) fn note(&self, all: &[Noted]) -> Result<()> {
        let sql = "SELECT 1 FROM ended WHERE position = ? AND jid = ? AND agent = ?";
        let places = all.iter().map(|it| params![it.position, it.jid, &it.agent]);
        // Any other has been noted already, or its device's key has gone.
        let in_line = self.find_each(sql, places, |index, _| Ok(&all[index]))?;
        let (mut last, mut entries, mut standings) = (None, BTreeMap::new(), BTreeMap::new());
        for Noted { position, agent, jid, is_own, entry, standing } in in_line.into_iter().flatten()
        {
            last = last.max(Some(*position));
            entries.insert((agent, *is_own, *jid), pack(&entry.clone().into()).unwrap_or_default());
            standings.extend(standing.as_ref().map(|standing| (agent, standing.pack())));
        }
        // Others that are this far ahead in line have lost their job to pruning.
        self.send("DELETE FROM ended WHERE position <= ?", params![last])?;
        let sql = "INSERT INTO history VALUES (?, ?, ?, ?)
                   ON CONFLICT (agent, own, jid) DO UPDATE SET value = excluded.value";
        self.send_each(sql, entries.iter().map(|(&(id, own, jid), it)| params![id, own, jid, it]))?;
        let sql = "SELECT jid FROM history WHERE agent = ? AND own = ?
                   ORDER BY jid DESC LIMIT 1 OFFSET ?";
        let mut grown = Vec::from_iter(entries.keys().map(|&(id, is_own, _)| (id, is_own)));
        grown.dedup();
        let histories = grown.iter().map(|&(id, is_own)| params![id, is_own, HISTORY_JOBS]);
        let surplus = self.find_each(sql, histories, |index, row| {
            Ok(params![grown[index].0, grown[index].1, row.get::<Jid>(0)?])
        })?;
        let sql = "DELETE FROM history WHERE agent = ? AND own = ? AND jid <= ?";
        self.send_each(sql, surplus.into_iter().flatten())?;
        let sql = "INSERT INTO standings VALUES (?, ?)
                   ON CONFLICT (agent) DO UPDATE SET value = excluded.value";
        self.send_each(sql, standings.iter().map(|(id, standing)| params![*id, standing]))
    }

    pub(super) fn read_history(&self, id: &AgentId) -> Result<Vec<(Jid, Map)>> {
        let read = |row: &Row<'_>| {
            let entry = unpack(row.bytes(1), WHOLE_BYTES).ok().and_then(Value::into_map);
            Ok(Some(row.get(0)?).zip(entry))
        };
        let sql = "SELECT jid, value FROM history WHERE agent = ?";
        Ok(self.rows(sql, params![id], read)?.into_iter().flatten().collect())
    }

    pub(super) fn read_unremembered(&self, id: &AgentId) -> Result<Vec<CachedTarget>> {
        let sql = "SELECT jid FROM jobs WHERE (SELECT NOT remembered OR finished IS NULL AND outcome IS NULL
                       FROM targets WHERE jid = jobs.jid AND agent = ?)
                   ORDER BY jid DESC LIMIT ?";
        let targets =
            self.rows(sql, params![id, HISTORY_JOBS], |row| Ok((row.get(0)?, id.clone())))?;
        let targets = self.cached_targets(&targets, usize::MAX)?.into_iter().map(|it| it.1);
        Ok(targets.filter(|target| !target.job.is_on_master()).collect())
    }

    pub(super) fn forget_device(&self, id: &AgentId) -> Result<()> {
        for table in ["mine", "holds", "standings", "device_releases", "pins", "budgets", "usage"] {
            self.send(&format!("DELETE FROM {table} WHERE agent = ?"), params![id])?;
        }
        let sql = "UPDATE agents SET grains = ?, grains_checksum = NULL, labels = NULL,
                       labels_checksum = NULL WHERE id = ?";
        self.send(sql, params![&b""[..], id])
    }
}
