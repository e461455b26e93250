//! Which release a device is on, and what it is served.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use pinch_tests::{Fleet, Work, can, json, wait_until};
use rustix::process::Signal;

use crate::{APP, edit, has, installed, nightly, release, roll_out, with_app};

#[test]
fn only_a_real_highstate_that_succeeds_moves_a_device() {
    let mut fleet = with_app(&["a", "b"]).start();
    release(&fleet, "1.1");
    roll_out(&fleet, "1.1", "*", &[]).expect(0, &[]);
    release(&fleet, "1.10");
    edit(&fleet, "live");
    roll_out(&fleet, "1.10", "*", &["test=True"]).expect(0, &["+1.10 1.10"]);
    roll_out(&fleet, "1.10", "*", &["app"]).expect(0, &[]);
    roll_out(&fleet, "1.10", "*", &["mods=app"]).expect(0, &[]);
    roll_out(&fleet, "1.10", "*", &["--health-check=false"]).expect(1, &[]);
    assert_eq!(installed(&fleet, "a"), "1.10");
    assert_eq!(nightly(&fleet, &["a", "b"]), ["1.1", "1.1"]);
    let jid = fleet.submit(&[
        "--release=1.10",
        "--auto-revert=1m",
        "--health-check=false",
        "b",
        "state.apply",
    ]);
    assert_eq!(fleet.wait_outcomes(&jid), json!({"reverted": ["b"]}));
    assert_eq!(fleet.runner(&["fleet.status"])["b"]["release"], "1.1");

    roll_out(&fleet, "1.10", "b", &[]).expect(0, &[]);
    fleet.master().end_with(Signal::KILL);
    fleet.start_master();
    ["a", "b"].iter().for_each(|id| fleet.wait_up(id));
    assert_eq!(nightly(&fleet, &["a", "b"]), ["1.1", "1.10"]);
    assert_eq!(fleet.call("b", &["pillar.get", "version", "unmask=True"]).json()["local"], "1.10");
    assert_eq!(fleet.runner(&["pillar.show_pillar", "a"])["version"], "1.1");
    assert_eq!(fleet.job(&["-I", "version:1.10", "test.ping"]).json(), json!({"b": true}));
    assert_eq!(fleet.runner(&["release.show", "1.10"])["devices"], json!(["b"]));
    assert_eq!(fleet.runner(&["fleet.status"])["b"]["release"], "1.10");
    // A canary changes nothing about whose tree a device has.
    fleet.pinch(&["--canary", "1", "*", "state.apply"]).expect(0, &[]);
    assert_eq!(["a", "b"].map(|id| installed(&fleet, id)), ["1.1", "1.10"]);

    roll_out(&fleet, "1.1", "b", &[]).expect(0, &[]);
    assert_eq!(fleet.runner(&["release.let_go", "a"]), json!({"a": "1.1"}));
    assert_eq!(nightly(&fleet, &["a", "b"]), ["live", "1.1"]);
    fleet.add_agent("dry", json!({"test": true}));
    fleet.wait_up("dry");
    roll_out(&fleet, "1.1", "dry", &[]).expect(1, &["say test=True or test=False"]);
    roll_out(&fleet, "1.11", "*", &[]).expect(64, &["there is no release '1.11'"]);
}

