//! A link in a WebSocket, with and without TLS, beside a plain one.

use std::process::Command;
use std::time::Duration;

use pinch_tests::{Fleet, json, reserve_port};

use crate::report::{Goal, MIB, heading, median, row, timed, write_noise};

const BYTES: u64 = 64 << 20;
/// Two seconds after its last job the agent gives back what that took.
const SETTLING: Duration = Duration::from_secs(3);

pub fn run() {
    heading("Tunnels, on loopback");
    let (mut fleet, (https, _reserved)) = (Fleet::plan().lay_out(), reserve_port());
    let request = "req -x509 -nodes -subj /CN=localhost -newkey rsa:2048 -keyout key -out crt";
    let made = Command::new("openssl").args(request.split(' ')).current_dir(fleet.root()).output();
    assert!(made.expect("openssl is installed").status.success());
    let api = json!({"host": "127.0.0.1", "port": https, "ssl_crt": "@ROOT@/crt", "ssl_key": "@ROOT@/key"});
    fleet.configure_master(json!({"rest_cherrypy": api}));
    fleet.start_master();
    write_noise(&fleet.path("noise"), BYTES);
    let printed = fleet.run("pinch-key", &["-f", "master.pub"]).out;
    for (id, master) in [
        ("plain", "127.0.0.1".into()),
        ("ws", format!("ws://127.0.0.1:{}", fleet.port)),
        ("wss", format!("wss://127.0.0.1:{https}")),
    ] {
        let finger = printed.split_whitespace().last();
        fleet.add_agent(id, json!({"master": master, "master_finger": finger}));
        fleet.wait_up(id);
        let pinch = |args: &[&str]| timed(fleet.command("pinch", "master", args));
        let ping = median(21, || pinch(&[id, "test.ping"]));
        let args = ["--out=txt", "--out-file=@ROOT@/out", id, "cmd.run", "cat @ROOT@/noise"];
        let took = median(3, || pinch(&args));
        let (noise, out) = ["noise", "out"].map(|it| std::fs::read(fleet.path(it)).unwrap()).into();
        assert!(out[id.len() + ": ".len()..].trim_ascii_end() == noise, "the return is damaged");
        std::thread::sleep(SETTLING);
        let idle = fleet.agent(id).memory("RssAnon") as f64;
        row(&format!("{id}: a ping"), ping * 1e3, "ms", Goal::None);
        row(&format!("{id}: a 64 MiB return"), BYTES as f64 / MIB / took, "MiB/s", Goal::None);
        row(&format!("{id}: the idle agent's own memory"), idle / 1024.0, "KiB", Goal::None);
    }
}
