//! A device stays reachable: whatever happens to its files, its settings or its master's name.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::thread;

use pinch_tests::{Fleet, Json, has_namespaces, json, wait_until};
use rustix::process::Signal;

/// Stops the agent, makes a change, and requires it to come back and run a command.
#[track_caller]
fn restart_after(fleet: &mut Fleet, change: impl FnOnce(&Fleet)) {
    fleet.agent("pi").end_with(Signal::TERM);
    fleet.wait_down("pi");
    change(fleet);
    fleet.start_agent("pi");
    wait_until("the agent to be back", || {
        assert!(fleet.agent("pi").is_running(), "the agent has ended");
        fleet.is_up("pi")
    });
    assert_eq!(value(fleet, &["cmd.run", "echo back"]), "back");
}

#[track_caller]
fn value(fleet: &Fleet, call: &[&str]) -> Json {
    fleet.job(&[&["pi"], call].concat()).expect(0, &[]).json()["pi"].take()
}

#[track_caller]
fn wait_notice(fleet: &Fleet, text: &str) {
    wait_until(&format!("a notice with {text:?}"), || {
        fleet.runner(&["event.read", "agent/notice", "since=0"]).to_string().contains(text)
    });
}

fn noise(length: usize, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| random.alphabetic()).collect()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] })
        .filter(|path| path.is_file())
        .collect();
    files.sort();
    files
}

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

