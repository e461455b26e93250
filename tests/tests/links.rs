//! Links that break, go silent or carry rubbish, and daemons that cannot start.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use pinch_tests::{Fleet, PATIENCE, has_namespaces, json, wait_for, wait_until};
use rustix::process::Signal;

#[test]
fn both_ends_notice_a_link_that_swallows_and_the_agent_comes_back() {
    let mut fleet = Fleet::plan().agent("pi", json!({"heartbeat_interval": 1})).relayed().start();
    let pid = fleet.agent("pi").pid();
    fleet.relay().swallow(true);
    fleet.wait_log("pi", "the peer has gone silent");
    fleet.wait_down("pi");
    fleet.relay().swallow(false);
    fleet.relay().cut();
    fleet.wait_up("pi");
    assert_eq!(fleet.job(&["pi", "test.ping"]).json(), json!({"pi": true}));
    assert!(fleet.agent("pi").is_running() && fleet.agent("pi").pid() == pid);
}

#[test]
fn an_agent_goes_through_its_masters_until_one_answers() {
    let mut fleet = Fleet::of(&[]);
    let closed = TcpListener::bind("127.0.0.2:0").unwrap().local_addr().unwrap().to_string();
    fleet.add_agent("pi", json!({"master": [closed, "localhost"]}));
    fleet.wait_up("pi");
    assert!(fleet.log("pi").contains(&format!("no link to {closed}")));
}

#[test]
fn the_masters_name_is_looked_up_afresh_and_a_failed_lookup_ends_nothing() {
    if !has_namespaces() {
        return;
    }
    let mut fleet = Fleet::of(&[]);
    fleet.write("hosts", "");
    fleet.write("nsswitch.conf", "hosts: files\n");
    fleet.configure_agent("pi", json!({"master": "hub.test"}));
    let resolver =
        "for file in hosts nsswitch.conf; do mount --bind @ROOT@/$file /etc/$file || exit; done";
    fleet.start_agent_as("pi", fleet.in_namespace("pinch-agent", "pi", resolver));
    fleet.wait_log("pi", "failed to lookup address");
    fleet.write("hosts", "127.0.0.2 hub.test\n");
    fleet.wait_log("pi", "Connection refused");
    fleet.write("hosts", "127.0.0.1 hub.test\n");
    fleet.wait_up("pi");
}

