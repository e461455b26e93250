//! Whatever happens to a file that an agent stores, it starts, and uses no wrong byte.

use std::fs;
use std::path::Path;
use std::process::Command;

use pinch_tests::{Fleet, can, json, wait_until};

use crate::{files_under, restart_after, value, wait_notice};

const MODULE: &str = r#"#!/bin/sh
read -r request
case $PINCH_REQUEST in
describe) echo '{"pinch": 1, "return": {"functions": {"word": {}}}}' ;;
call) echo '{"pinch": 1, "return": "right"}' ;;
esac
"#;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Damage {
    Truncate,
    Flip,
    Empty,
    Delete,
}

impl Damage {
    fn apply(self, path: &Path, random: &mut fastrand::Rng) {
        let mut bytes = fs::read(path).unwrap();
        let at = random.usize(..bytes.len().max(1));
        match self {
            Self::Delete => return fs::remove_file(path).unwrap(),
            Self::Empty => bytes.clear(),
            Self::Truncate => bytes.truncate(at),
            // One low bit, which most often leaves a digit a digit.
            Self::Flip => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1),
        }
        fs::write(path, bytes).unwrap();
    }
}

/// An agent that has stored one of everything.
fn furnished() -> Fleet {
    let pillar = "word: right\nschedule: {nightly: {function: test.ping, cron: '0 3 * * *'}}\n";
    let fleet = Fleet::plan()
        .agent("pi", json!({"minion_pillar_cache": true}))
        .file("pillar/top.sls", "base: {'*': [p]}")
        .file("pillar/p.sls", pillar)
        .file("srv/motd", "right")
        .start();
    value(&fleet, &["schedule.add", "own", "function=test.ping", "hours=1"]);
    value(&fleet, &["beacons.add", "status", "[{interval: 3600}]"]);
    value(&fleet, &["beacons.save"]);
    value(&fleet, &["saltutil.refresh_pillar"]);
    value(&fleet, &["cp.get_file_str", "salt://motd"]);
    wait_until("the schedule's times", || fleet.path("pi/state/schedule-times").exists());
    fleet
}

fn every_stored_file_survives(damage: Damage) {
    let (mut fleet, mut random) = (furnished(), fastrand::Rng::with_seed(damage as u64));
    let state = fleet.path("pi/state");
    let settings = |fleet: &Fleet| {
        ["schedule.list", "beacons.list"].map(|list| value(fleet, &[list, "return_yaml=False"]))
    };
    let before = settings(&fleet);
    let files = files_under(&state);
    for name in ["pki/agent.key", "pki/master_keys", "edits/schedule", "pillar-duties"] {
        assert!(files.contains(&state.join(name)), "{name} is not among {files:?}");
    }
    for file in files {
        let name = file.strip_prefix(&state).unwrap().to_str().unwrap();
        // To remove one of these asks for a fresh one; that has a test of its own.
        let is_a_request = ["pki/agent.key", "edits/schedule", "edits/beacons"].contains(&name);
        if !file.exists() || damage == Damage::Delete && is_a_request {
            continue;
        }
        println!("{damage:?} {name}");
        restart_after(&mut fleet, |_| {
            if file.exists() {
                damage.apply(&file, &mut random);
            }
        });
        assert_eq!(value(&fleet, &["pillar.get", "word", "unmask=True"]), "right");
        assert_eq!(value(&fleet, &["cp.get_file_str", "salt://motd"]), "right");
        wait_until("the same schedule and beacons", || settings(&fleet) == before);
        if damage == Damage::Empty && (is_a_request || name == "schedule-times") {
            wait_notice(&fleet, name);
            assert!(file.with_added_extension("damaged").exists());
        }
    }
}

#[test]
fn a_saved_pillar_that_cannot_be_read_is_reported() {
    let mut fleet = Fleet::of(&["pi"]);
    restart_after(&mut fleet, |fleet| {
        fs::create_dir(fleet.path("pi/state/pillar-duties")).unwrap()
    });
    wait_notice(&fleet, "wait for the next refresh");
}

#[test]
fn any_stored_file_may_be_cut_short() {
    every_stored_file_survives(Damage::Truncate);
}

#[test]
fn any_stored_file_may_have_a_bit_flipped() {
    every_stored_file_survives(Damage::Flip);
}

#[test]
fn any_stored_file_may_be_emptied() {
    every_stored_file_survives(Damage::Empty);
}

#[test]
fn any_stored_file_may_be_deleted() {
    every_stored_file_survives(Damage::Delete);
}

