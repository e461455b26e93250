//! Whatever the journal and a spool hold, a daemon recovers, delivers and takes new work.

#![no_main]

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use pinch_agent::jobs::{Effect, JobTable, Order, Settings};
use pinch_agent::outbox::{Blob, Disk, JOURNAL_NAME, spool};
use pinch_proto::fleet::{ToAgent, ToMaster};
use pinch_proto::{Bulk, Epoch, Jid, Ticket};

const NOW: Duration = Duration::ZERO;
const SEAL_AT: u64 = 512;
const RING_AT: u64 = 2048;
/// No file grows past this, whatever size a forged seal claims.
const FILE_BYTES: u64 = 16 * 1024;

#[derive(Clone, Default)]
struct Memory(Rc<RefCell<Vec<u8>>>);

impl Blob for Memory {
    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let bytes = self.0.borrow();
        let held = bytes.get(offset as usize..).and_then(|rest| rest.get(..into.len()));
        held.map(|held| into.copy_from_slice(held)).ok_or(ErrorKind::UnexpectedEof.into())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.truncate(self.size()?.max(offset + bytes.len() as u64))?;
        self.0.borrow_mut()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.0.borrow().len() as u64)
    }

    fn reserve(&self, _: u64) -> io::Result<()> {
        self.truncate(RING_AT)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        if size > FILE_BYTES {
            return Err(ErrorKind::StorageFull.into());
        }
        self.0.borrow_mut().resize(size as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn try_hold(&self) -> bool {
        true
    }
}

#[derive(Clone, Default)]
struct Folder(Rc<RefCell<BTreeMap<String, Memory>>>);

impl Disk for Folder {
    type File = Memory;

    fn create(&self, name: &str) -> io::Result<Memory> {
        self.0.borrow_mut().insert(name.into(), Memory::default());
        self.open(name)
    }

    fn open(&self, name: &str) -> io::Result<Memory> {
        self.0.borrow().get(name).cloned().ok_or(ErrorKind::NotFound.into())
    }

    fn in_memory(&self) -> io::Result<Memory> {
        Ok(Memory::default())
    }

    fn names(&self) -> io::Result<Vec<String>> {
        Ok(self.0.borrow().keys().cloned().collect())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let file = self.open(from)?;
        self.0.borrow_mut().insert(to.into(), file);
        self.remove(from)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.borrow_mut().remove(name).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

/// A fuzzer cannot guess a checksum, so a part that starts with an even byte is given sound ones.
fn record(part: &[u8]) -> Vec<u8> {
    match part {
        [first, body @ ..] if first % 2 == 0 => {
            let length = (body.len() as u32).to_le_bytes();
            let [of_length, of_body] = [&length, body].map(|it| crc32fast::hash(it).to_le_bytes());
            [&length, &of_length, &of_body, body].concat()
        }
        raw => raw.into(),
    }
}

/// The input's lines are a seal, a return, and then the journal's records.
fn lay_out(input: &[u8]) -> io::Result<Folder> {
    let (folder, mut parts) = (Folder::default(), input.split(|byte| *byte == b'\n'));
    let spool = folder.create(&Ticket::Issued(Epoch(1), Jid(1)).to_string())?;
    spool::prepare(&spool)?;
    spool.write(SEAL_AT, &record(parts.next().unwrap_or_default()))?;
    spool.write(RING_AT, parts.next().unwrap_or_default())?;
    let journal = b"pinch-journal\x01".iter().copied().chain(parts.flat_map(record));
    folder.create(JOURNAL_NAME)?.write(0, &journal.collect::<Vec<_>>())?;
    Ok(folder)
}

/// Plays a master that stores whatever comes.
fn drain(jobs: &mut JobTable<Folder>) {
    jobs.advance(NOW);
    while let Some(effect) = jobs.next_effect() {
        match effect {
            Effect::Send(ToMaster::Offer { stream, .. }, _) => {
                jobs.handle(ToAgent::Resume { stream, offset: 0 }, NOW).expect("it resumes");
                let offset = u64::MAX;
                jobs.handle(ToAgent::Credit { stream, offset }, NOW).expect("it takes credit");
                while jobs.fill(&mut [0; 1000]).is_some() {}
            }
            Effect::Send(ToMaster::Result { ticket, .. }, _) => jobs.stored(ticket),
            _ => {}
        }
        jobs.advance(NOW);
    }
}

fuzz_target!(|input: &[u8]| {
    let Ok(folder) = lay_out(input) else { return };
    let settings = Settings { durable_workers: 1, outbox_bytes: 1 << 30, grace: NOW };
    let mut jobs = JobTable::new(folder, settings, 0, NOW);
    jobs.recover();
    jobs.link_up(Epoch(1));
    drain(&mut jobs);
    assert!(jobs.iter().all(|job| job.awaits_master()), "a result is neither sent nor settled");

    let (function, payload, about) = Default::default();
    let order = Order { function, payload, about, durable: true };
    let ticket = jobs.start_local(order).expect("there is room for a job");
    jobs.advance(NOW);
    assert!(jobs.spool(ticket).is_some(), "a new job does not start");
});
