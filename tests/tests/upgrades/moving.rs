//! `pinch-master --move-store`, from SQLite to PostgreSQL.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use pinch_tests::{Fleet, Json, Postgres, Ran, json, wait_until};
use rustix::process::Signal;

use crate::{fixture, stored};

fn contents(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| contents(&entry.unwrap().path())).collect(),
        Err(_) => [(path.into(), fs::read(path).unwrap_or_default())].into(),
    }
}

/// It must leave every file as it was, however it ends.
#[track_caller]
fn move_store(fleet: &Fleet) -> Ran {
    let mut before = contents(&fleet.path("master/state"));
    before.retain(|path, _| !path.starts_with(fleet.path("master/state/moving")));
    let ran = fleet.run("pinch-master", &["--move-store"]);
    assert!(contents(&fleet.path("master/state")) == before, "the old store has changed: {ran}");
    ran
}

fn configure(fleet: &Fleet, mut config: Json, store: &str) {
    config["store"] = store.into();
    fleet.configure_master(config);
}

/// So that whatever the master then knows comes from PostgreSQL.
fn remove_old_store(fleet: &Fleet) {
    fs::rename(fleet.path("master/state"), fleet.path("old")).unwrap();
    fs::create_dir(fleet.path("master/state")).unwrap();
    fs::rename(fleet.path("old/pki"), fleet.path("master/state/pki")).unwrap();
}

#[test]
fn a_released_store_moves_with_its_work_undone() {
    let Some(postgres) = Postgres::start() else { return };
    let mut fleet = stored::lay_out(None, None);
    fixture::restore(&fleet);
    configure(&fleet, stored::master_config(), &postgres.url());
    move_store(&fleet).expect(0, &["keys: 2", "Start the master"]);
    move_store(&fleet).expect(0, &["already"]);
    remove_old_store(&fleet);
    fleet.start_agent("pi");
    stored::check_fleet(&mut fleet);
}

#[test]
fn all_that_todays_master_keeps_moves_after_an_interruption_and_no_agent_notices() {
    let Some(postgres) = Postgres::start() else { return };
    let config = json!({"store": null, "shell_record_required": true});
    let plan = Fleet::plan().master(config.clone()).agents(&["pi", "away"]);
    let plan = plan
        .file("srv/motd", "frozen")
        .file("srv/_runners/site.py", "def word():\n    return 'synced'");
    let mut fleet = plan.file("sent", "staged").start();
    let large = fleet.submit(&["pi", "cmd.run", "head -c 3000000 /dev/urandom | base64"]);
    fleet.wait_return(&large, "pi");
    for call in [
        "release.create v1",
        "release.set_default v1",
        "label.set pi site=lyon",
        "saltutil.sync_all",
    ] {
        fleet.runner(&Vec::from_iter(call.split(' ')));
    }
    fs::remove_dir_all(fleet.path("srv")).unwrap();
    fleet.run("pinch-shell", &["pi", "echo", "recorded"]).expect(0, &[]);
    wait_until("the recording to end", || {
        fleet.runner(&["shell.recordings"])[0]["outcome"] != "open"
    });
    fleet.kill_agent("away");
    let queued = fleet.submit(&["--queue=1h", "away", "cmd.run", "echo queued"]);
    let session = fleet.runner(&["shell.recordings"])[0]["session"].as_str().unwrap().to_owned();
    let calls = [
        &["jobs.lookup_jid", &large][..],
        &["release.list"],
        &["key.finger", "*"],
        &["fleet.history", "pi"],
        &["shell.recordings"],
        &["audit.search", "function=release.create"],
        &["label.list"],
    ];
    let shown = |fleet: &Fleet| {
        let cast =
            fleet.run("pinch-shell", &["--recording", &session]).expect(0, &["recorded"]).out;
        (calls.map(|call| fleet.runner(call)), cast)
    };
    let before = shown(&fleet);

    configure(&fleet, config, &postgres.url());
    fleet.run("pinch-master", &["--move-store"]).expect(1, &["stop it"]);
    // Its newest commits are then only in the log beside the file.
    fleet.master().kill_tree();
    let refused =
        fleet.run("pinch-master", &[]).expect(1, &["has this master's agents", "--move-store"]);
    assert!(!refused.err.contains("failed"), "{refused}");
    postgres.sql(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); END';
         CREATE TRIGGER stall AFTER INSERT ON events EXECUTE FUNCTION stall()",
    );
    let mut interrupted = fleet.spawn("pinch-master", "master", &["--move-store"]);
    let stalled = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    wait_until("the keys and jobs to be sent", || {
        postgres.sql(&format!("SELECT 1 {stalled}")) == "1"
    });
    interrupted.kill_tree();
    postgres
        .sql(&format!("SELECT pg_terminate_backend(pid) {stalled}; DROP TRIGGER stall ON events"));
    fleet.run("pinch-master", &[]).expect(1, &["--move-store"]);
    move_store(&fleet).expect(0, &["keys: 2", "releases: 1"]);

    fs::rename(fleet.path("master/state/pki"), fleet.path("pki")).unwrap();
    let stranger = pinch_proto::keys::SecretKey::from_random([9; 32]).file_text();
    fleet.write("master/state/pki/master-1.key", &stranger);
    fleet.run("pinch-master", &[]).expect(1, &["has no key of this cluster"]);
    fs::remove_dir_all(fleet.path("master/state/pki")).unwrap();
    fs::rename(fleet.path("pki"), fleet.path("master/state/pki")).unwrap();

    remove_old_store(&fleet);
    fleet.start_master();
    assert!(shown(&fleet) == before);
    fleet.start_agent("away");
    assert_eq!(fleet.wait_return(&queued, "away"), "queued");
    fleet.wait_up("pi");
    let next = fleet.submit(&["pi", "cp.get_file_str", "salt://motd"]);
    assert!(next > queued && fleet.wait_return(&next, "pi") == "frozen");
    assert_eq!(fleet.runner(&["site.word"]), "synced");
}

#[test]
fn a_move_is_refused_into_a_database_that_is_in_use_or_from_a_store_that_has_moved_on() {
    let Some(postgres) = Postgres::start() else { return };
    let mut fleet = Fleet::plan().master(json!({"store": null})).lay_out();
    fleet.run("pinch-master", &["--move-store"]).expect(1, &["set `store`"]);
    configure(&fleet, json!({}), &postgres.url());
    fleet.run("pinch-master", &["--move-store"]).expect(1, &["nothing to move"]);
    let use_store = |fleet: &mut Fleet, store: Json| {
        fleet.configure_master(json!({ "store": store }));
        fleet.start_master();
        fleet.runner(&["event.send", "used"]);
        fleet.master().end_with(Signal::TERM);
    };
    use_store(&mut fleet, Json::Null);
    // A store with no agents does not keep a master from starting afresh.
    use_store(&mut fleet, postgres.url().into());
    move_store(&fleet).expect(1, &["a master has used"]);

    let empty = postgres.new_database();
    configure(&fleet, json!({}), &empty);
    move_store(&fleet).expect(0, &["Moved"]);
    use_store(&mut fleet, Json::Null);
    configure(&fleet, json!({}), &empty);
    move_store(&fleet).expect(1, &["as it was before it was used again"]);

    configure(&fleet, json!({}), &postgres.new_database());
    fleet.write("master/state/pinch.db", "not a database, though long enough to be taken for one");
    move_store(&fleet).expect(1, &["state/pinch.db is damaged"]);
}
