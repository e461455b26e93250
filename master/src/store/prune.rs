//! Keeps the job cache within its age and its size. Open jobs are never removed.

use pinch_proto::Jid;

use super::{Database, Result};

/// Targets removed in one transaction, about, so that other work is not held up.
const STEP_TARGETS: usize = 5000;
const STEP_JOBS: i64 = 1000;

impl Database {
    /// Removes some of the jobs that finished before `cutoff` or that are the oldest past
    /// `most_bytes`, but none of `in_use`. Gives their returns' files, or `None` if there were no
    /// such jobs.
    pub fn prune(
        &self,
        cutoff: i64,
        most_bytes: u64,
        in_use: &[Jid],
    ) -> Result<Option<Vec<String>>> {
        let mut total: i64 = self.value("SELECT job_bytes FROM master", [])?.unwrap_or_default();
        let sql = "SELECT jid, finished, bytes FROM jobs WHERE finished IS NOT NULL
                   ORDER BY finished LIMIT ?";
        let oldest = self.rows(sql, [STEP_JOBS + in_use.len() as i64], |row| {
            Ok((row.get::<_, i64>(0)?, row.get::<_, i64>(1)?, row.get::<_, i64>(2)?))
        })?;
        let (mut files, mut removed) = (Vec::new(), 0);
        for (jid, finished, bytes) in oldest {
            if (finished >= cutoff && total as u64 <= most_bytes) || removed > STEP_TARGETS {
                break;
            }
            total -= bytes;
            if !in_use.contains(&Jid(jid as u64)) {
                let sql = "DELETE FROM targets WHERE jid = ? RETURNING file";
                let targets = self.rows(sql, [jid], |row| row.get::<_, Option<String>>(0))?;
                removed += 1 + targets.len();
                files.extend(targets.into_iter().flatten());
                self.run("DELETE FROM jobs WHERE jid = ?", [jid])?;
            }
        }
        if removed > 0 {
            self.rows("PRAGMA incremental_vacuum", [], |_| Ok(()))?;
        }
        Ok((removed > 0).then_some(files))
    }

    pub fn refers_to_file(&self, name: &str) -> Result<bool> {
        Ok(self.value::<i64>("SELECT 1 FROM targets WHERE file = ? LIMIT 1", [name])?.is_some())
    }
}
