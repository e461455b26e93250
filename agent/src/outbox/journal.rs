//! Which durable jobs this device has started, and which of those the master has stored.
//!
//! The journal is appended to and now and then rewritten. It does not sync what it appends: the
//! job's worker does, before it runs the job, so the daemon seldom waits for the disk. What is in
//! memory stays right even when the disk takes nothing.

use std::io::{self, ErrorKind};

use heapless::{Deque, LinearMap};
use pinch_proto::{Epoch, Jid, Ticket};
use serde::{Deserialize, Serialize};

use super::{Blob, Disk, aside, records};
use crate::limits::{JOURNAL_BYTES, JOURNAL_SLACK_BYTES, REMEMBERED_EPOCHS, REMEMBERED_JOBS};

pub const JOURNAL_NAME: &str = "journal";
const REWRITE_NAME: &str = "journal.new";
const MAGIC: &[u8] = b"pinch-journal";
const VERSION: u8 = 1;

/// A job that has started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub ticket: Ticket,
    /// When the master sent it, on the clock of its jids.
    pub sent: u64,
    /// What the master is told of the job beside its result.
    pub about: Vec<u8>,
}

/// The order of the variants is the stored format: only add at the end.
#[derive(Serialize, Deserialize)]
enum Record {
    Started(Entry),
    Settled {
        ticket: Ticket,
        sent: u64,
    },
    /// Jobs that this master sent up to this time may have run and been forgotten.
    Forgotten {
        epoch: Epoch,
        sent: u64,
    },
    Salt(u64),
}

pub struct Journal<D: Disk> {
    disk: D,
    file: Option<D::File>,
    /// An earlier daemon may have been killed between naming the file and syncing that.
    name_is_synced: bool,
    /// Why the file must be left alone, if it must.
    foreign: Option<String>,
    length: u64,
    rewrite_at: u64,
    open: Vec<Entry>,
    settled: Box<Deque<(Epoch, Jid, u64), REMEMBERED_JOBS>>,
    forgotten: LinearMap<Epoch, u64, REMEMBERED_EPOCHS>,
    salt: u64,
}

impl<D: Disk> Journal<D> {
    pub fn new(disk: D) -> Self {
        Self {
            disk,
            file: None,
            name_is_synced: false,
            foreign: None,
            length: 0,
            rewrite_at: JOURNAL_SLACK_BYTES,
            open: Vec::new(),
            settled: Box::default(),
            forgotten: LinearMap::new(),
            salt: 0,
        }
    }

    /// Reads what is on disk. A journal that may have lost a record takes `fresh_salt`.
    pub fn load(&mut self, fresh_salt: u64) {
        let bytes = match self.read() {
            Err(error) if error.kind() == ErrorKind::NotFound => return,
            Ok(bytes) => bytes,
            Err(error) => {
                let what = format!("the journal cannot be read, and starts afresh: {error}");
                if !aside::set_aside(&self.disk, JOURNAL_NAME, &what) {
                    self.foreign = Some(format!("the journal cannot be read: {error}"));
                }
                return self.start_over(fresh_salt);
            }
        };
        let (version, body) = match bytes.strip_prefix(MAGIC) {
            Some([version, body @ ..]) => (*version, body),
            _ => (0, &bytes[..]),
        };
        // If every record is one that this build knows, it is the version's own byte that is wrong.
        if version > VERSION && records::scan(body, |_: Record| {}) > 0 {
            let why = format!("the journal's format {version} needs a newer pinch");
            pinch_os::notice::raise(format!("{why}, so jobs run without it"));
            self.foreign = Some(why);
            return self.start_over(fresh_salt);
        }
        let damaged = records::scan(body, |record| self.apply(record));
        if damaged > 0 || version != VERSION {
            // A copy, since the journal must be in its place at every moment.
            let name = aside::name_for(&self.disk, JOURNAL_NAME);
            let copied = self.disk.create(&name).and_then(|copy| copy.write(0, &bytes));
            let what = "the journal is torn or corrupt, and only its sound records are used";
            aside::report(what, copied.map(|()| name));
            self.start_over(fresh_salt);
        }
    }

    fn read(&mut self) -> io::Result<Vec<u8>> {
        let file = self.disk.open(JOURNAL_NAME)?;
        self.length = file.size()?;
        if self.length > JOURNAL_BYTES {
            return Err(io::Error::other(format!("it is over {JOURNAL_BYTES} bytes long")));
        }
        let mut bytes = vec![0; self.length as usize];
        file.read(0, &mut bytes)?;
        self.file = Some(file);
        Ok(bytes)
    }

