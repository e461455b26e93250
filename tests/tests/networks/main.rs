//! Links through proxies, WebSockets, TLS and commands.

mod diagnosis;
mod servers;

use std::fs;

use pinch_tests::{Fleet, Json, has_ended, json, reserve_port, wait_for, wait_until};

use self::servers::{P256, P384, RSA, Server, certificate, nginx, nginx_before, tinyproxy};

const TLS_1_3: &str = "ssl_protocols TLSv1.2 TLSv1.3;";
/// Needs nothing but bash.
const RELAY: &str = "exec 3<>/dev/tcp/%h/%p; cat <&3 & cat >&3";

fn finger(fleet: &Fleet) -> String {
    let printed = fleet.run("pinch-key", &["-f", "master.pub"]).expect(0, &[]).out;
    printed.split_whitespace().last().unwrap().into()
}

fn wss(fleet: &Fleet, port: u16, path: &str) -> Json {
    json!({"master": format!("wss://localhost:{port}{path}"), "master_finger": finger(fleet)})
}

fn proxy_url(proxy: &Server, password: &str) -> String {
    format!("http://pi:{password}@127.0.0.1:{}", proxy.port)
}

/// Sends a file that does not compress to the device, and has it returned, on one unbroken link.
fn carries_bulk_both_ways(fleet: &Fleet, id: &str) {
    let text: String = std::iter::repeat_with(fastrand::alphanumeric).take(1 << 20).collect();
    fleet.write("srv/bulk", &text);
    fleet.wait_up(id);
    assert!(fleet.job(&[id, "cp.get_file_str", "salt://bulk"]).json() == json!({id: text}));
    assert_eq!(fleet.log(id).matches("connected to").count(), 1, "{}", fleet.log(id));
}

#[test]
fn ret_port_takes_a_websocket_beside_plain_links() {
    let mut fleet = Fleet::of(&["plain"]);
    fleet.add_agent("pi", json!({"master": format!("ws://127.0.0.1:{}", fleet.port)}));
    carries_bulk_both_ways(&fleet, "pi");
    assert_eq!(fleet.job(&["*", "test.ping"]).json(), json!({"pi": true, "plain": true}));
    fleet.kill_agent("pi");
    assert_eq!(fleet.call("pi", &["cp.list_master"]).json(), json!({"local": ["bulk"]}));
}

#[test]
fn wss_passes_nginx_with_any_usual_certificate() {
    let mut fleet = Fleet::of(&[]);
    for (id, key) in [("rsa", RSA), ("p256", P256), ("p384", P384)] {
        let Some(nginx) = nginx(&fleet, key, TLS_1_3) else { return };
        fleet.add_agent(id, wss(&fleet, nginx.port, "/link"));
        carries_bulk_both_ways(&fleet, id);
    }
}

#[test]
fn the_apis_own_port_takes_agents_with_or_without_tls_and_with_no_login() {
    let (mut fleet, (port, _reserved)) = (Fleet::plan().lay_out(), reserve_port());
    for (id, key) in [("rsa", RSA), ("p256", P256), ("bare", P256)] {
        let Some(stem) = certificate(&fleet, key) else { return };
        let api = json!({
            "host": "127.0.0.1", "port": port, "authorized_ips": ["192.0.2.1"],
            "ssl_crt": format!("{stem}.crt"), "ssl_key": format!("{stem}.key"),
            "disable_ssl": id == "bare",
        });
        fleet.configure_master(json!({"rest_cherrypy": api, "trusted_proxies": "127.0.0.1"}));
        fleet.start_master();
        let plain = json!({"master": format!("ws://127.0.0.1:{port}/events")});
        fleet.add_agent(id, if id == "bare" { plain } else { wss(&fleet, port, "/link") });
        carries_bulk_both_ways(&fleet, id);
        fleet.kill_agent(id);
    }

    let Some(nginx) = nginx_before(&fleet, port, P256, TLS_1_3) else { return };
    fleet.add_agent("behind", wss(&fleet, nginx.port, "/link"));
    fleet.wait_up("behind");
    assert_eq!(fleet.runner(&["manage.present", "show_ip=True"]), json!({"behind": "127.0.0.9"}));
    fleet.configure_master(json!({
        "rest_cherrypy": {"host": "127.0.0.1", "port": port, "disable_ssl": true},
        "trusted_proxies": "127.0.0.9",
    }));
    fleet.start_master();
    fleet.wait_up("behind");
    assert_eq!(fleet.runner(&["manage.present", "show_ip=True"]), json!({"behind": "127.0.0.1"}));
    fleet.run("pinch-key", &["-y", "-r", "behind", "--include-accepted"]).expect(0, &[]);
    fleet.wait_log("behind", "its key has been rejected");
}

