//! 100,000 agents on six masters and PostgreSQL, all on this host.

use std::thread::sleep;
use std::time::{Duration, Instant};

use pinch_tests::swarm::{self, Kind};
use pinch_tests::{Json, Postgres, json};
use rustix::process::{Resource, getrlimit};

use crate::load;
use crate::masters::Masters;
use crate::report::{Goal, heading, median, row};

/// The master's `RESERVED_FILES`.
const RESERVED_FILES: u64 = 256;
const PINGS: usize = 3;

/// In GiB.
fn free_memory() -> f64 {
    let info = std::fs::read_to_string("/proc/meminfo").unwrap();
    let line = info.lines().find_map(|line| line.strip_prefix("MemAvailable:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / f64::from(1 << 20)
}

/// Says what is wrong and goes on, so that one fault does not cost the rest of a long run.
fn check(masters: &Masters, is_right: bool, what: impl FnOnce() -> String) -> bool {
    if !is_right {
        println!("  WRONG: {}", what());
        masters.print_logs();
    }
    is_right
}

fn ping_all(masters: &Masters, agents: u32, floor: f64) -> bool {
    let (mut is_right, before) = (true, masters.cpu_seconds());
    let took = median(PINGS, || {
        let (ran, took) = masters.run("pinch", &["*", "test.ping"]);
        let answered = ran.out.matches(": true").count();
        is_right &= check(masters, ran.code == 0 && answered == agents as usize, || {
            format!("{answered} answered the ping: {:.300}", ran.err)
        });
        // A ping is recorded after it is answered, and that is not the next one's cost.
        masters.run("pinch-run", &["jobs.list_jobs_filter", "1"]);
        sleep(Duration::from_secs(1));
        took
    });
    row("a ping to all, through a follower", took, "s", Goal::None);
    row("    over the plain echo", took / floor, "times", Goal::AtMost(3.0));
    let spent = masters.cpu_seconds().into_iter().zip(before);
    let spent = Vec::from_iter(spent.map(|(after, before)| (after - before) / PINGS as f64));
    let coordinator = spent[masters.coordinator()];
    row("    the coordinator's CPU, with recording it", coordinator, "s", Goal::None);
    row(
        "    the other masters' together",
        spent.iter().sum::<f64>() - coordinator,
        "s",
        Goal::None,
    );
    is_right
}

/// A tenth of the agents end `function` with the outcome `bad`.
fn rollout(masters: &Masters, agents: u32, function: &str, bad: &str) -> bool {
    let (ran, took) = masters.run("pinch", &["-b", "10%", "*", function]);
    let jid = ran.err.lines().find_map(|line| line.strip_prefix("jid: ")).unwrap_or_default();
    let shown: Json =
        masters.run("pinch-run", &["rollout.show", jid]).0.out.parse().unwrap_or_default();
    let ids = |doomed| {
        let numbers = (0..agents).filter(|number| swarm::is_doomed(*number) == doomed);
        let mut ids = Vec::from_iter(numbers.map(swarm::id));
        ids.sort_unstable();
        ids
    };
    let is_right = shown["targets"] == json!({"succeeded": ids(false), bad: ids(true)});
    let verdict = if is_right { "every outcome right" } else { "NOT RIGHT" };
    row(&format!("-b 10% with a tenth {bad}, {verdict}"), took, "s", Goal::None);
    check(masters, is_right, || format!("the outcomes are {}", shown["outcomes"]))
}

fn lose_coordinator(masters: &mut Masters, agents: u32) -> bool {
    let (dead, count) = (masters.coordinator(), masters.ports.len() as u32);
    let files = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    let room =
        (files - RESERVED_FILES).saturating_mul((count - 1).into()).min(agents.into()) as u32;
    masters.kill(dead);
    let killed = Instant::now();
    let since = || killed.elapsed().as_secs_f64();

    // Agents take the masters in turn, so this one's has not died.
    let (ran, _) = masters.run("pinch", &[&swarm::id(dead as u32 + 1), "swarm.work"]);
    row(
        "the coordinator is killed: a durable job has ended after",
        since(),
        "s",
        Goal::AtMost(15.0),
    );
    let mut is_right = check(masters, ran.code == 0, || ran.to_string());
    let present = masters.wait_present(room);
    row(&format!("    the other masters hold {present} agents after"), since(), "s", Goal::None);
    is_right &= check(masters, present >= room, || format!("they have room for {room}"));
    if room < agents {
        println!(
            "      Open files ran out: {} masters with {files} each, less {RESERVED_FILES}, hold {room}.",
            count - 1
        );
        let started = Instant::now();
        masters.start_one(dead);
        let present = masters.wait_present(agents);
        let what = format!("    it is started again, and {present} are present after");
        row(&what, started.elapsed().as_secs_f64(), "s", Goal::None);
        is_right &= check(masters, present == agents, || "some have not come back".into());
    }
    is_right
}

pub fn run() {
    let (wanted, count) = (load::size("CLUSTER", 100_000), load::size("MASTERS", 6));
    heading(&format!("{wanted} agents on {count} masters and PostgreSQL"));
    swarm::raise_file_limit();
    let Some(postgres) = Postgres::start_with("") else { return };
    let mut masters = Masters::start(&postgres, count as usize);
    let floor = load::echo_seconds(&masters.fleet, wanted, count);
    row("a plain TCP echo on as many sockets", floor, "s", Goal::None);

    let (empty, free, term, began) =
        (masters.memory(), free_memory(), masters.term(), Instant::now());
    let _swarm = load::release(&masters.fleet, Kind::Agents, &masters.ports, 0..wanted);
    let agents = masters.wait_present(wanted);
    row(
        &format!("{agents} have enrolled and are present after"),
        began.elapsed().as_secs_f64(),
        "s",
        Goal::None,
    );
    let each = |masters: &Masters| (masters.memory() - empty) / f64::from(agents);
    row("the masters' memory for each, all together", each(&masters), "KiB", Goal::AtMost(8.0));
    row(
        "the host's memory for all, with both ends' sockets",
        free - free_memory(),
        "GiB",
        Goal::None,
    );
    assert!(check(&masters, agents == wanted, || format!("{:.1} GiB are free", free_memory())));

    let mut is_right = ping_all(&masters, agents, floor);
    is_right &= rollout(&masters, agents, "swarm.try", "failed");
    row("the masters' memory for each, after those jobs", each(&masters), "KiB", Goal::AtMost(8.0));
    let (status, took) = masters.run("pinch-run", &["fleet.status"]);
    row("fleet.status", took, "s", Goal::None);
    let listed = status.out.matches("\"online\": true").count();
    is_right &= check(&masters, listed == agents as usize, || status.to_string());
    is_right &= check(&masters, masters.term() == term, || "the load has cost a lease".into());
    is_right &= lose_coordinator(&mut masters, agents);
    is_right &= rollout(&masters, agents, "swarm.roll", "lost");
    assert!(is_right, "see the lines marked WRONG");
}
