//! Batches and rollouts: windows, budgets, steering, and outliving the master.

use pinch_tests::{Fleet, Work, json, wait_until};
use rustix::process::Signal;

const FIVE: [&str; 5] = ["a", "b", "c", "d", "e"];

fn roll(fleet: &Fleet, options: &[&str], work: &Work) -> String {
    fleet.submit(&[options, &["*", "cmd.run", &work.command]].concat())
}

#[test]
fn only_success_exits_zero_however_the_job_is_run() {
    let mut fleet = Fleet::plan().agents(&["up", "down"]).file("srv/bad.sls", "{% if %}").start();
    fleet.kill_agent("down");
    for options in [&[][..], &["--static"], &["-b", "1"], &["-b", "1", "--static"]] {
        let code = |args: &[&str]| fleet.pinch(&[options, args].concat()).code;
        assert_eq!(code(&["up", "cmd.run", "echo"]), 0, "{options:?}");
        assert_eq!(code(&["up", "cmd.run", "exit 3"]), if options.contains(&"-b") { 3 } else { 1 });
        assert_eq!(code(&["up", "state.apply", "bad"]), 1, "{options:?}");
        assert_eq!(code(&["*", "test.ping"]), 1, "{options:?}");
        assert_eq!(code(&["nobody", "test.ping"]), 2, "{options:?}");
    }
}

#[test]
fn failures_halt_a_rollout_at_its_budget_and_retry_takes_only_them() {
    let fleet = Fleet::of(&FIVE);
    let work = Work::new(&fleet, "exit 1");
    let jid = roll(&fleet, &["-b", "1", "--failhard"], &work);
    assert_eq!(
        fleet.wait_outcomes(&jid),
        json!({"failed": ["a"], "skipped": ["b", "c", "d", "e"]})
    );
    assert_eq!(work.started(), ["a"]);

    let work = Work::new(&fleet, "[ $AGENT = b ] || [ -e $WORK.go ]");
    let jid = roll(&fleet, &["-b", "1", "--max-failures", "40%"], &work);
    let outcomes = json!({"failed": ["a", "c"], "succeeded": ["b"], "skipped": ["d", "e"]});
    assert_eq!(fleet.wait_outcomes(&jid), outcomes);
    work.release();
    fleet.run("pinch-run", &["rollout.retry", &jid]).expect(0, &["done"]);
    assert_eq!(work.started(), ["a", "a", "b", "c", "c"]);
}

#[test]
fn nothing_follows_canaries_until_all_of_them_have_succeeded() {
    let fleet = Fleet::of(&FIVE);
    let work = Work::new(&fleet, "[ $AGENT != b ]");
    let outcomes = json!({"succeeded": ["a"], "failed": ["b"], "skipped": ["c", "d", "e"]});
    assert_eq!(fleet.wait_outcomes(&roll(&fleet, &["--canary", "2"], &work)), outcomes);

    let work = Work::gated(&fleet);
    let jid = roll(&fleet, &["--canary", "2"], &work);
    work.wait_started(2);
    assert_eq!(fleet.runner(&["rollout.show", &jid])["not_started"], 3);
    work.release();
    assert_eq!(fleet.wait_outcomes(&jid), json!({"succeeded": FIVE}));
}

#[test]
fn a_target_is_done_only_when_its_health_check_passes() {
    let fleet = Fleet::of(&["a", "b", "c"]);
    let check = "--health-check=[ $AGENT = a ] || { echo no route; exit 7; }";
    let ran = fleet.pinch(&["-b", "1", "--failhard", check, "*", "test.ping"]);
    ran.expect(1, &["b: the health check failed: exit code 7: no route", "Minion c was skipped"]);
}

#[test]
fn a_lost_target_counts_as_failed_and_its_late_return_is_still_kept() {
    let mut fleet =
        Fleet::plan().master(json!({"gather_job_timeout": 1})).agents(&["b"]).relayed().start();
    fleet.add_agent("a", json!({}));
    fleet.wait_up("a");
    let work = Work::gated(&fleet);
    let jid = roll(&fleet, &["-t", "1", "-b", "1", "--max-failures", "1"], &work);
    work.wait_started(1);
    fleet.agent("a").signal(Signal::STOP);
    assert_eq!(fleet.wait_outcomes(&jid), json!({"lost": ["a"], "skipped": ["b"]}));

    work.release();
    fleet.agent("a").signal(Signal::CONT);
    assert_eq!(fleet.wait_return(&jid, "a"), "done");
    assert_eq!(fleet.wait_outcomes(&jid)["lost_then_succeeded"], json!(["a"]));
}

#[test]
fn a_rollout_outlives_its_command_and_its_master() {
    let mut fleet = Fleet::of(&FIVE);
    let work = Work::gated(&fleet);
    let mut command = fleet.spawn("pinch", "master", &["-b", "2", "*", "cmd.run", &work.command]);
    work.wait_started(2);
    command.kill_tree();
    fleet.master().kill_tree();
    fleet.start_master();

    let listed = fleet.runner(&["rollout.list", "active=True"]);
    let jid = listed.as_object().unwrap().keys().next().unwrap();
    let mut attached = fleet.spawn("pinch-run", "master", &["--out=txt", "rollout.attach", jid]);
    work.release();
    attached.wait().expect(0, &["a: done", "e: done"]);
    assert_eq!((work.started(), work.most_at_once()), (FIVE.map(String::from).into(), 2));
}

#[test]
fn ctrl_c_starts_no_more_and_the_rollout_can_be_resumed() {
    let fleet = Fleet::of(&["a", "b", "c"]);
    let work = Work::gated(&fleet);
    let mut command = fleet.spawn("pinch", "master", &["-b", "1", "*", "cmd.run", &work.command]);
    wait_until("the command to see the start", || command.stderr().contains("Executing run"));
    let ran = command.end_with(Signal::INT).expect(130, &["1 running", "2 not started"]);
    let jid = ran.err.split_whitespace().nth(1).unwrap();

    work.release();
    fleet.wait_return(jid, "a");
    let shown = fleet.runner(&["rollout.show", jid]);
    assert_eq!((&shown["state"], &shown["not_started"]), (&json!("paused"), &json!(2)));
    fleet.runner(&["rollout.resume", jid]);
    assert_eq!(fleet.wait_outcomes(jid), json!({"succeeded": ["a", "b", "c"]}));
}

#[test]
fn cancelling_stops_what_runs_and_a_deadline_does_too() {
    let fleet = Fleet::of(&["a", "b"]);
    let work = Work::gated(&fleet);
    let jid = roll(&fleet, &["-b", "1"], &work);
    work.wait_started(1);
    fleet.runner(&["rollout.cancel", &jid]);
    assert_eq!(fleet.wait_outcomes(&jid), json!({"cancelled": ["a", "b"]}));
    assert_eq!((work.started().len(), work.ended().len()), (1, 0));

    let jid = roll(&fleet, &["-b", "1", "--deadline", "0.2"], &Work::gated(&fleet));
    assert_eq!(fleet.wait_outcomes(&jid), json!({"timed_out": ["a", "b"]}));
}
