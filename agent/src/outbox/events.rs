//! The events that the master does not have yet, in numbered files of checked records.
//!
//! They are sent from here a batch at a time, in order. A batch is sent again after a cut, and the
//! master drops what it has stored already.
//!
//! Each run of the daemon has a random name, numbers its events from 1, and writes files of its
//! own. So no number is used twice whatever a power cut takes, and nothing follows a torn record.
//! A file is removed once all of it is delivered, or set aside if some of it was damaged. Where the
//! disk takes nothing, files are in memory.

use std::collections::VecDeque;
use std::io;

use pinch_proto::Jid;
use pinch_proto::events::Sent;
use pinch_proto::limits::{BATCH_EVENTS, EVENT_BYTES};
use pinch_value::pack::Append;
use serde::{Deserialize, Serialize};

use super::{Blob, Disk, aside, records};
use crate::limits::{EVENT_FILE_BYTES, LOCAL_CONNECTIONS, MEMORY_EVENT_BYTES};

/// A file's name is this and its number. The digit is the version of the format.
const PREFIX: &str = "events1-";

/// What a small file takes of a disk.
const BLOCK_BYTES: u64 = 4096;

#[derive(Serialize, Deserialize)]
struct Record<'a> {
    run: u64,
    /// From the sender, which asks again if the daemon dies before it answers.
    token: Option<u64>,
    #[serde(borrow)]
    event: Sent<'a>,
}

struct Segment<F> {
    /// `None` in memory.
    name: Option<String>,
    /// Kept open in memory, and while it is added to.
    file: Option<F>,
    length: u64,
    is_synced: bool,
    /// What is wrong with it, once that is known.
    damage: Option<String>,
}

impl<F> Segment<F> {
    fn cost(&self) -> u64 {
        self.length.max(BLOCK_BYTES)
    }
}

/// The body and the payload of `ToMaster::Events`.
#[derive(Debug, Default)]
pub struct Batch {
    pub run: u64,
    pub payload: Vec<u8>,
}

/// What has been sent and not yet stored.
#[derive(Clone, Copy)]
enum Flight {
    Start,
    /// The oldest segment, up to this offset.
    Events(u64),
}

pub struct EventLog<D: Disk> {
    disk: D,
    most_bytes: u64,
    run: u64,
    sequence: u64,
    next_number: u64,
    segments: VecDeque<Segment<D::File>>,
    /// Whether the newest segment may be added to.
    is_open: bool,
    /// How much of the oldest segment the master has.
    delivered: u64,
    flight: Option<Flight>,
    has_started: bool,
    tokens: VecDeque<u64>,
}

impl<D: Disk> EventLog<D> {
    /// `run` must be random.
    pub fn new(disk: D, most_bytes: u64, run: u64) -> Self {
        Self {
            disk,
            most_bytes,
            run,
            sequence: 0,
            next_number: 0,
            segments: VecDeque::new(),
            is_open: false,
            delivered: 0,
            flight: None,
            has_started: true,
            tokens: VecDeque::new(),
        }
    }

    /// Takes up what earlier runs have left, and has the master told that this one has started.
    pub fn recover(&mut self) {
        self.has_started = false;
        let names = self.disk.names().unwrap_or_default();
        let number = |name: &String| name.strip_prefix(PREFIX)?.parse::<u32>().ok().map(u64::from);
        let mut numbers: Vec<u64> = names.iter().filter_map(number).collect();
        numbers.sort_unstable();
        self.next_number = numbers.last().map_or(0, |last| last + 1);
        for name in numbers.iter().map(|number| format!("{PREFIX}{number}")) {
            let length = self.disk.open(&name).and_then(|file| file.size()).unwrap_or_default();
            // No file of pinch's is longer.
            let length = length.min(EVENT_FILE_BYTES + 2 * EVENT_BYTES as u64);
            self.segments.push_back(Segment {
                name: Some(name),
                file: None,
                length,
                is_synced: false,
                damage: None,
            });
        }
        for index in self.segments.len().saturating_sub(2)..self.segments.len() {
            let bytes = self.read(&self.segments[index], 0).unwrap_or_default();
            records::scan(&bytes, |record: Record<'_>| self.remember(record.token));
        }
    }

    fn remember(&mut self, token: Option<u64>) {
        self.tokens.extend(token);
        if self.tokens.len() > LOCAL_CONNECTIONS {
            self.tokens.pop_front();
        }
    }

    fn read(&self, segment: &Segment<D::File>, from: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (segment.length - from) as usize];
        match (&segment.file, &segment.name) {
            (Some(file), _) => file.read(from, &mut bytes)?,
            (None, name) => {
                self.disk.open(name.as_deref().unwrap_or_default())?.read(from, &mut bytes)?
            }
        }
        Ok(bytes)
    }

