//! Scheduled jobs, and what else an agent does unasked, on real processes.

use std::fs;

use pinch_tests::{Fleet, Json, Work, json, wait_for, wait_until};
use rustix::process::Signal;

const TOP: &str = "base: {'*': [device]}";

fn with_schedule(schedule: Json) -> Fleet {
    Fleet::plan().agent("pi", json!({"schedule": schedule})).start()
}

fn tick(file: &str) -> String {
    format!("date +%s%N | tee -a @ROOT@/{file}")
}

fn wait_ticks(fleet: &Fleet, file: &str, more: usize) {
    let wanted = fleet.lines(file).len() + more;
    wait_until("scheduled runs", || fleet.lines(file).len() >= wanted);
}

fn jids(fleet: &Fleet, function: &str) -> Vec<String> {
    let jobs = fleet.runner(&["jobs.list_jobs", &format!("search_function={function}")]);
    jobs.as_object().unwrap().keys().cloned().collect()
}

fn ask(fleet: &Fleet, args: &[&str]) -> Json {
    fleet.job(&[&["pi"], args].concat()).json()["pi"].take()
}

#[test]
fn results_made_offline_arrive_once_and_unwanted_ones_never() {
    let mut fleet = with_schedule(json!({
        "told": {"function": "cmd.run", "args": [tick("told")], "seconds": 0.3},
        "untold": {"function": "cmd.shell", "args": [tick("untold")], "seconds": 0.3, "return_job": false},
    }));
    fleet.master().end_with(Signal::KILL);
    let before = fleet.lines("told").len();
    wait_ticks(&fleet, "told", 3);
    wait_ticks(&fleet, "untold", 2);
    let offline = fleet.lines("told")[before..before + 3].to_vec();
    fleet.configure_agent("pi", json!({}));
    fleet.start_agent("pi");
    fleet.start_master();

    let outbox = fleet.path("pi/state/outbox");
    let is_spool = |entry: fs::DirEntry| entry.file_name().to_string_lossy().starts_with("local");
    fleet.wait_up("pi");
    let arrived = wait_for("the results", || {
        let returns =
            jids(&fleet, "cmd.run").into_iter().map(|jid| fleet.runner(&["jobs.lookup_jid", &jid]));
        let returns: Vec<Json> = returns.map(|mut it| it["pi"].take()).collect();
        let is_drained = !fs::read_dir(&outbox).unwrap().flatten().any(is_spool);
        (is_drained && offline.iter().all(|tick| returns.contains(&json!(tick)))).then_some(returns)
    });
    for tick in offline {
        assert_eq!(arrived.iter().filter(|it| **it == tick).count(), 1);
    }
    assert_eq!(jids(&fleet, "cmd.shell"), [""; 0]);
}

#[test]
fn a_scheduled_job_starts_when_it_began_on_the_device() {
    let mut fleet = Fleet::of(&["pi"]);
    fleet.master().end_with(Signal::TERM);
    let command = "date -u '+%Y-%m-%d %H:%M:%S.%6N' | tee @ROOT@/ran";
    let job = json!({"function": "cmd.run", "args": [command], "hours": 1});
    fleet.add_agent("pi", json!({"schedule": {"once": job}}));
    let ran = wait_for("the run", || fleet.lines("ran").pop());
    fleet.start_master();

    let jid = wait_for("the result", || jids(&fleet, "cmd.run").pop());
    let listed = |bound: String| fleet.runner(&["jobs.list_jobs", &bound])[&jid].take();
    let job = listed(format!("end_time={ran}"));
    let start = job["StartTime"].as_str().expect("it began before its command ran");
    assert_eq!(listed(format!("start_time={start}")), job);
    assert_eq!(listed(format!("start_time={ran}")), Json::Null);
}

#[test]
fn the_schedule_goes_on_offline_when_its_returns_have_used_up_the_outbox() {
    let job = json!({"function": "state.apply", "args": ["report"], "seconds": 0.2});
    let config = json!({
        "outbox_size": "1MiB", "outbox_grace": 0.1, "minion_pillar_cache": true,
        "schedule": {"report": job},
    });
    let sls = "head -c 1000000 /dev/urandom | base64: cmd.run\necho >> @ROOT@/runs: cmd.run";
    let fleet = Fleet::plan().agent("pi", config).file("srv/report.sls", sls).relayed().start();
    wait_ticks(&fleet, "runs", 1);
    fleet.relay().block(true);
    fleet.wait_log("pi", "keep no results");
    wait_ticks(&fleet, "runs", 3);
    fleet.relay().block(false);
    fleet.wait_log("pi", "scheduled runs were dropped");
}

