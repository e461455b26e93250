//! The master's own files, and what it says where it cannot be sure.

use std::fs;
use std::path::{Path, PathBuf};

use pinch_tests::{Fleet, Work, json, wait_until};
use rustix::process::Signal;

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

#[test]
fn whatever_befalls_a_stored_file_the_master_serves_what_is_right_or_says_why_not() {
    let config = json!({
        "reactor": [{"never": ["@ROOT@/react.sls"]}],
        "schedule": {"tick": {"function": "manage.up", "hours": 1, "run_on_start": true}},
    });
    let mut fleet = Fleet::plan().master(config).agents(&["pi"]).start();
    let large = fleet.submit(&["pi", "cmd.run", "head -c 30000 /dev/urandom | base64"]);
    let returned = fleet.wait_return(&large, "pi");
    fleet.master().end_with(Signal::TERM);
    let state = fleet.path("master/state");
    let is_stored = |path: &PathBuf| !path.ends_with("pinch.db-shm");
    let sound: Vec<_> = files_in(&state)
        .into_iter()
        .filter(is_stored)
        .map(|path| (fs::read(&path).unwrap(), path))
        .collect();
    assert!(sound.len() >= 4, "{:?}", files_in(&state));
    let mut random = fastrand::Rng::with_seed(1);
    for (bytes, path) in sound.iter().filter(|(bytes, _)| !bytes.is_empty()) {
        let mut flipped = bytes.clone();
        flipped[random.usize(..bytes.len())] ^= 0x40;
        for damaged in [Some(&bytes[..bytes.len() / 2]), Some(&flipped), Some(&[]), None] {
            files_in(&state).iter().for_each(|file| fs::remove_file(file).unwrap());
            sound.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
            damaged.map_or_else(|| fs::remove_file(path), |bytes| fs::write(path, bytes)).unwrap();
            let mut master = fleet.spawn("pinch-master", "master", &[]);
            wait_until("the master to answer or end", || {
                !master.is_running() || fleet.run("pinch-run", &["manage.up"]).code == 0
            });
            if !master.is_running() {
                master.wait().expect(1, &[path.parent().unwrap().to_str().unwrap(), "estore"]);
                assert_eq!(
                    fs::read(path).ok().as_deref(),
                    damaged,
                    "{path:?} is not left as it was"
                );
                continue;
            }
            fleet.wait_up("pi");
            let found = fleet.run("pinch-run", &["jobs.lookup_jid", &large, "--out=json"]);
            assert!(
                found.code != 0 || [json!({"pi": returned}), json!({})].contains(&found.json()),
                "{path:?}"
            );
            master.end_with(Signal::TERM);
        }
    }
}

#[test]
fn a_master_that_has_lost_its_keys_makes_a_new_one_only_when_told_to() {
    let mut fleet = Fleet::of(&["pi"]);
    fleet.master().end_with(Signal::TERM);
    fs::remove_dir_all(fleet.path("master/state/pki")).unwrap();
    fleet.run("pinch-master", &[]).expect(1, &["has no key", "make-new-key"]);
    fleet.write("master/state/pki/make-new-key", "");
    fleet.start_master();
    assert_eq!(fleet.runner(&["key.list_all"])["minions"], json!(["pi"]));
    assert_eq!(files_in(&fleet.path("master/state/pki")).len(), 1);
}

#[test]
fn a_series_of_backups_keeps_the_newest_and_touches_nothing_else() {
    let fleet = Fleet::of(&[]);
    fleet.write("backups/pinch-notes/kept", "");
    let cut_short = fleet.write("backups/pinch-20260101T000000.000000Z.partial-7/pinch.db", "");
    let made = [(); 3].map(|()| fleet.runner(&["master.backup", "@ROOT@/backups", "keep=2"]));
    let exists = made.map(|path| Path::new(path.as_str().unwrap()).join("pinch.db").exists());
    assert_eq!(exists, [false, true, true]);
    assert!(fleet.path("backups/pinch-notes/kept").exists() && !cut_short.exists());
    let at_once = [(); 8]
        .map(|()| fleet.spawn("pinch-run", "master", &["master.backup", "@ROOT@/one", "keep=1"]));
    at_once.into_iter().for_each(|mut backup| drop(backup.wait().expect(0, &[])));
    assert_eq!(fs::read_dir(fleet.path("one")).unwrap().count(), 1);
    fleet.run("pinch-run", &["master.backup", "@ROOT@/backups"]).expect(1, &["keep="]);
}