fn add_interface(fleet: &Fleet, name: &str, address: &str) {
    fleet.write(&format!("board/sys/class/net/{name}/device/uevent"), "");
    fleet.write(&format!("board/sys/class/net/{name}/address"), address);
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

#[test]
fn a_job_cannot_pass_a_limit_and_strand_its_device() {
    let mut fleet = Fleet::of(&["pi"]);
    let set_grain = |fleet: &Fleet, sls: &str| {
        fleet.write("srv/g.sls", &format!("large:\n  grains.present:\n    - value: {sls}\n"));
        fleet.job(&["pi", "state.apply", "g"])
    };
    value(&fleet, &["grains.setval", "a", &noise(110_000, 1)]);
    value(&fleet, &["grains.setval", "b", &noise(110_000, 2)]);
    fleet.job(&["pi", "grains.setval", "c", &noise(120_000, 3)]).expect(1, &["no room"]);
    // Small on the wire, but more than the master will unpack.
    set_grain(&fleet, "{{ [0] * 140000 }}").expect(1, &["no room"]);
    let long = format!("{{A: {}}}", noise(70_000, 4));
    fleet.job(&["pi", "environ.setenv", &long, "update_minion=True"]).expect(1, &["must fit"]);
    let jobs: String =
        (0..1100).map(|n| format!("  j{n}: {{function: test.ping, days: 9}}\n")).collect();
    fleet.write("pillar/top.sls", "base: {'*': [p]}");
    fleet.write("pillar/p.sls", &format!("schedule:\n{jobs}"));
    value(&fleet, &["saltutil.refresh_pillar"]);
    fleet.wait_log("pi", "a schedule holds at most");

    restart_after(&mut fleet, |_| {});
    assert_eq!(value(&fleet, &["grains.get", "b"]), noise(110_000, 2));
    assert_eq!(value(&fleet, &["grains.get", "c"]), "");
}

#[test]
fn grains_that_are_too_large_at_the_start_are_left_out_until_they_are_removed() {
    let mut fleet = Fleet::of(&["pi"]);
    for large in [noise(400_000, 1), format!("[{}]", "0,".repeat(140_000))] {
        restart_after(&mut fleet, |fleet| {
            fleet.write("pi/conf/grains", &format!("role: kiosk\nlarge: {large}\n"));
        });
        wait_notice(&fleet, "1 of them: large");
        value(&fleet, &["grains.setval", "site", "north"]);
        fleet.job(&["-C", "G@role:kiosk and G@site:north", "test.ping"]).expect(0, &["pi"]);
        value(&fleet, &["grains.delkey", "large", "force=True"]);
        assert_eq!(fleet.lines("pi/conf/grains"), ["role: kiosk", "site: north"]);
    }
}

#[test]
fn no_setting_strands_a_device_that_has_worked() {
    let mut fleet = Fleet::of(&["pi"]);
    let finger = fleet.runner(&["token.create"])["master_finger"].clone();
    let extremes = [
        "heartbeat_interval: 0.000001\noutbox_size: 0\nprocess_count_max: 9999999".into(),
        "outbox_grace: 18446744073709549000.0\nheartbeat_interval: 99999999999".into(),
        format!("master_finger: {finger}\nenrol_token: {}", noise(2000, 1)),
        format!("grains: {{large: {}}}", noise(400_000, 2)),
    ];
    let errors = [
        "heartbeat_interval: 5mins".into(),
        "master: [unclosed".into(),
        "master: []".into(),
        "id: a/b".into(),
        "id: '{seriel}'".into(),
        "master_finger: ab:cd".into(),
        "user: nobody-has-this-name".into(),
        "disable_modules: [cmd]".into(),
        format!("deep: {}{}", "[".repeat(150), "]".repeat(150)),
        "#".repeat(17 << 20),
    ];
    for (code, texts) in [(1, &errors[..]), (0, &extremes[..])] {
        for text in texts {
            println!("{text:.80}");
            restart_after(&mut fleet, |fleet| {
                drop(fleet.write("pi/conf/minion.d/tune.conf", text))
            });
            fleet.spawn("pinch-agent", "pi", &["--check-config"]).wait().expect(code, &[]);
        }
    }
    wait_notice(&fleet, "tune.conf:1: heartbeat_interval");
}

#[test]
fn every_error_is_listed_and_valid_restrictions_still_apply() {
    let mut fleet = Fleet::plan()
        .agent("pi", json!({"update_keys": ["old"], "minion_pillar_cache": true, "site": "north"}))
        .start();
    let faulty = "site: south\nrecon_max: soon\nbeacons: {a: b: c}\nupdate_keys: [new]\n\
        minion_pillar_cache: false\noutbox_size: big\nmine_functions: ]\nid: a/b\n";
    restart_after(&mut fleet, |fleet| drop(fleet.write("pi/conf/minion.d/x.conf", faulty)));
    let listed = ["x.conf:2: recon_max", "x.conf:3:", "x.conf:6: outbox_size", "x.conf:7:", "id: "];
    let checked = fleet.spawn("pinch-agent", "pi", &["--check-config"]).wait().expect(1, &listed);
    assert_eq!(checked.err.lines().count(), listed.len(), "{checked}");
    let in_force = ["site", "update_keys", "minion_pillar_cache"]
        .map(|key| value(&fleet, &["config.get", key]));
    assert_eq!(json!(in_force), json!(["north", ["new"], false]));

    let other = ["ab"; 32].join(":");
    fleet.write("pi/conf/minion.d/x.conf", &format!("{faulty}master_finger: {other}\n"));
    fleet.start_agent("pi");
    fleet.wait_log("pi", "is not a trusted one");
}

#[test]
fn a_device_keeps_its_master_when_the_file_that_named_it_is_emptied() {
    let mut fleet = Fleet::of(&[]);
    let joined = format!("id: pi\nmaster: 127.0.0.1:{}\n", fleet.port);
    fleet.write("pi/conf/minion", "state_dir: @ROOT@/pi/state");
    fleet.write("pi/conf/minion.d/join.conf", &joined);
    fleet.start_agent("pi");
    fleet.wait_up("pi");
    restart_after(&mut fleet, |fleet| drop(fleet.write("pi/conf/minion.d/join.conf", "")));
    wait_notice(&fleet, "no file sets it any more");
    fleet.wait_log("master", "pi reports: the config has errors");
}

#[test]
fn a_device_that_has_never_started_stops_at_a_bad_setting() {
    let fleet = Fleet::of(&[]);
    fleet.configure_agent("pi", json!({"heartbeat_interval": "5mins"}));
    fleet.spawn("pinch-agent", "pi", &[]).wait().expect(1, &["heartbeat_interval"]);
}

#[test]
fn an_id_keeps_its_address_on_its_own_board_and_not_on_another() {
    let mut fleet = Fleet::of(&[]);
    let set_serial = |fleet: &Fleet, serial| {
        fleet.write("board/sys/firmware/devicetree/base/serial-number", serial);
    };
    let id =
        |fleet: &Fleet| fleet.call("pi", &["--local", "grains.get", "id"]).json()["local"].take();
    add_interface(&fleet, "wlan0", "b8:27:eb:00:00:01");
    set_serial(&fleet, "a1");
    fleet.add_agent(
        "pi",
        json!({"id": "pi-{mac}", "root_dir": "@ROOT@/board", "state_dir": "/state"}),
    );
    fleet.wait_up("pi-b827eb000001");

    add_interface(&fleet, "eth0", "0c:5b:8f:27:9a:64");
    assert_eq!(id(&fleet), "pi-b827eb000001");
    fs::remove_dir_all(fleet.path("board/sys/class/net/wlan0")).unwrap();
    assert_eq!(id(&fleet), "pi-b827eb000001");
    fleet.write("board/state/id-mac", "b827eb000003 a1\n");
    assert_eq!(id(&fleet), "pi-b827eb000001");
    set_serial(&fleet, "b2");
    assert_eq!(id(&fleet), "pi-0c5b8f279a64");
}

/// Passes connections on to a port of 127.0.0.1, or with `None` closes them.
fn serve(listener: TcpListener, port: Option<u16>) {
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Some(port) = port else { continue };
            let far = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
            for (from, to) in [(&near, &far), (&far, &near)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
}

#[test]
fn a_master_is_found_behind_addresses_that_are_silent_or_not_its_own() {
    if !has_namespaces() {
        return;
    }
    let mut fleet = Fleet::of(&[]);
    let listen = |host| TcpListener::bind((Ipv4Addr::new(127, 0, 0, host), fleet.port)).unwrap();
    // A listener whose queue is full drops what comes, as a dead route does.
    let _silent = [2, 3, 4].map(listen).map(|listener| {
        rustix::net::listen(&listener, 0).unwrap();
        (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener)
    });
    serve(listen(8), None);
    serve(listen(200), Some(fleet.port));
    fleet.write("hosts", &[2, 3, 4, 8, 200].map(|host| format!("127.0.0.{host} hub\n")).concat());
    fleet.configure_agent("pi", json!({"master": "hub"}));
    let mut agent = fleet.in_namespace("pinch-agent", "pi", "mount --bind @ROOT@/hosts /etc/hosts");
    agent.env("RESOLV_MULTI", "on");
    fleet.start_agent_as("pi", agent);
    fleet.wait_up("pi");
    assert!(!fleet.log("pi").contains("no link"));
}

#[test]
fn a_hang_up_ends_neither_daemon() {
    let mut fleet = Fleet::of(&["pi"]);
    fleet.master().signal(Signal::HUP);
    fleet.agent("pi").signal(Signal::HUP);
    fleet.wait_log("master", "SIGHUP");
    fleet.wait_log("pi", "SIGHUP");
    assert_eq!(value(&fleet, &["test.ping"]), true);
    fleet.agent("pi").end_with(Signal::TERM).expect(0, &[]);
}

#[test]
fn a_used_token_leaves_the_device() {
    let mut fleet = Fleet::plan().master(json!({"auto_accept": false})).start();
    let made = fleet.runner(&["token.create", "uses=5"]);
    let token = made["token"].as_str().unwrap();
    fleet.write(
        "pi/conf/minion.d/site.conf",
        &format!("# Ours.\nenrol_token: {token}\nsite: north\n"),
    );
    fleet.add_agent("pi", json!({"enrol_token": token, "master_finger": made["master_finger"]}));
    fleet.wait_up("pi");
    assert!(!value(&fleet, &["config.get", "enrol_token"]).to_string().contains(token));
    assert_eq!(
        fleet.lines("pi/conf/minion.d/site.conf"),
        ["# Ours.", "enrol_token: ", "site: north"]
    );
    for file in files_under(&fleet.path("pi")) {
        let bytes = fs::read(&file).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(token), "{}", file.display());
    }
    // The saved settings are compressed, so they are looked at by putting them in force.
    restart_after(&mut fleet, |fleet| drop(fleet.write("pi/conf/minion.d/x.conf", "]")));
    fleet.run("pinch-key", &["-y", "-d", "pi"]).expect(0, &[]);
    fleet.wait_log("pi", "waiting for `pinch-key -a pi`");
    assert!(!fleet.log("pi").contains("enrolment token"));
}
