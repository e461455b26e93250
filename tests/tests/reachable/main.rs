//! A device stays reachable: whatever happens to its files, its settings or its master's name.

mod damage;
mod limits;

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

fn add_interface(fleet: &Fleet, name: &str, address: &str) {
    fleet.write(&format!("board/sys/class/net/{name}/device/uevent"), "");
    fleet.write(&format!("board/sys/class/net/{name}/address"), address);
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
        "shell_forwards: [localhost]".into(),
        "id: a/b".into(),
        "id: '{seriel}'".into(),
        "master_finger: ab:cd".into(),
        "user: nobody-has-this-name".into(),
        "whitelist_state_modules: [cmd]".into(),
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

    let limits = json!({
        "shell_enabled": false,
        "shell_forwards": ["localhost:22"],
        "disable_modules": ["pkg"],
        "whitelist_modules": ["cmd", "config", "test"],
        "minion_blackout": true,
        "minion_blackout_whitelist": ["cmd.run", "config.get"],
    });
    restart_after(&mut fleet, |fleet| {
        drop(fleet.write("pi/conf/minion.d/y.conf", &limits.to_string()))
    });
    for (key, wanted) in limits.as_object().unwrap() {
        assert_eq!(value(&fleet, &["config.get", key]), *wanted, "{key}");
    }
    fleet.pinch(&["pi", "test.echo", "x"]).expect(1, &["blackout"]);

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
