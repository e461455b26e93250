//! Pillars and state runs that are sent as what differs.

use std::fs;
use std::path::Path;

use pinch_tests::{Fleet, Json, Plan, json, wait_until};

use crate::{cost, noise, released};

const KEYS: u64 = 100;

fn pillar(seventh: &str) -> String {
    let mut keys: Json = (0..KEYS).map(|key| (format!("k{key}"), noise(key, 500))).collect();
    keys["k7"] = seventh.into();
    keys.to_string()
}

/// A pillar of 50 KB, and a highstate whose steps have names that nothing can guess. The first
/// step's comment is from the pillar.
fn site(steps: u64) -> Plan {
    let mut app = "first:\n  test.configurable_test_state:\n    - changes: False\n    \
                   - comment: {{ pillar.k7 }}\n"
        .to_owned();
    app.extend((1..steps).map(|step| format!("s{}: test.nop\n", noise(step, 40))));
    (Fleet::plan().relayed().file("srv/top.sls", "base: {'*': [app]}").file("srv/app.sls", &app))
        .file("pillar/top.sls", "base: {'*': [keys]}")
        .file("pillar/keys.sls", &pillar("old"))
}

#[track_caller]
fn check(run: &Json, steps: u64, seventh: &str) {
    assert_eq!(run["test_|-first_|-first_|-configurable_test_state"]["comment"], seventh, "{run}");
    assert_eq!(run.as_object().unwrap().len() as u64, steps);
    for step in 1..steps {
        let id = format!("s{}", noise(step, 40));
        let result = &run[format!("test_|-{id}_|-{id}_|-nop")];
        assert_eq!([&result["name"], &result["__run_num__"]], [&json!(id), &json!(step)]);
        assert_eq!(result["start_time"].as_str().map(str::len), Some(15));
        assert!(result["duration"].as_f64().is_some_and(|millis| millis > 0.0));
    }
}

/// Runs the highstate, checks its return, and gives what it cost.
#[track_caller]
fn apply(fleet: &Fleet, steps: u64, seventh: &str) -> (u64, u64) {
    let mut run = Json::Null;
    let bytes = cost(fleet, || run = fleet.job(&["pi", "state.apply"]).expect(0, &[]).json());
    check(&run["pi"], steps, seventh);
    bytes
}

/// Waits until the refresh that follows a connection is over.
fn settle(fleet: &mut Fleet) {
    fleet.wait_up("pi");
    fleet.job(&["pi", "saltutil.refresh_pillar"]).expect(0, &[]);
    wait_until("the workers' end", || fleet.agent("pi").tree().len() == 1);
}

fn is_on_disk(folder: &Path, text: &str) -> bool {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).any(|path| {
        let bytes = fs::read(&path).unwrap_or_default();
        path.is_dir() && is_on_disk(&path, text) || String::from_utf8_lossy(&bytes).contains(text)
    })
}

#[test]
fn only_what_has_changed_is_sent_and_nothing_is_stale() {
    for is_cached in [false, true] {
        let mut fleet = site(200).agent("pi", json!({"minion_pillar_cache": is_cached})).start();
        settle(&mut fleet);
        assert!(apply(&fleet, 200, "old").0 > 5000);
        let (up, down) = apply(&fleet, 200, "old");
        assert!(up + down < 1500, "{up} up, {down} down");

        // The template notes each time that it is rendered.
        let count = "{% do salt['cmd.run']('echo >>@ROOT@/renders', python_shell=True) %}";
        fleet.write("pillar/keys.sls", &(count.to_owned() + &pillar("new")));
        let (up, down) = apply(&fleet, 200, "new");
        assert!(up + down < 5000, "{up} up, {down} down");
        assert_eq!(fleet.lines("renders").len(), 1);

        // Neither a new connection nor a new master process costs a base.
        let before = fleet.relay().down();
        fleet.start_master();
        settle(&mut fleet);
        assert!(apply(&fleet, 200, "new").0 < 1500 && fleet.relay().down() - before < 2000);
        assert_eq!(is_on_disk(&fleet.path("pi/state"), &noise(8, 500)), is_cached);
    }
}