#[test]
fn a_changed_digit_in_a_key_is_mended_from_its_spare() {
    let mut fleet = Fleet::of(&["pi"]);
    for name in ["agent.key", "master_keys"] {
        restart_after(&mut fleet, |fleet| {
            let path = fleet.path("pi/state/pki").join(name);
            let mut bytes = fs::read(&path).unwrap();
            let at = bytes.len() - 5;
            bytes[at] = if bytes[at] == b'0' { b'1' } else { b'0' };
            fs::write(path, bytes).unwrap();
        });
        wait_notice(&fleet, &format!("{name} was damaged"));
    }
}

#[test]
fn what_is_lost_for_good_is_reported_and_kept() {
    let mut fleet = furnished();
    restart_after(&mut fleet, |fleet| {
        fs::remove_file(fleet.path("pi/state/edits/beacons")).unwrap();
        fs::remove_file(fleet.path("pi/state/edits/schedule.spare")).unwrap();
        fleet.write("pi/state/edits/schedule", "rot");
    });
    wait_notice(&fleet, "edits/beacons.former");
    wait_notice(&fleet, "edits/schedule.damaged");
    value(&fleet, &["schedule.add", "new", "function=test.ping", "hours=1"]);
    assert_eq!(fleet.lines("pi/state/edits/schedule.damaged"), ["rot"]);

    restart_after(&mut fleet, |fleet| {
        fs::remove_dir_all(fleet.path("pi/state/pki")).unwrap();
        fleet.run("pinch-key", &["-y", "-d", "pi"]).expect(0, &[]);
    });
    wait_notice(&fleet, "agent.key was missing");
}

/// Damages each file under `folder` in each way, and has `check` use what it held.
fn sweep(fleet: &mut Fleet, folder: &str, check: impl Fn(&Fleet)) {
    let mut random = fastrand::Rng::with_seed(1);
    for damage in [Damage::Flip, Damage::Truncate, Damage::Empty, Damage::Delete] {
        let files = files_under(&fleet.path(folder));
        assert!(!files.is_empty(), "{folder} is empty");
        for file in files {
            if damage == Damage::Delete && file.ends_with("agent.key") {
                continue;
            }
            println!("{damage:?} {}", file.display());
            restart_after(fleet, |_| {
                if file.exists() {
                    damage.apply(&file, &mut random);
                }
            });
            check(fleet);
        }
    }
}

#[test]
fn synced_modules_may_be_damaged() {
    let mut fleet = Fleet::plan().agents(&["pi"]).file("srv/_modules/shell.sh", MODULE).start();
    let mut functions = vec!["shell.word"];
    if can(Command::new("python3").arg("-V").output().is_ok(), "python3") {
        fleet.write("srv/_utils/words.py", "WORD = 'right'\n");
        fleet.write("srv/_modules/py.py", "import words\ndef word():\n    return words.WORD\n");
        functions.push("py.word");
    }
    let check = |fleet: &Fleet| {
        for function in &functions {
            assert_eq!(value(fleet, &[function]), "right");
        }
    };
    value(&fleet, &["saltutil.sync_all"]);
    check(&fleet);
    sweep(&mut fleet, "pi/state/cache/custom/current", check);
}

#[test]
fn what_is_kept_of_an_archive_may_be_damaged() {
    let state = "@ROOT@/app:\n  archive.extracted: [source: salt://app.tar]\n";
    let mut fleet = Fleet::plan()
        .agents(&["pi"])
        .file("srv/app.sls", state)
        .file("packed/top/one", "right")
        .file("packed/top/two", "right")
        .start();
    value(&fleet, &["cmd.run", "tar -cf @ROOT@/srv/app.tar -C @ROOT@/packed top"]);
    let check = |fleet: &Fleet| {
        let _ = fs::remove_file(fleet.path("app/top/two"));
        value(fleet, &["state.apply", "app"]);
        assert_eq!([fleet.lines("app/top/one"), fleet.lines("app/top/two")], [["right"]; 2]);
    };
    check(&fleet);
    sweep(&mut fleet, "pi/state/cache", check);
}

#[test]
fn a_fronted_devices_files_may_be_damaged() {
    let mut fleet = Fleet::plan()
        .agent("pi", json!({"metaproxy": "deltaproxy", "minion_pillar_cache": true}))
        .file("pillar/top.sls", "base: {pi: [hub], meter: [meter]}")
        .file("pillar/hub.sls", "proxy: {proxytype: deltaproxy, ids: [meter]}")
        .file("pillar/meter.sls", "proxy: {proxytype: dummy}\nword: right")
        .start();
    let check = |fleet: &Fleet| {
        fleet.wait_up("meter");
        fleet.job(&["meter", "pillar.get", "word", "unmask=True"]).expect(0, &["right"]);
    };
    check(&fleet);
    sweep(&mut fleet, "pi/state/proxied", check);
}
