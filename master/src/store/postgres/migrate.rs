//! Makes the schema or brings it up to date, once however many masters start together.

use pinch_proto::Epoch;

use super::{Connection, Server};
use crate::store::sql::params;
use crate::store::{Error, Result};

/// Each entry takes the schema to the next version, which `pinch_format` counts. A released entry is
/// never edited. A new one must leave the masters of the last release working, since they run on
/// while an upgrade rolls through.
const MIGRATIONS: &[&str] = &[
    include_str!("schema/store.sql"),
    include_str!("schema/cluster.sql"),
    include_str!("schema/budgets.sql"),
    include_str!("schema/blobs.sql"),
    include_str!("schema/ended.sql"),
];

/// Of masters that make the table together, all but one wait for that one and then fail.
const FORMAT: &str = "DO $$ BEGIN
                          CREATE TABLE pinch_format AS SELECT CAST(0 AS bigint) AS version;
                      EXCEPTION WHEN duplicate_table OR duplicate_object OR unique_violation THEN
                      END $$";

const OLDEST_SERVER: u64 = 13;

impl Server {
    /// `fresh` is the epoch of a new store. After [`Error::Away`] it is worth trying again.
    pub fn migrate(&self, fresh: Epoch) -> Result<()> {
        let database = self.connection();
        let sql = "SELECT CAST(current_setting('server_version_num') AS bigint) / 10000,
                       current_setting('server_encoding'), to_regclass('pinch_format') IS NOT NULL";
        let found =
            database.rows(sql, [], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?.pop();
        let (release, encoding, exists): (u64, String, bool) = found.unwrap_or_default();
        if release < OLDEST_SERVER {
            let words =
                format!("{self} is PostgreSQL {release}; pinch needs {OLDEST_SERVER} or later");
            return Err(Error::Failed(words));
        } else if !["UTF8", "SQL_ASCII"].contains(&&*encoding) {
            return Err(Error::Failed(format!(
                "{self} has the encoding {encoding}; make it with `createdb -E UTF8 -T template0`"
            )));
        } else if exists && self.pending(&database, "")?.is_empty() {
            return Ok(());
        }
        database.transaction(|| {
            if !exists {
                database.script(FORMAT)?;
            }
            self.pending(&database, "FOR UPDATE")?.iter().try_for_each(|it| database.script(it))?;
            database
                .send("UPDATE pinch_format SET version = ?", params![MIGRATIONS.len() as u64])?;
            let sql = "INSERT INTO master (one, epoch) VALUES (1, ?) ON CONFLICT DO NOTHING";
            database.send(sql, params![fresh.0])
        })
    }

    fn pending(&self, database: &Connection, lock: &str) -> Result<&'static [&'static str]> {
        let version = database.number(&format!("SELECT version FROM pinch_format {lock}"))?;
        MIGRATIONS.get(version as usize..).ok_or_else(|| {
            Error::Failed(format!("{self} has format {version}, which needs a newer pinch"))
        })
    }
}
