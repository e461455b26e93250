//! The SQLite file: opening it, its schema, and transactions.

use std::path::Path;

use pinch_proto::{Epoch, Jid};
use rusqlite::types::{FromSql, Type};
use rusqlite::{Connection, Params, Row};

pub type Result<T> = rusqlite::Result<T>;

pub const DATABASE_NAME: &str = "pinch.db";

/// "PNCH", which tells this file from any other SQLite one.
const APPLICATION_ID: i32 = 0x504e_4348;

/// Each entry takes the schema to the next version, which `user_version` counts. A released entry
/// is never edited.
const MIGRATIONS: &[&str] = &[concat!(
    include_str!("schema/1.sql"),
    include_str!("schema/tokens.sql"),
    include_str!("schema/1-events.sql")
)];

pub struct Database {
    pub(super) sql: Connection,
}

impl Database {
    /// Opens the file, making or migrating it as needed. `fresh` is the epoch of a new one.
    pub fn open(path: &Path, fresh: Epoch) -> std::result::Result<Self, String> {
        let failed = |error| format!("cannot open the store {}: {error}", path.display());
        let database = Self { sql: Connection::open(path).map_err(failed)? };
        let pragma = |name| database.sql.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        let (application, version) = (pragma("application_id"), pragma("user_version"));
        let (application, version) =
            (application.map_err(failed)?, version.map_err(failed)? as usize);
        if application != APPLICATION_ID && (application, version) != (0, 0) {
            return Err(format!("{} is not a pinch store", path.display()));
        }
        if version > MIGRATIONS.len() {
            return Err(format!(
                "{} has format {version}, which needs a newer pinch",
                path.display()
            ));
        }
        database.prepare(version, fresh).map_err(failed)?;
        Ok(database)
    }

    fn prepare(&self, version: usize, fresh: Epoch) -> Result<()> {
        if version == 0 {
            self.sql.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
        }
        self.sql.execute_batch(
            "PRAGMA journal_mode = WAL;
             PRAGMA synchronous = FULL;
             PRAGMA journal_size_limit = 16777216;
             PRAGMA foreign_keys = ON;",
        )?;
        self.sql.set_prepared_statement_cache_capacity(64);
        if version == MIGRATIONS.len() {
            return Ok(());
        }
        self.transaction(|database| {
            MIGRATIONS[version..].iter().try_for_each(|step| database.sql.execute_batch(step))?;
            database
                .run("INSERT OR IGNORE INTO master (one, epoch) VALUES (1, ?)", [fresh.0 as i64])?;
            database.sql.pragma_update(None, "application_id", APPLICATION_ID)?;
            database.sql.pragma_update(None, "user_version", MIGRATIONS.len() as i32)
        })
    }

    /// All of `work` is durable when this returns `Ok`, and none of it has happened otherwise.
    pub fn transaction<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let transaction = self.sql.unchecked_transaction()?;
        let value = work(self)?;
        transaction.commit().map(|()| value)
    }

    pub(super) fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.sql.prepare_cached(sql)?.execute(params)
    }

    pub(super) fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.sql.prepare_cached(sql)?.query_map(params, read)?.collect()
    }

    /// The first column of the first row, if there is one.
    pub(super) fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.rows(sql, params, |row| row.get(0))?.into_iter().next())
    }

    pub fn epoch(&self) -> Result<Epoch> {
        Ok(Epoch(self.value::<i64>("SELECT epoch FROM master", [])?.unwrap_or_default() as u64))
    }

    pub fn last_jid(&self) -> Result<Jid> {
        Ok(Jid(self.value::<i64>("SELECT last_jid FROM master", [])?.unwrap_or_default() as u64))
    }

    /// Writes a copy of the store as it is now. It may run beside another connection's writes.
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        let path = path.to_str().ok_or_else(|| rusqlite::Error::InvalidPath(path.into()))?;
        self.sql.execute("VACUUM INTO ?", [path]).map(drop)
    }
}

/// A text column as one of our types.
pub(super) fn parsed<T>(row: &Row<'_>, column: usize, parse: fn(&str) -> Option<T>) -> Result<T> {
    let text = row.get_ref(column)?.as_str()?;
    parse(text).ok_or_else(|| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, format!("{text:?}").into())
    })
}
