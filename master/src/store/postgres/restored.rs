//! Notices that the database has been made from a dump.

use super::Connection;
use crate::store::{Backend, Reads, Result, Write};

/// The memo that says where the tables were when a coordinator last started.
const PLACE: &str = "place";

impl Connection {
    /// For a new coordinator's writer. Pauses the open jobs of a restored backup, once.
    ///
    /// Restoring a dump gives the database or its tables new numbers. A replica has the same ones, and
    /// so has a copy of the server's files.
    pub fn hold_jobs_if_restored(&self) -> Result<()> {
        let sql = "SELECT oid || ' ' || 'master'::regclass::oid FROM pg_database
                   WHERE datname = current_database()";
        let place = self.value::<String, 0>(sql, [])?.unwrap_or_default().into_bytes();
        let before = self.memo(PLACE.into())?;
        if before.as_ref() == Some(&place) {
            return Ok(());
        }
        let note = Write::PutMemo { name: PLACE.into(), value: place };
        if before.is_none() {
            return self.commit(&[&note]).map(drop);
        }
        let paused = self.commit(&[&Write::HoldOpenJobs, &note])?.count;
        crate::store::warn_of_restoring(&"the database", paused);
        Ok(())
    }
}
