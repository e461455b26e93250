//! Jobs and state runs across a reboot. The reboot is a mock: a script that records its arguments,
//! after which the test kills the agent, gives it a new boot id and starts it again.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use pinch_tests::{Fleet, Json, json, wait_until};

const STEPS: &str = "
a: {cmd.run: [name: 'echo a $(cat @ROOT@/a/boot) >> @ROOT@/steps']}
boot: {system.reboot: [onchanges: [a]]}
b: {cmd.run: [name: 'echo b $(cat @ROOT@/a/boot) >> @ROOT@/steps', require: [boot]]}
";

/// `script` runs after the record is made.
fn add(fleet: &mut Fleet, id: &str, script: &str, timeout: f64) {
    fleet.write(&format!("{id}/boot"), "first\n");
    fleet.write(&format!("{id}/shutdown"), &format!("echo {id} \"$@\" >> @ROOT@/asked\n{script}"));
    let config = json!({
        "shutdown_command": ["sh", format!("@ROOT@/{id}/shutdown")],
        "boot_id_file": format!("@ROOT@/{id}/boot"),
        "pidfile": format!("@ROOT@/{id}/pid"),
        "reboot_timeout": timeout, "state_outage_wait": timeout,
        "root_dir": "@ROOT@",
        "file_roots": {"base": ["@ROOT@/srv"]},
    });
    fleet.add_agent(id, config);
    fleet.wait_up(id);
}

fn device(sls: &str, script: &str, timeout: f64) -> Fleet {
    let mut fleet = Fleet::plan().file("srv/main.sls", sls).start();
    add(&mut fleet, "a", script, timeout);
    fleet
}

fn wait_asked(fleet: &Fleet, times: usize) {
    wait_until("the reboot command", || fleet.lines("asked").len() >= times);
}

fn boot(fleet: &mut Fleet, id: &str, boot_id: &str) {
    fleet.agent(id).kill_tree();
    fleet.write(&format!("{id}/boot"), boot_id);
    fleet.start_agent(id);
}

/// Each step's id and result, in order.
fn results(returned: &Json) -> Json {
    let steps = returned.as_object().unwrap_or_else(|| panic!("{returned}")).values();
    steps.map(|step| json!([step["__id__"], step["result"]])).collect()
}

fn paused_files(fleet: &Fleet) -> Vec<fs::DirEntry> {
    let entries = fs::read_dir(fleet.path("a/state/outbox")).unwrap().flatten();
    entries.filter(|it| it.path().extension().is_some_and(|it| it == "pause")).collect()
}

#[test]
fn a_reboot_returns_before_the_link_goes() {
    let mut fleet = device("", "kill -9 $(cat @ROOT@/a/pid)", 600.0);
    assert_eq!(
        fleet.job(&["a", "system.reboot"]).expect(0, &[]).json(),
        json!({"a": {"boot_id": "first"}})
    );
    fleet.agent("a").wait().expect(137, &[]);
    boot(&mut fleet, "a", "second");
    fleet.wait_up("a");
    assert_eq!(
        fleet.job(&["-G", "boot_id:second", "status.boot_id"]).json(),
        json!({"a": "second"})
    );
    fleet.job(&["a", "system.shutdown", "5"]).expect(0, &[]);
    wait_asked(&fleet, 2);
    assert_eq!(fleet.lines("asked"), ["a -r now", "a -h +5"]);
}

#[test]
fn a_rollout_waits_for_each_device_to_be_back_with_a_new_boot_id() {
    let mut fleet = Fleet::plan().master(json!({"gather_job_timeout": 0.5})).start();
    ["a", "b", "c"].iter().for_each(|id| add(&mut fleet, id, "", 600.0));
    let jid = fleet.submit(&["-t", "20", "-b", "1", "-L", "a,b", "system.reboot", "wait=True"]);
    wait_asked(&fleet, 1);
    boot(&mut fleet, "a", "second");
    assert_eq!(fleet.wait_return(&jid, "a"), json!({"boot_id": "second", "old_boot_id": "first"}));
    wait_asked(&fleet, 2);
    boot(&mut fleet, "b", "second");
    assert_eq!(fleet.wait_outcomes(&jid), json!({"succeeded": ["a", "b"]}));

    // Of two jobs with the same patience, only the one that reboots outlasts it.
    let patient = fleet.submit(&["-t", "4", "c", "system.reboot", "wait=True"]);
    wait_asked(&fleet, 3);
    let work = pinch_tests::Work::gated(&fleet);
    let plain = fleet.submit(&["-t", "4", "c", "cmd.run", &work.command]);
    work.wait_started(1);
    fleet.kill_agent("c");
    assert_eq!(fleet.wait_outcomes(&plain), json!({"lost": ["c"]}));
    boot(&mut fleet, "c", "second");
    assert_eq!(fleet.wait_outcomes(&patient), json!({"succeeded": ["c"]}));
}

