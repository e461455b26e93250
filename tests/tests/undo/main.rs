//! `--auto-revert` and `state.revert`, on real processes. Power loss is killing the agent with its
//! jobs; the simulator is what loses unsynced writes.

mod coverage;
mod network;

use std::fs;

use pinch_tests::{Fleet, Json, Ran, Relay, Work, has_namespaces, json, wait_until};

const CHANGE: &str = "
conf: {file.managed: [name: '@ROOT@/app/conf', contents: new]}
added: {file.managed: [name: '@ROOT@/app/sub/added', contents: x, makedirs: true]}
reload: {cmd.wait: [name: 'cat @ROOT@/app/conf >> @ROOT@/loaded', watch: [conf]]}
";

/// A step that lasts until the test writes `go`.
const GATE: &str = "
gate: {cmd.run: [name: 'touch @ROOT@/reached; until test -e @ROOT@/go; do sleep 0.05; done']}
";

fn device(sls: &str) -> Fleet {
    let config = json!({
        "boot_id_file": "@ROOT@/boot",
        "shutdown_command": ["sh", "-c", "echo asked >> @ROOT@/reboots"],
    });
    let plan = Fleet::plan().relayed().agent("pi", config).file("boot", "first");
    plan.file("app/conf", "old\n").file("srv/main.sls", sls).start()
}

fn apply(fleet: &Fleet, flags: &[&str]) -> Ran {
    fleet.job(&[&["--auto-revert=10m"], flags, &["pi", "state.apply", "main"]].concat())
}

/// Starts the run, and returns its jid when it is at its [`GATE`].
fn run_to_gate(fleet: &Fleet, flags: &[&str]) -> String {
    let jid = fleet.submit(&[flags, &["pi", "state.apply", "main"]].concat());
    wait_until("the gate", || fleet.path("reached").exists());
    jid
}

fn boot(fleet: &mut Fleet, boot_id: &str) {
    fleet.agent("pi").kill_tree();
    fleet.write("boot", boot_id);
    fleet.start_agent("pi");
}

/// The step that tells of the undo, in one device's return.
#[track_caller]
fn undo_step(returned: &Json) -> &Json {
    let last = returned.as_object().and_then(|steps| steps.iter().next_back());
    last.filter(|it| it.0.starts_with("undo_|-")).unwrap_or_else(|| panic!("{returned}")).1
}

fn is_put_back(fleet: &Fleet) -> bool {
    fleet.lines("app/conf") == ["old"] && fs::read_dir(fleet.path("app")).unwrap().count() == 1
}

/// Gives the step that tells of it.
#[track_caller]
fn wait_reverted(fleet: &Fleet, jid: &str, why: &str) -> Json {
    assert_eq!(fleet.wait_outcomes(jid), json!({"reverted": ["pi"]}));
    let step = undo_step(&fleet.wait_return(jid, "pi")).clone();
    assert!(step["comment"].as_str().unwrap().contains(why), "{step}");
    assert!(is_put_back(fleet));
    step
}

#[test]
fn a_good_run_is_kept_until_it_is_reverted_on_request() {
    let mut fleet = device(CHANGE);
    let before = fleet.relay().connections();
    apply(&fleet, &["--health-check=true"]).expect(0, &[]);
    assert!(fleet.relay().connections() > before, "no fresh connection was made");

    // A run that changes nothing costs no connection, and leaves the one before it to be undone.
    let before = fleet.relay().connections();
    apply(&fleet, &[]).expect(0, &[]);
    assert_eq!(fleet.relay().connections(), before);
    let preview = fleet.job(&["pi", "state.revert", "test=True"]).expect(0, &["app/sub/added"]);
    assert_eq!(undo_step(&preview.json()["pi"])["result"], Json::Null);
    assert_eq!(fleet.lines("app/conf"), ["new"]);

    fleet.relay().block(true);
    fleet.agent("pi").kill_tree();
    let undone = fleet.call("pi", &["state.revert"]).expect(0, &[]).json();
    assert_eq!(undo_step(&undone["local"])["changes"]["run_again"], json!(["reload (cmd.wait)"]));
    assert!(is_put_back(&fleet));
    assert_eq!(fleet.lines("loaded"), ["new", "old"]);
    fleet.call("pi", &["state.revert"]).expect(1, &["nothing to undo"]);
}

#[test]
fn a_run_that_fails_is_undone_and_lists_what_is_not() {
    let more = "
migrate: {cmd.run: [name: 'touch @ROOT@/app/sub/data']}
idle: {cmd.run: [name: 'false', unless: 'true']}
broken: {test.fail_without_changes: []}
never: {cmd.wait: [name: 'touch @ROOT@/never', watch: [conf], require: [broken]]}
";
    let fleet = device(&format!("{CHANGE}{more}"));
    let said = "reverted: broken (test.fail_without_changes) failed; not undone: ";
    let returned = apply(&fleet, &[]).expect(1, &[said]).json();
    let stays = format!(
        "{}: it holds files that the run did not make, so it stays",
        fleet.path("app/sub").display()
    );
    let changes = json!({
        "put_back": [fleet.path("app/conf"), fleet.path("app/sub/added")],
        "run_again": ["reload (cmd.wait)"],
        "not_undone": [stays, "reload (cmd.wait)", "migrate (cmd.run)"],
    });
    assert_eq!(undo_step(&returned["pi"])["changes"], changes);
    assert_eq!(fleet.lines("loaded"), ["new", "old"]);
    assert!(fleet.path("app/sub/data").exists() && !fleet.path("never").exists());
}

