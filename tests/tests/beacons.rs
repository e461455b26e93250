//! Beacons, from the device to the master's event log.

use std::fs;

use pinch_tests::{Fleet, Json, has_ended, json, wait_for, wait_until};
use rustix::process::{Pid, Signal, kill_process};

/// The data of the events so far whose tag matches.
fn events(fleet: &Fleet, tags: &str) -> Vec<Json> {
    let read = fleet.runner(&["event.read", tags, "since=0"]);
    assert_eq!(read["missed"], 0);
    read["events"].as_array().unwrap().iter().map(|event| event["data"].clone()).collect()
}

fn is_watching(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name.trim() == "pinch-beacons")
}

fn watcher(fleet: &mut Fleet) -> Option<u32> {
    fleet.agent("pi").tree().into_iter().find(|pid| is_watching(*pid))
}

/// Writes new files until one of them is reported.
fn wait_watching(fleet: &Fleet, name: &str) {
    wait_until("a change to be seen", || {
        fleet.write(&format!("watched/{name}"), "");
        events(fleet, "salt/beacon/pi/inotify/*")
            .iter()
            .any(|it| it["path"].as_str().unwrap().ends_with(name))
    });
}

#[test]
fn a_state_runs_own_changes_are_not_reported_and_a_dead_watcher_comes_back() {
    let inotify = json!([
        {"files": {"@ROOT@/watched": {"mask": ["close_write"]}}},
        {"interval": 0.1},
        {"disable_during_state_run": true},
    ]);
    let plan = Fleet::plan().file("watched/first", "");
    let mut fleet = plan.agent("pi", json!({"beacons": {"inotify": inotify}})).start();
    wait_watching(&fleet, "first");
    let state = ["pi", "state.single", "file.managed", "@ROOT@/watched/by-state", "contents=x"];
    fleet.job(&state).expect(0, &[]);
    wait_watching(&fleet, "second");
    assert!(!json!(events(&fleet, "salt/beacon/*")).to_string().contains("by-state"));

    let pid = watcher(&mut fleet).unwrap();
    kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
    wait_watching(&fleet, "third");
}

#[test]
fn a_beacon_that_hangs_ends_with_its_daemon() {
    let mut fleet = Fleet::plan()
        .file("srv/_beacons/door.sh", "#!/bin/sh\nsleep 600 &\ntouch @ROOT@/hangs\nwait\n")
        .agent("pi", json!({"beacons": {"door": []}}))
        .start();
    fleet.job(&["pi", "saltutil.sync_beacons"]).expect(0, &["beacons.door"]);
    wait_until("the beacon to hang", || fleet.path("hangs").exists());
    let tree = fleet.agent("pi").tree();
    fleet.agent("pi").end_with(Signal::KILL);
    wait_until("every process to end", || tree.iter().all(|pid| has_ended(*pid)));
}

#[test]
fn a_users_beacon_from_the_pillar_runs_once_synced_and_its_process_goes_with_it() {
    let module = r#"#!/bin/sh
read -r request
case $PINCH_REQUEST in
describe) echo '{"pinch": 1, "return": {"functions": {"beacon": {}}}}' ;;
call) echo '{"pinch": 1, "return": [{"open": true}]}' ;;
esac
"#;
    let mut fleet = Fleet::plan()
        .file("srv/_beacons/door.sh", module)
        .file("pillar/top.sls", "base: {'*': [device]}")
        .file("pillar/device.sls", "beacons: {door: [interval: 60]}")
        .agents(&["pi"])
        .start();
    fleet.job(&["pi", "saltutil.sync_beacons"]).expect(0, &["beacons.door"]);
    let event = wait_for("the event", || events(&fleet, "salt/beacon/pi/door*").pop());
    assert_eq!((&event["open"], &event["id"]), (&json!(true), &json!("pi")));

    fleet.write("pillar/device.sls", "");
    fleet.job(&["pi", "saltutil.refresh_pillar"]).expect(0, &[]);
    wait_until("the watcher to end", || watcher(&mut fleet).is_none());
}

#[test]
fn beacons_are_added_checked_and_saved_by_functions_and_states() {
    let mut fleet = Fleet::of(&["pi"]);
    let listed =
        |fleet: &Fleet| fleet.job(&["pi", "beacons.list", "return_yaml=False"]).json()["pi"].take();
    fleet
        .job(&["pi", "beacons.add", "memusage", "[percnt: 0%]"])
        .expect(1, &["percent is missing"]);
    fleet.job(&["pi", "beacons.add", "memusage", "[percent: 0%]"]).expect(0, &["Added beacon"]);
    wait_until("an event", || !events(&fleet, "salt/beacon/pi/memusage*").is_empty());
    fleet.job(&["pi", "beacons.disable_beacon", "memusage"]).expect(0, &[]);
    wait_until("the watcher to end", || watcher(&mut fleet).is_none());

    let present =
        ["pi", "state.single", "beacon.present", "load", "averages={1m: [0, 999]}", "save=True"];
    fleet.job(&present).expect(0, &["Adding load"]);
    fleet.job(&present).expect(0, &["in correct state"]);
    fleet.start_agent("pi");
    fleet.wait_up("pi");
    assert_eq!(listed(&fleet), json!({"load": [{"averages": {"1m": [0, 999]}}]}));
    fleet
        .job(&["pi", "state.single", "beacon.absent", "load", "save=True"])
        .expect(0, &["Removed"]);
    assert_eq!(listed(&fleet), json!({"beacons": {}}));
}