#[test]
fn a_state_run_goes_on_after_a_new_boot_only_and_reports_once() {
    let mut fleet = device(STEPS, "", 600.0);
    let check = "grep -q second @ROOT@/a/boot && touch @ROOT@/checked";
    let jid = fleet.submit(&["--health-check", check, "a", "state.apply", "main"]);
    wait_asked(&fleet, 1);
    assert_eq!(paused_files(&fleet)[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);

    fleet.kill_agent("a");
    fleet.start_agent("a");
    fleet.wait_up("a");
    assert_eq!(fleet.job(&["a", "saltutil.find_job", &jid]).json()["a"]["fun"], "state.apply");
    assert_eq!(fleet.lines("steps"), ["a first"]);

    boot(&mut fleet, "a", "second");
    assert_eq!(
        results(&fleet.wait_return(&jid, "a")),
        json!([["a", true], ["boot", true], ["b", true]])
    );
    assert_eq!(fleet.wait_outcomes(&jid), json!({"succeeded": ["a"]}));
    assert_eq!(fleet.lines("steps"), ["a first", "b second"]);
    assert!(fleet.path("checked").exists() && paused_files(&fleet).is_empty());
}

#[test]
fn a_run_with_a_streamed_return_outlasts_two_reboots() {
    let sls = "
big: {cmd.run: [name: 'head -c 300000 /dev/urandom | base64']}
watching: {system.reboot: [watch: [big]]}
quiet: test.nop
idle: {system.reboot: [watch: [quiet]]}
told: system.reboot
tells: {test.nop: [watch_in: [told], listen_in: [deaf]]}
listening: {system.reboot: [listen: [big]]}
deaf: system.reboot
";
    let mut fleet = device(sls, "", 600.0);
    let mut command = fleet.spawn("pinch", "master", &["--out=json", "a", "state.apply", "main"]);
    for (times, boot_id) in [(1, "second"), (2, "third")] {
        wait_asked(&fleet, times);
        boot(&mut fleet, "a", boot_id);
    }
    let returned = command.wait().expect(0, &[]).json();
    let steps = returned["a"].as_object().unwrap().values();
    let boots = steps.filter(|it| it["changes"]["boot_id"].is_string());
    let boots: Json = boots.map(|it| json!([it["__id__"], it["changes"]["boot_id"]])).collect();
    assert_eq!(boots, json!([["watching", "second"], ["listener_listening", "third"]]));
    assert_eq!(returned["a"].as_object().unwrap().len(), 9);
}

#[test]
fn listen_in_reboots_once_at_the_end_and_only_if_a_reboot_is_pending_where_that_is_asked() {
    let sls = "
boot: system.reboot
unneeded: {system.reboot: [only_on_pending_reboot: true, watch: [a]]}
a: {cmd.run: [name: 'echo a $(cat @ROOT@/a/boot) >> @ROOT@/steps', listen_in: [boot]]}
b: {cmd.run: [name: 'echo b $(cat @ROOT@/a/boot) >> @ROOT@/steps', listen_in: [boot]]}
";
    let mut fleet = device(sls, "", 600.0);
    let jid = fleet.submit(&["a", "state.apply", "main"]);
    wait_asked(&fleet, 1);
    assert_eq!(fleet.lines("steps"), ["a first", "b first"]);
    boot(&mut fleet, "a", "second");
    let ids = ["boot", "a", "unneeded", "b", "listener_boot"];
    assert_eq!(results(&fleet.wait_return(&jid, "a")), json!(ids.map(|id| json!([id, true]))));
    assert_eq!(fleet.lines("asked"), ["a -r now"]);
}

#[test]
fn an_orchestration_goes_on_once_the_device_that_it_rebooted_is_back() {
    let sls = "
go: {salt.function: [name: system.reboot, tgt: a]}
back: {salt.wait_for_reboot: [tgt: a, require: [go]]}
then: {salt.function: [name: cmd.run, tgt: a, arg: ['cat @ROOT@/a/boot >> @ROOT@/steps'], require: [back]]}
";
    let mut fleet = device(sls, "", 600.0);
    let mut command = fleet.spawn("pinch-run", "master", &["state.orchestrate", "main"]);
    wait_asked(&fleet, 1);
    boot(&mut fleet, "a", "first");
    fleet.wait_up("a");
    boot(&mut fleet, "a", "second");
    command.wait().expect(0, &[]);
    assert_eq!(fleet.lines("steps"), ["second"]);
}

#[test]
fn a_reboot_that_fails_or_never_comes_fails_its_step() {
    for (script, timeout, why) in
        [("echo denied; exit 1", 600.0, "denied"), ("", 3.0, "reboot_timeout")]
    {
        let fleet = device(STEPS, script, timeout);
        let returned = fleet.job(&["a", "state.apply", "main"]).expect(1, &[why]).json();
        assert_eq!(results(&returned["a"]), json!([["a", true], ["boot", false], ["b", false]]));
        assert_eq!(fleet.lines("steps"), ["a first"]);
    }
}

#[test]
fn a_power_cut_after_the_reboot_runs_no_step_again() {
    let sls = "boot: system.reboot\nb: {cmd.run: [name: 'echo b >> @ROOT@/steps; sleep 600']}";
    let mut fleet = device(sls, "", 600.0);
    let jid = fleet.submit(&["a", "state.apply", "main"]);
    wait_asked(&fleet, 1);
    boot(&mut fleet, "a", "second");
    wait_until("the last step", || !fleet.lines("steps").is_empty());
    boot(&mut fleet, "a", "third");
    assert_eq!(fleet.wait_outcomes(&jid), json!({"interrupted": ["a"]}));
    assert_eq!(fleet.lines("steps"), ["b"]);
}

#[test]
fn a_paused_run_can_be_cancelled() {
    let fleet = device(STEPS, "", 600.0);
    let jid = fleet.submit(&["a", "state.apply", "main"]);
    wait_asked(&fleet, 1);
    fleet.runner(&["rollout.cancel", &jid]);
    assert_eq!(fleet.wait_outcomes(&jid), json!({"cancelled": ["a"]}));
    assert!(paused_files(&fleet).is_empty());
}

#[test]
fn nothing_reboots_in_a_test_run_a_nested_run_or_with_no_command() {
    let mut fleet = device(STEPS, "", 600.0);
    fleet.job(&["a", "state.apply", "main", "test=True"]).expect(0, &["would be rebooted"]);
    fleet.write("srv/outer.sls", "outer: {module.run: [name: state.apply, mods: main]}");
    fleet.job(&["a", "state.apply", "outer"]).expect(1, &["cannot go on after a reboot"]);
    fleet.add_agent("b", json!({"shutdown_command": "@ROOT@/missing"}));
    fleet.wait_up("b");
    fleet.job(&["b", "system.reboot"]).expect(1, &["there is no program"]);
    assert!(fleet.lines("asked").is_empty());
}

#[test]
fn a_step_that_cuts_the_link_holds_up_no_later_step() {
    let mut fleet = Fleet::plan().agents(&["a"]).start();
    let work = pinch_tests::Work::gated(&fleet);
    let sls = format!(
        "a: {{cmd.run: [name: {}]}}\nb: {{cmd.run: [name: touch @ROOT@/done]}}",
        work.command
    );
    fleet.write("srv/main.sls", &sls);
    let jid = fleet.submit(&["a", "state.apply", "main"]);
    work.wait_started(1);
    fleet.master().kill_tree();
    work.release();
    wait_until("the later step", || fleet.path("done").exists());
    fleet.start_master();
    assert_eq!(results(&fleet.wait_return(&jid, "a")), json!([["a", true], ["b", true]]));
}

#[test]
fn pinch_call_says_how_to_go_on_after_the_boot() {
    let fleet = device(STEPS, "", 600.0);
    fleet
        .call("a", &["--local", "state.apply", "main"])
        .expect(0, &["run `pinch-call system.resume`"]);
    assert_eq!(fleet.lines("asked"), ["a -r now"]);
    fleet.call("a", &["--local", "system.resume"]).expect(1, &["has not rebooted yet"]);
    fleet.write("a/boot", "second");
    fleet.call("a", &["--local", "system.resume"]).expect(0, &["has rebooted"]);
    fleet.call("a", &["--local", "system.resume"]).expect(1, &["no run is paused"]);
    assert_eq!(fleet.lines("steps"), ["a first", "b second"]);
}

/// RAUC and Mender's client as their manuals describe them, for a device with two slots. The file
/// `booted` holds the image that runs, and an image file holds its own name.
const UPDATER: &str = r#"#!/bin/sh
cd @ROOT@ || exit
case $* in
'status --detailed'*)
    echo "RAUC_SLOTS='1 2'"
    echo "RAUC_SLOT_STATE_1='inactive'"
    echo "RAUC_SLOT_STATUS_BUNDLE_VERSION_1='other'"
    echo "RAUC_SLOT_STATE_2='booted'"
    echo "RAUC_SLOT_STATUS_BUNDLE_VERSION_2='$(cat booted)'" ;;
