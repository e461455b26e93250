//! Commands while a whole fleet reconnects at one moment, with and without threads for agents.

use std::thread::sleep;
use std::time::{Duration, Instant};

use pinch_tests::swarm::{self, Kind};
use pinch_tests::{Fleet, Json, PATIENCE, json, wait_until};

use crate::load;
use crate::report::{Goal, cpu_seconds, heading, median, row};
use crate::scale::{count, pinch, release, wait_all_up};

const PROBES: [(&str, &[&str]); 2] =
    [("a ping", &["pi", "test.ping"]), ("cmd.run", &["pi", "cmd.run", "echo"])];
/// Between probes, and the probes between two counts of the fleet, which cost the master more.
const PAUSE: Duration = Duration::from_millis(50);
const PROBES_A_COUNT: usize = 4;

fn measure(name: &str, threads: Json, agents: u32) {
    let config = json!({"log_level": "warning", "gateway_threads": threads});
    let mut fleet = Fleet::plan().master(config).agents(&["pi"]).start();
    let up = |fleet: &Fleet| count(&fleet.runner(&["manage.up", "bee-*"]));
    let swarm = release(&fleet, 0..agents);
    wait_all_up(&fleet, agents);
    let (master, ping) = (fleet.master().pid(), ["--out=json", "bee-*", "test.ping"]);
    let before = cpu_seconds(master);
    let took = median(5, || {
        sleep(Duration::from_secs(1));
        pinch(&fleet, &ping)
    });
    row(&format!("{name}: a ping to all {agents}"), took * 1e3, "ms", Goal::None);
    row("    the master's CPU for one", (cpu_seconds(master) - before) * 200.0, "ms", Goal::None);
    drop(swarm);
    wait_until("the swarm to be gone", || up(&fleet) == 0);

    let (began, mut times) = (Instant::now(), [Vec::new(), Vec::new()]);
    let _storm = load::release(&fleet, Kind::Storm, &[fleet.port], 0..agents);
    while up(&fleet) < agents as usize {
        assert!(began.elapsed() < PATIENCE, "only {} have come back", up(&fleet));
        for _ in 0..PROBES_A_COUNT {
            sleep(PAUSE);
            times.iter_mut().zip(PROBES).for_each(|(all, (_, args))| all.push(pinch(&fleet, args)));
        }
    }
    row(&format!("{name}: all reconnect at once"), began.elapsed().as_secs_f64(), "s", Goal::None);
    for (mut times, (probe, _)) in times.into_iter().zip(PROBES) {
        times.sort_by(f64::total_cmp);
        let what = format!("    {probe} on another agent meanwhile");
        let at = |at: usize| times.get(at).map_or(f64::NAN, |time| time * 1e3);
        row(&format!("{what}, the median"), at(times.len() / 2), "ms", Goal::None);
        let slowest = at(times.len().saturating_sub(1));
        row(&format!("{what}, the slowest"), slowest, "ms", Goal::AtMost(1000.0));
    }
}

pub fn run() {
    heading("A reconnect storm");
    swarm::raise_file_limit();
    let agents = load::size("AGENTS", 15_000);
    measure("a gateway on each core", Json::Null, agents);
    measure("gateway_threads: 0", 0.into(), agents);
}