#[test]
fn a_health_check_that_fails_or_hangs_undoes_the_run() {
    let fleet = device(CHANGE);
    apply(&fleet, &["--health-check=echo down; false"])
        .expect(1, &["reverted: the health check failed: exit code 1: down"]);
    assert!(is_put_back(&fleet));
    let hangs = ["--auto-revert=5s", "--health-check=sleep 999", "pi", "state.apply", "main"];
    fleet.job(&hangs).expect(1, &["reverted: "]);
    assert!(is_put_back(&fleet));

    // With nothing to undo it is a plain failure.
    let idle = ["--auto-revert=1m", "--health-check=false", "pi", "state.single", "test.nop", "x"];
    assert_eq!(fleet.wait_outcomes(&fleet.submit(&idle)), json!({"failed": ["pi"]}));
}

#[test]
fn the_time_runs_while_a_step_waits_for_the_master() {
    let fetch = "
big: {file.managed: [name: '@ROOT@/app/big', source: 'salt://big']}
later: {cmd.run: [name: 'touch @ROOT@/later']}
";
    let fleet = device(&format!("{CHANGE}{GATE}{fetch}"));
    fleet.write("srv/big", &(0..50_000).map(|it| it.to_string()).collect::<String>());
    for cut_off in [Relay::swallow, Relay::block] {
        let jid = run_to_gate(&fleet, &["--auto-revert=2s"]);
        cut_off(fleet.relay(), true);
        fleet.write("go", "");
        wait_until("the undo", || is_put_back(&fleet));
        cut_off(fleet.relay(), false);
        fleet.relay().cut();
        wait_reverted(&fleet, &jid, "a step waited for the master for 2 s");
        ["go", "reached"].iter().for_each(|name| fs::remove_file(fleet.path(name)).unwrap());
    }
    assert!(!fleet.path("later").exists());
}

#[test]
fn a_run_that_is_cut_short_is_undone_with_no_master() {
    let mut fleet = device(&format!("{CHANGE}{GATE}"));
    let jid = run_to_gate(&fleet, &["--auto-revert=10m"]);
    fleet.relay().block(true);
    boot(&mut fleet, "second");
    wait_until("the undo", || fleet.lines("loaded") == ["new", "old"]);
    fleet.relay().block(false);
    let step = wait_reverted(&fleet, &jid, "power loss or a crash");
    assert_eq!(step["changes"]["not_undone"], json!(["reload (cmd.wait)", "gate (cmd.run)"]));
    assert_eq!(step["__run_num__"], 3, "the steps before it are in the return");

    fs::remove_file(fleet.path("reached")).unwrap();
    let jid = run_to_gate(&fleet, &["--auto-revert=10m"]);
    fleet.runner(&["rollout.cancel", &jid]);
    wait_reverted(&fleet, &jid, "the job was stopped");
}

#[test]
fn the_master_waits_for_a_device_that_may_be_undoing_a_run() {
    let mut fleet = device(&format!("{CHANGE}{GATE}"));
    fleet.configure_master(json!({"gather_job_timeout": 0.5}));
    fleet.start_master();
    fleet.wait_up("pi");
    let jid = run_to_gate(&fleet, &["-t", "4", "--auto-revert=10m"]);
    let work = Work::gated(&fleet);
    let plain = fleet.submit(&["-t", "4", "pi", "cmd.run", &work.command]);
    work.wait_started(1);
    fleet.kill_agent("pi");
    assert_eq!(fleet.wait_outcomes(&plain), json!({"lost": ["pi"]}));
    boot(&mut fleet, "second");
    wait_reverted(&fleet, &jid, "power loss");
}

#[test]
fn a_run_is_undone_even_if_the_outbox_has_lost_its_job() {
    let mut fleet = device(&format!("{CHANGE}{GATE}"));
    run_to_gate(&fleet, &["--auto-revert=10m"]);
    fleet.agent("pi").kill_tree();
    fs::remove_dir_all(fleet.path("pi/state/outbox")).unwrap();
    fleet.start_agent("pi");
    wait_until("the undo", || is_put_back(&fleet));
}

#[test]
fn a_trial_goes_on_after_power_loss_and_keeps_other_runs_off() {
    let mut fleet = device(&format!("{CHANGE}{GATE}"));
    let jid = run_to_gate(&fleet, &["--auto-revert=10m", "--health-check=touch @ROOT@/checked"]);
    fleet.relay().block(true);
    // The run is on trial once the daemon has been asked for a connection.
    fleet.write("go", "");
    fleet.wait_log("pi", "no fresh connection yet");
    fleet.agent("pi").kill_tree();
    let other = ["--local", "state.single", "test.nop", "x"];
    fleet.call("pi", &other).expect(1, &["has yet to be kept or undone"]);
    boot(&mut fleet, "second");
    fleet.relay().block(false);
    assert_eq!(fleet.wait_outcomes(&jid), json!({"succeeded": ["pi"]}));
    assert_eq!(fleet.wait_return(&jid, "pi").as_object().unwrap().len(), 4);
    assert!(fleet.lines("app/conf") == ["new"] && fleet.path("checked").exists());
}

