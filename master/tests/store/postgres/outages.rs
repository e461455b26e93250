//! A server that restarts, falls silent, fails over, or is lost in the middle of a commit.

use std::thread::scope;
use std::time::Duration;

use pinch_master::store::KeyState::Accepted;
use pinch_master::store::postgres::Server;
use pinch_master::store::{Backend, Bid, Error, Membership, Phase, Reads, Result, Tags, Write};
use pinch_proto::{Jid, Ticket};
use pinch_tests::{PATIENCE, Postgres, Relay, wait_for, wait_until};

use super::{LONG, coordinate, shared};
use crate::contract::{events, put_key};
use crate::{EPOCH, at, commit, created, finished, id, report, returned};

/// Logs three events.
fn job(jid: u64) -> [Write; 2] {
    let changes = [created(jid, &["pi"]), returned(jid, "pi", report(b"x")), finished(jid)];
    [at(1, changes), events(None, 1, jid..jid + 1)]
}

#[track_caller]
fn has_each_once(reads: &dyn Reads, jobs: u64) {
    let mut tags = Vec::new();
    while let page = reads.events_after(tags.len() as u64, 99, Tags::glob("*")).unwrap()
        && !page.events.is_empty()
    {
        assert_eq!(page.missed, 0);
        tags.extend(page.events.into_iter().map(|event| event.row.tag));
    }
    let of = |n| {
        let jid = Jid(n);
        [format!("salt/job/{jid}/new"), format!("salt/job/{jid}/ret/pi"), format!("e/1/{n}")]
    };
    assert_eq!(tags, Vec::from_iter((1..=jobs).flat_map(of)));
}

#[track_caller]
fn is_away<T: std::fmt::Debug>(outcome: Result<T>, why: &str) {
    assert!(matches!(&outcome, Err(Error::Away(said)) if said.contains(why)), "{outcome:?}");
}

#[test]
fn a_connection_that_is_cut_anywhere_in_a_commit_loses_and_doubles_nothing() {
    let Some(postgres) = shared() else { return };
    let (direct, _) = coordinate(&postgres.database("cut"));
    let relay = Relay::to(postgres.port);
    let url = format!("postgresql://pinch@127.0.0.1:{}/cut", relay.port);
    let writer = Server::new(&url).unwrap().waiting(PATIENCE).writer(1);
    commit(&writer, [put_key("pi", Accepted, 1)]).unwrap();
    commit(&writer, job(1)).unwrap();
    let before = (relay.up(), relay.down());
    commit(&writer, job(2)).unwrap();
    let (up, down, mut jid) = (relay.up() - before.0, relay.down() - before.1, 2);
    // The last cut of each kind falls on COMMIT, and on its answer.
    for part in 1..=12 {
        for is_up in [true, false] {
            jid += 1;
            match is_up {
                true => relay.cut_after_up(up * part / 12 - 1),
                false => relay.cut_after_down(down * part / 12 - 1),
            }
            commit(&writer, job(jid)).unwrap();
            assert_eq!(relay.cuts(), jid - 2);
        }
    }
    has_each_once(&direct.reader(), jid);
    assert_eq!(direct.reader().ended().unwrap().0.len() as u64, jid);
}

#[test]
fn a_second_try_waits_for_the_fate_of_the_first() {
    let Some(postgres) = shared() else { return };
    let (server, _) = coordinate(&postgres.new_database());
    let server = server.waiting(PATIENCE);
    let run = || {
        let writer = server.writer(1);
        (1..=20).for_each(|jid| drop(commit(&writer, job(jid)).unwrap()));
    };
    scope(|all| drop([all.spawn(run), all.spawn(run)]));
    has_each_once(&server.reader(), 20);
}

