//! The statements behind every write and read, once for both databases.
//!
//! They are written in the SQL that SQLite and PostgreSQL share, with `?` or `?1` for parameters.
//! Whatever can carry them out is an [`Sql`], and so a [`Backend`](super::Backend).
//!
//! On PostgreSQL each answer costs a round trip, and each statement a plan. So a write whose count
//! is not needed uses `send`, and one statement for many rows uses `send_each` or `scan_each`.

mod agents;
mod audit;
mod backend;
mod batch;
mod budgets;
mod cell;
mod events;
mod fleet;
mod jobs;
mod listing;
mod logins;
mod memos;
mod mine;
mod prune;
mod purge;
mod reactions;
mod releases;
mod returners;
mod sessions;
mod tokens;

use std::slice::ChunksExact;

pub(crate) use self::cell::params;
pub use self::cell::{Cell, Cells, Column, Param, Row, checksum};
use super::Result;

/// Sets of parameters that a database is handed at once.
const SETS: usize = 4096;

/// The parameters for several runs of one statement. Each place has the same type in all of them.
pub type Sets<'a> = ChunksExact<'a, Cell<'a>>;

/// Takes a row, and says whether it wants more. It may not use the connection.
pub type Visit<'a> = &'a mut dyn FnMut(&Row<'_>) -> Result<bool>;

/// As [`Visit`], with the index of the set that found the row.
pub type VisitEach<'a> = &'a mut dyn FnMut(usize, &Row<'_>) -> Result<bool>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transaction {
    /// It only reads, and sees one moment.
    Snapshot,
    Write,
    /// A write of the coordinator's. These run one at a time, and only while its term lasts.
    Fenced,
}

/// One connection to a database.
pub trait Sql {
    /// All of `work` is durable when this returns `Ok`. It may be run again after a lost connection,
    /// even if it has been committed.
    fn within(&self, kind: Transaction, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;

    /// Counts the rows that it changed.
    fn execute(&self, sql: &str, params: &[Cell<'_>]) -> Result<usize>;

    /// In a transaction this need not wait, and a later call may report its error.
    fn enqueue(&self, sql: &str, params: &[Cell<'_>]) -> Result<()> {
        self.execute(sql, params).map(drop)
    }

    fn query(&self, sql: &str, params: &[Cell<'_>], visit: Visit<'_>) -> Result<()>;

    /// For a query in a transaction whose reader may well stop early.
    fn query_lazily(&self, sql: &str, params: &[Cell<'_>], visit: Visit<'_>) -> Result<()> {
        self.query(sql, params, visit)
    }

    /// Enqueues a write for each set. No two of them may change the same row, or depend on each other.
    fn enqueue_each(&self, sql: &str, sets: Sets<'_>) -> Result<()>;

    /// The same for an `UPDATE` or a `DELETE`, saying of each set whether it changed a row.
    fn execute_each(&self, sql: &str, sets: Sets<'_>) -> Result<Vec<bool>>;

    /// Runs a `SELECT` for each set, in order. One set's rows come in no order.
    fn query_each(&self, sql: &str, sets: Sets<'_>, visit: VisitEach<'_>) -> Result<()>;

    /// The position of the newest event, or 0.
    fn last_event(&self) -> Result<u64>;

    /// Says that the transaction has logged events up to here.
    fn note_last_event(&self, _position: u64) -> Result<()> {
        Ok(())
    }

    /// Fails unless all that has been read so far is as durable as a commit that returned `Ok`.
    fn confirm(&self) -> Result<()> {
        Ok(())
    }

    /// Gives back the room of rows that the transaction has removed.
    fn reclaim(&self) -> Result<()> {
        Ok(())
    }

    /// Has what the transaction removes from here on be overwritten, where the database can do that.
    fn wipe(&self) -> Result<()> {
        Ok(())
    }

    /// After such a transaction, however it has ended.
    fn end_wiping(&self) {}
}

impl dyn Sql + '_ {
    fn giving<T>(&self, kind: Transaction, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let mut given = None;
        self.within(kind, &mut || work().map(|value| given = Some(value)))?;
        given.ok_or_else(|| super::Error::Failed("a transaction was not run".into()))
    }

    /// See [`Sql::within`].
    pub fn transaction<T>(&self, work: impl FnMut() -> Result<T>) -> Result<T> {
        self.giving(Transaction::Write, work)
    }

    pub fn snapshot<T>(&self, work: impl FnMut() -> Result<T>) -> Result<T> {
        self.giving(Transaction::Snapshot, work)
    }

    pub fn run<const N: usize>(&self, sql: &str, params: [Cell<'_>; N]) -> Result<usize> {
        self.execute(sql, &params)
    }

    /// See [`Sql::enqueue`].
    pub fn send<const N: usize>(&self, sql: &str, params: [Cell<'_>; N]) -> Result<()> {
        self.enqueue(sql, &params)
    }

    pub fn rows<T, const N: usize>(
        &self,
        sql: &str,
        params: [Cell<'_>; N],
        mut read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.query(sql, &params, &mut |row| {
            all.push(read(row)?);
            Ok(true)
        })?;
        Ok(all)
    }

    /// The first column of the one row, if there is one.
    pub fn value<T: Column, const N: usize>(
        &self,
        sql: &str,
        params: [Cell<'_>; N],
    ) -> Result<Option<T>> {
        Ok(self.rows(sql, params, |row| row.get(0))?.pop())
    }

    pub fn number(&self, sql: &str) -> Result<u64> {
        Ok(self.value(sql, [])?.unwrap_or_default())
    }

    /// See [`Sql::query_lazily`].
    pub fn scan<const N: usize>(
        &self,
        sql: &str,
        params: [Cell<'_>; N],
        mut visit: impl FnMut(&Row<'_>) -> Result<bool>,
    ) -> Result<()> {
        self.query_lazily(sql, &params, &mut visit)
    }

    /// See [`Sql::enqueue_each`].
    pub fn send_each<'a, const N: usize>(
        &self,
        sql: &str,
        sets: impl IntoIterator<Item = [Cell<'a>; N]>,
    ) -> Result<()> {
        in_parts(sets, |_, part| self.enqueue_each(sql, part).map(|()| true))
    }

    /// See [`Sql::execute_each`].
    pub fn run_each<'a, const N: usize>(
        &self,
        sql: &str,
        sets: impl IntoIterator<Item = [Cell<'a>; N]>,
    ) -> Result<Vec<bool>> {
        let mut changed = Vec::new();
        in_parts(sets, |_, part| {
            changed.extend(self.execute_each(sql, part)?);
            Ok(true)
        })?;
        Ok(changed)
    }

    /// See [`Sql::query_each`].
    pub fn scan_each<'a, const N: usize>(
        &self,
        sql: &str,
        sets: impl IntoIterator<Item = [Cell<'a>; N]>,
        mut visit: impl FnMut(usize, &Row<'_>) -> Result<bool>,
    ) -> Result<()> {
        in_parts(sets, |first, part| {
            let mut goes_on = true;
            self.query_each(sql, part, &mut |index, row| {
                goes_on = visit(first + index, row)?;
                Ok(goes_on)
            })?;
            Ok(goes_on)
        })
    }

    /// What each set finds, for a `SELECT` of one row at most.
    pub fn find_each<'a, T, const N: usize>(
        &self,
        sql: &str,
        sets: impl IntoIterator<Item = [Cell<'a>; N], IntoIter: ExactSizeIterator>,
        mut read: impl FnMut(usize, &Row<'_>) -> Result<T>,
    ) -> Result<Vec<Option<T>>> {
        let sets = sets.into_iter();
        let mut found = Vec::from_iter((0..sets.len()).map(|_| None));
        self.scan_each(sql, sets, |index, row| {
            found[index] = Some(read(index, row)?);
            Ok(true)
        })?;
        Ok(found)
    }
}

/// Hands `take` some sets at a time, with the index of the first, for as long as it says to go on.
fn in_parts<'a, const N: usize>(
    sets: impl IntoIterator<Item = [Cell<'a>; N]>,
    mut take: impl FnMut(usize, Sets<'_>) -> Result<bool>,
) -> Result<()> {
    let (mut sets, mut first) = (sets.into_iter().fuse(), 0);
    loop {
        let part = Vec::from_iter(sets.by_ref().take(SETS));
        if part.is_empty() || !take(first, part.as_flattened().chunks_exact(N))? {
            return Ok(());
        }
        first += part.len();
    }
}
