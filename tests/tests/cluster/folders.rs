//! What a master that is alone keeps in folders is the same on every master of a cluster.

use std::fs;

use pinch_tests::{can, wait_for};
use rustix::process::Signal;

use super::*;

const APP: &str =
    "@ROOT@/app:\n  file.managed:\n    - source: salt://app.j2\n    - template: jinja\n";

fn release(cluster: &Cluster, at: usize, version: &str) {
    cluster.fleet.write("srv/app.j2", &format!("{version} {{{{ pillar.version }}}}\n"));
    cluster.fleet.write("pillar/app.sls", &format!("version: {version}"));
    cluster.runner(at, &["release.create", version]);
}

fn objects(cluster: &Cluster, node: &str) -> Vec<std::path::PathBuf> {
    let folder = fs::read_dir(cluster.fleet.path(node).join("state/releases/objects"));
    folder.into_iter().flatten().map(|it| it.unwrap().path()).collect()
}

/// Stops the first master, so that the second coordinates.
fn hand_over(cluster: &mut Cluster) {
    cluster.process(0).end_with(Signal::TERM);
    wait_until("the election", || cluster.status(1, 1)["role"] == "coordinator");
}

#[test]
fn any_master_serves_compares_and_deletes_a_release_that_another_froze() {
    let Some(mut cluster) = Cluster::start(2, LONG_LEASE, json!({})) else { return };
    for (path, text) in
        [("srv/app.sls", APP), ("srv/empty", ""), ("pillar/top.sls", "base: {'*': [app]}")]
    {
        cluster.fleet.write(path, text);
    }
    cluster.add_agent("pi", &[1]);
    let stored = |cluster: &Cluster| {
        cluster.database.sql("SELECT count(*) FROM blobs WHERE name ~ '^(objects|trees)/'")
    };
    release(&cluster, 1, "v1");
    let first = stored(&cluster);
    ["v2", "v3"].into_iter().for_each(|version| release(&cluster, 1, version));
    ["srv", "pillar"]
        .into_iter()
        .for_each(|it| fs::remove_dir_all(cluster.fleet.path(it)).unwrap());
    assert!(objects(&cluster, "m1").is_empty(), "a tree is fetched only when it is asked for");
    let apply = |cluster: &Cluster, version| {
        let _ = fs::remove_dir_all(cluster.fleet.path("pi/state/cache/files"));
        cluster.job(1, &["--release", version, "pi", "state.apply", "app"]);
        assert_eq!(cluster.fleet.lines("app"), [format!("{version} {version}")]);
    };
    apply(&cluster, "v1");

    // The cache is mended from the store.
    objects(&cluster, "m1")
        .iter()
        .for_each(|object| fs::write(object, "version: damaged").unwrap());
    wait_until("the next check of pillar's folders", || {
        cluster.run(1, "pinch", &["--release=v1", "pi", "state.show_sls", "app"]).code == 0
    });
    apply(&cluster, "v1");

    hand_over(&mut cluster);
    let changed = json!({"files": {"base": {"changed": ["app.j2"]}}, "pillar": {"base": {"changed": ["app.sls"]}}});
    assert_eq!(cluster.runner(1, &["release.diff", "v1", "v2"]), changed);
    cluster.runner(1, &["release.delete", "v2"]);
    apply(&cluster, "v3");
    apply(&cluster, "v1");
    cluster.runner(1, &["release.delete", "v3"]);
    assert_eq!(stored(&cluster), first);
    cluster.start_master(0);
    wait_until("the other cache to follow", || {
        objects(&cluster, "m0").len() + 1 == first.parse::<usize>().unwrap()
    });
}

