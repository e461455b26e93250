//! Nothing is lost or done twice when a link, a daemon or the power goes.

use std::fs;
use std::os::unix::fs::FileExt;
use std::process::Command;

use pinch_tests::{Fleet, Work, json, wait_for, wait_until};
use rustix::process::Signal;

fn start(fleet: &Fleet, work: &Work) -> String {
    let jid = fleet.submit(&["pi", "cmd.run", &work.command]);
    work.wait_started(1);
    jid
}

/// Waits until the agent's workers have sealed and synced their results, and gone.
fn wait_workers_gone(fleet: &mut Fleet) {
    wait_until("the workers to end", || fleet.agent("pi").tree().len() == 1);
}

#[test]
fn a_result_made_while_the_master_is_dead_survives_a_power_cut() {
    let mut fleet = Fleet::of(&["pi"]);
    let work = Work::gated(&fleet);
    let jid = start(&fleet, &work);
    fleet.master().kill_tree();
    work.release();
    wait_workers_gone(&mut fleet);
    fleet.agent("pi").kill_tree();
    fleet.start_agent("pi");
    fleet.start_master();
    assert_eq!(fleet.wait_return(&jid, "pi"), "done");
    assert_eq!(work.started(), ["pi"]);
    assert_eq!(fleet.runner(&["jobs.list_jobs"]).as_object().unwrap().len(), 1);
}

#[test]
fn a_job_outlives_its_agents_daemon_and_can_still_be_seen_and_report() {
    let mut fleet = Fleet::of(&["pi"]);
    for signal in [Signal::TERM, Signal::KILL] {
        let work = Work::gated(&fleet);
        let jid = fleet.submit(&["pi", "cmd.run", &format!("{}; seq 500000", work.command)]);
        work.wait_started(1);
        fleet.agent("pi").end_with(signal);
        fleet.wait_down("pi");
        fleet.start_agent("pi");
        fleet.wait_up("pi");
        assert_eq!(fleet.job(&["pi", "saltutil.find_job", &jid]).json()["pi"]["fun"], "cmd.run");
        work.release();
        assert_eq!(fleet.wait_return(&jid, "pi").as_str().unwrap().lines().count(), 500_001);
        assert_eq!(work.started(), ["pi"]);
    }
}

#[test]
fn a_job_that_power_loss_cuts_short_is_interrupted_and_not_run_again() {
    let mut fleet = Fleet::of(&["pi"]);
    let work = Work::gated(&fleet);
    let jid = start(&fleet, &work);
    fleet.agent("pi").kill_tree();
    fleet.start_agent("pi");
    assert!(fleet.wait_return(&jid, "pi").as_str().unwrap().contains("interrupted: power loss"));
    assert_eq!(fleet.wait_outcomes(&jid), json!({"interrupted": ["pi"]}));
    assert_eq!(work.started(), ["pi"]);
}

#[test]
fn the_results_of_as_many_jobs_as_run_at_once_outlive_the_agent() {
    let mut fleet = Fleet::of(&["pi"]);
    let work = Work::gated(&fleet);
    let jids = [(); 16].map(|()| fleet.submit(&["pi", "cmd.run", &work.command]));
    work.wait_started(16);
    fleet.master().kill_tree();
    work.release();
    wait_workers_gone(&mut fleet);
    fleet.start_agent("pi");
    fleet.start_master();
    jids.iter().for_each(|jid| assert_eq!(fleet.wait_return(jid, "pi"), "done"));
}

#[test]
fn a_corrupt_spool_or_journal_record_costs_itself_alone() {
    let mut fleet = Fleet::of(&["pi"]);
    let works = [Work::gated(&fleet), Work::gated(&fleet)];
    let [damaged, sound] = works.each_ref().map(|work| start(&fleet, work));
    fleet.master().kill_tree();
    works.iter().for_each(Work::release);
    wait_workers_gone(&mut fleet);
    fleet.agent("pi").kill_tree();
    for file in fs::read_dir(fleet.path("pi/state/outbox")).unwrap().flatten() {
        if !file.file_name().to_string_lossy().starts_with(&sound) {
            let file = fs::File::options().write(true).open(file.path()).unwrap();
            file.write_all_at(b"\xaa\xaa", file.metadata().unwrap().len() - 2).unwrap();
        }
    }
    fleet.start_agent("pi");
    fleet.start_master();
    assert_eq!(fleet.wait_return(&sound, "pi"), "done");
    assert!(fleet.wait_return(&damaged, "pi").as_str().unwrap().contains("its return is damaged"));
    assert!(fleet.log("pi").contains("torn or corrupt"));
    fleet.wait_log("pi", "could not be delivered whole");
    let names = fs::read_dir(fleet.path("pi/state/outbox")).unwrap().flatten();
    assert_eq!(names.filter(|it| it.path().extension() == Some("damaged".as_ref())).count(), 2);
}