#[test]
fn a_scheduled_highstate_of_50_mb_arrives_while_pings_are_answered_over_one_connection() {
    const BYTES: usize = 50_000_000;
    let sls = format!("big: {{cmd.run: [name: 'head -c {BYTES} /dev/zero | tr -c x x']}}");
    let job = json!({"function": "state.highstate", "hours": 1});
    let fleet = Fleet::plan()
        .file("srv/top.sls", TOP)
        .file("srv/device.sls", &sls)
        .agent("pi", json!({"schedule": {"converge": job}}))
        .start();
    let jid = wait_for("the result", || {
        fleet.job(&["pi", "test.ping"]).expect(0, &["true"]);
        jids(&fleet, "state.highstate").pop()
    });
    let returned = fleet.wait_return(&jid, "pi");
    let state = returned.as_object().unwrap().values().next().unwrap();
    let stdout = state["changes"]["stdout"].as_str().unwrap();
    assert!(stdout.len() == BYTES && stdout.bytes().all(|byte| byte == b'x'));
    assert_eq!(fleet.log("pi").matches("connected to").count(), 1);
}

#[test]
fn maxrunning_holds_across_a_restart_and_a_killed_run_frees_its_place() {
    let mut fleet = Fleet::of(&["pi"]);
    let work = Work::gated(&fleet);
    let args = format!("job_args=[{}]", work.command);
    ask(&fleet, &["schedule.add", "long", "function=cmd.run", &args, "seconds=0.1"]);
    work.wait_started(1);

    fleet.start_agent("pi");
    fleet.wait_up("pi");
    wait_until("slots to pass", || {
        ask(&fleet, &["schedule.job_status", "long"])["_skipped"].as_u64() >= Some(3)
    });
    assert_eq!(work.started().len(), 1);
    assert_eq!(ask(&fleet, &["schedule.run_job", "long"])["result"], false);

    let running = ask(&fleet, &["saltutil.running"]);
    assert_eq!(running[0]["schedule"], "long");
    ask(&fleet, &["saltutil.kill_job", running[0]["jid"].as_str().unwrap()]);
    work.wait_started(2);
    fleet.kill_agent("pi");
    fleet.start_agent("pi");
    work.wait_started(3);
}

#[test]
fn a_pillars_schedule_follows_refreshes_and_outlasts_errors_and_the_master() {
    let pillar = |file| {
        let job = json!({"function": "cmd.run", "args": [tick(file)], "seconds": 0.2});
        json!({"schedule": {"tick": job}}).to_string()
    };
    let plan =
        Fleet::plan().file("pillar/top.sls", TOP).file("pillar/device.sls", &pillar("first"));
    let mut fleet = plan.agents(&["pi"]).start();
    wait_ticks(&fleet, "first", 1);
    let refused = ask(&fleet, &["schedule.delete", "tick"]);
    assert_eq!(refused["comment"], "tick is in the pillar's schedule: change it there");

    fleet.write("pillar/device.sls", &pillar("second"));
    ask(&fleet, &["saltutil.refresh_pillar"]);
    wait_ticks(&fleet, "second", 1);
    fleet.write("pillar/device.sls", "{% broken");
    ask(&fleet, &["saltutil.refresh_pillar"]);

    fleet.master().end_with(Signal::KILL);
    fleet.start_agent("pi");
    wait_ticks(&fleet, "second", 3);
}

#[test]
fn edits_last_unless_told_not_to_and_a_bad_one_changes_nothing() {
    let mut fleet = with_schedule(json!({"own": {"function": "test.ping", "when": "2:10am"}}));
    let names = |fleet: &Fleet| -> Vec<String> {
        ask(fleet, &["schedule.list", "return_yaml=False"])
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect()
    };
    let bad = ask(&fleet, &["schedule.add", "bad", "function=test.ping", "cron=61 * * * *"]);
    assert!(bad["result"] == false && bad["comment"].as_str().unwrap().contains("cron"), "{bad}");
    ask(
        &fleet,
        &[
            "schedule.add",
            "kept",
            "function=test.echo",
            "job_args=[hi]",
            "once=2099-01-02T03:04:05",
        ],
    );
    ask(&fleet, &["schedule.add", "passing", "function=test.ping", "days=1", "persist=False"]);
    ask(&fleet, &["schedule.add", "tried", "function=test.ping", "days=1", "test=True"]);
    ask(&fleet, &["schedule.delete", "own"]);
    assert_eq!(names(&fleet), ["kept", "passing"]);

    fleet.start_agent("pi");
    fleet.wait_up("pi");
    assert_eq!(names(&fleet), ["own", "kept"]);
    let next = || ask(&fleet, &["schedule.show_next_fire_time", "kept"])["next_fire_time"].take();
    assert_eq!(next(), "2099-01-02T03:04:05");
    ask(&fleet, &["schedule.modify", "kept", "once=2098-01-01T00:00:00"]);
    assert_eq!(next(), "2098-01-01T00:00:00");
    ask(&fleet, &["schedule.disable"]);
    assert_eq!((next(), ask(&fleet, &["schedule.is_enabled"])), (Json::Null, json!(false)));
    ask(&fleet, &["schedule.enable"]);
    ask(&fleet, &["schedule.disable_job", "kept"]);
    assert_eq!(ask(&fleet, &["schedule.run_job", "kept"])["comment"], "Job kept is disabled.");
    ask(&fleet, &["schedule.run_job", "kept", "force=True"]);
    let jid = wait_for("the run", || jids(&fleet, "test.echo").pop());
    assert_eq!(fleet.wait_return(&jid, "pi"), "hi");
    assert_eq!(
        ask(&fleet, &["schedule.purge"])["changes"],
        json!({"own": "removed", "kept": "removed"})
    );
}