#[test]
fn a_release_that_is_damaged_in_the_store_fails_its_run_until_it_is_made_again() {
    let Some(mut cluster) = Cluster::start(2, LONG_LEASE, json!({})) else { return };
    cluster.fleet.write("srv/motd", "the right words");
    cluster.add_agent("pi", &[1]);
    cluster.runner(0, &["release.create", "v1"]);
    cluster
        .database
        .sql("UPDATE blob_chunks SET bytes = 'the wrong words' WHERE bytes = 'the right words'");
    let fetch = ["--release=v1", "pi", "cp.get_file_str", "salt://motd"];
    cluster.run(1, "pinch", &fetch).expect(1, &["in the store; restore a backup"]);
    cluster.runner(0, &["release.create", "v1"]);
    assert_eq!(cluster.job(1, &fetch)["pi"], "the right words");
}

#[test]
fn files_go_to_and_from_a_device_whichever_master_it_is_on() {
    let Some(mut cluster) = Cluster::start(2, LONG_LEASE, json!({"file_recv": true})) else {
        return;
    };
    cluster.add_agent("pi", &[1]);
    let (text, _) = noise(&cluster.fleet, 1_500_000);
    cluster.fleet.write("sent", &text);
    cluster.run(0, "pinch-cp", &["pi", "@ROOT@/sent", "@ROOT@/log"]).expect(0, &[]);
    let pushed = |cluster: &Cluster, node: &str, name: &str| {
        cluster.fleet.lines(&format!("{node}/state/cache/minions/pi/files/{name}")).concat()
    };
    let push = |cluster: &Cluster, name: &str| {
        cluster.job(0, &["pi", "cp.push", "@ROOT@/log", &format!("upload_path=/{name}")]);
    };
    push(&cluster, "a/log");
    assert!(pushed(&cluster, "m1", "a/log") == text);
    wait_until("the other master's copy", || pushed(&cluster, "m0", "a/log") == text);
    cluster.fleet.write("log", "newer");
    push(&cluster, "a/log");
    cluster.add_master();
    wait_until("the newer copy", || {
        ["m0", "m2"].iter().all(|it| pushed(&cluster, it, "a/log") == "newer")
    });

    // One that an operator has deleted does not come back.
    cluster.process(2).end_with(Signal::TERM);
    fs::remove_file(cluster.fleet.path("m2/state/cache/minions/pi/files/a/log")).unwrap();
    push(&cluster, "later");
    cluster.start_master(2);
    wait_until("what was pushed meanwhile", || pushed(&cluster, "m2", "later") == "newer");
    assert_eq!(pushed(&cluster, "m2", "a/log"), "");
    let staged = "SELECT count(*) FROM blobs WHERE name LIKE 'staged-%'";
    wait_until("the staged file to go", || cluster.database.sql(staged) == "0");
    cluster.run(1, "pinch-run", &["master.backup", "@ROOT@/backup"]).expect(1, &["pg_dump"]);
}

#[test]
fn what_the_coordinator_syncs_and_fetches_counts_on_every_master_at_once() {
    let has = |program: &str| can(Command::new(program).arg("--version").output().is_ok(), program);
    let config = json!({"fileserver_backend": ["roots", "gitfs"], "gitfs_remotes": ["file://@ROOT@/site"],
        "gitfs_update_interval": 86_400, "ext_pillar": [{"site": {}}]});
    let cluster = (has("git") && has("python3")).then(|| Cluster::lay_out(LONG_LEASE, config));
    let Some(mut cluster) = cluster.flatten() else { return };
    let edit = |cluster: &Cluster, word: &str| {
        let module =
            format!("def ext_pillar(minion_id, pillar):\n    return {{'word': '{word}'}}\n");
        cluster.fleet.write("srv/_pillar/site.py", &module);
        cluster.fleet.write("srv/_runners/site.py", &format!("def word():\n    return '{word}'\n"));
        let site = cluster.fleet.write("site/motd", word).with_file_name("");
        let script = "[ -d .git ] || git init -qb master; git add -A; git -c user.name=dev -c user.email=dev commit -qm edit";
        assert!(
            Command::new("sh").args(["-ec", script]).current_dir(site).status().unwrap().success()
        );
    };
    let served = |cluster: &Cluster| {
        [&["pi", "cp.get_file_str", "salt://motd"][..], &["pi", "pillar.items", "unmask=True"]]
            .map(|call| cluster.job(0, call)["pi"].take())
    };
    edit(&cluster, "one");
    (0..2).for_each(|_| cluster.add_master());
    cluster.add_agent("pi", &[1]);
    assert_eq!(served(&cluster), [json!("one"), json!({"word": "one"})]);
    edit(&cluster, "two");
    assert_eq!(served(&cluster), [json!("one"), json!({"word": "one"})]);
    cluster.runner(0, &["saltutil.sync_all"]);
    cluster.runner(0, &["fileserver.update"]);
    // It is what was synced that counts, and not what the roots have by now.
    ["_pillar", "_runners"]
        .iter()
        .for_each(|it| fs::remove_dir_all(cluster.fleet.path("srv").join(it)).unwrap());
    assert_eq!(served(&cluster), [json!("two"), json!({"word": "two"})]);
    hand_over(&mut cluster);
    assert_eq!(cluster.runner(1, &["site.word"]), "two");
}

