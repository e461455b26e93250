//! Runners in worker processes, users' own among them, and the master's schedule.

use std::path::Path;

use pinch_tests::{Fleet, Json, Work, json, wait_for, wait_until};
use rustix::process::Signal;

const SITE_RUNNER: &str = r#"
import os
import signal
import time

import salt.client


def census(tgt="*"):
    """Counts the devices."""
    return {"up": __salt__["manage.up"](), "echo": salt.client.LocalClient().cmd(tgt, "test.echo", ["hi"])}


def refuse():
    return {"retcode": 3}


def crash():
    os.kill(os.getppid(), signal.SIGKILL)


def hang():
    time.sleep(600)


def flood():
    while True:
        print("x" * 65536)


def recurse():
    return __salt__["site_tools.recurse"]()
"#;

fn only_value(mapping: &Json) -> Json {
    let values: Vec<_> = mapping.as_object().unwrap().values().collect();
    assert_eq!(values.len(), 1, "{mapping}");
    values[0].clone()
}

#[test]
fn a_call_is_in_the_job_cache_and_the_event_log() {
    let fleet = Fleet::plan().file("log", "").start();
    let log = fleet.path("log");
    fleet.runner(&["salt.cmd", "file.append", log.to_str().unwrap(), "a line"]);
    assert_eq!(fleet.lines("log"), ["a line"]);
    let job = only_value(&fleet.runner(&["jobs.list_jobs", "search_function=runner.salt.cmd"]));
    assert_eq!(job["Arguments"][0], "file.append");
    fleet.run("pinch-run", &["salt.cmd", "cmd.run", "false"]).expect(1, &[]);
    assert_eq!(fleet.runner(&["salt.cmd", "cmd.run", "echo a; echo b"]), "a; echo b");
    fleet.run("pinch-run", &["salt.cdm"]).expect(1, &["is not available", "salt.cmd"]);
    fleet.run("pinch-run", &["test.sleep", "1", "2"]).expect(1, &["usage: test.sleep("]);

    // Large enough to be stored as a file.
    let large = ["salt.cmd", "cmd.run", "seq 100000"];
    for call in [&large[..], &["manage.status"], &["test.arg", "1", "a=b"]] {
        let started = fleet.runner(&[&["--async"], call].concat());
        let end = format!("{}/ret", started["tag"].as_str().unwrap());
        let event = &fleet.runner(&["event.read", &end, "since=0", "timeout=100"])["events"][0];
        assert_eq!(event["data"]["fun"], format!("runner.{}", call[0]));
        let stored = fleet.runner(&["jobs.lookup_jid", started["jid"].as_str().unwrap()]);
        assert_eq!(only_value(&stored), fleet.runner(call));
    }
}

#[test]
fn a_wrong_call_is_refused_before_it_is_stored() {
    let fleet = Fleet::of(&[]);
    let run = |words: &[&str]| fleet.run("pinch-run", words);
    run(&["--async", "manage.pu"]).expect(1, &["is not available", "manage.up"]);
    run(&["--async", "manage.up", "tgt_tpye=list"]).expect(1, &["unknown argument"]);
    run(&["--async", "test.sleep", "stime=1"]).expect(1, &["unknown argument"]);
    run(&["-d", "nothing"]).expect(1, &["no runner"]);
    assert_eq!(fleet.runner(&["jobs.list_jobs"]), json!({}));
}

#[test]
fn ctrl_c_leaves_a_stored_call_running_and_says_how_to_end_it() {
    let fleet = Fleet::of(&[]);
    let work = Work::gated(&fleet);
    let call = ["salt.cmd", "cmd.shell", &work.command, "env={AGENT: master}"];
    let mut caller = fleet.spawn("pinch-run", "master", &call);
    work.wait_started(1);
    let active = fleet.runner(&["jobs.active"]);
    let jid = active.as_object().unwrap().keys().next().unwrap();
    wait_until("Ctrl-C is caught", || caller.catches(Signal::INT));
    caller.end_with(Signal::INT).expect(130, &[&format!("rollout.cancel {jid}")]);
    fleet.run("pinch-run", &["rollout.pause", jid]).expect(1, &["cancelled but not paused"]);
    assert_eq!(fleet.runner(&["rollout.cancel", jid])["outcomes"], json!({ "cancelled": 1 }));
    fleet.run("pinch-run", &["rollout.retry", jid]).expect(1, &["was not sent to agents"]);
}

