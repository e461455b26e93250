//! Meters, rate limits and monthly caps.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use pinch_tests::api::Site;
use pinch_tests::{Fleet, Json, json, wait_until};

use crate::{cost, noise, released};

const LARGE: usize = 1_500_000;
/// The least that it takes on the wire.
const DEFLATED: u64 = LARGE as u64 * 3 / 4;
const FETCH: [&str; 4] = ["pi", "cp.get_file", "salt://large", "@ROOT@/fetched"];
const CAT: [&str; 3] = ["pi", "cmd.run", "cat @ROOT@/srv/large"];

fn start(master: Json, agent_build: Option<PathBuf>) -> Fleet {
    let plan = Fleet::plan().relayed().master(master).file("srv/large", &noise(1, LARGE));
    let mut fleet = plan.lay_out();
    fleet.agent_build = agent_build;
    fleet.start_master();
    fleet.add_agent("pi", json!({}));
    fleet.wait_up("pi");
    fleet
}

fn status(fleet: &Fleet) -> Json {
    fleet.runner(&["budget.status"])["pi"].take()
}

fn count_events(fleet: &Fleet, what: &str) -> usize {
    let tag = format!("pinch/device/pi/{what}");
    fleet.runner(&["event.read", &tag, "since=0"]).to_string().matches(&tag).count()
}

#[test]
fn the_meter_counts_what_the_link_carries_and_outlasts_the_master() {
    let mut fleet = start(json!({}), None);
    fleet.job(&FETCH).expect(0, &[]);
    fleet.relay().cut();
    wait_until("a new connection", || fleet.relay().connections() > 1 && fleet.is_up("pi"));
    fleet.job(&["pi", "cmd.run", "head -c 100000 @ROOT@/srv/large"]).expect(0, &[]);
    let is_near = |row: &Json, names: [&str; 2], fleet: &Fleet| {
        let carried = [fleet.relay().up(), fleet.relay().down()];
        (0..2).all(|way| row[names[way]].as_u64().unwrap().abs_diff(carried[way]) < 2000)
    };
    wait_until("the count", || is_near(&status(&fleet), ["month_sent", "month_received"], &fleet));
    fleet.start_master();
    fleet.wait_up("pi");
    let history = fleet.runner(&["budget.history", "pi"]);
    for periods in ["days", "months"] {
        assert!(is_near(&history[periods][0], ["sent", "received"], &fleet), "{history}");
    }
    let row = fleet.runner(&["fleet.status"])["pi"].take();
    assert!(row["data_month"].as_u64() > Some(DEFLATED) && row["capped"] == false, "{row}");

    // Today is in the month, whichever day that begins on.
    for day in ["month_starts=2", "month_starts=31", "month_starts=1"] {
        let row = fleet.runner(&["budget.set", "pi", day])["pi"].take();
        assert!(row["month"].as_u64() > Some(DEFLATED), "{row}");
    }
    assert_eq!(fleet.runner(&["budget.history", "pi"])["months"].as_array().unwrap().len(), 1);
}

fn check_cap(agent_build: Option<PathBuf>) {
    let mut fleet = start(json!({}), agent_build);
    fleet.runner(&["budget.set", "pi", "cap=300KB"]);
    let told = "a transfer waits, since it has used its monthly cap of 300000 bytes";
    let mut fetching = fleet.spawn("pinch", "master", &FETCH);
    wait_until("the download to wait", || fetching.stderr().contains(told));
    wait_until("the event", || count_events(&fleet, "capped") == 1);
    assert!(fleet.relay().down() < 600_000, "{}", fleet.relay().down());

    // A new master process knows of the cap, and does not announce it again.
    fleet.start_master();
    fleet.wait_up("pi");
    let mut returning = fleet.spawn("pinch", "master", &CAT);
    wait_until("the return to wait", || returning.stderr().contains(told));
    let small = fleet.job(&["pi", "cmd.run", "head -c 50000 @ROOT@/srv/large"]).json();
    assert_eq!(small["pi"], noise(1, 50_000));
    assert!(fleet.relay().up() + fleet.relay().down() < 800_000);
    assert_eq!(fleet.runner(&["fleet.status", "capped=True"])["pi"]["data_cap"], 300_000);
    assert_eq!(count_events(&fleet, "capped"), 1);

    assert_eq!(fleet.runner(&["budget.lift", "pi"])["pi"]["capped"], false);
    returning.wait().expect(0, &[&noise(1, LARGE)]);
    wait_until("the download", || fleet.lines("fetched") == [noise(1, LARGE)]);
    assert_eq!(count_events(&fleet, "uncapped"), 1);
    wait_until("the count", || status(&fleet)["month"].as_u64() > Some(DEFLATED));
    assert_eq!(fleet.runner(&["budget.set", "pi", "cap=1MB"])["pi"]["capped"], true);
    fetching.kill_tree();
}

#[test]
fn at_the_cap_bulk_waits_both_ways_and_commands_work() {
    check_cap(None);
}

#[test]
fn a_cap_binds_a_released_agent() {
    released().inspect(|released| check_cap(Some(released.clone())));
}

