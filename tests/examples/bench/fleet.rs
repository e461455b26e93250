//! What the master tells of a large fleet, and how fast it finds a part of it.

use pinch_tests::{Fleet, json, swarm};

use crate::load;
use crate::report::{Goal, heading, median, row, timed};
use crate::scale::{release, wait_all_up};

pub fn run() {
    heading("Fleet status and targeting");
    swarm::raise_file_limit();
    let agents = load::size("AGENTS", 15_000);
    let fleet = Fleet::plan()
        .master(json!({"log_level": "warning"}))
        .file("pillar/top.sls", "base: {'*': [site]}")
        .file("pillar/site.sls", "site: {{ grains.site }}")
        .start();
    let _swarm = release(&fleet, 0..agents);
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

    let picked = Vec::from_iter((7..agents).step_by(100).map(swarm::id));
    let ping = |flag, target| time("pinch", &[flag, target, "test.ping"]);
    let list = picked.join(",");
    let by_list = median(9, || ping("-L", &list));
    report(&format!("a ping to {} by list", picked.len()), by_list, Goal::None);
    for (kind, flag) in [("grain", "-G"), ("pillar key", "-I")] {
        report(
            &format!("to them by a {kind}, when it is first used"),
            ping(flag, "site:site-8"),
            Goal::None,
        );
        let again = median(9, || ping(flag, "site:site-7"));
        report(&format!("to them by that {kind} from then on"), again, Goal::None);
        let goal = if flag == "-G" { Goal::AtMost(2.0) } else { Goal::None };
        row("    over the ping by list", again / by_list, "times", goal);
        let matched = fleet.pinch(&[flag, "site:site-7", "--preview-target", "--out=json"]).json();
        assert_eq!(matched, json!(picked));
    }
}