#[test]
fn a_default_serves_the_devices_that_are_on_no_release() {
    let fleet = with_app(&["bound", "beta", "plain"]).start();
    ["v1", "v2", "v3"].iter().for_each(|version| release(&fleet, version));
    edit(&fleet, "live");
    roll_out(&fleet, "v3", "bound", &[]).expect(0, &[]);
    fleet.runner(&["label.set", "b*", "ring=Beta"]);
    fleet.runner(&["release.set_default", "v2", "label=ring:BETA"]);
    assert_eq!(nightly(&fleet, &["bound", "beta", "plain"]), ["v3", "v2", "live"]);
    assert_eq!(fleet.runner(&["release.set_default", "v1"]), json!({"*": "v1", "ring:beta": "v2"}));
    assert_eq!(nightly(&fleet, &["bound", "beta", "plain"]), ["v3", "v2", "v1"]);
    assert_eq!(fleet.runner(&["pillar.show_pillar", "not-yet-enrolled"])["version"], "v1");

    let delete = |name| fleet.run("pinch-run", &["release.delete", name]);
    delete("v2").expect(1, &["it is a default"]);
    delete("v3").expect(1, &["1 device is on it"]);
    fleet.run("pinch-run", &["release.set_default", "v1", "label=beta"]).expect(1, &["NAME:VALUE"]);
    fleet.runner(&["release.clear_default", "label=ring:beta"]);
    // Whoever takes a deleted id is a new device.
    fleet.runner(&["key.delete", "bound"]);
    delete("v2").expect(0, &[]);
    delete("v3").expect(0, &[]);
    fleet.wait_up("bound");
    assert_eq!(nightly(&fleet, &["bound", "beta"]), ["v1", "v1"]);
    roll_out(&fleet, "v1", "plain", &[]).expect(0, &[]);
    fleet.runner(&["fleet.retire", "plain"]);
    assert_eq!(fleet.runner(&["release.list"])["v1"]["devices"], 0);
}

#[test]
fn a_queued_release_and_a_queued_canary_outlast_edits_and_the_master() {
    let mut fleet = with_app(&["a", "b"]).start();
    release(&fleet, "v1");
    ["a", "b"].iter().for_each(|id| fleet.kill_agent(id));
    let rollout = fleet.submit(&["--queue=1d", "--release=v1", "a", "state.apply"]);
    edit(&fleet, "tested");
    let canary = fleet.submit(&["--queue=1d", "--canary=1", "b", "state.apply"]);
    edit(&fleet, "later");
    fleet.run("pinch-run", &["release.delete", "v1"]).expect(1, &[&rollout]);
    fleet.start_master();
    ["a", "b"].iter().for_each(|id| fleet.start_agent(id));
    fleet.wait_return(&rollout, "a");
    fleet.wait_return(&canary, "b");
    assert_eq!(["a", "b"].map(|id| installed(&fleet, id)), ["v1", "tested"]);
    assert_eq!(nightly(&fleet, &["a", "b"]), ["v1", "later"]);
}

#[test]
fn a_lost_target_keeps_its_jobs_tree_and_joins_when_its_success_arrives() {
    let mut fleet = with_app(&["a"]).master(json!({"gather_job_timeout": 1})).start();
    let work = Work::gated(&fleet);
    fleet.write("srv/app.sls", &format!("wait:\n  cmd.run:\n    - name: {}\n{APP}", work.command));
    // It is too large to come with the first files, so it is asked for after the loss.
    fleet.write("srv/large", &"1".repeat(1 << 20));
    fleet.write("srv/top.sls", "base: {'*': [app, large]}");
    fleet.write("srv/large.sls", "@ROOT@/large: {file.managed: [source: 'salt://large']}");
    release(&fleet, "v1");
    fleet.write("srv/large", &"2".repeat(1 << 20));
    let jid = fleet.submit(&["-t", "1", "--release=v1", "a", "state.apply"]);
    work.wait_started(1);
    fleet.agent("a").signal(Signal::STOP);
    assert_eq!(fleet.wait_outcomes(&jid), json!({"lost": ["a"]}));
    fleet.start_master();
    fleet.agent("a").signal(Signal::CONT);
    work.release();
    wait_until("the late success", || fleet.wait_outcomes(&jid) != json!({"lost": ["a"]}));
    assert!(fleet.lines("large")[0].starts_with('1'));
    assert_eq!(fleet.runner(&["release.show", "v1"])["devices"], json!(["a"]));
}