#[test]
fn a_proxy_looks_up_the_name_and_its_password_reaches_no_log() {
    let mut fleet = Fleet::plan().master(json!({"log_level": "trace"})).start();
    let Some(proxy) = tinyproxy(&fleet, fleet.port) else { return };
    for (id, password) in [("pi", "0pen%2dsesame"), ("typo", "0pen-sesamee")] {
        let url = proxy_url(&proxy, password);
        fleet.add_agent(
            id,
            json!({"master": "localhost", "master_proxy": url, "log_level": "trace"}),
        );
    }
    carries_bulk_both_ways(&fleet, "pi");
    assert!(proxy.process.stdout().contains(&format!("CONNECT localhost:{} ", fleet.port)));
    fleet.wait_log("typo", "refuses the user or password in master_proxy");
    fleet.configure_agent("bad", json!({"master_proxy": "http://pi:0pen-sesame@proxy:port"}));
    let refused =
        fleet.spawn("pinch-agent", "bad", &[]).wait().expect(1, &["master_proxy: its port"]);
    let told = [fleet.call("typo", &["--diagnose"]).out, fleet.job(&["pi", "grains.items"]).out];
    for text in
        ["pi", "typo", "master"].map(|it| fleet.log(it)).iter().chain(&told).chain([&refused.err])
    {
        assert!(!text.contains("sesame") && !text.contains("cGk6MHBlbi"), "{text}");
    }
}

#[test]
fn wss_goes_through_a_proxy_that_allows_only_the_web_servers_port() {
    let mut fleet = Fleet::of(&[]);
    let Some(nginx) = nginx(&fleet, P256, TLS_1_3) else { return };
    let Some(proxy) = tinyproxy(&fleet, nginx.port) else { return };
    let mut config = wss(&fleet, nginx.port, "/link");
    config["master"] = json!(["localhost", config["master"]]);
    config["master_proxy"] = proxy_url(&proxy, "0pen-sesame").into();
    fleet.add_agent("pi", config);
    carries_bulk_both_ways(&fleet, "pi");
    assert!(fleet.log("pi").contains("the proxy answered 403"));
}

#[test]
fn wss_trusts_no_master_at_first_sight() {
    let mut fleet = Fleet::of(&[]);
    let Some(nginx) = nginx(&fleet, P256, TLS_1_3) else { return };
    let url = wss(&fleet, nginx.port, "/link")["master"].clone();
    fleet.configure_agent("pi", json!({"master": url}));
    fleet.spawn("pinch-agent", "pi", &[]).wait().expect(1, &["needs master_finger"]);

    fleet.add_agent("pi", json!({"master": [url, "127.0.0.1"]}));
    fleet.wait_log("pi", "connected to 127.0.0.1");
    assert!(fleet.log("pi").contains("needs master_finger"));
    fleet.add_agent("pi", json!({"master": url}));
    fleet.wait_log("pi", "connected to wss://");

    let other = finger(&Fleet::of(&[]));
    fleet.add_agent("misled", json!({"master": url, "master_finger": other}));
    fleet.wait_log("misled", "is not a trusted one");
    assert!(!fleet.log("master").contains("misled"));
}

