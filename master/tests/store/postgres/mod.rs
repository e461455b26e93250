//! What only PostgreSQL has: a lease, a login, and a server that can go away.

mod lease;
mod login;
mod outages;

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use pinch_master::limits::TOKENS;
use pinch_master::store::postgres::{Database, Server};
use pinch_master::store::sql::Cell;
use pinch_master::store::{Applied, Backend, Bid, Change, Membership, Reads, Result, Token, Write};
use pinch_proto::{InstanceId, Jid};
use pinch_tests::{PATIENCE, Postgres};

use crate::{
    EPOCH, at, batching, commit, contract, created, finished, id, idempotence, report, returned,
};

const LONG: Duration = Duration::from_secs(3600);

/// One server for the tests that run at the same time and do it no harm.
pub fn shared() -> Option<Arc<Postgres>> {
    static SHARED: Mutex<Weak<Postgres>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap();
    let server = shared.upgrade().or_else(|| Postgres::start().map(Arc::new))?;
    *shared = Arc::downgrade(&server);
    Some(server)
}

/// Makes the schema, and gives a writer of the first term.
pub fn coordinate(url: &str) -> (Server, Database) {
    let server = Server::new(url).unwrap();
    server.waiting(PATIENCE).migrate(EPOCH).unwrap();
    let roll = server.membership(PATIENCE).attend("first", b"", Bid::Take, LONG).unwrap();
    assert_eq!((roll.term, roll.holder.as_deref()), (1, Some("first")));
    let writer = server.writer(1);
    (server, writer)
}

/// An empty store. As in a master, it is read through a connection of its own.
pub struct Fresh {
    writer: Database,
    reader: Database,
    _postgres: Arc<Postgres>,
}

pub fn fresh() -> Option<Fresh> {
    let postgres = shared()?;
    let (server, writer) = coordinate(&postgres.new_database());
    Some(Fresh { writer, reader: server.reader(), _postgres: postgres })
}

impl Backend for Fresh {
    fn reads(&self) -> &dyn Reads {
        &self.reader
    }

    fn commit(&self, writes: &[&Write]) -> Result<Applied> {
        self.writer.commit(writes)
    }
}

#[test]
fn expired_tokens_make_room_at_the_limit() {
    let Some(store) = fresh() else { return };
    // Put one by one, each would count all the others.
    let hashes = Vec::from_iter((0..TOKENS).map(|number| Token::hash(&number.to_string())));
    let rows = (100..).zip(&hashes).map(|(at, it)| [Cell::Bytes(Some(&it.0)), Cell::Int(Some(at))]);
    store.writer.send_each("INSERT INTO tokens VALUES (?, ?, 1, '*')", rows).unwrap();
    contract::expired_tokens_make_room_at_the_limit(&store);
}

#[test]
fn a_commit_that_is_repeated_changes_nothing() {
    let Some(store) = fresh() else { return };
    idempotence::check(&store, 0);
}

#[test]
fn a_commit_does_what_its_writes_do_one_by_one_in_sqlite() {
    let Some(_server) = shared() else { return };
    (0..3).for_each(|seed| batching::check(&fresh().unwrap(), seed));
}

#[test]
fn all_of_that_holds_through_pgbouncer() {
    let Some(postgres) = shared() else { return };
    let Some(bouncer) = postgres.bouncer() else { return };
    postgres.database("pooled");
    let (_, writer) = coordinate(&format!("postgresql://pinch@127.0.0.1:{}/pooled", bouncer.port));
    batching::check(&writer, 9);
    let left = "SELECT current_setting('idle_in_transaction_session_timeout')";
    for _ in 0..5 {
        assert_eq!(
            writer.value::<String, _>(left, []),
            Ok(Some("0".into())),
            "a setting has leaked"
        );
    }
}

#[test]
fn a_job_to_many_targets_is_stored_whole() {
    let Some(store) = fresh() else { return };
    let names = Vec::from_iter((0..10_000).map(|number| format!("pi{number:05}")));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let each = |change: &dyn Fn(&str) -> Change| Write::Jobs {
        changes: names.iter().map(|name| change(name)).collect(),
        stamp: 0,
    };
    let sent = each(&|name| Change::Sent { jid: Jid(1), agent: id(name), instance: InstanceId(1) });
    commit(&store, [at(0, [created(1, &names)])]).unwrap();
    let ended = each(&|name| returned(1, name, report(name.as_bytes())));
    commit(&store, [sent, ended, at(0, [finished(1)])]).unwrap();
    let (_, targets) = store.reader.job_with_targets(Jid(1)).unwrap().unwrap();
    assert!(
        targets.iter().map(|it| (it.agent.as_str(), it.length)).eq(names.iter().map(|it| (*it, 7)))
    );
    assert_eq!(store.reader.body(Jid(1), id("pi09999")), Ok(Some(report(b"pi09999").body)));
    assert_eq!(store.reader.newest_event(), Ok(10_001));
}
