//! Has one build store something in every format, and another show that it all still counts.
//!
//! Commands find the fleet's folder in `$FLEET`, so what is stored can be opened in another place.

use std::fs;
use std::path::PathBuf;

use pinch_tests::{Fleet, Json, json, wait_for, wait_until};
use rustix::process::Signal;

/// What the test must remember between the two builds: jids, a token, a time.
pub const NOTES: &str = "notes.json";

const MODULE: &str = r#"#!/bin/sh
read -r request
case $PINCH_REQUEST in
describe) echo '{"pinch": 1, "return": {"functions": {"speed": {}}}}' ;;
*) echo '{"pinch": 1, "return": 1200}' ;;
esac
"#;

const TREE: [(&str, &str); 8] = [
    ("srv/top.sls", "base: {'*': [app]}"),
    (
        "srv/app.sls",
        "app.conf:\n  file.managed:\n    - name: {{ salt['environ.get']('FLEET') }}/app.conf\n    \
         - source: salt://app.j2\n    - template: jinja",
    ),
    ("srv/app.j2", "{{ pillar.word }}\n"),
    ("srv/_modules/fan.sh", MODULE),
    (
        "srv/reboot.sls",
        "before: {cmd.run: [name: echo before >> $FLEET/steps]}\n\
         boot: {system.reboot: [onchanges: [before]]}\n\
         after: {cmd.run: [name: echo after >> $FLEET/steps, require: [boot]]}",
    ),
    (
        "srv/react.sls",
        "note: {local.cmd.run: [tgt: pi, arg: ['echo {{ data.data.n }} >> $FLEET/reacted']]}",
    ),
    ("pillar/top.sls", "base: {'*': [device]}"),
    (
        "pillar/device.sls",
        "word: hello\nschedule: {pillars: {function: test.ping, once: '2099-01-01T00:00:00'}}",
    ),
];

/// Its next run is set by the seed that the agent has stored.
const SPLAYED: [&str; 4] =
    ["function=test.ping", "once='2099-01-01T00:00:00'", "splay=86400", "timezone=UTC0"];

/// Too long for one message or one row, even when it is deflated.
const LONG_LINES: u32 = 12_000;

fn long_return() -> String {
    (1..=LONG_LINES).map(|line| line.to_string()).collect::<Vec<_>>().join("\n")
}

/// A fleet of `pi` and `away` with nothing started. No key is accepted without a reason.
pub fn lay_out(master_build: Option<PathBuf>, agent_build: Option<PathBuf>) -> Fleet {
    let mut fleet = Fleet::plan().lay_out();
    (fleet.master_build, fleet.agent_build) = (master_build, agent_build);
    for (path, text) in TREE {
        fleet.write(path, text);
    }
    fleet.configure_master(master_config());
    fleet.write("boot", "first");
    fleet.configure_agent("pi", device_config());
    fleet.configure_agent("away", json!({}));
    fleet
}

pub fn master_config() -> Json {
    json!({
        "auto_accept": false,
        "keep_jobs_seconds": 0,
        "reactor": [{"test/event": ["salt://react.sls"]}],
        "schedule": {"masters": {"function": "manage.up", "once": "2099-01-01T00:00:00"}},
    })
}

fn device_config() -> Json {
    json!({
        "minion_pillar_cache": true,
        "boot_id_file": "@ROOT@/boot",
        "shutdown_command": ["sh", "-c", "touch $FLEET/rebooting"],
    })
}

pub fn enrol(fleet: &mut Fleet) {
    fleet.start_master();
    for id in ["pi", "away"] {
        fleet.start_agent(id);
        wait_until("a key", || fleet.run("pinch-key", &["-y", "-a", id]).out.contains("Key for"));
        fleet.wait_up(id);
    }
}

#[track_caller]
fn on_pi(fleet: &Fleet, words: &[&str]) -> Json {
    fleet.job(&[&["pi"], words].concat()).expect(0, &[]).json()["pi"].take()
}

#[track_caller]
fn called(fleet: &Fleet, words: &[&str]) -> Json {
    fleet.call("pi", words).expect(0, &[]).json()["local"].take()
}

fn next_splayed_run(fleet: &Fleet) -> Json {
    wait_for("the saved schedule", || {
        let ran = fleet.call("pi", &["schedule.job_status", "splayed"]);
        (ran.code == 0).then(|| ran.json()["local"].get("_next_fire_time").cloned())?
    })
}