#[test]
fn agents_behind_one_address_are_each_present_until_one_stops() {
    let mut fleet = Fleet::plan().agents(&["a", "b", "c"]).relayed().start();
    fleet.agent("b").end_with(Signal::TERM).expect(0, &[]);
    fleet.wait_down("b");
    assert_eq!(fleet.runner(&["manage.status"]), json!({"up": ["a", "c"], "down": ["b"]}));
    let details = fleet.runner(&["manage.status", "detail=True"]);
    assert!(details["down"]["b"]["last_seen"].is_string(), "{details}");
    assert_eq!(details["up"]["a"]["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(fleet.runner(&["manage.versions"])["Minion offline"], json!({"b": false}));
}

#[test]
fn a_job_costs_other_agents_no_bytes() {
    let mut fleet = Fleet::plan().agent("b", json!({"heartbeat_interval": 3600})).relayed().start();
    fleet.add_agent("a", json!({"master_port": fleet.port}));
    fleet.wait_up("a");
    // An agent fetches its pillar when it has connected.
    fleet.wait_log("b", "running saltutil.refresh_pillar");
    wait_until("its worker to end", || fleet.agent("b").tree().len() == 1);
    fleet.job(&["b", "test.ping"]).expect(0, &[]);
    let before = (fleet.relay().up(), fleet.relay().down());
    for _ in 0..20 {
        fleet.job(&["a", "cmd.run", "echo"]).expect(0, &[]);
    }
    // Nor does another's key being deleted make it shake hands again.
    fleet.run("pinch-key", &["-y", "-d", "a"]).expect(0, &[]);
    assert_eq!((fleet.relay().up(), fleet.relay().down()), before);
    assert_eq!(fleet.relay().connections(), 1);
}

#[test]
fn rubbish_closes_its_own_connection_alone() {
    let fleet = Fleet::plan().agents(&["pi"]).relayed().start();
    let oversized = b"pinch\x01\xff\xff".to_vec();
    let short = b"pinch\x01\x00\x03abc".to_vec();
    let forged = [&b"pinch\x01\x00\x20"[..], &[9; 32], b"\x00\x60", &[7; 96]].concat();
    for rubbish in
        [b"GET / HTTP/1.1\r\n\r\n".to_vec(), b"pinch\x02".to_vec(), oversized, short, forged]
    {
        let mut socket = TcpStream::connect(("127.0.0.1", fleet.port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(&rubbish).unwrap();
        let closed = socket.read_to_end(&mut Vec::new());
        assert!(!closed.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock));
    }
    assert_eq!(fleet.job(&["pi", "test.ping"]).json(), json!({"pi": true}));
    assert_eq!(fleet.relay().connections(), 1);
}

#[test]
fn a_daemon_that_cannot_start_says_why_in_one_line() {
    let fleet = Fleet::of(&["pi"]);
    let fails = |program, node, text: &str| {
        let ran = fleet.spawn(program, node, &["-l", "error"]).wait().expect(1, &[text]);
        assert_eq!(ran.err.lines().count(), 1, "{ran}");
    };
    fails("pinch-master", "master", "another copy is already running");
    fails("pinch-agent", "pi", "another copy is already running");

    let config =
        format!("interface: 127.0.0.1\nret_port: {}\nstate_dir: @ROOT@/second/state", fleet.port);
    fleet.write("second/conf/master", &config);
    fails("pinch-master", "second", &format!("cannot listen on 127.0.0.1:{}", fleet.port));
    fleet.spawn("pinch", "second", &["*", "test.ping"]).wait().expect(1, &["not running"]);
    fleet.spawn("pinch-master", "second", &["--check-config"]).wait().expect(0, &["valid"]);

    fleet.write("second/conf/master", "# ports\nret_port: many\n");
    fails("pinch-master", "second", "master:2: ret_port");
    fleet.write("second/conf/master", "state_dir: @ROOT@/second/conf/master/state\n");
    fails("pinch-master", "second", "cannot use");
    fleet.spawn("pinch-agent", "pi", &["--daemon"]).wait().expect(64, &["unknown option"]);
}

#[test]
fn an_idle_or_pinged_agent_writes_nothing() {
    let mut fleet = Fleet::plan().agent("pi", json!({"log_level": "quiet"})).relayed().start();
    fleet.job(&["pi", "cmd.run", "echo"]).expect(0, &[]);
    let outbox = fleet.path("pi/state/outbox");
    wait_until("the outbox to drain", || std::fs::read_dir(&outbox).unwrap().count() == 1);
    let snapshot = |fleet: &Fleet| {
        let mut find = std::process::Command::new("find");
        find.arg(fleet.path("pi/state")).args(["-printf", "%p %s %C@\n"]).output().unwrap().stdout
    };
    let before = snapshot(&fleet);
    for function in ["test.ping", "grains.items", "status.uptime", "disk.usage"] {
        fleet.job(&["pi", function]).expect(0, &[]);
    }
    fleet.start_master();
    fleet.wait_up("pi");
    assert_eq!(String::from_utf8_lossy(&snapshot(&fleet)), String::from_utf8_lossy(&before));
}

#[test]
fn an_agents_memory_is_the_same_after_many_jobs_and_failed_connections() {
    memory_is_the_same_after(100, 1000);
}

#[test]
#[ignore = "takes minutes"]
fn an_agents_memory_is_the_same_after_ten_thousand_of_each() {
    memory_is_the_same_after(10_000, 10_000);
}

fn memory_is_the_same_after(jobs: u64, failures: u64) {
    let config = json!({"recon_default": 1, "recon_max": 1, "log_level": "quiet"});
    let mut fleet = Fleet::plan().agent("pi", config).relayed().start();
    let mut churn = |jobs: u64, failures: u64| {
        for _ in 0..jobs {
            fleet.job(&["pi", "cmd.run", "echo"]).expect(0, &[]);
        }
        let before = fleet.relay().connections();
        fleet.relay().block(true);
        wait_for("failed connections", || {
            (fleet.relay().connections() > before + failures).then_some(())
        });
        fleet.relay().block(false);
        fleet.wait_up("pi");
        fleet.agent("pi").memory("RssAnon")
    };
    let (warm, after) = (churn(10, 100), churn(jobs, failures));
    assert!(after <= warm + 128 * 1024, "{warm} bytes grew to {after}");
}