    /// Adds an event, unless one with its token has just been added. A full log refuses it.
    pub fn push(
        &mut self,
        token: Option<u64>,
        jid: Option<Jid>,
        tag: &str,
        data: &[u8],
    ) -> Result<(), String> {
        if token.is_some_and(|token| self.tokens.contains(&token)) {
            return Ok(());
        }
        self.sequence += 1;
        let (event, mut bytes) = (Sent { sequence: self.sequence, jid, tag, data }, Vec::new());
        records::encode(&Record { run: self.run, token, event }, &mut bytes);
        let used: u64 = self.segments.iter().map(Segment::cost).sum();
        if used > 0 && used + bytes.len() as u64 > self.most_bytes {
            return Err(format!("{used} bytes of events wait for the master; raise outbox_size"));
        }
        if !self.append(&bytes) {
            self.begin_segment(&bytes)?;
        }
        self.remember(token);
        Ok(())
    }

    /// False if a new segment is needed.
    fn append(&mut self, bytes: &[u8]) -> bool {
        let Some(last) = self.segments.back_mut().filter(|_| self.is_open) else { return false };
        let file = last.file.as_ref().filter(|_| last.length < EVENT_FILE_BYTES);
        self.is_open = file.is_some_and(|file| file.write(last.length, bytes).is_ok());
        if self.is_open {
            last.length += bytes.len() as u64;
            last.is_synced = false;
        } else if last.name.is_some() {
            last.file = None;
        }
        self.is_open
    }

    fn begin_segment(&mut self, bytes: &[u8]) -> Result<(), String> {
        let name = format!("{PREFIX}{}", self.next_number);
        self.next_number += 1;
        let filled = |file: D::File| file.write(0, bytes).map(|()| file);
        let (name, file) = match self.disk.create(&name).and_then(filled) {
            Ok(file) => (Some(name), file),
            Err(error) => {
                let _ = self.disk.remove(&name);
                let in_memory = self.segments.iter().filter(|segment| segment.name.is_none());
                match in_memory.map(Segment::cost).sum() {
                    0 => log::warn!("degraded: events are kept in memory alone: {error}"),
                    MEMORY_EVENT_BYTES.. => {
                        return Err(format!("too many events are kept in memory already: {error}"));
                    }
                    _ => {}
                }
                (None, self.disk.in_memory().and_then(filled).map_err(|it| it.to_string())?)
            }
        };
        let length = bytes.len() as u64;
        self.segments.push_back(Segment {
            name,
            file: Some(file),
            length,
            is_synced: false,
            damage: None,
        });
        self.is_open = true;
        Ok(())
    }

    /// The files that have changed since the last call, for the caller to sync with their folder.
    pub fn take_unsynced(&mut self) -> Vec<String> {
        let changed = self.segments.iter_mut().filter(|segment| !segment.is_synced);
        let take = |segment: &mut Segment<_>| {
            segment.is_synced = true;
            segment.name.clone()
        };
        changed.filter_map(take).collect()
    }

