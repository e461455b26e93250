//! The schema's migration, the lease, and the fence.

use std::io::{Read, Write as _};
use std::net::TcpStream;
use std::sync::{Barrier, mpsc};
use std::thread::scope;
use std::time::Duration;

use pinch_master::store::postgres::Server;
use pinch_master::store::sql::{Sql, Transaction};
use pinch_master::store::{Bid, Error, Membership, Reads, Roll};
use pinch_proto::Epoch;
use pinch_tests::{PATIENCE, wait_for, wait_until};

use super::{LONG, coordinate, shared};
use crate::contract::events;
use crate::{EPOCH, commit};

fn bid(server: &Server, name: &str, bid: Bid, time: Duration) -> (u64, Option<String>) {
    let Roll { term, holder, .. } =
        server.membership(PATIENCE).attend(name, b"", bid, time).unwrap();
    (term, holder)
}

fn held(term: u64, holder: &str) -> (u64, Option<String>) {
    (term, Some(holder.into()))
}

#[test]
fn masters_that_start_together_make_one_schema_and_one_coordinator() {
    let Some(postgres) = shared() else { return };
    let (server, barrier) = (Server::new(&postgres.new_database()).unwrap(), Barrier::new(5));
    let start = |number: u64| {
        barrier.wait();
        server.waiting(PATIENCE).migrate(Epoch(number)).unwrap();
        (server.reader().epoch().unwrap(), bid(&server, &number.to_string(), Bid::Take, LONG))
    };
    let seen = scope(|all| {
        [1, 2, 3, 4, 5].map(|it| all.spawn(move || start(it))).map(|it| it.join().unwrap())
    });
    assert!(seen.iter().all(|it| *it == seen[0]) && seen[0].1.0 == 1, "{seen:?}");

    server.connection().run("UPDATE pinch_format SET version = version + 1", []).unwrap();
    let refusal = server.migrate(EPOCH).unwrap_err().to_string();
    assert!(refusal.contains("needs a newer pinch"), "{refusal}");
}

#[test]
fn the_lease_passes_on_only_when_it_has_lapsed_or_been_released() {
    let Some(postgres) = shared() else { return };
    let (server, first) = coordinate(&postgres.new_database());
    for other in [Bid::Take, Bid::Renew(1), Bid::Release(1), Bid::Watch] {
        assert_eq!(bid(&server, "second", other, Duration::ZERO), held(1, "first"));
    }
    assert_eq!(bid(&server, "first", Bid::Renew(1), Duration::ZERO), (1, None));
    assert_eq!(bid(&server, "first", Bid::Renew(1), LONG), held(1, "first"));
    commit(&first, [events(None, 1, 0..1)]).unwrap();

    bid(&server, "first", Bid::Renew(1), Duration::ZERO);
    assert_eq!(bid(&server, "second", Bid::Take, LONG), held(2, "second"));
    assert_eq!(bid(&server, "first", Bid::Renew(1), LONG), held(2, "second"));
    assert_eq!(commit(&first, [events(None, 1, 1..2)]), Err(Error::Deposed));
    assert_eq!(commit(&server.reader(), [events(None, 1, 1..2)]), Err(Error::Deposed));
    commit(&server.writer(2), [events(None, 2, 0..1)]).unwrap();
    assert_eq!(first.newest_event(), Ok(2));

    assert_eq!(bid(&server, "second", Bid::Release(2), LONG), (2, None));
    assert_eq!(bid(&server, "second", Bid::Renew(2), LONG), (2, None));
    let members = server.membership(PATIENCE);
    members.forget("first").unwrap();
    let roll = members.attend("third", b"\0\xff", Bid::Take, LONG).unwrap();
    let listed = Vec::from_iter(roll.members.iter().map(|it| (&*it.name, &*it.about)));
    assert_eq!((roll.term, listed), (3, vec![("second", &b""[..]), ("third", b"\0\xff")]));
    assert!(roll.members[0].age >= roll.members[1].age);
}

#[test]
fn a_frozen_commit_holds_up_no_renewal_and_is_ended_before_the_next_term() {
    let Some(postgres) = shared() else { return };
    let (server, first) = coordinate(&postgres.new_database());
    let ((entered, has_entered), (thaw, is_thawed)) = (mpsc::channel(), mpsc::channel::<()>());
    let frozen = std::thread::spawn(move || {
        first.within(Transaction::Fenced, &mut || {
            first.run("INSERT INTO returners VALUES ('late', 1, 1)", [])?;
            entered.send(()).unwrap();
            let _ = is_thawed.recv();
            Ok(())
        })
    });
    has_entered.recv().unwrap();
    assert_eq!(bid(&server, "first", Bid::Renew(1), Duration::ZERO), (1, None));
    let members = server.membership(PATIENCE);
    let roll = wait_for("the next term", || members.attend("second", b"", Bid::Take, LONG).ok());
    assert_eq!(roll.term, 2);
    drop(thaw);
    assert!(matches!(frozen.join().unwrap(), Err(Error::Away(_) | Error::Deposed)));
    assert_eq!(server.reader().returners(), Ok(Vec::new()));
}

/// The server's own timeouts do not run between the parts of one statement.
#[test]
fn a_master_that_froze_in_the_middle_of_a_statement_is_put_out() {
    let Some(postgres) = shared() else { return };
    let (server, _) = coordinate(&postgres.database("halfway"));
    bid(&server, "first", Bid::Renew(1), Duration::ZERO);
    let message =
        |kind: &[u8], body: &[u8]| [kind, &(body.len() as u32 + 4).to_be_bytes(), body].concat();
    let sent = [
        message(b"", b"\0\x03\0\0user\0pinch\0database\0halfway\0application_name\0pinch\0\0"),
        message(b"Q", b"BEGIN; SELECT FROM lease FOR KEY SHARE\0"),
        message(b"P", b"\0SELECT 'half'\0\0\0"),
    ];
    let mut frozen = TcpStream::connect(("127.0.0.1", postgres.port)).unwrap();
    frozen.write_all(&sent.concat()).unwrap();
    let stuck = "SELECT count(*) FROM pg_stat_activity WHERE query = 'SELECT ''half'''";
    wait_until("half a statement", || postgres.sql(stuck) == "1");
    let members = server.membership(Duration::from_secs(2));
    wait_for("the next term", || members.attend("second", b"", Bid::Take, LONG).ok());
    frozen.read_to_end(&mut Vec::new()).expect("it has been hung up on");
}
