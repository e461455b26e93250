//! What the master tells of a large fleet.

use pinch_tests::{Fleet, json, swarm};

use crate::report::{Goal, heading, median, row, timed};
use crate::scale::{release, wait_all_up};

/// `PINCH_BENCH_AGENTS` makes it smaller, for a try on a debug build.
const AGENTS: u32 = 15_000;

pub fn run() {
    heading("Fleet status");
    swarm::raise_file_limit();
    let agents =
        std::env::var("PINCH_BENCH_AGENTS").map_or(AGENTS, |it| it.parse().expect("a count"));
    let fleet = Fleet::plan().master(json!({"log_level": "warning"})).start();
    let _swarm = release(&fleet, "agents", fleet.port, 0..agents);
    wait_all_up(&fleet, agents);
    let time = |program, args: &[&str]| timed(fleet.command(program, "master", args)) * 1e3;
    let report =
        |what: &str, millis, goal| row(&format!("{agents} agents: {what}"), millis, "ms", goal);
    let second = || Goal::AtMost(1000.0);

    fleet.runner(&["label.set", "*", "site=lobby", "ring=2", "customer=acme"]);
    time("pinch", &["*", "state.apply", "test=True", "--out=quiet"]);
    let status = ["fleet.status", "--out=json"];
    report("fleet.status, the moment a state run has ended", time("pinch-run", &status), second());
    let drifted = fleet.runner(&["fleet.status", "state=drifted"]);
    assert_eq!(drifted.as_object().unwrap().len(), agents.div_ceil(10) as usize);
    for out in ["--out=json", "--out=table", "--out=csv"] {
        let millis = median(5, || time("pinch-run", &["fleet.status", out]));
        report(&format!("fleet.status {out}"), millis, second());
    }
    let ping = ["*", "test.ping", "--out=grouped"];
    assert!(fleet.pinch(&ping).out.starts_with(&format!("{agents} devices: ")));
    report("a grouped ping", median(5, || time("pinch", &ping)), second());
}
