//! Copies every row of a SQLite store, in one transaction.
//!
//! The two schemas have the same tables and columns, so there is no list here to keep up: whatever
//! SQLite has is copied by its name, and one that PostgreSQL lacks is an error.

use pinch_roots::Hasher;

use super::Connection;
use crate::limits::{IMPORTED_BYTES, IMPORTED_ROWS};
use crate::store::sql::{Cell, Row, Sql, params};
use crate::store::{Error, Result};

/// The memo that says which store this one was made from.
pub const MOVED: &str = "moved from";

/// What a database on PostgreSQL is to a store that would move there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occupancy {
    Vacant,
    /// This very store has been moved there.
    Moved,
    /// Another has, or this one as it was earlier.
    HasAnother,
    /// A master has been elected on it.
    Used,
}

#[derive(Clone, Copy)]
enum Kind {
    Int,
    Flag,
    Text,
    Bytes,
}

/// A cell that outlasts its row.
enum Held {
    Plain(Cell<'static>),
    Text(String),
    Bytes(Vec<u8>),
}

impl Held {
    /// `None` if the cell cannot be of this kind.
    fn of(cell: Cell<'_>, kind: Kind) -> Option<Self> {
        Some(match (kind, cell) {
            (Kind::Int, Cell::Int(number)) => Self::Plain(Cell::Int(number)),
            (Kind::Flag, Cell::Flag(flag)) => Self::Plain(Cell::Flag(flag)),
            (Kind::Flag, Cell::Int(number)) => Self::Plain(Cell::Flag(number.map(|it| it != 0))),
            (Kind::Text, _) if cell.is_null() => Self::Plain(Cell::Text(None)),
            (Kind::Bytes, _) if cell.is_null() => Self::Plain(Cell::Bytes(None)),
            (Kind::Text, Cell::Text(Some(text))) => Self::Text(text.into()),
            // It is damaged, and its row's checksum goes on saying so.
            (Kind::Text, Cell::Bytes(Some(bytes))) => {
                Self::Text(String::from_utf8_lossy(bytes).into())
            }
            (Kind::Bytes, Cell::Bytes(Some(bytes))) => Self::Bytes(bytes.into()),
            _ => return None,
        })
    }

    fn cell(&self) -> Cell<'_> {
        match self {
            Self::Plain(cell) => *cell,
            Self::Text(text) => Cell::Text(Some(text)),
            Self::Bytes(bytes) => Cell::Bytes(Some(bytes)),
        }
    }
}

/// Rows in any order: how many, and the sum of their hashes.
#[derive(Default, PartialEq)]
struct Tally {
    rows: u64,
    sum: u128,
}

impl Tally {
    /// Gives about how much memory the row takes.
    fn add(&mut self, row: &[Held]) -> usize {
        let (mut hasher, mut weight) = (Hasher::default(), size_of_val(row));
        for held in row {
            let (number, bytes) = match held {
                Held::Plain(Cell::Int(number)) => (*number, &[][..]),
                Held::Plain(Cell::Flag(flag)) => (flag.map(i64::from), &[][..]),
                Held::Plain(_) => (None, &[][..]),
                Held::Text(text) => (Some(text.len() as i64), text.as_bytes()),
                Held::Bytes(bytes) => (Some(bytes.len() as i64), &bytes[..]),
            };
            hasher.update(&number.map_or(i128::MAX, i128::from).to_le_bytes());
            hasher.update(bytes);
            weight += bytes.len();
        }
        let hash = hasher.finish().0.first_chunk().copied().unwrap_or_default();
        self.sum = self.sum.wrapping_add(u128::from_le_bytes(hash));
        self.rows += 1;
        weight
    }
}

struct Table {
    name: String,
    /// Quoted, with commas between them.
    columns: String,
    kinds: Vec<Kind>,
}

impl Table {
    fn read(&self, row: &Row<'_>) -> Result<Vec<Held>> {
        let held = self.kinds.iter().enumerate().map(|(at, kind)| Held::of(row.cell(at), *kind));
        held.collect::<Option<_>>().ok_or_else(|| {
            Error::Damaged(format!("a row of {} has a value that it cannot have", self.name))
        })
    }

    fn select(&self) -> String {
        format!("SELECT {} FROM \"{}\"", self.columns, self.name)
    }
}

impl Connection {
    /// For the store with this fingerprint. Only a coordinator or a move ever writes to one.
    pub fn occupancy(&self, fingerprint: &[u8]) -> Result<Occupancy> {
        let moved: Option<Vec<u8>> =
            self.value("SELECT value FROM memos WHERE name = ?", params![MOVED])?;
        let sql = "SELECT term > 0 FROM lease";
        Ok(match moved {
            Some(moved) if moved == fingerprint => Occupancy::Moved,
            Some(_) => Occupancy::HasAnother,
            None if self.value(sql, [])? == Some(false) => Occupancy::Vacant,
            None => Occupancy::Used,
        })
    }