#[test]
fn other_jobs_keep_to_the_devices_tree_and_a_failed_release_leaves_no_module() {
    if !has("python3") {
        return;
    }
    let fleet = with_app(&["a"]).start();
    for version in ["v1", "v2"] {
        fleet.write("srv/_modules/mine.py", &format!("def version():\n    return '{version}'\n"));
        release(&fleet, version);
    }
    let module = || fleet.job(&["a", "mine.version"]).json()["a"].take();
    roll_out(&fleet, "v1", "a", &[]).expect(0, &[]);
    let work = Work::gated(&fleet);
    let check = format!("--health-check={} && false", work.command);
    let jid = fleet.submit(&["--release=v2", &check, "a", "state.apply"]);
    work.wait_started(1);
    assert_eq!(fleet.job(&["a", "pillar.get", "version", "unmask=True"]).json()["a"], "v1");
    fleet.pinch(&["a", "state.apply"]).expect(1, &["is running"]);
    work.release();
    assert_eq!(fleet.wait_outcomes(&jid), json!({"failed": ["a"]}));
    assert_eq!(module(), "v1");
    roll_out(&fleet, "v2", "a", &["test=True"]).expect(0, &[]);
    assert_eq!(module(), "v1");
    roll_out(&fleet, "v2", "a", &[]).expect(0, &[]);
    assert_eq!(module(), "v2");
}

#[test]
fn a_run_keeps_its_release_and_its_soak_across_a_reboot() {
    let config = json!({"shutdown_command": "@ROOT@/reboot", "boot_id_file": "@ROOT@/boot"});
    let plan = with_app(&[]).agent("a", config).file("boot", "first");
    let mut fleet = plan.file("srv/app.sls", &format!("boot: system.reboot\n{APP}")).start();
    let reboot = fleet.write("reboot", "#!/bin/sh\necho second > @ROOT@/boot\n");
    fs::set_permissions(reboot, fs::Permissions::from_mode(0o755)).unwrap();
    release(&fleet, "v1");
    edit(&fleet, "live");
    let check = "--health-check=echo ran >> @ROOT@/checks";
    let jid = fleet.submit(&["--release=v1", check, "--soak=1", "a", "state.apply"]);
    wait_until("the reboot", || fleet.lines("boot") == ["second"]);
    fleet.agent("a").kill_tree();
    fleet.start_agent("a");
    assert_eq!(fleet.wait_outcomes(&jid), json!({"succeeded": ["a"]}));
    assert_eq!(installed(&fleet, "a"), "v1");
    assert!(fleet.lines("checks").len() > 1);
}

#[test]
fn the_first_agents_are_bound_too_and_refuse_what_they_cannot_do() {
    let released = std::env::var_os("PINCH_RELEASED_BIN").map(PathBuf::from);
    if !can(released.is_some(), "the released build, in PINCH_RELEASED_BIN") || !has("python3") {
        return;
    }
    let mut fleet = with_app(&[]).start();
    let synced = |fleet: &Fleet| fleet.job(&["b", "new.is_there"]).code == 0;
    fleet.agent_build = released;
    for id in ["a", "b"] {
        fleet.add_agent(id, json!({}));
        fleet.wait_up(id);
    }
    release(&fleet, "v1");
    let jid = fleet.submit(&["--canary=1", "--canary-pause", "*", "state.apply"]);
    wait_until("the pause", || fleet.runner(&["rollout.show", &jid])["state"] == "paused");
    fleet.write("srv/_modules/new.py", "def is_there():\n    return True\n");
    release(&fleet, "v2");
    fleet.runner(&["rollout.resume", &jid]);
    assert_eq!(fleet.wait_outcomes(&jid), json!({"succeeded": ["a", "b"]}));
    assert_eq!(installed(&fleet, "b"), "v1");

    roll_out(&fleet, "v1", "*", &[]).expect(0, &[]);
    roll_out(&fleet, "v2", "*", &["--canary-target=b", "--health-check=false"]).expect(1, &[]);
    assert_eq!(["a", "b"].map(|id| installed(&fleet, id)), ["v1", "v2"]);
    wait_until("its own modules", || !synced(&fleet));
    assert_eq!(nightly(&fleet, &["a", "b"]), ["v1", "v1"]);
    for flag in ["--soak=1", "--health-timeout=1", "--window=00:00-23:59"] {
        roll_out(&fleet, "v2", "a", &["--health-check=true", flag]).expect(1, &["a newer agent"]);
        assert_eq!(installed(&fleet, "a"), "v1");
    }
    roll_out(&fleet, "v2", "a", &["--health-check=false", "--soak=1", "test=True"]).expect(0, &[]);
    roll_out(&fleet, "v2", "b", &[]).expect(0, &[]);
    assert!(synced(&fleet));
}

