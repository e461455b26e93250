//! One master under the swarm.

use std::thread::sleep;
use std::time::{Duration, Instant};

use pinch_tests::swarm::{self, Kind, LARGE_BYTES};
use pinch_tests::{Fleet, Json, Process, json, wait_until};

use crate::load;
use crate::report::{Goal, MIB, heading, median, row, seconds, timed, while_probing};

const SIZES: [u32; 3] = [150, 1500, 15_000];
const JOB_RULE: &str = "swarm.events -> salt://job.sls";
const REACTIONS: u64 = 60 * 100 * swarm::EVENTS;

pub fn release(fleet: &Fleet, numbers: std::ops::Range<u32>) -> Vec<Process> {
    load::release(fleet, Kind::Agents, &[fleet.port], numbers)
}

pub fn count(list: &Json) -> usize {
    list.as_array().map_or(0, Vec::len)
}

/// Gives the slowest answer to a command meanwhile.
pub fn wait_all_up(fleet: &Fleet, agents: u32) -> f64 {
    let mut slowest = 0.0_f64;
    wait_until("the swarm", || {
        sleep(Duration::from_millis(300));
        let mut up = 0;
        slowest = slowest.max(seconds(|| up = count(&fleet.runner(&["manage.up", "bee-*"]))));
        up == agents as usize
    });
    slowest
}

pub fn pinch(fleet: &Fleet, args: &[&str]) -> f64 {
    timed(fleet.command("pinch", "master", args))
}

/// Runs `work` while a real agent is pinged, and reports its time, the pings and the master's growth.
fn under_load(fleet: &mut Fleet, what: &str, work: impl FnOnce(&Fleet) + Send) {
    std::fs::write(format!("/proc/{}/clear_refs", fleet.master().pid()), "5")
        .expect("the peak is reset");
    let before = fleet.master().memory("VmRSS");
    let (took, slowest) = while_probing(|| work(fleet), || pinch(fleet, &["pi", "test.ping"]));
    row(what, took, "s", Goal::None);
    row("    slowest ping meanwhile", slowest * 1e3, "ms", Goal::None);
    row(
        "    the master's peak growth",
        fleet.master().memory("VmHWM").saturating_sub(before) as f64 / MIB,
        "MiB",
        Goal::None,
    );
}

fn stored_returns(fleet: &Fleet, agents: u32, mut stored: u32) {
    let jid = fleet.submit(&["pi", "cmd.run", "echo kept"]);
    for wanted in [100_000, 1_000_000] {
        while stored < wanted {
            pinch(fleet, &["bee-*", "test.ping"]);
            stored += agents;
        }
        // The master trims its event log every five seconds, and that is the flood's cost.
        sleep(Duration::from_secs(10));
        assert_eq!(fleet.wait_return(&jid, "pi"), "kept");
        let lookup =
            median(9, || timed(fleet.command("pinch-run", "master", &["jobs.lookup_jid", &jid])));
        row(&format!("{stored} stored returns: jobs.lookup_jid"), lookup * 1e3, "ms", Goal::None);
        let durable = median(9, || pinch(fleet, &["pi", "cmd.run", "echo"]));
        row(
            &format!("{stored} stored returns: cmd.run on one agent"),
            durable * 1e3,
            "ms",
            Goal::None,
        );
    }
}

/// Each second for a minute a hundred agents send their events, and each event is answered by a
/// durable job on its sender.
fn job_reactions(fleet: &Fleet) {
    let began = Instant::now();
    for second in 0..60 {
        sleep(Duration::from_secs(second).saturating_sub(began.elapsed()));
        pinch(fleet, &["bee-000*", "swarm.events"]);
    }
    let rule = || fleet.runner(&["reactor.status"])["rules"][JOB_RULE].clone();
    let ended =
        |rule: Json| rule["reactions"].as_u64().unwrap() - rule["running"].as_u64().unwrap();
    // However far behind the reactor is, it has to keep moving.
    while let before @ ..REACTIONS = ended(rule()) {
        wait_until("a reaction", || ended(rule()) > before);
        sleep(Duration::from_millis(200));
    }
    let rule = rule();
    assert!(rule["reactions"] == REACTIONS && rule["failed"] == 0, "{rule}");
}

