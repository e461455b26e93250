//! Making the file, checking it, migrating it and copying it.

use std::fs;
use std::path::Path;
use std::time::Duration;

use pinch_proto::Epoch;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::Database;
use crate::limits::CHECKED_STORE_BYTES;
use crate::store::sql::params;
use crate::store::{Backend, Error, Result, Write};

pub const DATABASE_NAME: &str = "pinch.db";

/// "PNCH", which tells this file from any other SQLite one.
const APPLICATION_ID: i32 = 0x504e_4348;

/// Each entry takes the schema to the next version, which `user_version` counts. A released entry
/// is never edited.
const MIGRATIONS: &[&str] = &[
    concat!(
        include_str!("schema/1.sql"),
        include_str!("schema/tokens.sql"),
        include_str!("schema/1-events.sql")
    ),
    include_str!("schema/2.sql"),
    include_str!("schema/labels.sql"),
    include_str!("schema/access.sql"),
    include_str!("schema/sessions.sql"),
    include_str!("schema/fleet.sql"),
    include_str!("schema/releases.sql"),
    include_str!("schema/no-triggers.sql"),
    include_str!("schema/memos.sql"),
    include_str!("schema/budgets.sql"),
    include_str!("schema/ended.sql"),
];

const WAY_OUT: &str = "it is left as it is. Restore a backup, or move it away to start with no \
                       keys or jobs";

impl Database {
    /// Opens the file for the one writer, making or migrating it as needed. `fresh` is the epoch of
    /// a new one. The error is for the operator.
    pub fn open(path: &Path, fresh: Epoch) -> std::result::Result<Self, String> {
        let shown = path.display();
        let failed = |error| match error {
            Error::Damaged(what) => format!("the store {shown} is damaged ({what}); {WAY_OUT}"),
            Error::Failed(what) => format!("cannot open the store {shown}: {what}"),
            other => format!("cannot open {shown}: {other}"),
        };
        let size = match fs::metadata(path) {
            Ok(file) if file.len() == 0 => {
                return Err(failed(Error::Damaged("it is empty".into())));
            }
            Ok(file) => file.len(),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                return Self::create(path, fresh).map_err(failed);
            }
            Err(error) => return Err(failed(Error::Failed(error.to_string()))),
        };
        let database = Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE).map_err(failed)?;
        // A file that is refused is not written to, not even from its own log.
        database.folds_log_on_close(false).map_err(failed)?;
        let version = database.pragma::<u32>("user_version").map_err(failed)? as usize;
        if database.pragma::<i32>("application_id").map_err(failed)? != APPLICATION_ID {
            return Err(format!("{shown} is not a pinch store; {WAY_OUT}"));
        } else if version > MIGRATIONS.len() {
            return Err(format!("{shown} has format {version}, which needs a newer pinch"));
        }
        if size <= CHECKED_STORE_BYTES {
            database.check().map_err(failed)?;
        }
        database
            .folds_log_on_close(true)
            .and_then(|()| database.migrate(version, fresh))
            .map_err(failed)?;
        // A live store keeps a write-ahead log, and a copy that SQLite has made of one does not.
        if database.pragma::<String>("journal_mode").map_err(failed)? != "wal" {
            let paused = database.commit(&[&Write::HoldOpenJobs]).map_err(failed)?.count;
            crate::store::warn_of_restoring(&shown, paused);
        }
        database.keep_log().map_err(failed)
    }

    /// A store that lasts as long as this value, for tests and the simulator.
    pub fn in_memory(fresh: Epoch) -> Result<Self> {
        let database = Self::connect(Path::new(":memory:"), OpenFlags::default())?;
        database.migrate(0, fresh).map(|()| database)
    }

    /// A further connection to a file that is open, which reads beside the writer.
    pub fn reader(path: &Path) -> Result<Self> {
        let database = Self::connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        // Each commit empties its cache, so a large one would only cost memory.
        database.sql.pragma_update(None, "cache_size", -256)?;
        Ok(database)
    }

    /// Writes a copy of the store as it is now. It may run beside another connection's writes.
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        let path = path.to_str().ok_or_else(|| rusqlite::Error::InvalidPath(path.into()))?;
        self.run("VACUUM INTO ?", params![path]).map(drop)
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Self> {
        let sql = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        // Room that a row leaves is wiped where that costs no write, so a purge finds no stale copy.
        sql.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = FAST;",
        )?;
        // Otherwise a statement with `LIMIT ?` is prepared again each time it is run.
        sql.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        sql.set_prepared_statement_cache_capacity(160);
        Ok(Self { sql })
    }

    /// The file appears under its name only when it is whole, so an empty one has been emptied.
    fn create(path: &Path, fresh: Epoch) -> Result<Self> {
        let failed = |error: std::io::Error| Error::Failed(error.to_string());
        let partial = path.with_added_extension("new");
        let _ = fs::remove_file(&partial);
        let database = Self::connect(&partial, OpenFlags::default())?;
        database.sql.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
        database.migrate(0, fresh)?;
        drop(database.keep_log()?);
        // The log of a store that has been moved away must not be replayed into this one.
        let log = path.with_file_name(format!("{DATABASE_NAME}-wal"));
        let _ = fs::rename(&log, log.with_added_extension("old"));
        fs::rename(&partial, path).map_err(failed)?;
        path.parent().map_or(Ok(()), pinch_os::durable::sync_folder).map_err(failed)?;
        Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?.keep_log()
    }

    /// For a master that is stopping. SQLite takes damage in a log for the end of it, and would drop
    /// what follows in silence; in the file itself, damage is found.
    pub fn fold_log(path: &Path) -> Result<()> {
        let database = Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        database.sql.busy_timeout(Duration::from_secs(1))?;
        database.rows("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())).map(drop)
    }

    fn folds_log_on_close(&self, folds: bool) -> Result<()> {
        self.sql.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !folds)?;
        Ok(())
    }

    fn keep_log(self) -> Result<Self> {
        let pragmas = "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16777216;";
        self.sql.execute_batch(pragmas)?;
        Ok(self)
    }

    fn pragma<T: rusqlite::types::FromSql>(&self, name: &str) -> Result<T> {
        Ok(self.sql.pragma_query_value(None, name, |row| row.get(0))?)
    }

    fn check(&self) -> Result<()> {
        let found: String =
            self.sql.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        self.sql.execute_batch("PRAGMA shrink_memory")?;
        if found == "ok" { Ok(()) } else { Err(Error::Damaged(found.replace('\n', " "))) }
    }

    fn migrate(&self, version: usize, fresh: Epoch) -> Result<()> {
        if version == MIGRATIONS.len() {
            return Ok(());
        }
        self.transaction(|| {
            MIGRATIONS[version..].iter().try_for_each(|step| self.sql.execute_batch(step))?;
            self.run("INSERT OR IGNORE INTO master (one, epoch) VALUES (1, ?)", params![fresh.0])?;
            self.sql.pragma_update(None, "application_id", APPLICATION_ID)?;
            Ok(self.sql.pragma_update(None, "user_version", MIGRATIONS.len() as i32)?)
        })
    }
}