#[test]
fn queued_jobs_wait_across_a_master_restart_and_run_in_order() {
    let mut fleet = Fleet::of(&["pi"]);
    fleet.kill_agent("pi");
    let queue = |fleet: &Fleet, time: &str, word: &str| {
        let command = format!("echo {word} >> @ROOT@/ran; sleep 0.05; echo {word} >> @ROOT@/ran");
        fleet.submit(&["--queue", time, "pi", "cmd.run", &command])
    };
    let jids = [("1h", "first"), ("1s", "expired"), ("1h", "cancelled"), ("1h", "last")];
    let [first, expired, cancelled, last] = jids.map(|(time, word)| queue(&fleet, time, word));
    fleet.pinch(&["pi", "cmd.run", "echo plain >> @ROOT@/ran"]).expect(1, &["Not connected"]);
    fleet.runner(&["rollout.cancel", &cancelled]);
    fleet.master().kill_tree();
    fleet.start_master();

    for (jid, word) in [(&expired, "expired"), (&cancelled, "cancelled")] {
        assert!(fleet.wait_return(jid, "pi").as_str().unwrap().contains(word));
    }
    let status = fleet.runner(&["manage.status", "detail=True"]);
    assert_eq!(status["down"]["pi"]["queued"], json!([first, last]));
    fleet.start_agent("pi");
    fleet.wait_return(&last, "pi");
    assert_eq!(fleet.lines("ran"), ["first", "first", "last", "last"]);
}

#[test]
fn a_queued_job_sent_into_a_dead_link_runs_once_when_the_device_is_back() {
    let mut fleet = Fleet::plan().agents(&["pi"]).relayed().start();
    fleet.relay().swallow(true);
    let work = Work::new(&fleet, "true");
    let jid = fleet.submit(&["--queue=1h", "pi", "cmd.run", &work.command]);
    wait_until("the job to be sent", || fleet.runner(&["rollout.show", &jid])["running"] == 1);
    fleet.agent("pi").kill_tree();
    fleet.relay().swallow(false);
    fleet.start_agent("pi");
    assert_eq!(fleet.wait_return(&jid, "pi"), "done");
    assert_eq!(work.started(), ["pi"]);
}

#[test]
fn a_restored_master_repeats_no_job_and_is_refused_none() {
    let mut fleet = Fleet::of(&["pi", "away"]);
    let large = fleet.submit(&["pi", "cmd.run", "head -c 300000 /dev/urandom | base64"]);
    let large_return = fleet.wait_return(&large, "pi");
    ["pi", "away"].into_iter().for_each(|id| fleet.kill_agent(id));
    let work = Work::new(&fleet, "true");
    let queued = fleet.submit(&["--queue=1h", "*", "cmd.run", &work.command]);
    fleet.back_up();
    fleet.start_agent("pi");
    fleet.wait_return(&queued, "pi");
    let outbox = fleet.path("pi/state/outbox");
    wait_until("the outbox to drain", || fs::read_dir(&outbox).unwrap().count() == 1);

    fleet.restore();
    fleet.start_master();
    fleet.start_agent("away");
    fleet.wait_log("master", "is a restored backup");
    fleet.wait_up("away");
    let shown = fleet.runner(&["rollout.show", &queued]);
    assert_eq!((&shown["state"], &shown["not_started"]), (&json!("paused"), &json!(2)));
    fleet.runner(&["rollout.resume", &queued]);
    assert_eq!(fleet.wait_outcomes(&queued), json!({"succeeded": ["away"], "interrupted": ["pi"]}));
    assert_eq!(work.started(), ["away", "pi"]);
    assert_eq!(fleet.job(&["pi", "cmd.run", "echo new"]).json(), json!({"pi": "new"}));
    assert_eq!(fleet.wait_return(&large, "pi"), large_return);
}

#[test]
fn a_device_whose_clock_reads_1970_and_then_jumps_works() {
    const FAKETIME: &str = "/usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1";
    if !pinch_tests::can(fs::exists(FAKETIME).unwrap(), "libfaketime") {
        return;
    }
    let mut fleet = Fleet::of(&[]);
    let clock = fleet.write("clock", "@1970-01-01 03:00:00");
    fleet.configure_agent("pi", json!({}));
    let mut agent: Command = fleet.command("pinch-agent", "pi", &[]);
    agent.env("LD_PRELOAD", FAKETIME).env("FAKETIME_TIMESTAMP_FILE", &clock);
    agent.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    fleet.start_agent_as("pi", agent);
    fleet.wait_up("pi");
    let skew = wait_for("a skew", || {
        fleet.runner(&["manage.status", "detail=True"])["up"]["pi"]["clock_skew"].as_i64()
    });
    assert!(skew < -1_000_000_000, "{skew}");

    let work = Work::gated(&fleet);
    let jid = start(&fleet, &work);
    for time in ["@1970-01-01 01:00:00", "@1971-01-01 01:00:00"] {
        fs::rename(fleet.write("clock.new", time), &clock).unwrap();
        assert_eq!(fleet.job(&["pi", "test.ping"]).json(), json!({"pi": true}));
    }
    work.release();
    assert_eq!(fleet.wait_return(&jid, "pi"), "done");
}
