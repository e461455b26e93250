//! Who may connect: agents' keys, clones, and the master's own key.

use std::fs;
use std::process::Command;

use pinch_tests::{Fleet, Json, Work, json, wait_until};
use rustix::process::Signal;

fn keys(fleet: &Fleet, state: &str) -> Json {
    fleet.runner(&["key.list_all"])[state].clone()
}

fn master_finger(fleet: &Fleet) -> String {
    fleet.runner(&["key.finger", "master.pub"])["local"]["master.pub"].as_str().unwrap().into()
}

#[test]
fn a_key_runs_nothing_until_it_is_accepted_nor_after_it_is_rejected() {
    let mut fleet = Fleet::plan().master(json!({"auto_accept": false})).start();
    fleet.add_agent("pi", json!({}));
    wait_until("a pending key", || keys(&fleet, "minions_pre") == json!(["pi"]));
    fleet.pinch(&["pi", "test.ping"]).expect(2, &["No minions matched"]);
    let finger = fleet.runner(&["key.finger", "pi"])["minions_pre"]["pi"].clone();
    fleet.wait_log("pi", finger.as_str().unwrap());

    fleet.run("pinch-key", &["-y", "-a", "pi"]).expect(0, &[]);
    fleet.wait_up("pi");
    fleet.run("pinch-key", &["-y", "--include-accepted", "-r", "pi"]).expect(0, &[]);
    fleet.wait_log("pi", "its key has been rejected");
    fleet.start_master();
    assert_eq!(keys(&fleet, "minions_rejected"), json!(["pi"]));
    fleet.pinch(&["pi", "test.ping"]).expect(2, &[]);
}

#[test]
fn a_device_shows_both_fingerprints_before_its_key_is_accepted() {
    let mut fleet = Fleet::plan().master(json!({"auto_accept": false})).start();
    let shown = |fleet: &Fleet, function| fleet.call("pi", &["--local", function]);
    fleet.configure_agent("pi", json!({}));
    shown(&fleet, "key.finger").expect(1, &["agent.key, which pinch-agent writes"]);
    fleet.start_agent("pi");
    fleet.wait_log("pi", "pinch-key -a");
    for (function, key) in [("key.finger", "pi"), ("key.finger_master", "master.pub")] {
        let finger = shown(&fleet, function).expect(0, &[]).json()["local"].take();
        let line = format!("{key}:  {}\n", finger.as_str().unwrap());
        fleet.run("pinch-key", &["-f", key]).expect(0, &[&line]);
    }
}

#[test]
fn a_known_id_with_another_key_is_denied_until_an_operator_says_otherwise() {
    let mut fleet = Fleet::of(&["pi"]);
    fleet.add_agent("impostor", json!({"id": "pi"}));
    fleet.wait_log("impostor", "the id pi is already taken by another key");
    let finger = fleet.call("impostor", &["--local", "key.finger"]).expect(0, &[]).json();
    fleet.wait_log("impostor", finger["local"].as_str().unwrap());
    assert_eq!(keys(&fleet, "minions_denied"), json!(["pi"]));
    let who = |fleet: &Fleet| fleet.job(&["pi", "cmd.run", "echo $AGENT"]).json()["pi"].clone();
    assert_eq!(who(&fleet), "pi");

    fleet.runner(&["key.accept", "pi", "include_denied=True"]);
    fleet.wait_log("pi", "replaced");
    fleet.wait_up("pi");
    assert_eq!(who(&fleet), "impostor");
}

#[test]
fn a_deleted_keys_queued_jobs_do_not_go_to_the_next_device_with_its_id() {
    let mut fleet = Fleet::of(&["pi"]);
    fleet.kill_agent("pi");
    let work = Work::new(&fleet, "true");
    let jid = fleet.submit(&["--queue=1h", "pi", "cmd.run", &work.command]);
    fleet.run("pinch-key", &["-y", "-d", "pi"]).expect(0, &[]);
    assert_eq!(fleet.wait_outcomes(&jid), json!({"cancelled": ["pi"]}));
}

