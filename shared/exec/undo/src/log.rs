//! One run's log, and the folders that logs move between.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use pinch_os::records::{self, HEADER_BYTES};
use pinch_value::pack::Append;

use crate::disk::Disk;
use crate::limits::{LOG_BYTES, RESERVED_BYTES, RESULT_BYTES};
use crate::record::{Call, Record, Terms, When};

/// The number is the version of the format.
const FILE: &str = "log-1";

/// A folder that is being made or cleared, and so means nothing.
const SCRAP: &str = "scrap";

/// Where a log is. There is at most one in each place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shelf {
    /// Its run is going, on trial, or being undone.
    Open,
    /// The last run whose changes were kept, for `state.revert`.
    Last,
    /// The last that was undone or changed nothing, in case its job must report it again.
    Done,
}

impl Shelf {
    pub const ALL: [Self; 3] = [Self::Open, Self::Done, Self::Last];

    pub fn folder(self, home: &Path) -> PathBuf {
        home.join(["open", "last", "done"][self as usize])
    }
}

/// Only one process may use a log at a time, and that is for the caller to see to.
pub struct Log {
    pub(crate) disk: Box<dyn Disk>,
    home: PathBuf,
    pub(crate) shelf: Shelf,
    /// Of the records that have been written.
    length: u64,
    unwritten: Vec<u8>,
    result_bytes: u64,
    pub terms: Terms,
    /// The calls so far, without their actions.
    calls: Vec<Call>,
    pub(crate) can_undo: bool,
    /// The ranks of steps whose changes cannot be undone.
    pub(crate) lasting: Vec<u32>,
    pub(crate) has_ended: bool,
    pub(crate) spent: Duration,
    pub(crate) is_confirmed: bool,
    pub(crate) undoing: Option<String>,
    pub(crate) is_damaged: bool,
}

impl Log {
    fn blank(disk: Box<dyn Disk>, home: &Path, shelf: Shelf) -> Self {
        Self {
            disk,
            home: home.into(),
            shelf,
            length: 0,
            unwritten: Vec::new(),
            result_bytes: 0,
            terms: Terms::default(),
            calls: Vec::new(),
            can_undo: false,
            lasting: Vec::new(),
            has_ended: false,
            spent: Duration::ZERO,
            is_confirmed: false,
            undoing: None,
            is_damaged: false,
        }
    }

    /// `home` is a folder with no link in its path, and with no open log.
    pub fn begin(disk: Box<dyn Disk>, home: &Path, terms: Terms) -> io::Result<Self> {
        let mut log = Self::blank(disk, home, Shelf::Open);
        let scrap = log.clear_scrap()?;
        log.disk.make_folder(&scrap)?;
        log.add(&Record::Begun(terms));
        let (disk, file) = (&log.disk, scrap.join(FILE));
        disk.write(&file, 0, &log.unwritten)?;
        disk.reserve(&file, RESERVED_BYTES)?;
        disk.sync(&file)?;
        disk.sync(&scrap)?;
        disk.rename(&scrap, &log.folder())?;
        disk.sync(home)?;
        log.length = std::mem::take(&mut log.unwritten).len() as u64;
        Ok(log)
    }

    pub fn load(disk: Box<dyn Disk>, home: &Path, shelf: Shelf) -> io::Result<Option<Self>> {
        let mut log = Self::blank(disk, home, shelf);
        if log.disk.look(&log.folder())?.1.is_none() {
            return Ok(None);
        }
        for (_, record) in log.read()? {
            log.take_in(&record);
        }
        log.is_damaged |= log.length == 0;
        Ok(Some(log))
    }

