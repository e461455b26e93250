//! The store in one SQLite file.

mod open;

use std::ops::Deref;

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, Statement, ToSql, params_from_iter};

pub use self::open::DATABASE_NAME;
use super::sql::{Cell, Cells, Sets, Sql, Transaction, Visit, VisitEach};
use super::{Error, Result};

/// One connection to the file.
pub struct Database {
    sql: Connection,
}

impl Deref for Database {
    type Target = dyn Sql;

    fn deref(&self) -> &Self::Target {
        self
    }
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

impl ToSql for Cell<'_> {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        let value = match *self {
            Self::Int(Some(number)) => ValueRef::Integer(number),
            Self::Flag(Some(flag)) => ValueRef::Integer(flag.into()),
            Self::Text(Some(text)) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(Some(bytes)) => ValueRef::Blob(bytes),
            _ => ValueRef::Null,
        };
        value.to_sql(to)
    }
}

impl Cells for rusqlite::Row<'_> {
    fn cell(&self, column: usize) -> Cell<'_> {
        match self.get_ref(column) {
            Ok(ValueRef::Integer(number)) => Cell::Int(Some(number)),
            Ok(ValueRef::Text(bytes)) => {
                str::from_utf8(bytes).map_or(Cell::Bytes(Some(bytes)), |it| Cell::Text(Some(it)))
            }
            Ok(ValueRef::Blob(bytes)) => Cell::Bytes(Some(bytes)),
            // No column holds one, so this is damage. It must not pass for a null.
            Ok(ValueRef::Real(_)) => Cell::Flag(Some(false)),
            Ok(ValueRef::Null) | Err(_) => Cell::Int(None),
        }
    }
}

/// Says whether `visit` wants more.
fn visit_rows(
    statement: &mut Statement<'_>,
    params: &[Cell<'_>],
    visit: Visit<'_>,
) -> Result<bool> {
    let mut rows = statement.query(params_from_iter(params))?;
    while let Some(row) = rows.next()? {
        if !visit(row)? {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Sql for Database {
    fn within(&self, _: Transaction, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let transaction = self.sql.unchecked_transaction()?;
        work()?;
        Ok(transaction.commit()?)
    }

    fn execute(&self, sql: &str, params: &[Cell<'_>]) -> Result<usize> {
        Ok(self.sql.prepare_cached(sql)?.execute(params_from_iter(params))?)
    }

    fn query(&self, sql: &str, params: &[Cell<'_>], visit: Visit<'_>) -> Result<()> {
        visit_rows(&mut *self.sql.prepare_cached(sql)?, params, visit).map(drop)
    }

    fn enqueue_each(&self, sql: &str, sets: Sets<'_>) -> Result<()> {
        self.execute_each(sql, sets).map(drop)
    }

    fn execute_each(&self, sql: &str, sets: Sets<'_>) -> Result<Vec<bool>> {
        let mut statement = self.sql.prepare_cached(sql)?;
        sets.map(|params| Ok(statement.execute(params_from_iter(params))? > 0)).collect()
    }

    fn query_each(&self, sql: &str, sets: Sets<'_>, visit: VisitEach<'_>) -> Result<()> {
        let mut statement = self.sql.prepare_cached(sql)?;
        for (index, params) in sets.enumerate() {
            if !visit_rows(&mut statement, params, &mut |row| visit(index, row))? {
                break;
            }
        }
        Ok(())
    }

    /// The newest row is never removed, so it needs no counter.
    fn last_event(&self) -> Result<u64> {
        self.number("SELECT coalesce(max(position), 0) FROM events")
    }

    fn reclaim(&self) -> Result<()> {
        self.query("PRAGMA incremental_vacuum", &[], &mut |_| Ok(true))
    }

    fn wipe(&self) -> Result<()> {
        Ok(self.sql.execute_batch("PRAGMA secure_delete = ON")?)
    }

    /// The write-ahead log still has the pages as they were.
    fn end_wiping(&self) {
        let done =
            self.sql.execute_batch("PRAGMA secure_delete = FAST; PRAGMA wal_checkpoint(TRUNCATE)");
        if let Err(error) = done {
            log::warn!("the store's log may keep parts of a purged job for a while: {error}");
        }
    }
}
