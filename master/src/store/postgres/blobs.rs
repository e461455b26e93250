//! Blobs as rows of chunks, which every master can resume and read. See `schema/blobs.sql`.
//!
//! What is appended is committed at once, so that any master can read it, but without waiting for the
//! disk. A checkpoint waits, and so makes all before it durable. Two masters may both believe that
//! they write one blob: only the one that took it last can.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::{Connection, Server};
use crate::limits::{BLOB_CONNECTIONS, CHUNK_BYTES, DRAFT_AGE, READ_BYTES, SHELF_BYTES};
use crate::store::blobs::{Area, Blob, Blobs, DRAFT, Extent, Labelled, Listed, Published, Shared};
use crate::store::sql::{Row, params};
use crate::store::{Error, Result};

/// Clones share their connections.
#[derive(Clone)]
pub struct Chunks(Arc<Pool>);

struct Pool {
    /// The one used last is used next, so only as many connect as have been needed at once.
    idle: Mutex<Vec<Connection>>,
    returned: Condvar,
    /// Tells what this process has published from what others have.
    process: u64,
}

/// A blob as it was found. It reads nothing once that has been removed or replaced.
struct Opened {
    chunks: Chunks,
    id: i64,
    shelf: i64,
    /// `None` for one that is only read.
    writer: Option<u64>,
    durable: bool,
}

fn random() -> u64 {
    u64::from_le_bytes(pinch_link::random())
}

fn word(area: Area) -> &'static str {
    match area {
        Area::Returns => "returns",
        Area::Transfers => "transfers",
        Area::Kept => "kept",
    }
}

impl Chunks {
    /// It connects when it is used. The schema must be there by then.
    pub fn new(server: &Server) -> Self {
        let idle = Vec::from_iter((0..BLOB_CONNECTIONS).map(|_| server.connection())).into();
        Self(Arc::new(Pool { idle, returned: Condvar::new(), process: random() }))
    }

    /// Waits for a connection that is free.
    fn with<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> io::Result<T> {
        let idle = || self.0.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let free = self.0.returned.wait_while(idle(), |idle| idle.is_empty());
        let connection = free.unwrap_or_else(PoisonError::into_inner).pop();
        let connection = connection.expect("the wait ends only with one");
        let outcome = work(&connection);
        idle().push(connection);
        self.0.returned.notify_one();
        outcome.map_err(|error| match error {
            Error::Full => io::Error::new(ErrorKind::StorageFull, error),
            error => io::Error::other(error),
        })
    }

    /// From a row that begins with a blob's id, shelf, length and checksum.
    fn opened(
        &self,
        row: &Row<'_>,
        writer: Option<u64>,
        durable: bool,
    ) -> Result<(Opened, Extent)> {
        let (id, shelf) = (row.get(0)?, row.get(1)?);
        let extent = Extent { length: row.get(2)?, checksum: row.get(3)? };
        Ok((Opened { chunks: self.clone(), id, shelf, writer, durable }, extent))
    }
}

impl Blobs for Chunks {
    fn resume(&self, area: Area, name: &str, durable: bool) -> io::Result<(Arc<dyn Blob>, Extent)> {
        self.take(area, name, durable).map(|(blob, extent)| (blob as _, extent))
    }

    fn open(&self, area: Area, name: &str) -> io::Result<(Arc<dyn Blob>, Extent)> {
        let sql = "SELECT id, shelf, length, checksum FROM blobs WHERE area = ? AND name = ?";
        let read = |row: &Row<'_>| self.opened(row, None, false);
        let found = self.with(|it| it.rows(sql, params![word(area), name], read))?.pop();
        let missing = || io::Error::new(ErrorKind::NotFound, "it is not in the store");
        found.map(|(blob, extent)| (Arc::new(blob) as _, extent)).ok_or_else(missing)
    }