#[test]
fn a_workers_heap_has_the_stated_limit() {
    let kibibytes = Fleet::of(&[]).runner(&["salt.cmd", "cmd.shell", "ulimit -d"]);
    assert_eq!(kibibytes, (2 << 20).to_string());
}

#[test]
fn a_listing_of_large_jobs_has_the_newest_that_fit_and_says_so() {
    const LISTED_JOB_BYTES: usize = 64 << 20;
    const WORD_BYTES: usize = 120_000;
    const WORDS: usize = 12;
    const FITTING: usize = LISTED_JOB_BYTES / (WORD_BYTES * WORDS);
    let mut fleet = Fleet::of(&["pi"]);
    fleet.kill_agent("pi");
    let word = "x".repeat(WORD_BYTES);
    let job = [&["pi", "cmd.run"][..], &[word.as_str(); WORDS]].concat();
    let list = || fleet.run("pinch-run", &["--out=quiet", "jobs.list_jobs"]).expect(0, &[]).err;
    (0..FITTING).for_each(|_| drop(fleet.submit(&job)));
    assert_eq!(list(), "");
    fleet.submit(&job);
    assert!(list().starts_with(&format!("Only the newest {FITTING} jobs are listed")));
}

#[test]
fn events_go_to_the_out_file() {
    let fleet = Fleet::of(&[]);
    fleet.runner(&["event.send", "mine"]);
    let listen = ["--out-file=@ROOT@/heard", "state.event", "mine", "since=0", "count=1"];
    assert_eq!(fleet.run("pinch-run", &listen).expect(0, &[]).out, "");
    assert!(fleet.lines("heard")[0].starts_with("mine\t{"));
}

#[test]
fn the_master_answers_for_agents_that_are_away() {
    let mut fleet = Fleet::plan()
        .agent("pi", json!({ "grains": { "site": "north" } }))
        .file("pillar/top.sls", "base: {'*': [site]}")
        .file("pillar/site.sls", "where: {{ grains.get('site', 'nowhere') }}")
        .file("srv/web/init.sls", "")
        .start();
    fleet
        .job(&["pi", "mine.send", "greeting", "mine_function=test.echo", "text=hi"])
        .expect(0, &[]);
    assert_eq!(fleet.runner(&["salt.execute", "pi", "test.ping"]), json!({ "pi": true }));
    fleet.kill_agent("pi");
    let offline = fleet.run("pinch-run", &["--out=json", "salt.execute", "pi", "test.ping"]);
    assert_eq!(offline.expect(1, &[]).json(), json!({ "pi": false }));
    assert_eq!(fleet.runner(&["cache.grains", "site:north", "grain"])["pi"]["id"], "pi");
    assert_eq!(fleet.runner(&["cache.pillar", "*"]), json!({ "pi": { "where": "north" } }));
    assert_eq!(fleet.runner(&["pillar.show_pillar", "pi"]), json!({ "where": "north" }));
    assert_eq!(fleet.runner(&["pillar.show_pillar", "new"]), json!({ "where": "nowhere" }));
    assert_eq!(fleet.runner(&["pillar.show_pillar"]), json!({ "where": "nowhere" }));
    assert_eq!(fleet.runner(&["mine.get", "*", "greeting"]), json!({ "pi": "hi" }));
    assert_eq!(fleet.runner(&["fileserver.envs"]), json!(["base"]));
    assert_eq!(fleet.runner(&["fileserver.file_list"]), json!(["web/init.sls"]));
    assert_eq!(fleet.runner(&["salt.cmd", "pillar.get", "where"]), "");
    assert_eq!(fleet.runner(&["salt.cmd", "pillar.get", "where", "with_pillar=True"]), "nowhere");
}