#[test]
fn a_server_that_stops_crashes_or_freezes_is_said_to_be_away_and_is_found_again() {
    let Some(mut postgres) = Postgres::start() else { return };
    let (server, writer) = coordinate(&postgres.url());
    let reader = server.reader();
    commit(&writer, job(1)).unwrap();
    has_each_once(&reader, 1);

    postgres.restart();
    let patient = server.waiting(PATIENCE).writer(1);
    commit(&patient, job(2)).unwrap();
    postgres.crash();
    is_away(commit(&writer, job(3)), &format!("127.0.0.1:{}: Connection refused", postgres.port));
    is_away(reader.last_jid(), "refused");
    let waiting = std::thread::spawn(move || commit(&patient, job(3)));
    postgres.start_again();
    waiting.join().unwrap().unwrap();

    let hasty = server.with_patience(Duration::from_millis(500)).writer(1);
    wait_for("a commit", || commit(&hasty, job(4)).ok());
    postgres.freeze();
    // Once on the connection that it had, and once on a new one.
    is_away(commit(&hasty, job(5)), "no answer in");
    is_away(commit(&hasty, job(5)), "no answer in");
    postgres.thaw();
    wait_for("a commit", || commit(&hasty, job(5)).ok());
    wait_for("a read", || reader.last_jid().ok());
    has_each_once(&reader, 5);
}

#[test]
fn nothing_is_acked_that_the_synchronous_replica_lacks_and_the_writer_follows_a_failover() {
    let Some(mut primary) = Postgres::start() else { return };
    coordinate(&primary.url());
    let mut replica = primary.replica();
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
    primary.sql("ALTER SYSTEM SET synchronous_commit = off");
    primary.restart();
    is_away(Server::new(&replica.url()).unwrap().migrate(EPOCH), "read-only");
    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", replica.port, primary.port);
    let server = Server::new(&format!("postgresql://pinch@{hosts}/postgres")).unwrap();
    let (server, ticket) = (server.with_patience(PATIENCE), Ticket::Issued(EPOCH, Jid(2)));
    commit(&server.writer(1), job(1)).unwrap();

    replica.stop();
    let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    // The second try finds nothing left to write, and must wait all the same.
    for _ in 0..2 {
        let writer = server.writer(1);
        let waiting = std::thread::spawn(move || commit(&writer, job(2)));
        wait_until("a commit to wait", || primary.sql(cancel) == "t");
        is_away(waiting.join().unwrap(), "replica has not confirmed");
    }
    is_away(server.reader().has_return(id("pi"), ticket), "not confirmed");
    replica.start_again();
    let writer = server.waiting(PATIENCE).writer(1);
    commit(&writer, job(2)).unwrap();
    assert_eq!(server.reader().has_return(id("pi"), ticket), Ok(true));

    primary.crash();
    replica.promote();
    commit(&writer, job(3)).unwrap();
    has_each_once(writer.reads(), 3);
}

#[test]
fn a_failover_that_loses_commits_ends_the_term_and_pauses_the_open_jobs() {
    let Some(mut primary) = Postgres::start() else { return };
    // One loss is found by the coordinator's writer, and the other by a master that only watches.
    let names = ["written", "watched"];
    for name in names {
        commit(&coordinate(&primary.database(name)).1, [at(1, [created(1, &["pi"])])]).unwrap();
    }
    let mut replica = primary.replica();
    replica.stop();
    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", primary.port, replica.port);
    let open = |name| Server::new(&format!("postgresql://pinch@{hosts}/{name}")).unwrap();
    let ([written, watched], elsewhere) = (names.map(open), open("watched"));
    let attend = |server: &Server, bid| server.membership(PATIENCE).attend("me", b"", bid, LONG);
    commit(&written.writer(1), job(2)).unwrap();
    commit(&elsewhere.writer(1), job(2)).unwrap();
    assert_eq!(attend(&watched, Bid::Watch).unwrap().term, 1);

    primary.crash();
    replica.start_again();
    replica.promote();
    assert_eq!(commit(&written.writer(1), job(3)), Err(Error::Deposed));
    for server in [written, watched] {
        let roll = attend(&server, Bid::Watch).unwrap();
        assert_eq!((roll.term, roll.holder), (2, None));
        assert_eq!(server.reader().job(Jid(1)).unwrap().unwrap().phase, Phase::Paused);
        assert_eq!(attend(&server, Bid::Take).unwrap().term, 3);
        commit(&server.writer(3), job(3)).unwrap();
    }
}