#[test]
fn a_recording_goes_on_under_the_next_coordinator() {
    let config = json!({"shell_record_required": true, "shell_record_size": 4000});
    let Some(mut cluster) = Cluster::start(2, LONG_LEASE, config) else { return };
    cluster.add_agent("pi", &[1]);
    let script = "echo before; while [ -d $0 -a ! -e $0/go ]; do sleep 0.05; done; echo after";
    let mut shell = cluster.spawn(1, "pinch-shell", &["pi", "sh", "-c", script, "@ROOT@"]);
    wait_until("the first line", || shell.stdout() == "before\n");
    hand_over(&mut cluster);
    cluster.fleet.write("go", "");
    assert_eq!(shell.wait().expect(0, &[]).out, "before\nafter\n");
    let row = wait_for("the recording to end", || {
        Some(cluster.runner(1, &["shell.recordings"])[0].take())
            .filter(|it| it["outcome"] != "open")
    });
    assert!(row["outcome"].as_str().unwrap().ends_with("; recorded"), "{row}");
    let cast =
        cluster.run(1, "pinch-shell", &["--recording", row["session"].as_str().unwrap()]).out;
    let text = |line| serde_json::from_str::<Json>(line).unwrap()[2].as_str().unwrap().to_owned();
    assert_eq!(cast.lines().skip(1).map(text).collect::<String>(), "before\r\nafter\r\n");

    (0..6).for_each(|_| {
        drop(cluster.run(1, "pinch-shell", &["pi", "printf", "%600s"]).expect(0, &[]))
    });
    let sql = format!(
        "SELECT count(*) FROM blobs WHERE name = 'recordings/{}'",
        row["session"].as_str().unwrap()
    );
    wait_until("the oldest to be pruned", || cluster.database.sql(&sql) == "0");
}

#[test]
fn runners_of_a_rule_that_had_not_started_are_run_by_the_next_coordinator() {
    let config = json!({"reactor": [{"go": ["@ROOT@/react.sls"]}]});
    let Some(mut cluster) = Cluster::lay_out(SHORT_LEASE, config) else { return };
    // A rule runs 32 at once, so the last of these wait.
    let rule = "{% for n in range(40) %}\nr{{ n }}: {runner.event.read: [tagmatch: never, timeout: 600]}\n{% endfor %}";
    cluster.fleet.write("react.sls", rule);
    (0..2).for_each(|_| cluster.add_master());
    cluster.runner(0, &["event.send", "go"]);
    let started = |cluster: &Cluster, at| {
        let calls = cluster.events(at, "salt/run/*/new");
        calls
            .iter()
            .filter(|it| it["fun"] == "runner.event.read" && it.to_string().contains("never"))
            .count()
    };
    wait_until("the first runners", || started(&cluster, 0) >= 32);
    let first = cluster.coordinator();
    cluster.process(first).kill_tree();
    wait_until("the rest", || started(&cluster, 1 - first) >= 40);
    assert_eq!(started(&cluster, 1 - first), 40);
}
