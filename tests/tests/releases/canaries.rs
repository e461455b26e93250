//! Canaries, health checks, windows and sites, on real agents.

use std::time::{SystemTime, UNIX_EPOCH};

use pinch_tests::{Fleet, Work, json, wait_until};

const FOUR: [&str; 4] = ["a", "b", "c", "d"];

fn roll(fleet: &Fleet, options: &[&str], work: &Work) -> String {
    fleet.submit(&[options, &["*", "cmd.run", &work.command]].concat())
}

fn wait_paused(fleet: &Fleet, jid: &str) {
    wait_until("the pause", || fleet.runner(&["rollout.show", jid])["state"] == "paused");
}

#[test]
fn chosen_canaries_go_first_and_approval_outlasts_the_master() {
    let mut fleet = Fleet::of(&FOUR);
    let work = Work::new(&fleet, "true");
    let jid = roll(&fleet, &["--canary-target=b,d", "--canary-pause"], &work);
    wait_paused(&fleet, &jid);
    fleet.start_master();
    FOUR.iter().for_each(|id| fleet.wait_up(id));
    assert_eq!(work.started(), ["b", "d"]);
    fleet.runner(&["rollout.resume", &jid]);
    assert_eq!(fleet.wait_outcomes(&jid), json!({"succeeded": FOUR}));

    let work = Work::new(&fleet, "[ $AGENT != b ] || [ -e $WORK.go ]");
    let outcomes = json!({"succeeded": ["a"], "failed": ["b"], "skipped": ["c", "d"]});
    assert_eq!(fleet.wait_outcomes(&roll(&fleet, &["--canary=50%"], &work)), outcomes);

    // The one that is tried again is none of the canaries.
    let jid = roll(&fleet, &["--canary-target=not b", "--canary=1"], &work);
    assert_eq!(fleet.wait_outcomes(&jid)["failed"], json!(["b"]));
    let jid = roll(&fleet, &["--canary-target=c"], &work);
    fleet.wait_outcomes(&jid);
    work.release();
    fleet.run("pinch-run", &["rollout.retry", &jid]).expect(0, &["done"]);

    fleet.pinch(&["--canary-target=d", "[ab]", "test.ping"]).expect(64, &["matches none"]);
    fleet.pinch(&["--canary-pause", "*", "test.ping"]).expect(64, &["needs canary"]);
    fleet.kill_agent("d");
    let jid = roll(&fleet, &["--canary-target=d"], &work);
    assert_eq!(
        fleet.wait_outcomes(&jid),
        json!({"unreachable": ["d"], "skipped": ["a", "b", "c"]})
    );
}

#[test]
fn a_health_check_is_retried_and_soaked_and_never_run_for_a_test() {
    let fleet = Fleet::of(&["a"]);
    // It passes on its second run alone.
    let check = "--health-check=echo >> @ROOT@/runs; [ $(wc -l < @ROOT@/runs) = 2 ]";
    let run = |options: &[&str]| {
        fleet.write("runs", "");
        fleet.pinch(&[&[check, "a", "state.single", "test.nop", "name=x"], options].concat())
    };
    run(&[]).expect(1, &["the health check failed"]);
    run(&["--health-timeout=10m"]).expect(0, &[]);
    run(&["--health-timeout=10m", "--soak=5m"]).expect(1, &["into its soak: exit code 1"]);
    assert_eq!(fleet.lines("runs").len(), 3);
    run(&["--soak=5m", "test=True"]).expect(0, &[]);
    assert!(fleet.lines("runs").is_empty());
    let hung = ["--health-check=sleep 600", "--health-timeout=1", "a", "test.ping"];
    fleet.pinch(&hung).expect(1, &["Timed out"]);
    fleet.pinch(&["--soak=1", "a", "test.ping"]).expect(64, &["soak needs health_check"]);
}

#[test]
fn a_window_is_in_the_devices_own_time_and_a_closed_one_holds_no_place() {
    let mut fleet = Fleet::of(&[]);
    let start = |fleet: &mut Fleet, id: &str, zone: &str| {
        fleet.configure_agent(id, json!({}));
        let mut agent = fleet.command("pinch-agent", id, &[]);
        agent.env("TZ", zone);
        fleet.start_agent_as(id, agent);
        fleet.wait_up(id);
    };
    start(&mut fleet, "a", "UTC0");
    start(&mut fleet, "b", "EAST-9");
    let hour = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() / 3600;
    let window = format!("--window={}:00-{}:00", (hour + 8) % 24, (hour + 12) % 24);
    let work = Work::new(&fleet, "true");
    let jid = roll(&fleet, &[&window, "-b", "1", "--queue=1d"], &work);
    fleet.wait_return(&jid, "b");
    assert_eq!(
        fleet.runner(&["rollout.show", &jid])["targets"],
        json!({"waiting": ["a"], "succeeded": ["b"]})
    );
    assert_eq!(work.started(), ["b"]);

    // A master that starts again asks again.
    start(&mut fleet, "a", "EAST-9");
    fleet.start_master();
    fleet.wait_return(&jid, "a");
    assert_eq!(work.started(), ["a", "b"]);
}

#[test]
fn both_gateways_of_a_shop_are_never_down_together() {
    let fleet = Fleet::of(&FOUR);
    fleet
        .pinch(&["--per-site=1", "*", "test.ping"])
        .expect(64, &["no target has the label 'site'"]);
    fleet.runner(&["label.set", "a", "site=north"]);
    fleet.runner(&["label.set", "b", "site=North"]);
    fleet.runner(&["label.set", "c,d", "site=south", "tgt_type=list"]);
    let wait = "while [ -e $WORK ] && [ ! -e $WORK.go ]; do sleep 0.05; done";
    let work = Work::new(&fleet, &format!("{wait}; [ $AGENT != c ]"));
    let jid = roll(&fleet, &["--per-site=1"], &work);
    assert_eq!(work.wait_started(2), ["a", "c"]);
    assert_eq!(fleet.runner(&["rollout.show", &jid])["not_started"], 2);
    work.release();
    let outcomes = json!({"succeeded": ["a", "b"], "failed": ["c"], "skipped": ["d"]});
    assert_eq!(fleet.wait_outcomes(&jid), outcomes);
}