info*) echo "RAUC_MF_VERSION='$(cat "$3")'" ;;
show-artifact) cat committed ;;
install*) cat "$2" >installed && echo install >>steps ;;
commit) cmp -s booted installed && cp booted committed && echo good >>steps ;;
*mark-good*) echo good >>steps ;;
*mark-bad* | rollback) echo bad >>steps ;;
esac
"#;

/// A device that has installed the image `v2` and asked for a reboot, and its job.
fn on_trial(tool: &str, timeout: f64) -> (Fleet, String) {
    let sls = format!(
        "v2: {{system_image.installed: [source: 'salt://v2', tool: '@ROOT@/{tool}']}}\n\
         after: {{cmd.run: [name: 'echo after >> @ROOT@/steps', onchanges: [v2]]}}"
    );
    let fleet = device(&sls, "", timeout);
    for (name, text) in [(tool, UPDATER), ("srv/v2", "v2"), ("booted", "v1"), ("committed", "v1")] {
        fleet.write(name, text);
    }
    fs::set_permissions(fleet.path(tool), fs::Permissions::from_mode(0o755)).unwrap();
    let jid = fleet.submit(&["a", "state.apply", "main"]);
    wait_asked(&fleet, 1);
    assert_eq!(fleet.lines("steps"), ["install"]);
    (fleet, jid)
}