    /// A return that a job has stays: a master that was frozen may ask after another has stored it.
    fn remove(&self, area: Area, name: &str) {
        let sql = "SELECT blob_remove(?1, ?2, ?3), set_config('synchronous_commit', 'off', true)
                   WHERE NOT EXISTS (SELECT FROM targets WHERE file = ?2)";
        let removed = self.with(|it| it.value::<bool, 3>(sql, params![word(area), name, i64::MAX]));
        if let Err(error) = removed {
            log::warn!("the blob {name} stays in the store for now: {error}");
        }
    }

    fn list(&self, area: Area) -> Vec<Listed> {
        let sql =
            "SELECT name, reached, greatest(blob_clock() - written, 0) FROM blobs WHERE area = ?";
        let read = |row: &Row<'_>| {
            Ok(Listed {
                name: row.get(0)?,
                bytes: row.get(1)?,
                age: Duration::from_micros(row.get(2)?),
            })
        };
        self.with(|it| it.rows(sql, params![word(area)], read)).unwrap_or_default()
    }

    fn shared(&self) -> Option<Arc<dyn Shared>> {
        Some(Arc::new(self.clone()))
    }
}

impl Shared for Chunks {
    fn take(
        &self,
        area: Area,
        name: &str,
        durable: bool,
    ) -> io::Result<(Arc<dyn Labelled>, Extent)> {
        let sql = "INSERT INTO blobs (area, name, shelf, writer)
                       SELECT ?, ?, CASE WHEN ? THEN 0 ELSE shelf END, ? FROM blob_state
                   ON CONFLICT (area, name) DO UPDATE
                       SET writer = excluded.writer, reached = blobs.length, written = blob_clock()
                   RETURNING id, shelf, length, checksum, set_config('synchronous_commit', 'off', true)";
        let writer = random();
        let given = params![word(area), name, area == Area::Kept, writer];
        let taken =
            self.with(|it| it.rows(sql, given, |row| self.opened(row, Some(writer), durable)));
        let (blob, extent) =
            taken?.pop().ok_or_else(|| io::Error::other("blob_state has no row"))?;
        // Others see a checkpoint before a replica has it, and its writer may never have been told so.
        if durable && extent.length > 0 {
            blob.checkpoint(extent)?;
        }
        Ok((Arc::new(blob), extent))
    }

    fn label(&self, area: Area, name: &str) -> io::Result<Option<Vec<u8>>> {
        let sql = "SELECT label FROM blobs WHERE area = ? AND name = ? AND label IS NOT NULL";
        self.with(|it| it.value(sql, params![word(area), name]))
    }

    fn published(&self, area: Area, after: u64) -> io::Result<Vec<Published>> {
        // A turn that has not been given out yet is from before the store was restored or replaced.
        let sql = "SELECT turn, name, label, publisher = ?3 FROM blobs
                   WHERE area = ?1 AND turn > (SELECT CASE WHEN ?2 > turn THEN 0 ELSE ?2 END FROM blob_state)
                   ORDER BY turn LIMIT 256";
        let read = |row: &Row<'_>| {
            let (turn, name) = (row.get(0)?, row.get(1)?);
            Ok(Published { turn, name, label: row.get(2)?, is_own: row.get(3)? })
        };
        self.with(|it| it.rows(sql, params![word(area), after, self.0.process], read))
    }

    fn names(&self, area: Area, prefix: &str) -> io::Result<Vec<String>> {
        let sql = "SELECT name FROM blobs WHERE area = ?1 AND name >= ?2 AND name < ?2 || chr(127)";
        self.with(|it| it.rows(sql, params![word(area), prefix], |row| row.get(0)))
    }

    fn touch(&self, area: Area, names: &[String]) -> io::Result<Vec<String>> {
        let sql = "UPDATE blobs SET written = blob_clock() WHERE area = ? AND name = ?";
        let sets = names.iter().map(|name| params![word(area), name]);
        let found = self.with(|it| it.run_each(sql, sets))?;
        Ok(names.iter().zip(found).filter(|(_, found)| !found).map(|it| it.0.clone()).collect())
    }

    fn clock(&self) -> io::Result<i64> {
        self.with(|it| it.number("SELECT blob_clock()")).map(|micros| micros as i64)
    }

    fn remove_untouched(&self, area: Area, names: &[String], since: i64) -> io::Result<()> {
        let sets = names.iter().map(|name| params![word(area), name, since]);
        self.with(|it| it.scan_each("SELECT blob_remove(?, ?, ?)", sets, |_, _| Ok(true)))
    }

    fn database_bytes(&self) -> io::Result<u64> {
        self.with(|it| it.number("SELECT pg_database_size(current_database())"))
    }

    fn reclaim(&self) -> io::Result<()> {
        let drafts = self.names(Area::Kept, DRAFT)?;
        if !drafts.is_empty() {
            let since = self.clock()? - DRAFT_AGE.as_micros() as i64;
            self.remove_untouched(Area::Kept, &drafts, since)?;
        }
        self.with(|it| it.value::<bool, 1>("SELECT blob_reclaim(?)", params![SHELF_BYTES]))
            .map(drop)
    }
}

