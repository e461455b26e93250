//! Copying a SQLite store's rows to PostgreSQL. `tests/tests/upgrades` runs the whole command.

use pinch_master::store::postgres::{Occupancy, Server};
use pinch_master::store::sql::{Cell, Sql};
use pinch_master::store::sqlite::Database;
use pinch_master::store::{Backend, Bid, KeyState, Membership, Reads, Tags, Write};
use pinch_proto::Epoch;
use pinch_tests::{PATIENCE, Postgres};

use crate::contract::{events, put_key, rule};
use crate::idempotence::{any_write, contents};
use crate::{EPOCH, commit};

fn migrated(url: &str) -> Server {
    let server = Server::new(url).unwrap();
    server.migrate(Epoch(77)).unwrap();
    server
}

fn words(database: &(dyn Sql + 'static), sql: &str) -> Vec<String> {
    let mut all: Vec<String> = database.rows(sql, [], |row| row.get(0)).unwrap();
    all.sort();
    all
}

fn tables(database: &Database) -> Vec<String> {
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid";
    database.rows(sql, [], |row| row.get(0)).unwrap()
}

/// A table or column that only one of the two has must be named here, and the move must see to it.
#[test]
fn both_schemas_have_the_same_columns_but_for_those_that_the_move_knows() {
    let Some(postgres) = Postgres::start() else { return };
    let sql =
        "SELECT t.name || '.' || c.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
               WHERE t.type = 'table'";
    let here = words(&*Database::in_memory(EPOCH).unwrap(), sql);
    let sql = "SELECT table_name || '.' || column_name FROM information_schema.columns
               WHERE table_schema = 'public'";
    let mut there = words(&*migrated(&postgres.url()).connection(), sql);
    // The move sets the first, and fills blobs from files. The rest are for running masters.
    let own = [
        "master.last_event",
        "master.commits",
        "blobs.",
        "blob_chunks",
        "blob_state.",
        "lease.",
        "members.",
        "pinch_format.",
    ];
    there.retain(|column| !own.iter().any(|own| column.starts_with(own)));
    assert!(here.len() > 100);
    assert_eq!(here, there);
}

#[test]
fn a_row_of_every_table_arrives_and_a_table_with_no_place_stops_the_move() {
    let Some(postgres) = Postgres::start() else { return };
    let here = Database::in_memory(EPOCH).unwrap();
    for table in tables(&here) {
        let sql = "SELECT CASE type WHEN 'TEXT' THEN 'char(97, 0, 233)' WHEN 'BLOB' THEN 'x''00ff''' ELSE '1' END
                   FROM pragma_table_info(?)";
        let values =
            here.rows(sql, [Cell::Text(Some(&table))], |row| row.get::<String>(0)).unwrap();
        here.run(&format!("INSERT OR IGNORE INTO {table} VALUES ({})", values.join(", ")), [])
            .unwrap();
    }
    let there = migrated(&postgres.url()).connection();
    here.run("CREATE TABLE forgotten (what TEXT)", []).unwrap();
    let refusal = there.import(&*here, b"one").unwrap_err().to_string();
    assert!(refusal.contains("no place for forgotten.what"), "{refusal}");
    assert_eq!(
        (postgres.sql("SELECT count(*) FROM agents"), there.epoch()),
        ("0".into(), Ok(Epoch(77)))
    );

    here.run("DROP TABLE forgotten", []).unwrap();
    let counts = there.import(&*here, b"one").unwrap().unwrap();
    assert_eq!(counts, Vec::from_iter(tables(&here).into_iter().map(|table| (table, 1))));
    assert_eq!(there.import(&*here, b"one"), Ok(Err(Occupancy::Moved)));
    assert_eq!(there.import(&*here, b"another"), Ok(Err(Occupancy::HasAnother)));
}

#[test]
fn rows_that_do_not_read_back_as_they_were_sent_are_not_committed() {
    let Some(postgres) = Postgres::start() else { return };
    let (here, there) =
        (Database::in_memory(EPOCH).unwrap(), migrated(&postgres.url()).connection());
    commit(&here, [put_key("pi", KeyState::Accepted, 1)]).unwrap();
    postgres.sql(
        "CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.key = ''x''; RETURN NEW; END';
         CREATE TRIGGER spoil BEFORE INSERT ON agents FOR EACH ROW EXECUTE FUNCTION spoil()",
    );
    assert!(
        there.import(&*here, b"").unwrap_err().to_string().contains("that agents has there differ")
    );
    assert_eq!(there.occupancy(b""), Ok(Occupancy::Vacant));
}

#[test]
fn a_database_that_a_master_has_used_is_refused() {
    let Some(postgres) = Postgres::start() else { return };
    let server = migrated(&postgres.url());
    server.membership(PATIENCE).attend("one", b"", Bid::Take, PATIENCE).unwrap();
    let here = Database::in_memory(EPOCH).unwrap();
    assert_eq!(server.connection().import(&*here, b""), Ok(Err(Occupancy::Used)));
}

#[track_caller]
fn assert_same(here: &dyn Backend, there: &dyn Backend, seed: u64) {
    let (here, there) = (contents(here), contents(there));
    let (here, there) = (Vec::from_iter(here.lines()), Vec::from_iter(there.lines()));
    let at = here.iter().zip(&there).take_while(|(one, other)| one == other).count();
    let near = |lines: &[&str]| lines[at.saturating_sub(12)..lines.len().min(at + 3)].join("\n");
    assert!(here == there, "seed {seed}:\n{}\nis on PostgreSQL\n{}", near(&here), near(&there));
}

#[test]
fn a_moved_store_reads_the_same_and_goes_on_the_same() {
    let Some(postgres) = Postgres::start() else { return };
    for seed in 0..3 {
        let (here, server) =
            (Database::in_memory(EPOCH).unwrap(), migrated(&postgres.new_database()));
        let mut random = fastrand::Rng::with_seed(seed);
        commit(&here, [put_key("pi", KeyState::Accepted, 0), Write::SetRules(vec![rule()])])
            .unwrap();
        // More rows than are sent at once.
        commit(&here, [events(None, 999, 1..5000)]).unwrap();
        for step in 1..100 {
            commit(&here, [any_write(&mut random, step)]).unwrap();
        }
        server.connection().import(&*here, b"").unwrap().unwrap();
        let roll = server.membership(PATIENCE).attend("one", b"", Bid::Take, PATIENCE).unwrap();
        let there = server.writer(roll.term);
        assert_eq!(there.epoch(), Ok(EPOCH));
        assert_same(&here, &there, seed);
        for step in 100..160 {
            let write = any_write(&mut random, step);
            assert_eq!(commit(&here, [write.clone()]), commit(&there, [write]));
        }
        assert_same(&here, &there, seed);
        let newest =
            |reads: &dyn Reads| format!("{:?}", reads.events_after(4990, 999, Tags::glob("*")));
        assert!(newest(&here) == newest(&there), "seed {seed}");
    }
}
