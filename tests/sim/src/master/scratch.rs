//! Databases in memory that one run leaves for the next.
//!
//! Making the schema and preparing the statements would take longer than all the rest of a run.

use std::cell::RefCell;
use std::ops::Deref;
use std::path::Path;

use pinch_master::store::sqlite::Database;
use pinch_master::store::{Reads, Result};

use super::EPOCH;

thread_local! {
    static SPARE: RefCell<Vec<Kept>> = const { RefCell::new(Vec::new()) };
}

struct Kept {
    database: Database,
    /// The statements that make it as it was when new.
    emptying: Vec<String>,
    /// It has no tables, so every read fails.
    unreachable: Database,
}

impl Kept {
    fn new() -> Result<Self> {
        let database = Database::in_memory(EPOCH)?;
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid DESC";
        let (mut emptying, mut filling) = (Vec::new(), Vec::new());
        for table in database.rows(sql, [], |row| row.get::<String>(0))? {
            emptying.push(format!("DELETE FROM {table}"));
            if database.number(&format!("SELECT count(*) FROM {table}"))? > 0 {
                database.run(&format!("CREATE TABLE new_{table} AS SELECT * FROM {table}"), [])?;
                filling.push(format!("INSERT INTO {table} SELECT * FROM new_{table}"));
            }
        }
        emptying.extend(filling);
        Ok(Self { database, emptying, unreachable: Database::reader(Path::new(":memory:"))? })
    }
}

/// A database that is as good as new.
pub struct Scratch(Option<Kept>);

impl Scratch {
    pub fn take() -> Result<Self> {
        let kept = SPARE.with_borrow_mut(Vec::pop).map_or_else(Kept::new, Ok)?;
        let Kept { database, emptying, .. } = &kept;
        database.transaction(|| emptying.iter().try_for_each(|sql| database.send(sql, [])))?;
        Ok(Self(Some(kept)))
    }

    fn kept(&self) -> &Kept {
        self.0.as_ref().expect("it has its database until it is dropped")
    }

    /// What a master reads from while it is cut off.
    pub fn unreachable(&self) -> &dyn Reads {
        &self.kept().unreachable
    }
}

impl Deref for Scratch {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.kept().database
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        SPARE.with_borrow_mut(|spare| spare.extend(self.0.take()));
    }
}
