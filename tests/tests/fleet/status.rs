//! How the fleet stands, what has run on a device, and retiring one.

use pinch_tests::{Fleet, Json, json, wait_until};

use crate::{column, nightly, run_scheduled, with_app};

fn listed(fleet: &Fleet, filters: &[&str]) -> String {
    let rows = fleet.runner(&[&["fleet.status"], filters].concat());
    rows.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn status_and_history_outlast_the_job_cache_and_a_crash() {
    let plan = with_app().agents(&["a", "b", "d"]).agent("c", nightly());
    let mut fleet = plan.master(json!({"keep_jobs_seconds": 1})).start();
    fleet.job(&["-L", "a,b", "state.apply", "pillar={key: secret}"]).expect(0, &[]);
    fleet.write("c.broken", "");
    let scheduled = run_scheduled(&fleet, "c");
    assert_eq!([&scheduled["schedule"], &scheduled["outcome"]], ["nightly", "failed"]);
    fleet.write("b.app", "tampered");
    fleet.job(&["-L", "a,b", "state.apply", "test=True"]).expect(0, &[]);
    fleet.master().kill_tree();
    fleet.agent("b").kill_tree();
    fleet.start_master();
    wait_until("an empty job cache", || {
        fleet.runner(&["jobs.list_jobs", "search_function=state.*"]) == json!({})
    });
    ["a", "c", "d"].iter().for_each(|id| fleet.wait_up(id));

    let states = json!({"a": "in_sync", "b": "drifted", "c": "failed", "d": "never_run"});
    assert_eq!(column(&fleet, "state"), states);
    assert_eq!(column(&fleet, "online"), json!({"a": true, "b": false, "c": true, "d": true}));
    assert_eq!(column(&fleet, "detail")["c"], "check: Command \"exit 1\" run");
    for (filters, ids) in [
        (&["state=failed,drifted"][..], "bc"),
        (&["online=False"], "b"),
        (&["ran_within=1h", "online=True"], "ac"),
        (&["unseen_for=1h"], ""),
        (&["version=9*"], ""),
        (&["after=a", "limit=2"], "bc"),
        (&["a,d", "tgt_type=list", "held=False"], "ad"),
    ] {
        assert_eq!(listed(&fleet, filters), ids, "{filters:?}");
    }
    fleet.run("pinch-run", &["fleet.status", "state=broken"]).expect(1, &["in_sync, drifted"]);
    let csv = fleet
        .run("pinch-run", &["fleet.status", "--out=csv"])
        .expect(0, &["id,online,state,", "\nb,false,drifted,"]);
    assert_eq!(csv.out.lines().count(), 5);

    let history = fleet.runner(&["fleet.history", "b"]);
    let brief = |line: &Json| {
        json!([line["fun"], line["outcome"], line["changed"], line["user"].is_string()])
    };
    let lines: Vec<_> = history.as_array().unwrap().iter().map(brief).collect();
    assert_eq!(lines, vec![json!(["state.apply", "succeeded", 1, true]); 2]);
    assert!(
        history[0]["args"] == "test=True" && !history.to_string().contains("secret"),
        "{history}"
    );
}

#[test]
fn a_run_of_one_file_does_not_hide_a_failure_in_another() {
    let fleet = with_app().agents(&["a"]).start();
    let state_after = |job: &[&str]| {
        fleet.job(&[&["a"], job].concat());
        column(&fleet, "state")["a"].clone()
    };
    assert_eq!(state_after(&["state.show_top"]), "never_run");
    let broken = fleet.write("a.broken", "");
    assert_eq!(state_after(&["state.apply"]), "failed");
    assert_eq!(state_after(&["state.apply", "app"]), "failed");
    assert_eq!(state_after(&["state.apply", "test=True"]), "failed");
    std::fs::remove_file(broken).unwrap();
    assert_eq!(state_after(&["state.apply", "check"]), "in_sync");
    assert_eq!(state_after(&["state.apply", "--health-check", "exit 1"]), "failed");
    assert_eq!(state_after(&["state.highstate"]), "in_sync");
    assert_eq!(state_after(&["state.apply", "missing"]), "failed");
    fleet.job(&["a", "test.ping"]);
    assert_eq!(fleet.runner(&["fleet.history", "a", "limit=1"])[0]["fun"], "test.ping");
}

#[test]
fn a_retired_device_stays_out_and_keeps_its_history() {
    let mut fleet = Fleet::of(&["a", "b"]);
    fleet.job(&["a", "cmd.run", "echo last words"]).expect(0, &[]);
    fleet.runner(&["label.set", "a", "site=lobby"]);
    fleet.kill_agent("a");
    let queued = fleet.submit(&["--queue=1d", "a", "cmd.run", "true"]);
    fleet.run("pinch-run", &["fleet.retire", "a", "b*"]).expect(1, &["none is retired"]);
    assert_eq!(fleet.runner(&["fleet.retire", "a"]), json!(["a"]));
    assert_eq!(fleet.wait_outcomes(&queued), json!({"cancelled": ["a"]}));

    fleet.start_master();
    fleet.start_agent("a");
    fleet.wait_log("a", "rejected");
    let keys = fleet.runner(&["key.list_all"]);
    assert_eq!([&keys["minions"], &keys["minions_pre"]], [&json!(["b"]), &json!([])]);
    assert_eq!(listed(&fleet, &[]), "b");
    assert_eq!(fleet.runner(&["fleet.history", "a"])[1]["args"], "echo last words");
    fleet.runner(&["key.accept", "a", "include_rejected=True"]);
    assert_eq!(fleet.runner(&["label.list", "a"]), json!({"a": {}}));
}