/// From what a function of the schema has answered.
fn as_writer(is_written: Option<bool>) -> io::Result<()> {
    let why = "another master has taken it over, or the database has restarted";
    if is_written == Some(true) { Ok(()) } else { Err(io::Error::other(why)) }
}

impl Opened {
    fn mark(&self, extent: Extent, label: Option<&[u8]>, name: Option<&str>) -> io::Result<()> {
        let (Self { id, writer, durable, .. }, Extent { length, checksum }) = (self, extent);
        let process = self.chunks.0.process;
        let given = params![id, *writer, length, checksum, label, name, process, *durable];
        as_writer(self.chunks.with(|it| {
            let mark = || it.value("SELECT blob_checkpoint(?, ?, ?, ?, ?, ?, ?, ?)", given);
            if *durable { it.transaction(mark) } else { mark() }
        })?)
    }
}

impl Blob for Opened {
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        let sql = "SELECT start, substr(bytes, (least(greatest(?3 - start, 0), length(bytes)) + 1)::int, (?4 - greatest(start, ?3))::int)
                   FROM blob_chunks WHERE shelf = ?1 AND blob = ?2 AND start < ?4 AND start >=
                       (SELECT max(start) FROM blob_chunks WHERE shelf = ?1 AND blob = ?2 AND start <= ?3)
                   ORDER BY start";
        // An agent chooses the offset.
        let Some(end) = i64::try_from(offset).ok().and_then(|it| it.checked_add(into.len() as i64))
        else {
            return Ok(0);
        };
        let mut filled = 0;
        let mut take = |row: &Row<'_>| {
            let (start, bytes) = (row.get::<u64>(0)?.max(offset), row.bytes(1));
            let place = into.get_mut(filled..filled + bytes.len());
            // What follows a gap is not given out.
            let Some(place) = place.filter(|_| start == offset + filled as u64) else {
                return Ok(false);
            };
            place.copy_from_slice(bytes);
            filled += bytes.len();
            Ok(true)
        };
        self.chunks
            .with(|it| it.query(sql, &params![self.shelf, self.id, offset, end], &mut take))?;
        Ok(filled)
    }

    fn append(&self, before: Extent, bytes: &[u8]) -> io::Result<Extent> {
        bytes.chunks(4 * READ_BYTES).try_fold(before, |before, part| {
            let given = params![self.id, self.writer, before.length, part, CHUNK_BYTES];
            as_writer(
                self.chunks.with(|it| it.value("SELECT blob_append(?, ?, ?, ?, ?)", given))?,
            )?;
            Ok(before.followed_by(part))
        })
    }

    fn checkpoint(&self, extent: Extent) -> io::Result<()> {
        self.mark(extent, None, None)
    }
}

impl Labelled for Opened {
    fn label(&self, extent: Extent, label: &[u8]) -> io::Result<()> {
        self.mark(extent, Some(label), None)
    }

    fn publish(&self, extent: Extent, name: &str, label: &[u8]) -> io::Result<()> {
        self.mark(extent, Some(label), Some(name))
    }
}