#[test]
fn a_damaged_key_stops_that_agent_alone_and_is_left_as_it_is() {
    let fleet = Fleet::of(&["good"]);
    fleet.configure_agent("bad", json!({}));
    let key = fleet.write("bad/state/pki/agent.key", "");
    fleet.spawn("pinch-agent", "bad", &[]).wait().expect(1, &["agent.key is empty or damaged"]);
    assert_eq!(fs::read(key).unwrap(), b"");
    assert_eq!(fleet.job(&["*", "test.ping"]).json(), json!({"good": true}));
}

#[test]
fn an_agent_says_nothing_to_a_master_that_it_does_not_trust() {
    let mut fleet = Fleet::of(&["first-seen"]);
    fleet.add_agent("pinned", json!({"master_finger": master_finger(&fleet)}));
    fleet.wait_up("pinned");

    fleet.master().end_with(Signal::TERM).expect(0, &[]);
    fs::remove_dir_all(fleet.path("master/state")).unwrap();
    fleet.start_master();
    for agent in ["first-seen", "pinned"] {
        fleet.wait_log(agent, "is not a trusted one");
    }
    assert_eq!(keys(&fleet, "minions"), json!([]));

    fleet.add_agent("first-seen", json!({"master_finger": master_finger(&fleet)}));
    fleet.wait_up("first-seen");
}

#[test]
fn the_masters_key_is_rotated_without_touching_a_device() {
    let mut fleet = Fleet::of(&["online", "away"]);
    let old = master_finger(&fleet);
    fleet.add_agent("pinned", json!({"master_finger": old}));
    fleet.wait_up("pinned");
    fleet.kill_agent("away");

    assert_eq!(fleet.runner(&["master.rotate_key"])["not_told_yet"], json!(["away"]));
    fleet.run("pinch-run", &["master.retire_keys"]).expect(1, &["away"]);
    fleet.start_agent("away");
    fleet.wait_up("away");
    let new = master_finger(&fleet);
    assert_eq!(fleet.runner(&["master.retire_keys"])["keys"], json!([new]));
    // A ping's answer shows that what was sent before it has been dealt with.
    fleet.job(&["*", "test.ping"]).expect(0, &[]);

    fleet.start_master();
    for agent in ["online", "away", "pinned"] {
        fleet.start_agent(agent);
        fleet.wait_up(agent);
        let known = fleet.lines(&format!("{agent}/state/pki/master_keys"));
        let trusted: Vec<_> =
            known.iter().filter_map(|line| line.strip_prefix("trusted ")).collect();
        assert_eq!(trusted, [&new]);
    }
    assert_ne!(old, new);
}

#[test]
fn a_clone_is_reported_and_kept_out_and_never_repeats_a_job() {
    let mut fleet = Fleet::of(&["pi"]);
    fleet.configure_agent("clone", json!({"id": "pi"}));
    let copied =
        Command::new("cp").arg("-a").args([fleet.path("pi/state"), fleet.path("clone")]).status();
    assert!(copied.unwrap().success());
    fleet.start_agent("clone");
    fleet.wait_log("clone", "one is a clone");
    assert!(fleet.runner(&["manage.status", "detail=True"])["up"]["pi"]["clone"].is_object());
    assert!(!fleet.log("pi").contains("no link"), "the first device was evicted");

    // The clone takes over when the first device dies, but not the job that that one had.
    let work = Work::gated(&fleet);
    let jid = fleet.submit(&["pi", "cmd.run", &work.command]);
    work.wait_started(1);
    fleet.agent("pi").kill_tree();
    assert_eq!(fleet.wait_outcomes(&jid), json!({"interrupted": ["pi"]}));
    assert_eq!(work.started(), ["pi"]);
}