#[test]
fn a_devices_address_comes_only_from_a_trusted_proxy() {
    let mut fleet = Fleet::of(&[]);
    let Some(nginx) = nginx(&fleet, P256, TLS_1_3) else { return };
    fleet.add_agent("pi", wss(&fleet, nginx.port, "/link"));
    for (trusted, address) in [("10.0.0.0/8", "127.0.0.9"), ("127.0.0.8/30", "127.0.0.1")] {
        fleet.configure_master(json!({"trusted_proxies": [trusted]}));
        fleet.start_master();
        fleet.wait_up("pi");
        assert_eq!(fleet.runner(&["manage.present", "show_ip=True"]), json!({"pi": address}));
    }
    fleet.configure_master(json!({"trusted_proxies": "nginx"}));
    fleet.run("pinch-master", &["--check-config"]).expect(1, &["trusted_proxies: \"nginx\""]);
}

#[test]
fn heartbeats_keep_a_link_through_a_proxy_that_drops_idle_ones() {
    let mut fleet = Fleet::of(&[]);
    let settings = format!("{TLS_1_3} proxy_read_timeout 6s;");
    let Some(nginx) = nginx(&fleet, P256, &settings) else { return };
    let mut config = wss(&fleet, nginx.port, "/link");
    fleet.configure_agent("untold", config.clone());
    config["tunnel_heartbeat_interval"] = 1.into();
    fleet.add_agent("told", config);
    fleet.wait_up("told");
    fleet.start_agent("untold");
    fleet.wait_log("untold", "so heartbeats now come sooner");
    assert!(!fleet.log("told").contains("no link"), "{}", fleet.log("told"));
}

#[test]
fn a_command_carries_the_link_and_is_started_again_when_it_ends() {
    let mut fleet = Fleet::of(&[]);
    let script = format!("echo $$ >@ROOT@/relay.pid; {RELAY}");
    fleet.add_agent("list", json!({"master_command": ["bash", "-c", script]}));
    let url = format!("ws://localhost:{}/", fleet.port);
    fleet.add_agent("line", json!({"master": url, "master_command": format!("bash -c '{RELAY}'")}));
    carries_bulk_both_ways(&fleet, "list");
    carries_bulk_both_ways(&fleet, "line");

    let first: u32 = fleet.lines("relay.pid")[0].parse().unwrap();
    let pid = rustix::process::Pid::from_raw(first as i32).unwrap();
    rustix::process::kill_process_group(pid, rustix::process::Signal::TERM).unwrap();
    wait_until("a second link", || fleet.log("list").matches("connected to").count() == 2);
    wait_until("the first to be reaped", || !fs::exists(format!("/proc/{first}")).unwrap());
    let second = wait_for("its id", || fleet.lines("relay.pid").first()?.parse().ok());
    fleet.agent("list").end_with(rustix::process::Signal::TERM);
    wait_until("the command to end with the agent", || has_ended(second));
}

#[test]
fn a_mixed_list_begins_with_the_route_that_worked_even_after_a_restart() {
    let mut fleet = Fleet::of(&[]);
    let working = format!("ws://127.0.0.1:{}/ direct", fleet.port);
    fleet.add_agent(
        "pi",
        json!({
            "master": ["127.0.0.2 direct", "hub via command", "hub via proxy", working],
            "master_proxy": format!("127.0.0.2:{}", fleet.port),
            "master_command": "echo try >>@ROOT@/tries; echo $$ has failed >&2",
        }),
    );
    let links = |fleet: &Fleet| fleet.log("pi").matches("connected to ws://").count();
    wait_until("the first link", || links(&fleet) == 1);
    wait_until("the record", || !fleet.lines("pi/state/last-route").is_empty());
    fleet.start_agent("pi");
    wait_until("the second link", || links(&fleet) == 2);
    assert_eq!((fleet.lines("tries").len(), fleet.log("pi").matches("no link").count()), (1, 3));

    fleet.master().kill_tree();
    wait_until("the others to be tried again", || fleet.lines("tries").len() > 4);
    assert_eq!(fleet.log("pi").matches("has failed").count(), 2, "once for each start");
}
