//! Holds, standings and histories.

use std::sync::Arc;

use pinch_proto::{AgentId, Jid, Outcome};
use pinch_runtime::Class;
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value};
use rusqlite::{Row, params};

use super::{Database, bytes, parsed};
use crate::limits::{HISTORY_JOBS, HISTORY_PAGE, HISTORY_PAGE_BYTES};
use crate::store::{
    Body, CachedTarget, Error, Hold, JobRecord, Noted, Result, Standing, is_state_run,
};

fn agent(row: &Row<'_>) -> rusqlite::Result<AgentId> {
    parsed(row, 0, |id| id.parse().ok())
}

impl Database {
    pub(super) fn read_holds(&self) -> Result<Vec<(AgentId, Hold)>> {
        self.rows("SELECT agent, reason, user, until FROM holds", [], |row| {
            Ok((agent(row)?, Hold { reason: row.get(1)?, user: row.get(2)?, until: row.get(3)? }))
        })
    }

    pub(super) fn put_hold(&self, id: &AgentId, hold: Option<&Hold>) -> Result<()> {
        let Some(Hold { reason, user, until }) = hold else {
            return self.run("DELETE FROM holds WHERE agent = ?", [id.as_str()]).map(drop);
        };
        let sql = "INSERT OR REPLACE INTO holds SELECT id, ?, ?, ? FROM agents WHERE id = ?";
        self.run(sql, params![reason, user, until, id.as_str()]).map(drop)
    }

    pub(super) fn read_standings(&self) -> Result<Vec<(AgentId, Standing)>> {
        let read = |row: &Row<'_>| Ok(Some(agent(row)?).zip(Standing::unpack(bytes(row, 1)?)));
        Ok(self
            .rows("SELECT agent, value FROM standings", [], read)?
            .into_iter()
            .flatten()
            .collect())
    }

    pub(super) fn mark_remembered(&self, jid: i64, function: &str) -> Result<()> {
        let class = pinch_catalog::REGISTRY.function(function).map(|it| it.class);
        if !function.starts_with("runner.") && class.is_none_or(|class| class == Class::Durable) {
            self.run("UPDATE jobs SET remembered = 1 WHERE jid = ?", [jid])?;
        }
        Ok(())
    }

    /// `last` spares the targets of one job a look at it each.
    fn cached_target(
        &self,
        jid: Jid,
        agent: AgentId,
        last: &mut Option<Arc<JobRecord>>,
    ) -> Result<Option<CachedTarget>> {
        if last.as_ref().is_none_or(|job| job.jid != jid) {
            *last = self.read_job(jid)?.map(Arc::new);
        }
        let Some(job) = last.clone() else { return Ok(None) };
        let sql = "SELECT outcome FROM targets WHERE jid = ? AND agent = ?";
        let outcome = self.value::<Option<String>>(sql, params![jid.0 as i64, agent.as_str()])?;
        let outcome = outcome.flatten().as_deref().and_then(Outcome::from_name);
        let mut report = match self.read_report(jid, &agent) {
            Err(Error::Damaged(_)) => None,
            report => report?,
        };
        if let Some(report) = report.as_mut().filter(|_| !is_state_run(&job.function)) {
            report.body = Body::Inline([].into());
        }
        Ok(Some(CachedTarget { agent, job, outcome, report }))
    }

    pub(super) fn read_ended(&self) -> Result<(Vec<(u64, CachedTarget)>, bool)> {
        let sql = "SELECT agent, jid, position FROM ended JOIN targets USING (jid, agent)
                   ORDER BY position LIMIT ?";
        let places = self.rows(sql, [HISTORY_PAGE], |row| {
            Ok((agent(row)?, Jid(row.get::<_, i64>(1)? as u64), row.get::<_, i64>(2)? as u64))
        })?;
        let (mut page, mut last, mut size) = (Vec::new(), None, 0);
        let is_last = places.len() < HISTORY_PAGE as usize;
        for (agent, jid, position) in places {
            let Some(target) = self.cached_target(jid, agent, &mut last)? else { continue };
            let is_new_job = Arc::strong_count(&target.job) == 2;
            size += if is_new_job { target.job.packed_request.len() } else { 0 };
            size += target.report.as_ref().map_or(0, |report| report.body.length() as usize);
            page.push((position, target));
            if size > HISTORY_PAGE_BYTES {
                return Ok((page, false));
            }
        }
        Ok((page, is_last))
    }

    pub(super) fn note(&self, noted: &Noted) -> Result<()> {
        let Noted { position, agent, jid, is_own, entry, standing } = noted;
        let (position, id, jid) = (*position as i64, agent.as_str(), jid.0 as i64);
        let sql = "DELETE FROM ended WHERE position = ? AND jid = ? AND agent = ?";
        // It has been noted already, or its device's key has gone.
        if self.run(sql, params![position, jid, id])? == 0 {
            return Ok(());
        }
        // Any that are further ahead in line have lost their job to pruning.
        self.run("DELETE FROM ended WHERE position < ?", [position])?;
        let entry = pack(&entry.clone().into()).unwrap_or_default();
        let sql = "INSERT OR REPLACE INTO history VALUES (?, ?, ?, ?)";
        self.run(sql, params![id, is_own, jid, entry])?;
        let sql = "DELETE FROM history WHERE agent = ?1 AND own = ?2 AND jid <=
                       (SELECT jid FROM history WHERE agent = ?1 AND own = ?2
                        ORDER BY jid DESC LIMIT 1 OFFSET ?3)";
        self.run(sql, params![id, is_own, HISTORY_JOBS])?;
        if let Some(standing) = standing {
            let sql = "INSERT OR REPLACE INTO standings VALUES (?, ?)";
            self.run(sql, params![id, standing.pack()])?;
        }
        Ok(())
    }

    pub(super) fn read_history(&self, id: &AgentId) -> Result<Vec<(Jid, Map)>> {
        let read = |row: &Row<'_>| {
            let entry = unpack(bytes(row, 1)?, WHOLE_BYTES).ok().and_then(Value::into_map);
            Ok(Some(Jid(row.get::<_, i64>(0)? as u64)).zip(entry))
        };
        let sql = "SELECT jid, value FROM history WHERE agent = ?";
        Ok(self.rows(sql, [id.as_str()], read)?.into_iter().flatten().collect())
    }

    pub(super) fn read_unremembered(&self, id: &AgentId) -> Result<Vec<CachedTarget>> {
        let sql = "SELECT jid FROM jobs CROSS JOIN targets USING (jid)
                   WHERE agent = ? AND (NOT remembered OR finished IS NULL AND outcome IS NULL)
                   ORDER BY jid DESC LIMIT ?";
        let jids =
            self.rows(sql, params![id.as_str(), HISTORY_JOBS], |row| row.get::<_, i64>(0))?;
        let mut targets = Vec::new();
        for jid in jids {
            let target = self.cached_target(Jid(jid as u64), id.clone(), &mut None)?;
            targets.extend(target.filter(|target| !target.job.is_on_master()));
        }
        Ok(targets)
    }

    pub(super) fn forget_device(&self, id: &AgentId) -> Result<()> {
        for table in ["mine", "holds", "standings", "device_releases", "pins"] {
            self.run(&format!("DELETE FROM {table} WHERE agent = ?"), [id.as_str()])?;
        }
        let sql = "UPDATE agents SET grains = x'', grains_checksum = NULL, labels = NULL,
                       labels_checksum = NULL WHERE id = ?";
        self.run(sql, [id.as_str()]).map(drop)
    }
}
