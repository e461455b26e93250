//! What it takes to be a master of a cluster.

use std::io::Write;
use std::net::TcpStream;

use pinch_proto::fleet::Hello;
use pinch_proto::keys::SecretKey;

use super::*;

#[test]
fn a_master_without_the_clusters_keys_or_an_address_of_its_own_does_not_start() {
    let Some(mut cluster) = Cluster::start(1, LONG_LEASE, json!({})) else { return };
    let at = cluster.plan_master();
    let advice = format!("that folder with the one from the master {}", cluster.name(0));
    cluster.run(at, "pinch-master", &[]).expect(1, &[&advice]);
    let stranger = SecretKey::from_random([9; 32]).file_text();
    cluster.fleet.write("m1/state/pki/master-1.key", &stranger);
    cluster.run(at, "pinch-master", &[]).expect(1, &[&advice]);
    assert!(cluster.status(0, at).is_null());

    cluster.configure(at, json!({"cluster_address": cluster.name(0)}));
    cluster.run(at, "pinch-master", &[]).expect(1, &[&advice]);
    cluster.copy("m0/state/pki", "m1/state");
    cluster.run(at, "pinch-master", &[]).expect(1, &["a cluster_address of its own"]);
    assert_eq!(cluster.runner(0, &["cluster.status"])["term"], 1);
}

#[test]
fn of_two_masters_that_start_a_store_together_with_keys_of_their_own_one_is_refused() {
    let Some(mut cluster) = Cluster::lay_out(LONG_LEASE, json!({})) else { return };
    let places = [cluster.plan_master(), cluster.plan_master()];
    let masters = places.map(|at| cluster.spawn(at, "pinch-master", &[]));
    for words in ["has no key of this cluster", "this master is the coordinator"] {
        wait_until(words, || masters.iter().any(|it| it.stderr().contains(words)));
    }
    assert_eq!(cluster.database.sql("SELECT count(*) FROM members"), "1");
}

#[test]
fn a_store_from_before_a_key_was_retired_takes_the_newer_keys_and_a_lost_key_can_be_given_up() {
    let Some(mut cluster) = Cluster::start(1, LONG_LEASE, json!({})) else { return };
    cluster.database.sql("CREATE TABLE dumped AS SELECT 'gone:1', about, seen FROM members");
    cluster.runner(0, &["master.rotate_key"]);
    cluster.runner(0, &["master.retire_keys"]);
    cluster.process(0).end_with(rustix::process::Signal::TERM);
    cluster.database.sql("DELETE FROM members; INSERT INTO members SELECT * FROM dumped");
    cluster.start_master(0);

    cluster.process(0).end_with(rustix::process::Signal::TERM);
    std::fs::remove_dir_all(cluster.fleet.path("m0/state/pki")).unwrap();
    cluster.run(0, "pinch-master", &[]).expect(1, &["make-new-key"]);
    cluster.fleet.write("m0/state/pki/make-new-key", "");
    cluster.start_master(0);
}

#[test]
fn an_accepted_agents_key_does_not_pass_for_a_masters() {
    let Some(mut cluster) = Cluster::start(1, LONG_LEASE, json!({})) else { return };
    cluster.add_agent("pi", &[0]);
    let key = SecretKey::from_file_text(&cluster.fleet.lines("pi/state/pki/agent.key")[0]).unwrap();
    let hello = Hello {
        id: "master".parse().unwrap(),
        version: String::new(),
        capabilities: Default::default(),
        instance: None,
        heartbeat_seconds: 0,
        clock_seconds: 0,
        grains_checksum: 0,
        token: String::new(),
    };
    let mut socket = TcpStream::connect(("127.0.0.1", cluster.masters[0].port)).unwrap();
    socket.write_all(b"m").unwrap();
    let socket = smol::Async::new(socket).unwrap();
    smol::block_on(async {
        pinch_link::tcp::dial(&socket, &key, &[], &hello).await.unwrap();
        assert!(pinch_link::transport::read_some(&socket, &mut [0]).await.is_err());
    });
    cluster.fleet.wait_log("m0", "it has no key of this cluster");
}

#[test]
fn a_master_waits_at_its_start_for_a_database_that_is_away() {
    let Some(mut cluster) = Cluster::lay_out(LONG_LEASE, json!({})) else { return };
    let at = cluster.plan_master();
    cluster.masters[at].store.block(true);
    let master = cluster.spawn(at, "pinch-master", &[]);
    wait_until("a reason", || master.stderr().contains("starts when it is there"));
    cluster.masters[at].store.block(false);
    wait_until("its start", || master.stderr().contains("this master is the coordinator"));
}

#[test]
fn a_store_that_takes_longer_to_read_than_the_lease_lasts_is_still_taken_over() {
    let Some(mut cluster) = Cluster::start(1, SHORT_LEASE, json!({})) else { return };
    cluster.process(0).end_with(rustix::process::Signal::TERM);
    // A takeover reads this table at least twice.
    cluster.database.sql(
        "ALTER TABLE holds RENAME TO quick_holds;
         CREATE VIEW holds AS SELECT * FROM quick_holds WHERE (SELECT true FROM pg_sleep(2.5))",
    );
    cluster.start_master(0);
}

#[test]
fn mistakes_in_the_config_are_named_and_a_master_on_sqlite_is_alone() {
    let fleet = Fleet::plan().start();
    if fleet.path("master/state/pinch.db").exists() {
        fleet.run("pinch-run", &["cluster.status"]).expect(1, &["SQLite"]);
    }
    let check = |key: &str, value: Json| {
        fleet.configure_master(json!({key: value}));
        fleet.run("pinch-master", &["--check-config"])
    };
    for good in
        ["m1.example", "m1.example:4506", "10.0.0.1", "10.0.0.1:1", "fd00::1", "[fd00::1]:9"]
    {
        check("cluster_address", good.into()).expect(0, &[]);
    }
    for bad in ["0.0.0.0", "0.0.0.0:4506", "m1:port", "m1:0", "tcp://m1", "m 1", ":4506"] {
        check("cluster_address", bad.into()).expect(1, &["cluster_address", bad]);
    }
    check("cluster_lease_time", 0.1.into()).expect(1, &["cluster_lease_time"]);
}