#[test]
fn a_users_runner_calls_others_and_fails_alone() {
    let fleet = Fleet::plan()
        .agents(&["pi"])
        .master(json!({ "custom_module_timeout": 5 }))
        .file("srv/_runners/site_tools.py", SITE_RUNNER)
        .start();
    fleet.run("pinch-run", &["site_tools.census"]).expect(1, &["is not available"]);
    assert_eq!(fleet.runner(&["saltutil.sync_all"])["runners"], json!(["runners.site_tools"]));
    fleet.run("pinch-run", &["-d", "site_tools"]).expect(0, &["Counts the devices."]);
    let mut hanging = fleet.spawn("pinch-run", "master", &["site_tools.hang"]);
    fleet.run("pinch-run", &["site_tools.refuse"]).expect(3, &[]);
    fleet
        .run("pinch-run", &["site_tools.crash"])
        .expect(1, &["the worker for site_tools.crash ended"]);
    fleet.run("pinch-run", &["site_tools.flood"]).expect(1, &["site_tools"]);
    fleet.run("pinch-run", &["site_tools.recurse"]).expect(1, &["deep"]);
    hanging.wait().expect(1, &["site_tools"]);
    assert_eq!(
        fleet.runner(&["site_tools.census"]),
        json!({ "up": ["pi"], "echo": { "pi": "hi" } })
    );
}

#[test]
fn orchestrations_past_the_limit_wait_their_turn_and_hold_up_no_other_runner() {
    const RUNNER_WORKERS: usize = 32;
    let plan = "\
        began:\n  salt.runner: [name: salt.cmd, arg: [file.append, '@ROOT@/began', x]]\n\
        go:\n  salt.wait_for_event: [id_list: [all]]\n";
    let fleet = Fleet::plan().file("srv/wait.sls", plan).file("began", "").start();
    for _ in 0..=RUNNER_WORKERS {
        fleet.runner(&["--async", "state.orch", "wait"]);
    }
    wait_until("every worker is taken", || fleet.lines("began").len() >= RUNNER_WORKERS);
    assert_eq!(fleet.runner(&["salt.cmd", "test.ping"]), true);
    assert_eq!(fleet.lines("began").len(), RUNNER_WORKERS);
    fleet.runner(&["event.send", "go", "{id: all}"]);
    wait_until("all have ended", || fleet.runner(&["jobs.active"]) == json!({}));
    assert_eq!(fleet.lines("began").len(), RUNNER_WORKERS + 1);
}

#[test]
fn workers_and_their_programs_end_with_the_master() {
    let mut fleet = Fleet::of(&[]);
    let work = Work::gated(&fleet);
    let call = ["salt.cmd", "cmd.shell", &work.command, "env={AGENT: master}"];
    let mut caller = fleet.spawn("pinch-run", "master", &call);
    work.wait_started(1);
    let tree = fleet.master().tree();
    assert!(tree.len() >= 3, "{tree:?}");
    fleet.master().signal(Signal::KILL);
    caller.wait().expect(1, &["closed the connection"]);
    // One that nobody has reaped yet has no program.
    let is_running = |pid: &u32| Path::new(&format!("/proc/{pid}/exe")).exists();
    wait_until("they have ended", || !tree.iter().any(is_running));
}

#[test]
fn the_masters_schedule_runs_runners_beside_ones_that_are_broken_or_slow() {
    let append = |file: &str| json!(["file.append", format!("@ROOT@/{file}"), "x"]);
    let schedule = json!({
        "tick": { "function": "salt.cmd", "args": append("ticks"), "seconds": 1 },
        "quiet": { "function": "salt.cmd", "args": append("quiet"), "seconds": 1, "return_job": false },
        "slow": { "function": "test.sleep", "kwargs": { "s_time": 600 }, "seconds": 1 },
        "absent": { "function": "no.such", "seconds": 1 },
        "broken": { "function": "manage.up", "cron": "often" },
    });
    let plan = Fleet::plan().master(json!({ "schedule": schedule }));
    let fleet = plan.file("ticks", "").file("quiet", "").start();
    wait_until("three runs", || ["ticks", "quiet"].iter().all(|file| fleet.lines(file).len() >= 3));
    fleet.wait_log("master", "scheduled job \"broken\": cron");
    fleet.wait_log("master", "'no.such' is not available");
    let jobs = wait_for("jobs", || fleet.runner(&["jobs.list_jobs"]).as_object().cloned());
    let runs = |name: &str| jobs.values().filter(|job| job["Schedule"] == name).count();
    assert!(runs("tick") >= 3);
    assert_eq!((runs("quiet"), runs("slow")), (0, 1));
}