#[test]
fn a_run_that_reboots_into_silence_is_undone_and_reboots_again() {
    let reboot = "
boot: {system.reboot: [watch: [conf]]}
later: {cmd.run: [name: 'touch @ROOT@/later']}
";
    let mut fleet = device(&format!("{CHANGE}{reboot}"));
    let jid = fleet.submit(&["--auto-revert=2s", "pi", "state.apply", "main"]);
    wait_until("the reboot", || fleet.lines("reboots").len() == 1);
    fleet.relay().block(true);
    boot(&mut fleet, "second");
    wait_until("the second reboot", || fleet.lines("reboots").len() == 2);
    fleet.relay().block(false);
    boot(&mut fleet, "third");
    wait_reverted(&fleet, &jid, "after the reboot, no fresh connection");
    assert!(!fleet.path("later").exists());

    let jid = fleet.submit(&["--auto-revert=10m", "pi", "state.apply", "main"]);
    wait_until("the reboot", || fleet.lines("reboots").len() == 3);
    boot(&mut fleet, "fourth");
    assert_eq!(fleet.wait_outcomes(&jid), json!({"succeeded": ["pi"]}));
    assert!(fleet.path("later").exists());
}

#[test]
fn a_scheduled_run_that_begins_offline_is_judged_by_its_health_check_alone() {
    let mut fleet = Fleet::plan().file("app/conf", "old\n").file("srv/main.sls", CHANGE).lay_out();
    let job = json!({
        "function": "state.apply", "args": ["main"], "run_on_start": true,
        "auto_revert": "1s", "health_check": "test -e @ROOT@/healthy",
    });
    let config = json!({
        "file_client": "local", "file_roots": {"base": ["@ROOT@/srv"]}, "schedule": {"nightly": job},
    });
    fleet.add_agent("pi", config);
    fleet.wait_log("pi", "reverted: the health check failed");
    assert!(is_put_back(&fleet));
    fleet.write("healthy", "");
    wait_until("the run to be kept", || {
        // A start that comes while the last run is still counted skips its own.
        fleet.call("pi", &["schedule.run_job", "nightly"]);
        fleet.path("pi/state/undo/last").exists()
    });
    assert_eq!(fleet.lines("app/conf"), ["new"]);
}

#[test]
fn a_run_with_no_room_for_its_log_does_not_start() {
    if !has_namespaces() {
        return;
    }
    let first = "first: {cmd.run: [name: 'touch @ROOT@/first']}";
    let same = "same: {file.managed: [name: '@ROOT@/same', replace: false]}";
    let mut fleet = device(&format!("{first}{CHANGE}{same}"));
    let setup = "mkdir -p $0/undo && mount -t tmpfs -o size=1m none $0/undo";
    fleet.start_agent_as("pi", fleet.in_namespace("pinch-agent", "pi", setup));
    wait_until("the agent", || fleet.job(&["pi", "test.ping"]).code == 0);
    let large = "x".repeat(2 << 20);
    fleet.write("same", &large);
    fleet.write("app/conf", &large);
    apply(&fleet, &[]).expect(1, &["no room for an undo log"]);
    assert!(!fleet.path("first").exists());

    // A file that will stay as it is needs no room. One on another volume is kept as a copy.
    fleet.write("app/conf", "old\n");
    apply(&fleet, &["--health-check=false"]).expect(1, &["reverted: the health check failed"]);
    assert!(is_put_back(&fleet));
}

#[test]
fn what_cannot_be_undone_is_refused_before_anything_runs() {
    let mut fleet = device(CHANGE);
    fleet.job(&["--auto-revert=1m", "pi", "cmd.run", "true"]).expect(64, &["is for a state run"]);
    fleet.job(&["--auto-revert=0", "pi", "state.apply"]).expect(64, &["at least a second"]);
    let beside = ["--auto-revert=1m", "pi", "state.apply", "main", "concurrent=True"];
    fleet.job(&beside).expect(1, &["cannot go with concurrent"]);
    fleet.job(&["--auto-revert=1m", "pi", "state.apply", "main", "test=True"]).expect(0, &[]);
    assert!(!fleet.path("pi/state/undo").exists());

    fleet.agent_build = std::env::var_os("PINCH_RELEASED_BIN").map(Into::into);
    if pinch_tests::can(fleet.agent_build.is_some(), "the released programs") {
        fleet.kill_agent("pi");
        fleet.start_agent("pi");
        fleet.wait_up("pi");
        apply(&fleet, &[]).expect(1, &["'auto_revert' needs a newer agent"]);
    }
    assert!(is_put_back(&fleet));
}
