//! Blobs on PostgreSQL, as two masters use them.

use std::io::{ErrorKind, Read};
use std::sync::Arc;

use pinch_master::limits::{BLOB_CONNECTIONS, SHELF_BYTES};
use pinch_master::store::blobs::{Area, Blobs, Extent, Reading, Shared, Whole};
use pinch_master::store::postgres::{Chunks, Server};
use pinch_tests::{Postgres, wait_until};

use crate::EPOCH;
use crate::blobs::noise;

pub fn master(postgres: &Postgres) -> Arc<dyn Shared> {
    let server = Server::new(&postgres.url()).unwrap();
    server.migrate(EPOCH).unwrap();
    Arc::new(Chunks::new(&server))
}

fn whole(blobs: &dyn Blobs, area: Area, name: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    Whole::open(blobs, area, name).unwrap().0.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn only_the_master_that_resumed_last_writes_and_a_stored_return_is_not_removed() {
    let Some(postgres) = Postgres::start() else { return };
    let (first, second) = (master(&postgres), master(&postgres));
    let (stale, empty) = first.resume(Area::Returns, "r", true).unwrap();
    let acked = stale.append(empty, b"abc").unwrap();
    stale.checkpoint(acked).unwrap();
    let unacked = stale.append(acked, b"defgh").unwrap();

    let (blob, start) = second.resume(Area::Returns, "r", true).unwrap();
    assert_eq!(start, acked);
    assert!(stale.checkpoint(unacked).is_err() && stale.append(acked, b"XXX").is_err());
    let part = blob.append(start, b"de").unwrap();
    // A command that follows the return has been told of eight bytes.
    let mut shown = [0; 9];
    assert_eq!(first.open(Area::Returns, "r").unwrap().0.read_at(&mut shown, 0).unwrap(), 8);
    assert_eq!(&shown[..8], b"abcdefgh");
    assert!(blob.checkpoint(unacked).is_err(), "this writer has not got so far");
    blob.checkpoint(blob.append(part, b"fghij").unwrap()).unwrap();
    blob.checkpoint(part).unwrap();

    postgres.sql("INSERT INTO targets (jid, agent, file) VALUES (1, 'pi', 'r')");
    first.remove(Area::Returns, "r");
    assert_eq!(whole(&*first, Area::Returns, "r"), b"abcdefghij");
}

#[test]
fn a_crash_of_the_database_keeps_each_checkpoint_and_no_lost_byte_gets_one() {
    let Some(mut postgres) = Postgres::start_with("wal_writer_delay = 10s\nautovacuum = off")
    else {
        return;
    };
    let (blobs, bytes) = (master(&postgres), noise(300_000));
    let (blob, empty) = blobs.resume(Area::Returns, "r", true).unwrap();
    let acked = blob.append(empty, &bytes).unwrap();
    blob.checkpoint(acked).unwrap();
    let unacked = blob.append(acked, b"lost").unwrap();
    postgres.crash();
    assert!(blob.checkpoint(unacked).is_err(), "nothing is acked while it is away");
    postgres.start_again();
    wait_until("a connection", || blobs.clock().is_ok());
    // The server is free to have written it all the same.
    let has_survived = postgres.sql("SELECT sum(length(bytes)) FROM blob_chunks") == "300004";
    assert_eq!(blob.append(unacked, b"more").is_ok(), has_survived);
    assert_eq!(blob.checkpoint(unacked).is_ok(), has_survived);
    assert!(whole(&*master(&postgres), Area::Returns, "r").starts_with(&bytes));
}

#[test]
fn a_checkpoint_that_no_synchronous_replica_has_is_refused_also_when_it_is_resumed() {
    let Some(postgres) = Postgres::start() else { return };
    let blobs = master(&postgres);
    let (blob, empty) = blobs.resume(Area::Returns, "r", true).unwrap();
    postgres.sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
    postgres.sql("SELECT pg_reload_conf()");
    let extent = blob.append(empty, b"abc").unwrap();
    let is_refused = |work: &(dyn Fn() -> bool + Sync)| {
        std::thread::scope(|scope| {
            let work = scope.spawn(work);
            wait_until("an answer", || {
                postgres.sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
                work.is_finished()
            });
            work.join().unwrap()
        })
    };
    wait_until("the setting to count", || is_refused(&|| blob.checkpoint(extent).is_err()));
    assert!(is_refused(&|| master(&postgres).resume(Area::Returns, "r", true).is_err()));
}

#[test]
fn a_damaged_or_missing_chunk_is_never_given_out() {
    let Some(postgres) = Postgres::start() else { return };
    let (blobs, bytes) = (master(&postgres), noise(700_000));
    let second = "WHERE start = (SELECT min(start) FROM blob_chunks WHERE start > 0)";
    for harm in [
        "UPDATE blob_chunks SET bytes = set_bit(bytes, 9, 1 - get_bit(bytes, 9))",
        "DELETE FROM blob_chunks",
    ] {
        blobs.put(Area::Returns, "r", b"", &mut &bytes[..]).unwrap();
        assert!(Reading::checked(&*blobs, "r", 0..700_000).is_ok());
        postgres.sql(&format!("{harm} {second}"));
        assert!(Reading::checked(&*blobs, "r", 0..700_000).is_err());
        let read = Whole::open(&*blobs, Area::Returns, "r").unwrap().0.read_to_end(&mut Vec::new());
        assert_eq!(read.unwrap_err().kind(), ErrorKind::InvalidData);
    }
}

#[test]
fn a_published_blob_replaces_the_last_and_is_swept_only_if_it_is_untouched() {
    let Some(postgres) = Postgres::start() else { return };
    let (first, second) = (master(&postgres), master(&postgres));
    for (blobs, name, text) in [(&first, "a", "old"), (&first, "b", ""), (&second, "a", "new")] {
        blobs.put(Area::Kept, name, text.as_bytes(), &mut text.as_bytes()).unwrap();
    }
    let after = |turn| {
        Vec::from_iter(
            first
                .published(Area::Kept, turn)
                .unwrap()
                .into_iter()
                .map(|it| (it.turn, it.name, it.is_own)),
        )
    };
    assert_eq!(after(0), [(2, "b".into(), true), (3, "a".into(), false)]);
    assert_eq!((after(3), after(4)), (Vec::new(), after(0)));
    assert_eq!(
        (whole(&*first, Area::Kept, "a"), first.label(Area::Kept, "a").unwrap()),
        (b"new".into(), Some(b"new".into()))
    );
    assert_eq!(postgres.sql("SELECT count(*) FROM blob_chunks"), "1");

    let (since, names) = (first.clock().unwrap(), ["a", "b", "c"].map(String::from));
    assert_eq!(second.touch(Area::Kept, &names[1..]).unwrap(), ["c"]);
    first.remove_untouched(Area::Kept, &names, since).unwrap();
    assert_eq!(first.names(Area::Kept, "").unwrap(), ["b"]);
}

#[test]
fn returns_that_come_and_go_take_bounded_room_with_no_vacuum() {
    let Some(postgres) = Postgres::start_with("fsync = off\nautovacuum = off") else { return };
    let (blobs, bytes) = (master(&postgres), noise(SHELF_BYTES as usize / 4));
    let size = || {
        let sql = "SELECT sum(pg_table_size(relid)) FROM pg_partition_tree('blob_chunks')";
        postgres.sql(sql).parse::<u64>().unwrap()
    };
    // It stays, as the return of a long rollout does.
    blobs.put(Area::Returns, "old", b"", &mut &b"old"[..]).unwrap();
    for turn in 0..40 {
        blobs.put(Area::Returns, &turn.to_string(), b"", &mut &bytes[..]).unwrap();
        blobs.remove(Area::Returns, &(turn - 2).to_string());
        blobs.reclaim().unwrap();
    }
    assert!(size() < 4 * SHELF_BYTES, "{} bytes", size());
    assert!(
        whole(&*blobs, Area::Returns, "38") == bytes
            && whole(&*blobs, Area::Returns, "old") == b"old"
    );
    ["old", "38", "39"].into_iter().for_each(|name| blobs.remove(Area::Returns, name));
    blobs.reclaim().unwrap();
    assert!(size() < 1 << 20, "{} bytes", size());
}

#[test]
fn many_writers_share_a_few_connections_also_through_a_pooler() {
    let Some(postgres) = Postgres::start() else { return };
    let write = |blobs: &dyn Blobs| {
        std::thread::scope(|scope| {
            for writer in 0..3 * BLOB_CONNECTIONS {
                scope.spawn(move || {
                    let (name, bytes) = (writer.to_string(), noise(5000 + writer));
                    let (blob, _) = blobs.resume(Area::Returns, &name, true).unwrap();
                    let extent = bytes
                        .chunks(500)
                        .try_fold(Extent::default(), |at, part| blob.append(at, part));
                    blob.checkpoint(extent.unwrap()).unwrap();
                    assert!(whole(blobs, Area::Returns, &name) == bytes);
                    blobs.remove(Area::Returns, &name);
                });
            }
        })
    };
    let blobs = master(&postgres);
    write(&*blobs);
    let sql = "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'pinch%'";
    assert!((1..=BLOB_CONNECTIONS).contains(&postgres.sql(sql).parse().unwrap()));
    if let Some(bouncer) = postgres.bouncer() {
        write(&Chunks::new(&Server::new(&bouncer.url()).unwrap()));
    }
}