#[test]
fn the_states_converge() {
    let fleet = Fleet::of(&["pi"]);
    let apply = |args: &[&str]| {
        let returned = ask(&fleet, &[&["state.single"], args].concat());
        let state = returned.as_object().unwrap().values().next().unwrap();
        (state["result"].as_bool(), state["changes"] != json!({}))
    };
    let present = ["schedule.present", "nightly", "function=test.ping", "when=2:10am"];
    assert_eq!(apply(&[&present[..], &["test=True"]].concat()), (None, true));
    assert_eq!([apply(&present), apply(&present)], [(Some(true), true), (Some(true), false)]);
    assert_eq!(apply(&[&present[..], &["splay=5"]].concat()), (Some(true), true));
    let absent = ["schedule.absent", "nightly"];
    assert_eq!([apply(&absent), apply(&absent)], [(Some(true), true), (Some(true), false)]);
}

#[test]
fn remote_local_and_scheduled_runs_see_one_environment() {
    let mut fleet = Fleet::plan().start();
    let line = "echo $LANG/$LC_ALL/$SET >> @ROOT@/seen";
    let job = json!({"function": "cmd.run", "args": [line], "days": 1});
    fleet.configure_agent("pi", json!({"schedule": {"look": job}}));
    let mut agent = fleet.command("pinch-agent", "pi", &[]);
    agent.env("LC_ALL", "C").env_remove("LANG");
    fleet.start_agent_as("pi", agent);
    fleet.wait_up("pi");
    wait_until("the scheduled run", || !jids(&fleet, "cmd.run").is_empty());
    ask(&fleet, &["cmd.run", line]);
    fleet.call("pi", &["cmd.run", line]);
    assert_eq!(fleet.lines("seen"), ["C.UTF-8//"; 3]);

    ask(&fleet, &["environ.setenv", "{SET: later}", "update_minion=True"]);
    assert_eq!(ask(&fleet, &["cmd.run", "echo $SET"]), "later");
}

#[test]
fn startup_states_and_the_mine_run_unasked() {
    let config = json!({"startup_states": "sls", "sls_list": ["boot"], "mine_functions": {"test.echo": ["ore"]}});
    let plan = Fleet::plan().file("srv/boot.sls", "boot: test.succeed_with_changes");
    let fleet = plan.agent("pi", config).start();
    let jid = wait_for("the state run", || jids(&fleet, "state.sls").pop());
    assert!(fleet.wait_return(&jid, "pi").to_string().contains("succeed_with_changes"));
    wait_until("the mine", || ask(&fleet, &["mine.get", "*", "test.echo"]) == json!({"pi": "ore"}));
}

#[test]
fn an_agent_with_no_schedule_or_beacons_keeps_no_process_and_no_file_for_them() {
    let mut fleet = Fleet::of(&["pi"]);
    fleet.wait_log("pi", "saltutil.refresh_pillar");
    wait_until("the worker to end", || fleet.agent("pi").tree().len() == 1);
    for name in ["edits", "pillar-duties", "schedule-times"] {
        assert!(!fleet.path("pi/state").join(name).exists(), "{name}");
    }
    // The grains keep that one file, on a machine that has systemd.
    for cached in fs::read_dir(fleet.path("pi/state/cache")).into_iter().flatten() {
        assert_eq!(cached.unwrap().file_name(), "systemd-version");
    }
    assert_eq!(jids(&fleet, "saltutil.*"), [""; 0]);
}

#[test]
fn lint_finds_the_jobs_and_beacons_that_would_not_run() {
    let main = "fine: {schedule.present: [function: test.ping, hours: 1, offline: true, requires: [x]]}\n\
                sends: {schedule.present: [function: test.ping, hours: 1, returner: syslog]}\n\
                lost: {schedule.present: [function: no.such, hours: 1]}\n\
                laod: beacon.present";
    let pillar = "schedule: {never: {function: test.ping, cron: often}, gone: {function: not.here}}\n\
                  beacons: {diskusgae: [/: 90%]}";
    let fleet = Fleet::plan()
        .agents(&["pi"])
        .file("srv/main.sls", main)
        .file("srv/top.sls", "base: {'*': [main]}")
        .file("pillar/top.sls", TOP)
        .file("pillar/device.sls", pillar)
        .start();
    let found = ask(&fleet, &["state.lint"]);
    let wanted = ["event_return", "no.such", "laod", "diskusgae", "not.here", "never", "requires"];
    assert_eq!(found.as_array().unwrap().len(), wanted.len(), "{found:#}");
    for (finding, word) in found.as_array().unwrap().iter().zip(wanted) {
        assert!(finding.as_str().unwrap().contains(word), "{word}: {found:#}");
    }
    assert_eq!(
        ask(&fleet, &["schedule.list", "where=opts", "return_yaml=False"]).get("fine"),
        None
    );
    fleet
        .job(&["pi", "state.sls_id", "fine", "main"])
        .expect(0, &["ignores the argument 'requires'"]);
}