    /// Every sound record, with its offset, even those that the disk has yet to take.
    pub(crate) fn read(&mut self) -> io::Result<Vec<(u64, Record)>> {
        let mut bytes = match self.disk.read(&self.folder().join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        let is_first = self.length == 0 && self.unwritten.is_empty();
        if !is_first {
            bytes.resize(self.length as usize, 0);
            bytes.extend(&self.unwritten);
        }
        let (mut all, mut at, mut end) = (Vec::new(), 0, 0);
        while at < bytes.len() {
            let sound = records::split(&bytes[at..])
                .and_then(|(body, _)| Some((postcard::from_bytes(body).ok()?, body.len())));
            let Some((record, length)) = sound else {
                at += 1;
                continue;
            };
            // A torn end is what power loss leaves. A gap is something else.
            self.is_damaged |= at != end;
            all.push((at as u64, record));
            at += HEADER_BYTES + length;
            end = at;
        }
        if is_first {
            self.length = end as u64;
        }
        Ok(all)
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.shelf.folder(&self.home)
    }

    /// Where the file is that the record at this offset keeps.
    pub(crate) fn kept_file(&self, at: u64) -> PathBuf {
        self.folder().join(at.to_string())
    }

    pub(crate) fn drop_kept_files(&self) {
        let paths = self.disk.list(&self.folder()).unwrap_or_default();
        paths.iter().filter(|path| !path.ends_with(FILE)).for_each(|it| drop(self.disk.remove(it)));
    }

    pub(crate) fn next_offset(&self) -> u64 {
        self.length + self.unwritten.len() as u64
    }

    fn take_in(&mut self, record: &Record) {
        match record {
            Record::Begun(terms) => self.terms = terms.clone(),
            Record::Path { is_own, .. } => self.can_undo |= !is_own,
            Record::Call(Call { what, when, rank, .. }) => {
                self.can_undo |= *when != When::IfAffected;
                self.calls.push(Call {
                    what: what.clone(),
                    when: *when,
                    rank: *rank,
                    action: vec![],
                });
            }
            Record::Lasting { rank, .. } => self.lasting.push(*rank),
            Record::Unchanged(rank) => self.lasting.retain(|it| it != rank),
            Record::Result(bytes) => self.result_bytes += bytes.len() as u64,
            Record::Ended => self.has_ended = true,
            Record::Spent(time) => self.spent = *time,
            Record::Confirmed => self.is_confirmed = true,
            Record::Undoing(why) => (self.undoing, self.is_confirmed) = (Some(why.clone()), false),
            Record::Reacting(_) | Record::Undone { .. } => {}
        }
    }

    /// The record goes to the disk with the next [`sync`](Self::sync) that succeeds.
    pub(crate) fn add(&mut self, record: &Record) {
        let start = self.unwritten.len();
        self.unwritten.extend([0; HEADER_BYTES]);
        postcard::serialize_with_flavor(record, Append(&mut self.unwritten))
            .expect("records serialise");
        records::seal(&mut self.unwritten[start..]);
        self.take_in(record);
    }

    fn write(&mut self) -> io::Result<()> {
        self.disk.write(&self.folder().join(FILE), self.length, &self.unwritten)?;
        self.length += std::mem::take(&mut self.unwritten).len() as u64;
        Ok(())
    }

    pub(crate) fn sync(&mut self) -> io::Result<()> {
        self.write().and_then(|()| self.disk.sync(&self.folder().join(FILE)))
    }

    pub(crate) fn append(&mut self, record: &Record) -> io::Result<()> {
        self.add(record);
        self.sync()
    }

    pub(crate) fn check_room(&self) -> io::Result<()> {
        if self.next_offset() < LOG_BYTES {
            return Ok(());
        }
        Err(io::Error::other("the run changes more than one log can hold"))
    }

    /// Whether there is a call for this, other than a watcher's.
    pub fn has_call(&self, what: &str) -> bool {
        self.calls.iter().any(|call| call.what == what && call.when != When::IfAffected)
    }

    pub fn has_watcher(&self, rank: u32) -> bool {
        self.calls.iter().any(|call| call.rank == rank && call.when == When::IfAffected)
    }

    /// Whether the run has changed something that can be put back.
    pub fn can_undo(&self) -> bool {
        self.can_undo
    }

    /// Logs calls, before the change that they undo.
    pub fn add_calls(&mut self, calls: Vec<Call>) -> io::Result<()> {
        let before = self.next_offset();
        for call in calls {
            let is_known = match call.when {
                When::IfAffected => self.has_watcher(call.rank),
                _ => self.has_call(&call.what),
            };
            if !is_known {
                self.check_room()?;
                self.add(&Record::Call(call));
            }
        }
        if self.next_offset() == before { Ok(()) } else { self.sync() }
    }

    /// Logs a step before it runs, if it reacts to a change or may make a `lasting` one.
    pub fn begin_step(&mut self, rank: u32, lasting: Option<String>) -> io::Result<()> {
        let before = self.next_offset();
        if self.has_watcher(rank) {
            self.add(&Record::Reacting(rank));
        }
        if let Some(what) = lasting {
            self.add(&Record::Lasting { rank, what });
        }
        if self.next_offset() == before { Ok(()) } else { self.sync() }
    }

    /// Neither of the two records is synced, since the run can be undone without them.
    pub fn end_step(&mut self, rank: u32, has_changed: bool, has_failed: bool, result: Vec<u8>) {
        // A watcher that fails may have stopped what it could not start again.
        let is_due =
            if self.has_watcher(rank) { !has_failed } else { self.lasting.contains(&rank) };
        if !has_changed && is_due {
            self.add(&Record::Unchanged(rank));
        }
        if self.result_bytes + result.len() as u64 <= RESULT_BYTES {
            self.add(&Record::Result(result));
        }
        let _ = self.write();
    }

    /// What [`end_step`](Self::end_step) was given.
    pub fn results(&mut self) -> io::Result<Vec<Vec<u8>>> {
        let result = |(_, record)| if let Record::Result(it) = record { Some(it) } else { None };
        Ok(self.read()?.into_iter().filter_map(result).collect())
    }

    /// Takes the place of the log that is there.
    pub(crate) fn move_to(&mut self, shelf: Shelf) -> io::Result<()> {
        if shelf == self.shelf {
            return Ok(());
        }
        let (scrap, place) = (self.clear_scrap()?, shelf.folder(&self.home));
        if self.disk.look(&place)?.1.is_some() {
            self.disk.rename(&place, &scrap)?;
        }
        self.disk.rename(&self.folder(), &place)?;
        self.shelf = shelf;
        self.disk.sync(&self.home)?;
        // It is tried again before the next run.
        let _ = self.clear_scrap();
        Ok(())
    }

    fn clear_scrap(&self) -> io::Result<PathBuf> {
        let scrap = self.home.join(SCRAP);
        if self.disk.look(&scrap)?.1.is_some() {
            for path in self.disk.list(&scrap)? {
                self.disk.remove(&path)?;
            }
            self.disk.remove(&scrap)?;
        }
        Ok(scrap)
    }
}