#[test]
fn a_copy_goes_on_across_a_restart_and_leaves_no_staged_file() {
    let mut fleet = Fleet::of(&["pi"]);
    let source = fleet.write("image", &"x".repeat(100_000));
    fleet.agent("pi").signal(Signal::STOP);
    let mut copy = fleet.spawn("pinch-cp", "master", &["pi", "@ROOT@/image", "@ROOT@/copied"]);
    wait_until("the job", || fleet.runner(&["jobs.active"]) != json!({}));
    copy.kill_tree();
    fleet.start_master();
    fleet.agent("pi").signal(Signal::CONT);
    wait_until("the job's end", || fleet.runner(&["jobs.active"]) == json!({}));
    assert_eq!(fs::read(fleet.path("copied")).unwrap(), fs::read(source).unwrap());
    let is_staged = |path: &PathBuf| path.to_str().unwrap().contains("staged-");
    wait_until("the staged file to go", || !files_in(&fleet.path("master")).iter().any(is_staged));
}

#[test]
fn a_device_whose_pillar_does_not_render_is_left_out_and_named() {
    let broken = "{% if grains.id == 'frozen' %}frozen: true\nx: {oops{% endif %}\n";
    let plan = Fleet::plan().agents(&["open", "frozen"]).file("pillar/top.sls", "base: {'*': [p]}");
    let fleet = plan.file("pillar/p.sls", broken).start();
    let work = Work::new(&fleet, "true");
    let job = ["-C", "* and not I@frozen:True", "cmd.run", &work.command];
    fleet.job(&job).expect(1, &["the pillar of frozen does not render"]);
    assert_eq!(work.started(), ["open"]);
    fleet
        .pinch(&["--async", "-C", "not I@frozen:True", "test.ping"])
        .expect(1, &["frozen is left out"]);
    fleet
        .run("pinch-run", &["manage.down", "not I@frozen:True", "compound"])
        .expect(1, &["does not render"]);
    // Here its pillar has no say.
    fleet.job(&["-C", "open and not I@frozen:True", "test.ping"]).expect(0, &[]);
}

#[test]
fn a_lookup_shows_a_failure_that_the_return_does_not() {
    let fleet = Fleet::of(&["pi"]);
    let jid = fleet.submit(&["--health-check", "exit 1", "pi", "cmd.run", "echo fine"]);
    fleet.wait_outcomes(&jid);
    fleet
        .run("pinch-run", &["jobs.lookup_jid", &jid])
        .expect(0, &["fine", "pi ended as failed", "health"]);
}

#[test]
fn keys_and_nested_calls_are_logged_under_whoever_asked() {
    let orchestration = "inner: {salt.runner: [name: salt.cmd, arg: [test.ping]]}\n\
                         job: {salt.function: [name: test.ping, tgt: pi]}\n";
    let plan = Fleet::plan().master(json!({"log_level": "debug"})).agents(&["pi"]);
    let fleet = plan.file("srv/orch.sls", orchestration).start();
    let as_ann = |args: &[&str]| {
        let mut command = fleet.command("pinch-run", "master", args);
        assert!(command.env("SUDO_USER", "ann").output().unwrap().status.success());
    };
    as_ann(&["state.orchestrate", "orch"]);
    as_ann(&["key.delete", "pi"]);
    for line in
        ["sudo_ann, from a worker, runs salt.cmd", "sudo_ann, from a worker, runs test.ping on 1"]
    {
        fleet.wait_log("master", line);
    }
    let events = fleet.runner(&["event.read", "salt/key", "since=0"]);
    assert_eq!(events["events"][0]["data"]["user"], "sudo_ann");
}
