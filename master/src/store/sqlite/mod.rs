//! The store in one SQLite file.

mod agents;
mod audit;
mod backend;
mod events;
mod fleet;
mod jobs;
mod listing;
mod logins;
mod mine;
mod open;
mod prune;
mod purge;
mod reactions;
mod releases;
mod returners;
mod sessions;
mod tokens;

use rusqlite::types::{FromSql, Type};
use rusqlite::{Connection, ErrorCode, Params, Row};

pub use self::open::DATABASE_NAME;
use super::{Error, Result};

/// One connection to the file.
pub struct Database {
    sql: Connection,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType, Utf8Error};
        match (error.sqlite_error_code(), &error) {
            (Some(ErrorCode::DiskFull), _) => Self::Full,
            (Some(ErrorCode::ConstraintViolation), _) => Self::Conflict(error.to_string()),
            (Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase), _)
            | (_, FromSqlConversionFailure(..) | InvalidColumnType(..) | Utf8Error(..)) => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl Database {
    /// All of `work` is durable when this returns `Ok`, and none of it has happened otherwise. Its
    /// reads see one moment.
    fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = self.sql.unchecked_transaction()?;
        let value = work()?;
        transaction.commit()?;
        Ok(value)
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.sql.prepare_cached(sql)?.execute(params)?)
    }

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self
            .sql
            .prepare_cached(sql)?
            .query_map(params, read)?
            .collect::<rusqlite::Result<_>>()?)
    }

    /// The first column of the first row, if there is one.
    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.rows(sql, params, |row| row.get(0))?.into_iter().next())
    }

    fn number(&self, sql: &str) -> Result<u64> {
        Ok(self.value::<i64>(sql, [])?.unwrap_or_default() as u64)
    }
}

/// A text column as one of our types.
fn parsed<T>(row: &Row<'_>, column: usize, parse: fn(&str) -> Option<T>) -> rusqlite::Result<T> {
    let text = row.get_ref(column)?.as_str()?;
    parse(text).ok_or_else(|| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, format!("{text:?}").into())
    })
}

fn checksum(parts: &[&[u8]]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}

/// Whether the [`checksum`] in this column fits these parts. A row without one is taken as it is.
fn is_sound(row: &Row<'_>, column: usize, parts: &[&[u8]]) -> rusqlite::Result<bool> {
    Ok(row.get::<_, Option<i64>>(column)?.is_none_or(|sum| sum == checksum(parts).into()))
}

/// A text or blob column as it is stored, which may be damaged. Null is empty.
fn bytes<'a>(row: &'a Row<'_>, column: usize) -> rusqlite::Result<&'a [u8]> {
    Ok(row.get_ref(column)?.as_bytes().unwrap_or_default())
}
