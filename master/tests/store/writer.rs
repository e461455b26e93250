//! What each of those who wait for the writer is told.

use std::cell::Cell;
use std::time::Duration;

use pinch_master::limits::{COMMIT_AGAIN, LAZY_COMMIT};
use pinch_master::store::sqlite::Database;
use pinch_master::store::{Applied, Backend, Error, Reads, Result, Store, Write};
use pinch_proto::Jid;
use smol::future::{block_on, poll_once};

use crate::contract::events;
use crate::{EPOCH, at, created};

/// Only pruning works on it while it is full.
struct Disk {
    database: Database,
    is_full: Cell<bool>,
}

impl Backend for Disk {
    fn reads(&self) -> &dyn Reads {
        &self.database
    }

    fn commit(&self, writes: &[&Write]) -> Result<Applied> {
        match writes {
            [Write::PruneReactions] => self.database.commit(writes),
            _ if self.is_full.get() => Err(Error::Full),
            _ => self.database.commit(writes),
        }
    }
}

fn disk() -> Disk {
    Disk { database: Database::in_memory(EPOCH).unwrap(), is_full: false.into() }
}

fn has_job(disk: &Disk, jid: u64) -> bool {
    disk.database.job(Jid(jid)).unwrap().is_some()
}

#[test]
fn writes_that_conflict_are_undone_and_refused_and_their_neighbours_are_stored() {
    let (disk, (store, mut writer, _)) = (disk(), Store::new(0));
    let before = store.write([at(0, [created(1, &["a"])])]);
    let refused = store.write([at(0, [created(2, &["a"])]), events(Some("stranger"), 1, 0..1)]);
    let after = store.write([at(0, [created(3, &["a"])])]);
    writer.turn(&disk, Duration::ZERO);
    assert!(matches!(block_on(refused.durable()), Err(Error::Conflict(_))));
    assert_eq!((block_on(before.durable()), block_on(after.durable())), (Ok(()), Ok(())));
    assert_eq!([1, 2, 3].map(|jid| has_job(&disk, jid)), [true, false, true]);
    assert_eq!((store.check(), store.last_event(), writer.is_idle()), (Ok(()), 2, true));
}

#[test]
fn on_a_full_disk_writes_wait_while_reads_and_pruning_go_on() {
    let (disk, (store, mut writer, reader)) = (disk(), Store::new(0));
    disk.is_full.set(true);
    let receipt = store.write([at(0, [created(1, &["a"])])]);
    writer.turn(&disk, Duration::ZERO);
    assert_eq!(
        [block_on(receipt.next()), store.check(), block_on(store.flush())],
        [const { Err(Error::Full) }; 3]
    );
    store.write_later(at(0, [created(2, &["a"])]));
    store.write_if_sound(at(0, [created(3, &["a"])]));
    let (pruned, read) = (store.try_write([Write::PruneReactions]), store.open_jobs());
    assert!(reader.turn(&disk.database) && block_on(read).is_ok());
    assert!(writer.turn(&disk, Duration::ZERO) && block_on(pruned).is_ok());

    disk.is_full.set(false);
    writer.turn(&disk, COMMIT_AGAIN);
    assert_eq!((block_on(receipt.durable()), store.check()), (Ok(()), Ok(())));
    assert_eq!([1, 2, 3].map(|jid| has_job(&disk, jid)), [true, true, false]);
}

#[test]
fn a_lazy_write_waits_for_company_or_for_a_reader_that_must_see_it() {
    let (disk, (store, mut writer, _)) = (disk(), Store::new(0));
    store.write_later(at(0, [created(1, &["a"])]));
    writer.turn(&disk, Duration::ZERO);
    assert!(!has_job(&disk, 1));
    writer.turn(&disk, LAZY_COMMIT);
    store.write_later(at(0, [created(2, &["a"])]));
    let mut current = Box::pin(store.current());
    assert!(block_on(poll_once(&mut current)).is_none());
    writer.turn(&disk, LAZY_COMMIT);
    assert!(block_on(poll_once(current)).is_some() && has_job(&disk, 1) && has_job(&disk, 2));
}

/// Its commits happen, and while it is away it says that they have failed.
struct Distant {
    database: Database,
    is_away: Cell<bool>,
}

impl Backend for Distant {
    fn reads(&self) -> &dyn Reads {
        &self.database
    }

    fn commit(&self, writes: &[&Write]) -> Result<Applied> {
        let applied = self.database.commit(writes)?;
        if self.is_away.get() { Err(Error::Away("it is cut off".into())) } else { Ok(applied) }
    }
}

#[test]
fn a_single_try_that_may_have_happened_is_not_said_to_fail_and_nothing_passes_it() {
    let server = Distant { database: Database::in_memory(EPOCH).unwrap(), is_away: true.into() };
    let stored = || [1, 2, 3].map(|jid| server.database.job(Jid(jid)).unwrap().is_some());
    let (store, mut writer, _) = Store::new(0);
    let mut first = Box::pin(store.try_write([at(0, [created(1, &["a"])])]));
    writer.turn(&server, Duration::ZERO);
    let kept = store.write([at(0, [created(2, &["a"])])]);
    let second = store.try_write([at(0, [created(3, &["a"])])]);
    writer.turn(&server, COMMIT_AGAIN);
    assert!(block_on(poll_once(&mut first)).is_none());
    assert!(matches!(block_on(second), Err(Error::Away(_))));
    assert!(matches!(block_on(kept.next()), Err(Error::Away(_))));
    assert_eq!(stored(), [true, false, false]);

    server.is_away.set(false);
    writer.turn(&server, 2 * COMMIT_AGAIN);
    assert!(block_on(first).is_ok() && block_on(kept.durable()).is_ok());
    assert_eq!((stored(), store.check(), writer.is_idle()), ([true, true, false], Ok(()), true));
}
