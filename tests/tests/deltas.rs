//! What files cost a device's link and its flash, on real processes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinch_tests::trace::has_strace;
use pinch_tests::{Fleet, Json, can, json, wait_until};

const MB: usize = 1_000_000;

const APP: &str = "@ROOT@/device/app: {file.managed: [source: 'salt://app', makedirs: true]}\n";
const TREE: &str = "@ROOT@/device/tree: {file.recurse: [source: 'salt://tree']}\n";
const FAILURE: &str = "last: test.fail_without_changes\n";

fn noise(seed: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn with(old: &[u8], added: &[u8]) -> Vec<u8> {
    [&old[..old.len() / 3], added, &old[old.len() / 3..]].concat()
}

fn offer(fleet: &Fleet, name: &str, contents: &[u8]) {
    fs::write(fleet.write(&format!("srv/{name}"), ""), contents).unwrap();
}

fn relayed(sls: &str) -> Fleet {
    Fleet::plan().agents(&["pi"]).relayed().file("srv/run.sls", sls).start()
}

/// The bytes that go to the device for a job that succeeds.
#[track_caller]
fn cost(fleet: &Fleet, args: &[&str]) -> usize {
    let before = fleet.relay().down();
    fleet.job(&[&["pi"], args].concat()).expect(0, &[]);
    (fleet.relay().down() - before) as usize
}

#[track_caller]
fn assert_holds(fleet: &Fleet, name: &str, contents: &[u8]) {
    assert!(fs::read(fleet.path("device").join(name)).unwrap() == contents, "{name} differs");
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths.flat_map(|it| if it.is_dir() { files_below(&it) } else { vec![it] }).collect();
    files.sort();
    files
}

fn tar(fleet: &Fleet, folder: &str, archive: &str) {
    let mut command = std::process::Command::new("tar");
    assert!(
        command
            .current_dir(fleet.path("srv"))
            .args(["cf", archive, folder])
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn every_way_to_fetch_a_served_file_takes_a_delta() {
    let unpack =
        "@ROOT@/device/x: {archive.extracted: [source: 'salt://x.tar', overwrite: true]}\n";
    let fleet = relayed(&[APP, TREE, unpack].concat());
    let names = ["app", "tree/large", "tree/middling", "x/member", "got", "dir/file"];
    for (added, most) in [(&b""[..], 20 * MB), (b"one edit", 12_000)] {
        let contents = |n: usize| with(&noise(n as u64, if n == 2 { 200_000 } else { MB }), added);
        names.iter().enumerate().for_each(|(n, name)| offer(&fleet, name, &contents(n)));
        tar(&fleet, "x", "x.tar");
        let before = fleet.relay().down();
        cost(&fleet, &["state.apply", "run"]);
        cost(&fleet, &["cp.get_file", "salt://got", "@ROOT@/device/got"]);
        cost(&fleet, &["cp.get_dir", "salt://dir", "@ROOT@/device"]);
        let bytes = (fleet.relay().down() - before) as usize;
        assert!(bytes < most, "{bytes}");
        for (n, name) in names.iter().enumerate() {
            assert_holds(&fleet, &name.replace("x/", "x/x/"), &contents(n));
        }
        assert_eq!(files_below(&fleet.path("device")).len(), names.len());
    }
}

#[test]
fn a_file_that_came_with_the_image_is_the_base_of_its_next_version() {
    let (fleet, old) = (relayed(APP), noise(1, MB));
    offer(&fleet, "app", &old);
    fs::write(fleet.write("device/app", ""), &old).unwrap();
    assert!(cost(&fleet, &["state.apply", "run"]) < 3000);
    let is_kept = |path: &PathBuf| path.file_name().unwrap().len() == 64;
    wait_until("the master keeps it", || {
        files_below(&fleet.path("master/state/cache/served")).iter().any(is_kept)
    });
    offer(&fleet, "app", &with(&old, b"new"));
    assert!(cost(&fleet, &["state.apply", "run"]) < 3000);
    assert_holds(&fleet, "app", &with(&old, b"new"));
}

#[test]
fn a_delta_goes_on_after_a_cut_and_on_a_master_that_has_lost_it() {
    let (mut fleet, old) = (relayed(APP), noise(1, MB));
    offer(&fleet, "app", &old);
    cost(&fleet, &["state.apply", "run"]);
    let new = with(&old, &noise(2, 10 * MB));
    offer(&fleet, "app", &new);
    fleet.relay().cut_after_down(9 * MB as u64);
    // What was on its way at the cut is sent again. Starting afresh would cost 19 MB.
    let bytes = cost(&fleet, &["state.apply", "run"]);
    assert!(bytes < 16 * MB, "{bytes}");
    assert_eq!(fleet.relay().cuts(), 1);
    assert_holds(&fleet, "app", &new);

    fleet.master().kill_tree();
    fs::remove_dir_all(fleet.path("master/state/cache/served")).unwrap();
    fleet.start_master();
    fleet.wait_up("pi");
    offer(&fleet, "app", &old);
    assert!((MB..MB + MB / 10).contains(&cost(&fleet, &["state.apply", "run"])));
    assert_holds(&fleet, "app", &old);
}

#[test]
fn a_download_that_a_cap_has_stopped_goes_on_after_a_clean_and_after_an_undo() {
    let sls = TREE.replace("source", "clean: true, source");
    let plan = Fleet::plan().agents(&["pi"]).relayed().master(json!({"data_cap_wait": 0.1}));
    let fleet = plan.file("srv/run.sls", &sls).start();
    for (seed, flags) in [(1, &[][..]), (2, &["--auto-revert", "60"])] {
        offer(&fleet, "tree/app", &noise(seed, 3 * MB));
        fleet.runner(&[
            "budget.set",
            "pi",
            &format!("cap={}", fleet.relay().down() as usize + 2 * MB),
        ]);
        fleet.job(&[&["pi", "state.apply", "run"], flags].concat()).expect(1, &["data cap"]);
        fleet.runner(&["budget.clear", "pi"]);
        assert!(cost(&fleet, &["state.apply", "run"]) < 3 * MB / 2);
        assert_holds(&fleet, "tree/app", &noise(seed, 3 * MB));
        assert_eq!(files_below(&fleet.path("device")).len(), 1);
    }
}

#[test]
fn a_stopped_download_goes_when_its_version_is_withdrawn_or_it_has_waited_too_long() {
    let plan = Fleet::plan().agents(&["pi"]).relayed().master(json!({"data_cap_wait": 0.1}));
    let fleet = plan.file("srv/run.sls", APP).file("srv/other.sls", "a: test.nop\n").start();
    let files = || files_below(&fleet.path("device"));
    let stop_a_download = || {
        offer(&fleet, "app", &noise(2, MB));
        fleet.runner(&["budget.set", "pi", &format!("cap={}", fleet.relay().down() + 200_000)]);
        fleet.job(&["pi", "state.apply", "run"]).expect(1, &["data cap"]);
        cost(&fleet, &["state.apply", "other"]);
        assert_eq!(files().len(), 2);
    };
    offer(&fleet, "app", &noise(1, MB));
    cost(&fleet, &["state.apply", "run"]);

    stop_a_download();
    offer(&fleet, "app", &noise(1, MB));
    cost(&fleet, &["state.apply", "run"]);
    assert_eq!(files(), [fleet.path("device/app")]);

    stop_a_download();
    let mut touch = std::process::Command::new("touch");
    assert!(touch.args(["-t", "200101010000"]).args(files()).status().unwrap().success());
    cost(&fleet, &["state.apply", "other"]);
    assert_eq!(files(), [fleet.path("device/app")]);
}

#[test]
fn either_side_may_be_of_the_first_release() {
    let released = std::env::var_os("PINCH_RELEASED_BIN").map(PathBuf::from);
    if !can(released.is_some(), "the released build, in PINCH_RELEASED_BIN") {
        return;
    }
    for is_master_old in [false, true] {
        let mut fleet = Fleet::plan().relayed().file("srv/run.sls", APP).lay_out();
        *(if is_master_old { &mut fleet.master_build } else { &mut fleet.agent_build }) =
            released.clone();
        fleet.start_master();
        fleet.add_agent("pi", json!({}));
        fleet.wait_up("pi");
        for contents in [noise(1, MB), with(&noise(1, MB), b"new"), noise(2, 100_000), vec![]] {
            offer(&fleet, "app", &contents);
            let size = contents.len();
            assert!(
                (size..size + size / 100 + 3000).contains(&cost(&fleet, &["state.apply", "run"]))
            );
            assert_holds(&fleet, "app", &contents);
        }
    }
}

#[test]
fn a_release_is_counted_then_fetched_and_applied_with_next_to_no_traffic() {
    let rest = "
'salt://tool.sh': cmd.script
skipped: {file.managed: [name: '@ROOT@/device/skipped', source: 'salt://unused', unless: 'true']}
@ROOT@/device/tree: {file.recurse: [source: 'salt://tree', exclude_pat: '*.iso']}
@ROOT@/device/x: {archive.extracted: [source: 'salt://x.tar']}
web: {file.managed: [name: '@ROOT@/device/web', source: 'http://u:secret@127.0.0.1:9/a', unless: 'true']}
";
    let plan = Fleet::plan().relayed().agent("pi", json!({"file_cache_size": "600KB"}));
    let (fleet, old) = (
        plan.file("srv/top.sls", "base: {'*': [run]}").file("srv/run.sls", APP).start(),
        noise(1, MB),
    );
    offer(&fleet, "app", &old);
    fleet.runner(&["release.create", "v1"]);
    cost(&fleet, &["state.apply", "--release", "v1"]);

    fleet.write("srv/run.sls", &[APP, rest].concat());
    let new = with(&old, &noise(2, 100_000));
    offer(&fleet, "app", &new);
    offer(
        &fleet,
        "tool.sh",
        format!("#!/bin/sh\n{}touch $FLEET/device/ran\n", "#\n".repeat(50_000)).as_bytes(),
    );
    ["unused", "tree/a.iso", "x/member"]
        .iter()
        .zip(3..)
        .for_each(|(name, seed)| offer(&fleet, name, &noise(seed, MB)));
    (0..50).for_each(|n| offer(&fleet, &format!("tree/{n}"), &noise(10 + n, 4000)));
    tar(&fleet, "x", "x.tar");
    fleet.runner(&["release.create", "v2"]);

    let count = ["state.fetch", "--release", "v2", "test=True"];
    assert!(cost(&fleet, &count) < 10_000);
    let total = fleet.runner(&["rollout.bytes"]);
    let counted = total["bytes"].as_u64().unwrap() as usize;
    assert!((1_300_000..1_320_000).contains(&counted), "{total}");
    assert_eq!((&total["devices"], &total["most"]["pi"]), (&json!(1), &json!(counted)));
    let fetched = cost(&fleet, &count[..3]);
    assert!(fetched.abs_diff(counted) < counted / 50, "{fetched} bytes; {counted} were counted");
    assert_eq!(files_below(&fleet.path("device")), [fleet.path("device/app")]);
    assert_holds(&fleet, "app", &old);

    // These would push all else out of so small a cache.
    cost(&fleet, &["state.apply"]);
    cost(&fleet, &["cp.cache_file", "salt://unused", "--release", "v2"]);
    let left: Json = fleet.job(&[&["pi"], &count[..]].concat()).json();
    assert_eq!(
        left["pi"],
        json!({"count": 0, "bytes": 0, "large": {}, "from_web": ["http://127.0.0.1:9/a"]})
    );
    assert!(cost(&fleet, &["state.apply", "--release", "v2"]) < 10_000);
    assert_holds(&fleet, "app", &new);
    assert_holds(&fleet, "ran", b"");
    assert!(files_below(&fleet.path("pi/state/cache/files/reserved")).is_empty());
}

#[test]
fn many_files_take_few_syncs_and_a_large_one_is_written_once() {
    if !has_strace() {
        return;
    }
    let unpack =
        "@ROOT@/device/x: {archive.extracted: [source: 'salt://x.tar', overwrite: true]}\n";
    let mut fleet = Fleet::plan()
        .file("srv/app.sls", APP)
        .file("srv/tree.sls", TREE)
        .file("srv/x.sls", unpack)
        .start();
    fleet.add_traced_agent("pi");
    let apply = |args: &[&str]| {
        fleet.disk_use(|| drop(fleet.job(&[&["pi"], args].concat()).expect(0, &[])))
    };
    for (edition, undo) in [("old", &[][..]), ("new", &["--auto-revert", "60"])] {
        (0..300).for_each(|n| {
            offer(&fleet, &format!("tree/{}/{n}", n / 3), format!("{edition} {n}").as_bytes())
        });
        tar(&fleet, "tree", "x.tar");
        for job in [
            &["state.apply", "tree"][..],
            &["state.apply", "x"],
            &["cp.get_dir", "salt://tree", "@ROOT@/got"],
        ] {
            // An archive's folders each cost an undo log one sync.
            let undo = if job[1] == "tree" { undo } else { &[] };
            let used = apply(&[job, undo].concat());
            assert!((1..50).contains(&used.syncs) && used.named_early == 0, "{job:?}: {used:?}");
        }
        assert_holds(&fleet, "tree/99/299", format!("{edition} 299").as_bytes());
        assert_holds(&fleet, "x/tree/99/299", format!("{edition} 299").as_bytes());
        assert_eq!(files_below(&fleet.path("device")).len(), 600);
    }
    for contents in [noise(1, 2 * MB), with(&noise(1, 2 * MB), b"new")] {
        offer(&fleet, "app", &contents);
        let written = apply(&["state.apply", "app"]).bytes_written as usize;
        assert!((2 * MB..2 * MB + MB / 10).contains(&written), "{written}");
    }
}

#[test]
fn batches_and_large_files_are_undone() {
    let fleet = relayed(&[APP, TREE].concat());
    fleet.write("srv/failing.sls", &[APP, TREE, FAILURE].concat());
    let edit = |edition: u64, files: u64| {
        offer(&fleet, "app", &with(&noise(1, MB), &[edition as u8]));
        offer(&fleet, "tree/deep/er/large", &noise(edition, MB));
        (0..files).for_each(|n| {
            offer(&fleet, &format!("tree/{}/a/{n}", n / 40), &noise(edition * 1000 + n, 9))
        });
    };
    let snapshot = || {
        let describe =
            |path: PathBuf| (fs::read(&path).unwrap(), path.metadata().unwrap().mode(), path);
        Vec::from_iter(files_below(&fleet.path("device")).into_iter().map(describe))
    };
    let fail = || {
        fleet.job(&["--auto-revert", "60", "pi", "state.apply", "failing"]).expect(1, &["put_back"])
    };
    edit(1, 150);
    assert!(!fail().out.contains(".pinch-"));
    assert!(!fleet.path("device").exists());
    cost(&fleet, &["state.apply", "run"]);
    let before = snapshot();
    edit(2, 200);
    assert!(!fail().out.contains("not_undone"));
    assert!(snapshot() == before && !fleet.path("device/tree/4").exists());
}

#[test]
fn a_fetch_names_missing_sources_and_serves_a_file_that_has_two_paths() {
    let others = "
@ROOT@/device/a: {file.managed: [source: ['salt://none', 'salt://app']]}
@ROOT@/device/b: {file.managed: [source: 'salt://none', unless: 'true']}
";
    let fleet = relayed(&[APP, TREE, others].concat());
    ["tree/en", "tree/de"].iter().for_each(|name| offer(&fleet, name, &noise(1, MB)));
    let fetched = fleet.job(&["pi", "state.fetch", "run"]).expect(1, &[]).json();
    assert_eq!(fetched["pi"]["missing"], json!(["salt://app", "salt://none", "salt://app"]));

    offer(&fleet, "app", b"here");
    assert!(cost(&fleet, &["state.fetch", "run"]) < 10_000);
    assert!(cost(&fleet, &["state.apply", "run"]) < 10_000);
    ["tree/en", "tree/de"].iter().for_each(|name| assert_holds(&fleet, name, &noise(1, MB)));
}

#[test]
fn a_large_file_that_its_check_refuses_is_not_fetched_again_and_leaves_nothing_behind() {
    let fleet = relayed(
        &APP.replace("makedirs", "check_cmd: 'test -e @ROOT@/go -a -s', mode: '0640', makedirs"),
    );
    offer(&fleet, "app", &noise(1, MB));
    fleet.job(&["pi", "state.apply", "run"]).expect(1, &["check_cmd execution failed"]);
    assert!(files_below(&fleet.path("device")).is_empty());
    fleet.write("go", "");
    assert!(cost(&fleet, &["state.apply", "run"]) < 3000);
    assert_holds(&fleet, "app", &noise(1, MB));
    assert_eq!(fleet.path("device/app").metadata().unwrap().mode() & 0o7777, 0o640);
}