    /// What to send next, unless a batch is on its way.
    pub fn next_batch(&mut self) -> Option<Batch> {
        if self.flight.is_none() && !self.has_started {
            self.flight = Some(Flight::Start);
            return Some(Batch { run: self.run, payload: Vec::new() });
        }
        while self.flight.is_none() {
            let oldest = self.segments.front()?;
            let (read, end) = (self.read(oldest, self.delivered), oldest.length);
            let bytes = read.as_deref().unwrap_or_default();
            let (mut batch, mut count) = (Batch::default(), 0);
            let damaged = records::scan(bytes, |record: Record<'_>| {
                (batch.run, count) = (record.run, count + 1);
                if count <= BATCH_EVENTS {
                    let _ =
                        postcard::serialize_with_flavor(&record.event, Append(&mut batch.payload));
                }
            });
            match &read {
                Err(error) => self.segments[0].damage = Some(format!("cannot be read: {error}")),
                Ok(_) if end == 0 => self.segments[0].damage = Some("is empty".into()),
                Ok(_) if damaged > 0 => {
                    self.segments[0].damage = Some(format!("has {damaged} torn or corrupt bytes"));
                }
                Ok(_) => {}
            }
            self.flight = Some(Flight::Events(end));
            if count > 0 {
                return Some(batch);
            }
            self.stored();
        }
        None
    }

    /// The master has the last batch on disk.
    pub fn stored(&mut self) {
        match self.flight.take() {
            None => {}
            Some(Flight::Start) => self.has_started = true,
            Some(Flight::Events(end)) => {
                self.delivered = end;
                if let Some(done) = self.segments.pop_front_if(|oldest| oldest.length == end) {
                    self.delivered = 0;
                    self.is_open &= !self.segments.is_empty();
                    self.dispose_of(done);
                }
            }
        }
    }

    /// A file that stays is sent again by the next run, and the master drops that.
    fn dispose_of(&self, Segment { name, damage, .. }: Segment<D::File>) {
        let Some(name) = name else { return };
        match damage {
            None => drop(self.disk.remove(&name)),
            Some(damage) => {
                let what = format!("unsent events are lost, since their file {damage}");
                aside::set_aside(&self.disk, &name, &what);
            }
        }
    }

    pub fn link_down(&mut self) {
        self.flight = None;
    }

    pub fn awaits_master(&self) -> bool {
        self.flight.is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use pinch_proto::decode;

    use super::*;
    use crate::outbox::Folder;

    /// Keeps each event once, as the master does.
    #[derive(Default)]
    struct Master {
        marks: HashMap<u64, u64>,
        tags: Vec<String>,
    }

    impl Master {
        fn take(&mut self, batch: &Batch) {
            let (mark, mut rest) = (self.marks.entry(batch.run).or_default(), &batch.payload[..]);
            while let Ok((event, after)) = decode::<Sent<'_>>(rest) {
                self.tags.extend((event.sequence > *mark).then(|| event.tag.into()));
                (*mark, rest) = (event.sequence.max(*mark), after);
            }
        }

        fn drain(&mut self, log: &mut EventLog<Folder>) {
            log.link_down();
            while let Some(batch) = log.next_batch() {
                self.take(&batch);
                log.stored();
            }
        }
    }

    fn open(folder: &std::path::Path, most_bytes: u64, run: u64) -> EventLog<Folder> {
        let mut log = EventLog::new(Folder(folder.into()), most_bytes, run);
        log.recover();
        log
    }

    #[test]
    fn events_arrive_once_and_in_order_whatever_is_cut_or_restarted() {
        for seed in 0..40 {
            let (mut rng, folder) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
            let (mut log, mut master) = (open(folder.path(), u64::MAX, 0), Master::default());
            let mut sent = Vec::new();
            for step in 1..200 {
                match rng.u8(..10) {
                    0 => log = open(folder.path(), u64::MAX, step),
                    1 => log.link_down(),
                    2 | 3 => log.next_batch().iter().for_each(|batch| master.take(batch)),
                    4 => log.stored(),
                    _ => {
                        sent.push(step.to_string());
                        log.push(None, None, &step.to_string(), &vec![0; rng.usize(..20_000)])
                            .unwrap();
                    }
                }
            }
            master.drain(&mut log);
            assert_eq!(master.tags, sent, "seed {seed}");
            assert_eq!(folder.path().read_dir().unwrap().count(), 0, "seed {seed}");
        }
    }

    #[test]
    fn a_torn_record_costs_itself_and_a_repeated_request_adds_nothing() {
        let (folder, mut master) = (tempfile::tempdir().unwrap(), Master::default());
        let mut log = open(folder.path(), u64::MAX, 1);
        log.push(Some(7), None, "a", b"").unwrap();
        log.push(Some(8), None, "torn", b"").unwrap();
        let file = Folder(folder.path().into()).open("events1-0").unwrap();
        file.truncate(file.size().unwrap() - 1).unwrap();
        let mut log = open(folder.path(), u64::MAX, 2);
        log.push(Some(7), None, "a", b"").unwrap();
        log.push(Some(9), None, "b", b"").unwrap();
        master.drain(&mut log);
        assert_eq!(master.tags, ["a", "b"]);
    }

    #[test]
    fn a_damaged_file_gives_no_wrong_event_and_is_set_aside() {
        for seed in 0..100 {
            let (mut rng, folder) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
            let (mut log, mut master) = (open(folder.path(), u64::MAX, 1), Master::default());
            ["a", "b", "c"].iter().for_each(|tag| log.push(None, None, tag, b"data").unwrap());
            let path = folder.path().join("events1-0");
            let mut bytes = std::fs::read(&path).unwrap();
            let (at, record) = (rng.usize(..bytes.len()), bytes.len() / 3);
            let mut left = vec!["a", "b", "c"];
            if seed % 2 == 0 || (at > 0 && at % record == 0) {
                bytes[at] ^= rng.u8(1..);
                left.remove(at / record);
            } else {
                bytes.truncate(at);
                left.truncate(at / record);
            }
            std::fs::write(&path, &bytes).unwrap();
            master.drain(&mut open(folder.path(), u64::MAX, 2));
            assert_eq!(master.tags, left, "seed {seed}");
            assert_eq!(
                std::fs::read(path.with_extension("damaged")).unwrap(),
                bytes,
                "seed {seed}"
            );
            assert!(!path.exists(), "seed {seed}");
        }
    }

    #[test]
    fn a_full_log_refuses_events_until_it_is_delivered_on_disk_and_in_memory() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("file"), "").unwrap();
        let cases = [("disk", 100_000, 100_000), ("file/unusable", u64::MAX, MEMORY_EVENT_BYTES)];
        for (name, most_bytes, room) in cases {
            let (mut log, mut master) =
                (open(&folder.path().join(name), most_bytes, 1), Master::default());
            let taken = (0..).take_while(|_| log.push(None, None, "t", &[0; 1000]).is_ok()).count();
            assert!((room / 1100..=room / 1000).contains(&(taken as u64)), "{name}: {taken}");
            master.drain(&mut log);
            assert_eq!(master.tags.len(), taken);
            assert_eq!(log.push(None, None, "t", b""), Ok(()));
        }
    }
}