#[test]
fn no_wait_at_the_cap_is_endless_and_nothing_is_lost_by_one() {
    let fleet = start(json!({"data_cap_wait": 0.3, "file_recv": true}), None);
    fleet.write("srv/middling", &noise(2, 200_000));
    fleet.runner(&["budget.set", "pi", "cap=0"]);
    let push = ["pi", "cp.push", "@ROOT@/srv/large"];
    let bundled = ["pi", "cp.get_file", "salt://middling", "@ROOT@/middling"];
    let pull = ["--pull", "pi", "@ROOT@/srv/large", "@ROOT@/pulled"];
    // More than an agent sends at once.
    let jids = [(); 5].map(|()| fleet.submit(&CAT));
    let (up, down) = cost(&fleet, || {
        for job in [&FETCH[..], &push, &bundled] {
            fleet.job(job).expect(1, &["monthly data cap"]);
        }
        assert!(fleet.run("pinch-cp", &pull).err.contains("monthly data cap"));
        fleet.pinch(&CAT).expect(1, &["pi keeps its return", "budget.lift pi"]);
        jids.iter().for_each(|jid| assert_eq!(fleet.wait_outcomes(jid), json!({"lost": ["pi"]})));
        let small = fleet.job(&["pi", "cmd.run", "head -c 50000 @ROOT@/srv/large"]).json();
        assert_eq!(small["pi"], noise(1, 50_000));
    });
    assert!(up < 600_000 && down < 30_000, "{up} up, {down} down");

    fleet.runner(&["budget.clear", "pi"]);
    assert!(jids.iter().all(|jid| fleet.wait_return(jid, "pi") == noise(1, LARGE)));
    for job in [&FETCH[..], &push, &bundled] {
        fleet.job(job).expect(0, &[]);
    }
    fleet.run("pinch-cp", &pull).expect(0, &[]);
    assert!(fs::read_to_string(fleet.path("fetched")).unwrap() == noise(1, LARGE));
}

#[test]
fn at_the_cap_a_small_state_comes_without_its_large_neighbours() {
    let fleet = start(json!({"data_cap_wait": 0.3}), None);
    for n in 0..12 {
        fleet.write(&format!("srv/app/files/{n}"), &noise(10 + n, 30_000));
    }
    fleet.write("srv/app/app.conf", "mended\n");
    fleet.write("srv/app/init.sls", "@ROOT@/conf: {file.managed: [source: 'salt://app/app.conf']}");
    fleet.runner(&["budget.set", "pi", "cap=0"]);
    let (_, down) = cost(&fleet, || {
        fleet.job(&["pi", "state.apply", "app"]).expect(0, &[]);
    });
    assert_eq!(fleet.lines("conf"), ["mended"]);
    assert!(down < 20_000, "{down}");
}

#[test]
fn a_budget_and_its_count_stay_when_the_key_is_replaced() {
    let mut fleet = start(json!({"data_cap_wait": 0.3}), None);
    fleet.job(&FETCH).expect(0, &[]);
    fleet.runner(&["budget.set", "pi", "cap=500KB"]);
    wait_until("the cap", || status(&fleet)["capped"] == true);
    fleet.kill_agent("pi");
    fleet.add_agent("card", json!({"id": "pi"}));
    fleet.wait_log("card", "already taken by another key");
    fleet.runner(&["key.accept", "pi", "include_denied=True"]);
    fleet.wait_up("pi");
    fleet.write("srv/large", &noise(2, LARGE));
    fleet.job(&FETCH).expect(1, &["monthly data cap"]);
    fleet.start_master();
    let row = status(&fleet);
    assert!(row["cap"] == 500_000 && row["capped"] == true, "{row}");
}

/// A busy machine only makes a transfer slower, so only the least time is checked.
#[test]
fn a_rate_limit_slows_bulk_both_ways_until_it_is_taken_off() {
    let fleet = start(json!({}), None);
    fleet.runner(&["budget.set", "pi", "rate=500KB/s"]);
    for job in [&FETCH[..], &CAT] {
        let began = Instant::now();
        fleet.pinch(job).expect(0, &[]);
        assert!(began.elapsed().as_millis() > 1000, "{job:?} took {:?}", began.elapsed());
    }
    // This would take longer than any test waits.
    fleet.runner(&["budget.set", "pi", "rate=1KB"]);
    let mut returning = fleet.spawn("pinch", "master", &CAT);
    wait_until("the notice", || returning.stderr().contains("rate limit of 1000 bytes a second"));
    assert_eq!(fleet.job(&["pi", "cmd.run", "echo hi"]).json()["pi"], "hi");
    assert_eq!(fleet.runner(&["budget.set", "pi", "rate=off"])["pi"]["rate"], Json::Null);
    returning.wait().expect(0, &[&noise(1, LARGE)]);
}

#[test]
fn budgets_are_checked_and_shown_by_the_api_and_the_metrics() {
    let site = Site::of(&["pi"]);
    for (args, why) in [
        (&["pi"][..], "give a cap"),
        (&["pi", "cap=lots"], "such as 20KB"),
        (&["pi", "cap=-5"], "such as 20KB"),
        (&["pi", "rate=0"], "at least 1000"),
        (&["pi", "rate=256Kb/s"], "not bits"),
        (&["pi", "month_starts=32"], "from 1 to 31"),
        (&["nobody", "cap=1MB"], "no device matches"),
    ] {
        site.fleet.run("pinch-run", &[&["budget.set"], args].concat()).expect(1, &[why]);
    }
    site.fleet.runner(&["budget.set", "*", "cap=100"]);
    wait_until("the cap", || status(&site.fleet)["capped"] == true);
    let token = site.log_in("viewer");
    let device = site.get(&token, "/api/v1/devices?capped=true").json(200)["items"][0].take();
    assert!(device["data_cap"] == 100 && device["data_today"].as_u64() > Some(100), "{device}");
    let page = site.get(&token, "/metrics").text;
    for line in ["pinch_devices_capped 1\n", "pinch_device_cap_bytes{id=\"pi\"} 100\n"] {
        assert!(page.contains(line), "{page}");
    }
}