#[test]
fn an_image_is_marked_good_once_it_has_booted_and_the_master_has_answered() {
    for tool in ["rauc", "mender"] {
        let (mut fleet, jid) = on_trial(tool, 600.0);
        fleet.write("booted", "v2");
        boot(&mut fleet, "a", "second");
        assert_eq!(results(&fleet.wait_return(&jid, "a")), json!([["v2", true], ["after", true]]));
        fleet.job(&["a", "state.apply", "main"]);
        assert_eq!(fleet.lines("steps"), ["install", "good", "after"]);
    }
}

#[test]
fn an_image_that_did_not_boot_fails_and_is_not_installed_again() {
    for tool in ["rauc", "mender"] {
        let (mut fleet, jid) = on_trial(tool, 600.0);
        boot(&mut fleet, "a", "second");
        assert_eq!(results(&fleet.wait_return(&jid, "a"))[0], json!(["v2", false]));
        fleet.pinch(&["a", "state.apply", "main"]).expect(1, &["has failed on this device"]);
        assert_eq!((fleet.lines("steps").len(), fleet.lines("asked").len()), (1, 1));
    }
}

#[test]
fn an_image_from_which_the_master_does_not_answer_is_given_up() {
    let (mut fleet, _) = on_trial("rauc", 1.0);
    fleet.agent("a").kill_tree();
    fleet.master().kill_tree();
    fleet.write("booted", "v2");
    boot(&mut fleet, "a", "second");
    wait_asked(&fleet, 2);
    assert_eq!(fleet.lines("steps"), ["install", "bad"]);
}
