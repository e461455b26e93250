//! Holds, and `state.disable`.

use pinch_tests::{Fleet, json, wait_until};

use crate::{column, nightly, run_scheduled, with_app};

fn check_hold(mut fleet: Fleet) -> Fleet {
    fleet.start_master();
    for id in ["a", "b"] {
        fleet.add_agent(id, nightly());
        fleet.wait_up(id);
    }
    fleet.runner(&["fleet.hold", "a", "new screen", "1h"]);
    fleet.start_master();
    ["a", "b"].iter().for_each(|id| fleet.wait_up(id));
    // It is no canary, and spends nothing of the budget.
    let rollout = ["--canary", "1", "--max-failures", "1", "*", "state.apply"];
    let ran = fleet.job(&rollout).expect(1, &["held until", "new screen"]).json();
    assert!(ran["b"].is_object(), "{ran}");
    assert!(run_scheduled(&fleet, "a")["detail"].as_str().unwrap().contains("new screen"));
    fleet.call("a", &["state.single", "file.touch", "@ROOT@/a.app", "--retcode-passthrough"]);
    assert_eq!(fleet.job(&["a", "cmd.run", "echo hi"]).json()["a"], "hi");
    assert!(!fleet.path("a.app").exists());
    assert_eq!(column(&fleet, "held"), json!({"a": "new screen", "b": null}));
    assert_eq!(column(&fleet, "state"), json!({"a": "never_run", "b": "in_sync"}));
    fleet
}

#[test]
fn no_state_run_changes_a_held_device_until_the_hold_ends() {
    let fleet = check_hold(with_app().lay_out());
    fleet.job(&["a", "state.apply", "test=True"]).expect(0, &[]);
    assert_eq!(column(&fleet, "state")["a"], "drifted");
    for (until, why) in [("2001-01-01", "in the future"), ("soon", "such as 4h")] {
        fleet.run("pinch-run", &["fleet.hold", "a", "why", until]).expect(1, &[why]);
    }
    fleet.runner(&["fleet.hold", "a", "briefly", "1s"]);
    wait_until("the hold's end", || column(&fleet, "held")["a"].is_null());
    fleet.job(&["a", "state.apply"]).expect(0, &[]);
}

#[test]
fn a_hold_binds_a_released_agent() {
    let Some(released) = crate::released() else { return };
    let mut fleet = with_app().lay_out();
    fleet.agent_build = Some(released);
    let fleet = check_hold(fleet);
    assert_eq!(fleet.runner(&["fleet.unhold", "*"]), json!(["a"]));
    assert_eq!(run_scheduled(&fleet, "a")["outcome"], "succeeded");
}

#[test]
fn a_device_that_works_from_its_cache_stays_held_while_the_master_is_away() {
    let mut fleet = with_app().agent("a", json!({"minion_pillar_cache": true})).start();
    fleet.job(&["a", "state.apply"]).expect(0, &[]);
    fleet.runner(&["fleet.hold", "a", "on the bench", "1h"]);
    let refreshed = || fleet.runner(&["fleet.history", "a", "fun=saltutil.refresh_pillar"]);
    wait_until("the news of the hold", || refreshed()[0]["outcome"] == "succeeded");
    fleet.master().kill_tree();
    fleet.write("a.app", "by hand");
    fleet.call("a", &["state.apply"]).expect(1, &["on the bench"]);
    assert_eq!(fleet.lines("a.app"), ["by hand"]);
}

#[test]
fn disabled_states_do_not_run_until_they_are_enabled() {
    let fleet = with_app().agents(&["a"]).start();
    let job = |args: &[&str]| fleet.job(&[&["a"], args].concat());
    let said = job(&["state.disable", "highstate,app,highstate"]).json();
    let lines = "Info: highstate state disabled.\nInfo: app state disabled.\nInfo: highstate state already disabled.";
    assert_eq!(said["a"], json!({"res": true, "msg": lines}));
    assert_eq!(job(&["state.list_disabled"]).json()["a"], json!(["highstate", "app"]));
    job(&["state.apply"]).expect(1, &["run state.enable highstate"]);
    job(&["state.apply", "check,app"]).expect(1, &["is currently disabled, to re-enable"]);
    assert_eq!(column(&fleet, "state")["a"], "never_run");
    job(&["state.enable", "highstate,app"]).expect(0, &[]);
    job(&["state.disable", "file.*"]).expect(0, &[]);
    job(&["state.apply"]).expect(1, &["run state.enable file.*."]);
    assert!(!fleet.path("a.app").exists());
    job(&["state.enable", "file.*"]).expect(0, &[]);
    job(&["state.apply"]).expect(0, &[]);
}