#[test]
fn stages_and_reactions_take_the_new_options_and_a_queue() {
    let options = "release: v1, canary_target: a, health_check: 'true', health_timeout: 9, soak: 0.1, \
                   per_site: 1, site_label: shop, queue: 1h";
    let options: Vec<_> = options.split(", ").map(|option| format!("{{{option}}}")).collect();
    let options = options.join(", ");
    let mut fleet = with_app(&["a", "b"])
        .master(json!({"reactor": [{"again": ["@ROOT@/react.sls"]}]}))
        .file(
            "srv/roll.sls",
            &format!("roll: {{salt.state: [tgt: '*', highstate: true, {options}]}}"),
        )
        .file("srv/ping.sls", "test.ping: {salt.function: [tgt: b, queue: 1h]}")
        .file("react.sls", &format!("again: {{local.state.apply: [tgt: '*', {options}]}}"))
        .start();
    fleet.runner(&["label.set", "a", "shop=1"]);
    release(&fleet, "v1");
    edit(&fleet, "live");
    let on_it = |fleet: &Fleet| fleet.runner(&["release.show", "v1"])["devices"].take();
    fleet.kill_agent("b");
    let mut stages =
        ["roll", "ping"].map(|it| fleet.spawn("pinch-run", "master", &["state.orchestrate", it]));
    wait_until("both stages", || {
        fleet.runner(&["jobs.active"]).to_string().contains("test.ping")
            && on_it(&fleet) == json!(["a"])
    });
    fleet.start_agent("b");
    stages.iter_mut().for_each(|stage| drop(stage.wait().expect(0, &[])));
    assert_eq!(installed(&fleet, "b"), "v1");

    fleet.runner(&["release.let_go", "*"]);
    fleet.runner(&["event.send", "again"]);
    wait_until("the reaction", || on_it(&fleet) == json!(["a", "b"]));
}

#[test]
fn the_cached_tree_never_passes_for_a_release() {
    let fleet = caching_fleet();
    let work = Work::gated(&fleet);
    fleet.submit(&["a", "state.single", "cmd.run", &format!("name={}", work.command)]);
    work.wait_started(1);
    let check = "--health-check=touch @ROOT@/passed";
    let jid = fleet.submit(&["--release=v2", check, "a", "state.apply", "queue=True"]);
    wait_until("the job", || fleet.job(&["a", "saltutil.running"]).out.contains(&jid));
    fleet.relay().block(true);
    fleet.relay().cut();
    work.release();
    wait_until("the run's end", || {
        fleet.log("a").contains("out of reach; waiting") || fleet.path("passed").exists()
    });
    fleet.relay().block(false);
    // It has failed, or the link came back in time.
    let has_joined = fleet.wait_outcomes(&jid) == json!({"succeeded": ["a"]});
    assert_eq!(installed(&fleet, "a"), if has_joined { "v2" } else { "v1" });
}

/// An agent that is on v1 and can run from its cache, and a release v2 that it has yet to get.
fn caching_fleet() -> Fleet {
    let config = json!({"minion_pillar_cache": true, "state_outage_wait": 0.1});
    let fleet = with_app(&[]).agent("a", config).relayed().start();
    release(&fleet, "v1");
    roll_out(&fleet, "v1", "a", &[]).expect(0, &[]);
    release(&fleet, "v2");
    fleet
}