/// Runners go one at a time, and each of these syncs a file. Gives how many end in a second.
fn runner_reactions(fleet: &Fleet) -> f64 {
    let (notes, path) = (1000 * swarm::EVENTS, fleet.path("seen"));
    let seen = || std::fs::metadata(&path).unwrap().len() / 2;
    let took = seconds(|| {
        pinch(fleet, &["bee-00*", "swarm.notes"]);
        wait_until("the reactions", || seen() >= notes);
    });
    assert_eq!(seen(), notes);
    notes as f64 / took
}

fn rollout(fleet: &Fleet, agents: u32) {
    let mut outcomes = Json::Null;
    let took = seconds(|| {
        outcomes = fleet.wait_outcomes(&fleet.submit(&["-b", "10%", "bee-*", "swarm.roll"]))
    });
    let ids = |doomed| {
        (0..agents).filter(|n| swarm::is_doomed(*n) == doomed).map(swarm::id).collect::<Vec<_>>()
    };
    assert!(outcomes == json!({"succeeded": ids(false), "lost": ids(true)}), "an outcome is wrong");
    row("-b 10% with a tenth dying, every outcome right", took, "s", Goal::None);
}

pub fn run() {
    heading("The swarm");
    swarm::raise_file_limit();
    let reactor = json!([{"swarm.events": "salt://job.sls"}, {"swarm.notes": "salt://note.sls"}]);
    let config = json!({"log_level": "warning", "gather_job_timeout": 10, "reactor": reactor});
    let plan = Fleet::plan()
        .master(config)
        .file("srv/job.sls", "answer:\n  local.swarm.answer:\n    - tgt: {{ data.id }}\n")
        .file("srv/note.sls", "note: {runner.salt.cmd: [arg: [file.append, @ROOT@/seen, x]]}")
        .file("seen", "")
        .file("pillar/top.sls", "base: {'bee-*': [me]}")
        .file("pillar/me.sls", "me: {{ grains.id }}");
    let mut fleet = plan.agents(&["pi"]).start();
    let (mut swarms, mut agents, mut stored) = (Vec::new(), 0, 0);
    let empty = fleet.master().memory("RssAnon");
    for size in SIZES {
        let is_full = size == SIZES[SIZES.len() - 1];
        let goal = |most| if is_full { Goal::AtMost(most) } else { Goal::None };
        let floor = load::echo_seconds(&fleet, size, 1);
        swarms.extend(release(&fleet, agents..size));
        agents = size;
        wait_all_up(&fleet, agents);
        let each = (fleet.master().memory("RssAnon") - empty) as f64 / 1024.0 / f64::from(agents);
        row(&format!("{agents} agents: the master's memory for each"), each, "KiB", goal(12.0));
        let ping = median(5, || {
            sleep(Duration::from_secs(1));
            pinch(&fleet, &["--out=json", "bee-*", "test.ping"])
        });
        stored += 5 * agents;
        row(&format!("{agents} agents: a ping to all"), ping * 1e3, "ms", Goal::None);
        row(
            &format!("{agents} agents: that over a plain TCP echo"),
            ping / floor,
            "times",
            goal(4.0),
        );
    }
    row(
        "a ping to the 150 that a grain picks",
        pinch(&fleet, &["-G", "site:site-7", "test.ping"]) * 1e3,
        "ms",
        Goal::None,
    );
    stored_returns(&fleet, agents, stored);
    under_load(&mut fleet, "pillar for all", |fleet| {
        assert!(pinch(fleet, &["bee-*", "swarm.pillar"]) > 0.0)
    });
    under_load(&mut fleet, &format!("100 returns of {} MiB at once", LARGE_BYTES >> 20), |fleet| {
        assert_eq!(
            count(&fleet.wait_outcomes(&fleet.submit(&["bee-000*", "swarm.large"]))["succeeded"]),
            100
        );
    });

    under_load(
        &mut fleet,
        &format!("{REACTIONS} jobs, in reaction to 2,000 events a second for a minute"),
        job_reactions,
    );
    row("runner reactions that each sync a file", runner_reactions(&fleet), "/s", Goal::None);

    fleet.master().kill_tree();
    let mut slowest = 0.0;
    let back = seconds(|| {
        fleet.start_master();
        slowest = wait_all_up(&fleet, agents);
    });
    row("all back after the master is killed", back, "s", Goal::AtMost(60.0));
    row("    slowest command meanwhile", slowest * 1e3, "ms", Goal::None);
    rollout(&fleet, agents);
}