    /// Copies a SQLite store of today's format, reads it all back, and commits only if that is the
    /// same. Gives each table's count of rows, or else why the database is not vacant.
    pub fn import(
        &self,
        from: &(dyn Sql + 'static),
        fingerprint: &[u8],
    ) -> Result<std::result::Result<Vec<(String, u64)>, Occupancy>> {
        self.transaction(|| {
            // No master is elected until this has ended.
            self.script("SET LOCAL idle_in_transaction_session_timeout = '5min'; SELECT FROM lease FOR UPDATE")?;
            match self.occupancy(fingerprint)? {
                Occupancy::Vacant => {}
                other => return Ok(Err(other)),
            }
            // In the order in which they were made, a table follows those that it refers to.
            let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'
                       ORDER BY rowid";
            let mut counts = Vec::new();
            for name in from.rows(sql, [], |row| row.get::<String>(0))? {
                let table = self.table_like(from, name)?;
                counts.push((table.name.clone(), self.copy(from, &table)?));
            }
            self.send("UPDATE master SET last_event = ?", params![from.last_event()?])?;
            self.send("INSERT INTO memos VALUES (?, ?)", params![MOVED, fingerprint])?;
            Ok(Ok(counts))
        })
    }

    fn table_like(&self, from: &(dyn Sql + 'static), name: String) -> Result<Table> {
        let sql = "SELECT attname, format_type(atttypid, NULL) FROM pg_attribute
                   WHERE attrelid = to_regclass(quote_ident(?)) AND attnum > 0";
        let here: Vec<(String, String)> =
            self.rows(sql, params![&name], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let sql = "SELECT name FROM pragma_table_info(?)";
        let columns: Vec<String> = from.rows(sql, params![&name], |row| row.get(0))?;
        let kind = |column: &String| match here.iter().find(|it| it.0 == *column).map(|it| &*it.1) {
            Some("bigint") => Ok(Kind::Int),
            Some("boolean") => Ok(Kind::Flag),
            Some("text") => Ok(Kind::Text),
            Some("bytea") => Ok(Kind::Bytes),
            _ => {
                Err(Error::Failed(format!("PostgreSQL's schema has no place for {name}.{column}")))
            }
        };
        let kinds = columns.iter().map(kind).collect::<Result<_>>()?;
        let columns =
            Vec::from_iter(columns.iter().map(|column| format!("\"{column}\""))).join(", ");
        Ok(Table { name, columns, kinds })
    }

    fn copy(&self, from: &(dyn Sql + 'static), table: &Table) -> Result<u64> {
        let (Table { name, columns, kinds }, marks) =
            (table, vec!["?"; table.kinds.len()].join(", "));
        let insert = format!("INSERT INTO \"{name}\" ({columns}) VALUES ({marks})");
        let send = |held: Vec<Held>| {
            let cells = Vec::from_iter(held.iter().map(Held::cell));
            self.enqueue_each(&insert, cells.chunks_exact(kinds.len()))
        };
        // A new store has a row in each table that always has one.
        self.send(&format!("DELETE FROM \"{name}\""), [])?;
        let (mut sent, mut held, mut weight) = (Tally::default(), Vec::new(), 0);
        from.scan(&table.select(), [], |row| {
            let row = table.read(row)?;
            weight += sent.add(&row);
            held.extend(row);
            if weight >= IMPORTED_BYTES || held.len() >= IMPORTED_ROWS * kinds.len() {
                weight = 0;
                send(std::mem::take(&mut held))?;
            }
            Ok(true)
        })?;
        send(held)?;
        self.advance_identity(name)?;
        self.script(&format!("ANALYZE \"{name}\""))?;
        let mut found = Tally::default();
        self.scan(&table.select(), [], |row| table.read(row).map(|row| found.add(&row) > 0))?;
        if found != sent {
            return Err(Error::Failed(format!(
                "the {} rows that {name} has there differ from the {} that were sent",
                found.rows, sent.rows
            )));
        }
        Ok(sent.rows)
    }

    /// Has a column that numbers its own rows go on after the highest.
    fn advance_identity(&self, table: &str) -> Result<()> {
        let sql = "SELECT attname FROM pg_attribute
                   WHERE attrelid = to_regclass(quote_ident(?)) AND attidentity <> ''";
        let Some(column) = self.value::<String, 1>(sql, params![table])? else { return Ok(()) };
        let sql = format!(
            "SELECT setval(pg_get_serial_sequence(?, ?), max(\"{column}\")) FROM \"{table}\""
        );
        self.send(&sql, params![table, &column])
    }
}
