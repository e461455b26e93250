//! The bytes of the outbox's files, which a later agent must go on reading.

use std::fs;

use pinch_agent::outbox::spool::{self, Writer};
use pinch_agent::outbox::{Disk, Entry, Folder, JOURNAL_NAME, Journal};
use pinch_proto::{Epoch, Jid, Status, Ticket};

const TICKET: Ticket = Ticket::Issued(Epoch(1), Jid(2));

const JOURNAL: &[u8] = b"pinch-journal\x01";
const SALT_0: &[u8] = b"\x02\x00\x00\x00\x97\x17\x4d\x8b\x3c\x41\xf4\x6a\x03\x00";
const SALT_7: &[u8] = b"\x02\x00\x00\x00\x97\x17\x4d\x8b\x9f\xd4\x90\xf4\x03\x07";
const STARTED: &[u8] =
    b"\x07\x00\x00\x00\xa5\xe7\x93\xbc\xab\xfb\x5b\x27\x00\x00\x01\x02\x03\x01\xaa";
const STARTED_LOCAL: &[u8] =
    b"\x05\x00\x00\x00\x2e\x2f\x9a\x16\x93\x52\x55\x78\x00\x01\x05\x00\x00";
const SETTLED: &[u8] = b"\x05\x00\x00\x00\x2e\x2f\x9a\x16\xa2\x87\xbf\x51\x01\x00\x01\x02\x03";
const FORGOTTEN_TO_9: &[u8] = b"\x03\x00\x00\x00\xf2\x70\xf1\x33\x99\x84\x02\x9c\x02\x01\x09";
const PID: &[u8] = b"\x02\x00\x00\x00\x97\x17\x4d\x8b\x36\x80\x65\xad\xac\x02";
const SEAL_HEADER: &[u8] = b"\x0b\x00\x00\x00\x1d\x58\x45\xf6\x5b\xe8\x40\xc5";
const SEAL_BODY: &[u8] = b"\x04\x06\xef\xf3\xb8\xdc\x04\x00\x06\x00\x00";

#[test]
fn a_journal_is_written_as_released() {
    let root = tempfile::tempdir().unwrap();
    let mut journal = Journal::new(Folder(root.path().into()));
    journal.start(Entry { ticket: TICKET, sent: 3, about: vec![0xaa] }).unwrap();
    journal.settle(TICKET);
    let written = fs::read(root.path().join(JOURNAL_NAME)).unwrap();
    assert_eq!(written, [JOURNAL, SALT_0, STARTED, SETTLED].concat());
}

#[test]
fn a_released_journal_is_read() {
    let root = tempfile::tempdir().unwrap();
    let bytes = [JOURNAL, SALT_7, FORGOTTEN_TO_9, STARTED, STARTED_LOCAL, SETTLED].concat();
    fs::write(root.path().join(JOURNAL_NAME), bytes).unwrap();
    let mut journal = Journal::new(Folder(root.path().into()));
    journal.load(99);
    assert_eq!(journal.salt(), 7);
    assert!(journal.has_settled(TICKET));
    assert!(journal.open_entries().iter().map(|entry| entry.ticket).eq([Ticket::Local(5)]));
    assert_eq!([9, 10].map(|jid| journal.may_have_forgotten(Epoch(1), Jid(jid))), [true, false]);
}

#[test]
fn a_spool_is_written_as_released() {
    let (root, name) = (tempfile::tempdir().unwrap(), TICKET.to_string());
    assert_eq!(name, "19700101000000000002-0000000000000001");
    let mut writer = Writer::new(Folder(root.path().into()).create(&name).unwrap(), 4);
    spool::prepare(writer.file()).unwrap();
    spool::write_pid(writer.file(), 300).unwrap();
    assert!(writer.write(b"abc").unwrap());
    writer.acknowledge(2);
    assert!(writer.write(b"def").unwrap());
    spool::seal(writer.file(), writer.progress(), &Status::returned(3)).unwrap();

    let mut expected = vec![0; 2052];
    let magic = &b"pinch-spool\x01"[..];
    for (at, part) in [(0, magic), (32, PID), (512, SEAL_HEADER), (524, SEAL_BODY), (2048, b"efcd")]
    {
        expected[at..at + part.len()].copy_from_slice(part);
    }
    assert_eq!(fs::read(root.path().join(name)).unwrap(), expected);
    let head = spool::read_head(writer.file());
    assert_eq!((head.pid, head.seal), (Some(300), Some((writer.progress(), Status::returned(3)))));
}
