//! `pinch-call --diagnose`.

use pinch_tests::{Fleet, Json, Process, has_namespaces, json};

use crate::servers::{P256, nginx, tinyproxy};
use crate::{TLS_1_3, finger, proxy_url};

/// Each case is an entry of `master`, the step at which it stops, and words from what is said of it.
fn check(fleet: &Fleet, mut config: Json, cases: &[(String, &str, &str)]) {
    config["master"] = cases.iter().map(|(master, ..)| master.as_str()).collect();
    fleet.configure_agent("pi", config);
    let report = fleet.call("pi", &["--diagnose"]).expect(1, &["not running"]).json();
    let routes = report["local"]["routes"].as_array().unwrap();
    assert_eq!(routes.len(), cases.len());
    for (found, (master, step, words)) in routes.iter().zip(cases) {
        assert!(found["step"] == *step && found.to_string().contains(words), "{master}: {found}");
    }
}

#[test]
fn each_route_is_followed_to_the_step_that_fails() {
    let fleet = Fleet::of(&[]);
    let config =
        json!({"master_command": "echo no carrier >&2", "master_finger": finger(&Fleet::of(&[]))});
    check(
        &fleet,
        config,
        &[
            ("https://hub direct".into(), "config", "ws:// or wss://"),
            ("127.0.0.2 direct".into(), "route", "Connection refused"),
            ("hub via command".into(), "command", "no carrier"),
            ("wss://hub via command".into(), "command", "no carrier"),
            (format!("wss://127.0.0.1:{} direct", fleet.port), "tls", "takes ws://"),
            ("127.0.0.1 direct".into(), "master key", &finger(&fleet)),
        ],
    );
}

#[test]
fn what_a_proxy_or_a_web_server_refuses_is_explained() {
    let fleet = Fleet::of(&[]);
    let Some(old) = nginx(&fleet, P256, "ssl_protocols TLSv1.2;") else { return };
    let Some(web) = nginx(&fleet, P256, TLS_1_3) else { return };
    let Some(proxy) = tinyproxy(&fleet, fleet.port) else { return };
    let at = |scheme, port, rest| format!("{scheme}127.0.0.1:{port}{rest}");
    check(
        &fleet,
        json!({"master_proxy": proxy_url(&proxy, "0pen-sesame"), "master_finger": finger(&fleet)}),
        &[
            (at("wss://", web.port, "/link"), "proxy", "403"),
            ("127.0.0.2".into(), "proxy", "cannot find or reach"),
            (at("wss://", old.port, "/link direct"), "tls", "no TLS 1.3"),
            (at("wss://", web.port, "/other direct"), "websocket", "404"),
            (at("wss://", web.port, "/bare direct"), "websocket", "Upgrade and Connection"),
            (at("ws://", web.port, "/link direct"), "websocket", "one for wss://"),
            (at("", web.port, " direct"), "handshake", "takes ws:// or wss://"),
            (format!("localhost:{} direct", web.port), "handshake", "does not speak this pinch"),
        ],
    );
}

#[test]
fn a_name_that_is_unknown_is_the_masters_or_the_proxys() {
    if !has_namespaces() {
        return;
    }
    let fleet = Fleet::plan().file("nsswitch.conf", "hosts: files\n").lay_out();
    let masters = ["hub.test direct", "hub.test"];
    fleet.configure_agent("pi", json!({"master": masters, "master_proxy": "proxy.test"}));
    let resolver = "mount --bind @ROOT@/nsswitch.conf /etc/nsswitch.conf";
    let mut command = fleet.in_namespace("pinch-call", "pi", resolver);
    command.arg("--diagnose");
    let said = ["step:    name", "the name in master,", "the proxy's name in master_proxy"];
    Process::start(command, &fleet.scratch_path("call")).wait().expect(1, &said);
}

#[test]
fn the_state_of_its_own_key_is_told_and_the_daemons_link_is_left_alone() {
    let mut fleet = Fleet::plan().master(json!({"auto_accept": false})).start();
    let diagnose = |fleet: &Fleet| fleet.spawn("pinch-call", "pi", &["--diagnose"]).wait();
    fleet.add_agent("pi", json!({}));
    fleet.wait_log("pi", "waiting for `pinch-key");
    diagnose(&fleet).expect(1, &["agent: waiting for", "own key", "not accepted yet"]);

    fleet.run("pinch-key", &["-y", "-a", "pi"]).expect(0, &[]);
    fleet.wait_up("pi");
    diagnose(&fleet).expect(0, &["agent: connected to 127.0.0.1 as pi\n127.0.0.1: works\n"]);
    assert!(!fleet.log("pi").contains("no link"));

    fleet.configure_agent("twin", json!({"id": "pi"}));
    fleet.call("twin", &["--diagnose"]).expect(1, &["already taken by another key"]);
    fleet.run("pinch-key", &["-y", "-r", "pi", "--include-accepted"]).expect(0, &[]);
    fleet.wait_log("pi", "has been rejected");
    diagnose(&fleet).expect(1, &["agent: no link", "has been rejected", "pinch-key -d pi"]);
}