/// Everyday work, and then a master that stops with work undone. `pi` is left running.
pub fn store(fleet: &mut Fleet) {
    on_pi(fleet, &["state.apply"]);
    assert_eq!(fleet.lines("app.conf"), ["hello"]);
    on_pi(fleet, &["saltutil.sync_all"]);
    on_pi(fleet, &["saltutil.refresh_pillar"]);
    on_pi(fleet, &["grains.setval", "site", "Zürich"]);
    on_pi(fleet, &["mine.send", "test.echo", "mined"]);
    on_pi(fleet, &[&["schedule.add", "splayed"][..], &SPLAYED].concat());
    on_pi(fleet, &["beacons.add", "load", "[averages: {1m: [0, 9999]}, emitatstartup: false]"]);
    on_pi(fleet, &["beacons.save"]);
    on_pi(fleet, &["event.send", "test/event", "{n: 1}"]);
    wait_until("a reaction", || fleet.lines("reacted") == ["1"]);

    fleet.kill_agent("away");
    let submit = |words: &[&str]| fleet.submit(&[&["--queue=365d"], words].concat());
    let gated = format!(
        "echo ran >> $FLEET/runs; while [ -d $FLEET -a ! -e $FLEET/go ]; do sleep 0.05; done; seq {LONG_LINES}"
    );
    let token = ["--create-token", "--quiet", "--expires=3650d", "--ids=new"];
    let notes = json!({
        "short": submit(&["pi", "cmd.run", "echo short"]),
        "long": submit(&["pi", "cmd.run", &format!("seq {LONG_LINES}")]),
        "queued": submit(&["away", "cmd.run", "echo queued"]),
        "unsent": fleet.submit(&["pi", "cmd.run", &gated]),
        "paused": fleet.submit(&["pi", "state.apply", "reboot"]),
        "token": fleet.run("pinch-key", &token).expect(0, &[]).out.trim(),
        "splayed": next_splayed_run(fleet),
        "finger": master_finger(fleet),
    });
    fleet.write(NOTES, &format!("{notes:#}\n"));
    fleet.wait_return(notes["long"].as_str().unwrap(), "pi");
    wait_until("two jobs", || fleet.path("runs").exists() && fleet.path("rebooting").exists());

    let gated = processes_with(fleet, "$FLEET/go");
    fleet.master().end_with(Signal::TERM);
    fleet.write("go", "");
    wait_until("the job's worker to end", || gated.iter().all(|pid| pinch_tests::has_ended(*pid)));
    called(fleet, &["event.send", "test/event", "{n: 2}"]);
    fleet.write("boot", "second");
}

/// The shells below `pi` whose command has this text, and the processes that started them.
fn processes_with(fleet: &mut Fleet, text: &str) -> Vec<u32> {
    let read =
        |pid: u32, file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let parent = |pid| read(pid, "stat").rsplit_once(')')?.1.split(' ').nth(2)?.parse().ok();
    let shells =
        fleet.agent("pi").tree().into_iter().filter(|it| read(*it, "cmdline").contains(text));
    let found: Vec<u32> = shells.filter_map(parent).collect();
    assert!(!found.is_empty());
    found
}

pub fn master_finger(fleet: &Fleet) -> String {
    let printed = fleet.run("pinch-key", &["--out=json", "-f", "master.pub"]).expect(0, &[]).json();
    printed["local"]["master.pub"].as_str().unwrap().into()
}

fn notes(fleet: &Fleet) -> Json {
    serde_json::from_str(&fleet.lines(NOTES).concat()).unwrap()
}

/// With `pi` started again and no master, all that it answers comes from what it stored.
pub fn check_device(fleet: &Fleet) {
    assert_eq!(next_splayed_run(fleet), notes(fleet)["splayed"]);
    let _ = fs::remove_file(fleet.path("app.conf"));
    called(fleet, &["state.apply"]);
    assert_eq!(fleet.lines("app.conf"), ["hello"]);
    assert_eq!(called(fleet, &["grains.get", "site"]), "Zürich");
    assert_eq!(called(fleet, &["fan.speed"]), 1200);
    assert!(called(fleet, &["beacons.list", "return_yaml=False"])["load"].is_array());
    assert_eq!(called(fleet, &["schedule.job_status", "pillars"])["function"], "test.ping");
}

/// Starts the master and `away`. Nothing is lost, and nothing is done twice.
pub fn check_fleet(fleet: &mut Fleet) {
    let notes = notes(fleet);
    fleet.start_master();
    fleet.start_agent("away");
    let returned = |job: &str, id: &str| {
        let jid = notes[job].as_str().unwrap();
        wait_until(job, || fleet.wait_outcomes(jid) == json!({"succeeded": [id]}));
        fleet.wait_return(jid, id)
    };
    assert_eq!(returned("short", "pi"), "short");
    assert!(returned("long", "pi") == long_return());
    assert!(returned("unsent", "pi") == long_return());
    assert_eq!(returned("queued", "away"), "queued");
    assert_eq!(returned("paused", "pi").as_object().unwrap().len(), 3);
    assert_eq!(on_pi(fleet, &["mine.get", "pi", "test.echo"]), json!({"pi": "mined"}));

    on_pi(fleet, &["event.send", "test/event", "{n: 3}"]);
    let mut reacted =
        wait_for("reactions", || Some(fleet.lines("reacted")).filter(|it| it.len() > 2));
    reacted.sort();
    assert_eq!(reacted, ["1", "2", "3"]);
    let logged = fleet.run("pinch-run", &["state.event", "test/event", "count=3", "since=0"]);
    let number = |line: &str| {
        serde_json::from_str::<Json>(line.split_once('\t').unwrap().1).unwrap()["data"]["n"].take()
    };
    assert_eq!(logged.out.lines().map(number).collect::<Json>(), json!([1, 2, 3]));
    assert_eq!([fleet.lines("runs"), fleet.lines("steps")].concat(), ["ran", "before", "after"]);

    fleet
        .add_agent("new", json!({"enrol_token": notes["token"], "master_finger": notes["finger"]}));
    fleet.wait_up("new");
    for node in ["master", "pi", "away"] {
        let log = fleet.log(node);
        assert!(!log.contains("damaged") && !log.contains("set aside"), "{log}");
    }
}