fn wait_for_its_own_tree(fleet: &Fleet) {
    wait_until("the master's sync", || {
        let syncs = fleet.runner(&["fleet.history", "a", "fun=saltutil.*"]);
        [0, 1].iter().all(|place| syncs[place]["outcome"] == "succeeded")
    });
}

#[test]
fn a_release_that_was_cut_short_does_not_stay_in_the_cache() {
    for loses_power in [false, true] {
        let mut fleet = caching_fleet();
        let work = Work::gated(&fleet);
        let check = format!("--health-check={}", work.command);
        let jid = fleet.submit(&["--release=v2", &check, "a", "state.apply"]);
        work.wait_started(1);
        if loses_power {
            fleet.agent("a").kill_tree();
            fleet.start_agent("a");
        } else {
            fleet.runner(&["rollout.cancel", &jid]);
        }
        wait_for_its_own_tree(&fleet);
        assert_eq!(installed(&fleet, "a"), "v2");
        fleet.relay().block(true);
        fleet.call("a", &["state.apply"]).expect(0, &[]);
        assert_eq!(installed(&fleet, "a"), "v1");
    }
}

#[test]
fn a_release_that_was_undone_in_an_outage_is_not_installed_from_the_cache() {
    let fleet = caching_fleet();
    let work = Work::gated(&fleet);
    let check = format!("--health-check={} && false", work.command);
    fleet.submit(&["--release=v2", "--auto-revert=1m", &check, "a", "state.apply"]);
    work.wait_started(1);
    fleet.relay().block(true);
    work.release();
    fleet.call("a", &["state.apply", "queue=True"]).expect(1, &["out of reach"]);
    assert_eq!(installed(&fleet, "a"), "v1");

    fleet.relay().block(false);
    wait_for_its_own_tree(&fleet);
    fleet.relay().block(true);
    fleet.call("a", &["state.apply"]).expect(0, &[]);
    assert_eq!(installed(&fleet, "a"), "v1");
}

#[test]
fn a_mistyped_command_leaves_the_status_as_it_was() {
    let fleet = with_app(&["a"]).start();
    release(&fleet, "v1");
    roll_out(&fleet, "v1", "a", &[]).expect(0, &[]);
    fleet.pinch(&["a", "state.apply", "release=v1"]).expect(1, &["unknown argument"]);
    assert_eq!(fleet.runner(&["fleet.status"])["a"]["state"], "in_sync");
}

#[test]
fn a_run_that_follows_a_rollout_closely_does_not_put_the_old_release_back() {
    let fleet = with_app(&["a"]).relayed().start();
    release(&fleet, "v1");
    roll_out(&fleet, "v1", "a", &[]).expect(0, &[]);
    // A long return, which the next run's requests would overtake.
    let noise = "noise:\n  cmd.run:\n    - name: head -c 2000000 /dev/urandom | base64\n    - onchanges: [file: '*.app']\n";
    fleet.write("srv/app.sls", &format!("{APP}{noise}"));
    release(&fleet, "v2");
    let work = Work::gated(&fleet);
    let check = format!("--health-check={} && touch @ROOT@/passed", work.command);
    let jid = fleet.submit(&["--release=v2", &check, "a", "state.apply"]);
    work.wait_started(1);
    let mut next = fleet.spawn("pinch-call", "a", &["state.apply", "queue=True"]);
    fleet.relay().block(true);
    work.release();
    wait_until("the check", || fleet.path("passed").exists());
    fleet.relay().block(false);
    next.wait().expect(0, &[]);
    assert_eq!(fleet.wait_outcomes(&jid), json!({"succeeded": ["a"]}));
    assert_eq!(installed(&fleet, "a"), "v2");
}