    /// Replaces a file that is not to be trusted with what is known.
    fn start_over(&mut self, fresh_salt: u64) {
        (self.salt, self.file) = (fresh_salt, None);
        if let Err(error) = self.rewrite() {
            log::warn!("cannot rewrite the journal: {error}");
        }
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Started(entry) => self.open.push(entry),
            Record::Salt(salt) => self.salt = salt,
            Record::Settled { ticket, sent } => {
                self.open.retain(|entry| entry.ticket != ticket);
                let Ticket::Issued(epoch, jid) = ticket else { return };
                if self.settled.is_full()
                    && let Some((epoch, _, sent)) = self.settled.pop_front()
                {
                    self.apply(Record::Forgotten { epoch, sent });
                }
                let _ = self.settled.push_back((epoch, jid, sent));
            }
            Record::Forgotten { epoch, sent } => {
                if self.forgotten.is_full()
                    && !self.forgotten.contains_key(&epoch)
                    && let Some((&stalest, _)) =
                        self.forgotten.iter().min_by_key(|(_, sent)| **sent)
                {
                    self.forgotten.remove(&stalest);
                }
                let before = self.forgotten.get(&epoch).copied().unwrap_or_default();
                let _ = self.forgotten.insert(epoch, before.max(sent));
            }
        }
    }

    /// Goes into the device's instance id, so that a master never trusts a journal which lost a record
    /// to know what it was sent before.
    pub fn salt(&self) -> u64 {
        self.salt
    }

    /// The jobs that have started and are not settled.
    pub fn open_entries(&self) -> &[Entry] {
        &self.open
    }

    pub fn has_settled(&self, ticket: Ticket) -> bool {
        self.settled.iter().any(|&(epoch, jid, _)| Ticket::Issued(epoch, jid) == ticket)
    }

    /// Whether this job is so old that, had it run, the journal might no longer know.
    pub fn may_have_forgotten(&self, epoch: Epoch, jid: Jid) -> bool {
        self.forgotten.get(&epoch).is_some_and(|&sent| jid.0 <= sent)
    }

    /// An error means that only memory knows.
    pub fn start(&mut self, entry: Entry) -> io::Result<()> {
        self.append(Record::Started(entry))?;
        self.sync_name()
    }

    fn sync_name(&mut self) -> io::Result<()> {
        if !self.name_is_synced {
            self.disk.sync()?;
            self.name_is_synced = true;
        }
        Ok(())
    }

    /// If this record is lost, the job is reported once more and the master ignores that.
    pub fn settle(&mut self, ticket: Ticket) {
        let entry = self.open.iter().find(|entry| entry.ticket == ticket);
        let sent = entry.map_or(0, |entry| entry.sent);
        if self.append(Record::Settled { ticket, sent }).is_ok()
            && self.length >= self.rewrite_at
            && let Err(error) = self.rewrite()
        {
            log::warn!("cannot shorten the journal: {error}");
        }
    }

    fn append(&mut self, record: Record) -> io::Result<()> {
        let mut bytes = Vec::new();
        records::encode(&record, &mut bytes);
        self.apply(record);
        if self.file.as_ref().is_none_or(|file| file.write(self.length, &bytes).is_err()) {
            // If this fails too, the next record that finds room brings this one with it.
            return self.rewrite();
        }
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Puts all that is in memory in the file's place.
    fn rewrite(&mut self) -> io::Result<()> {
        if let Some(reason) = &self.foreign {
            return Err(io::Error::other(reason.clone()));
        }
        let mut bytes = [MAGIC, &[VERSION]].concat();
        let mut add = |record| records::encode(&record, &mut bytes);
        add(Record::Salt(self.salt));
        self.forgotten.iter().for_each(|(&epoch, &sent)| add(Record::Forgotten { epoch, sent }));
        for &(epoch, jid, sent) in self.settled.iter() {
            add(Record::Settled { ticket: Ticket::Issued(epoch, jid), sent });
        }
        self.open.iter().for_each(|entry| add(Record::Started(entry.clone())));

        self.file = None;
        let file = self.disk.create(REWRITE_NAME)?;
        file.write(0, &bytes)?;
        file.sync()?;
        // A worker syncs whichever file has the name. Until the new name lasts, a power cut brings
        // the old file back, so that must hold the worker's record too.
        if let Ok(old) = self.disk.open(JOURNAL_NAME) {
            old.sync()?;
        }
        self.name_is_synced = false;
        self.disk.rename(REWRITE_NAME, JOURNAL_NAME)?;
        self.sync_name()?;
        self.file = Some(file);
        self.length = bytes.len() as u64;
        self.rewrite_at = self.length + JOURNAL_SLACK_BYTES;
        Ok(())
    }
}