#[test]
fn a_lost_base_costs_one_whole_return() {
    // So long a return is a stream when it goes whole, and a file on the master.
    const STEPS: u64 = 600;
    let mut fleet = site(STEPS).agents(&["pi"]).start();
    let losses: [fn(&mut Fleet); 3] = [
        |fleet| {
            let runs = fleet.runner(&["fleet.history", "pi", "fun=state.apply"]);
            fleet.runner(&["jobs.purge", runs[0]["jid"].as_str().unwrap()]);
        },
        |fleet| fleet.start_agent("pi"),
        |fleet| {
            fleet.master().kill_tree();
            for name in ["pinch.db", "pinch.db-wal", "pinch.db-shm"] {
                let _ = fs::remove_file(fleet.path("master/state").join(name));
            }
            fleet.start_master();
        },
    ];
    apply(&fleet, STEPS, "old");
    for lose in losses {
        lose(&mut fleet);
        settle(&mut fleet);
        assert!(apply(&fleet, STEPS, "old").0 > 15_000);
        assert!(apply(&fleet, STEPS, "old").0 < 3000);
    }
}

#[test]
fn a_run_whose_brief_is_lost_with_the_daemon_is_still_stored() {
    let wait =
        "  cmd.run:\n    - name: touch @ROOT@/began; until [ -e @ROOT@/go ]; do sleep .05; done";
    let plan = site(50).file("srv/wait.sls", &format!("wait:\n{wait}"));
    let mut fleet = plan.agents(&["pi"]).start();
    apply(&fleet, 50, "old");
    let jid = fleet.submit(&["pi", "state.apply", "app,wait"]);
    wait_until("the run", || fleet.path("began").exists());
    fleet.relay().block(true);
    fleet.write("go", "");
    wait_until("the worker's end", || fleet.agent("pi").tree().len() == 1);
    fleet.start_agent("pi");
    fleet.relay().block(false);
    let mut run = fleet.wait_return(&jid, "pi");
    run.as_object_mut().unwrap().retain(|tag, _| !tag.starts_with("cmd"));
    check(&run, 50, "old");
}

#[test]
fn a_devices_own_runs_are_told_against_one_another() {
    let job = json!({"function": "state.apply", "hours": 24, "run_on_start": false});
    let mut fleet = site(200).agent("pi", json!({"schedule": {"nightly": job}})).start();
    settle(&mut fleet);
    let runs = || fleet.runner(&["fleet.history", "pi", "fun=state.apply"]);
    let [first, second] = [1, 2].map(|count| {
        cost(&fleet, || {
            fleet.job(&["pi", "schedule.run_job", "nightly"]).expect(0, &[]);
            wait_until("the scheduled run", || runs().as_array().unwrap().len() == count);
        })
    });
    assert!(first.0 > 5000 && second.0 < 2000, "{first:?}, then {second:?}");
    check(&fleet.wait_return(runs()[0]["jid"].as_str().unwrap(), "pi"), 200, "old");
}

#[test]
fn a_released_peer_on_either_side_gets_the_whole() {
    let Some(released) = released() else { return };
    for (master, agent) in [(Some(released.clone()), None), (None, Some(released))] {
        let mut fleet = site(200).lay_out();
        (fleet.master_build, fleet.agent_build) = (master, agent);
        fleet.start_master();
        fleet.add_agent("pi", json!({}));
        settle(&mut fleet);
        apply(&fleet, 200, "old");
        fleet.write("pillar/keys.sls", &pillar("new"));
        let (up, down) = apply(&fleet, 200, "new");
        assert!(up > 5000 && down > 40_000, "{up} up, {down} down");
        assert_eq!(fleet.relay().connections(), 1);
    }
}
