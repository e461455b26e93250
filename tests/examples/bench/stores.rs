//! Durable jobs a second on PostgreSQL, beside SQLite. Both sync every commit.

use std::thread::sleep;
use std::time::{Duration, Instant};

use pinch_tests::{Fleet, Json, PATIENCE, Postgres, json, swarm};

use crate::load;
use crate::report::{Goal, heading, median, row, seconds};
use crate::scale::{pinch, release, wait_all_up};

const RULE: &str = "swarm.events -> salt://job.sls";
const ROUNDS: usize = 3;

/// Gives how many jobs, or targets, end in a second on a fleet of so many agents.
type Measure = fn(&Fleet, u32) -> f64;

/// Each event is answered by a durable job on its sender.
fn jobs_of_one_target(fleet: &Fleet, agents: u32) -> f64 {
    let ended = || {
        let rule = fleet.runner(&["reactor.status"])["rules"][RULE].take();
        assert_eq!(rule["failed"], 0);
        rule["reactions"].as_u64().unwrap() - rule["running"].as_u64().unwrap()
    };
    let (jobs, before, began) = (u64::from(agents) * swarm::EVENTS, ended(), Instant::now());
    pinch(fleet, &["*", "swarm.events"]);
    while ended() < before + jobs {
        assert!(began.elapsed() < PATIENCE, "only {} jobs have ended", ended() - before);
        sleep(Duration::from_millis(50));
    }
    jobs as f64 / began.elapsed().as_secs_f64()
}

fn jobs_on_all(fleet: &Fleet, agents: u32) -> f64 {
    let took = seconds(|| (0..10).for_each(|_| _ = pinch(fleet, &["*", "swarm.work"])));
    f64::from(10 * agents) / took
}

fn one_at_a_time(fleet: &Fleet, agents: u32) -> f64 {
    f64::from(agents) / pinch(fleet, &["-b", "1", "--out=quiet", "*", "swarm.work"])
}

pub fn run() {
    heading("Durable jobs on PostgreSQL, beside SQLite");
    swarm::raise_file_limit();
    let Some(postgres) = Postgres::start_with("") else { return };
    let agents = load::size("STORES", 500);
    let fleets = [Json::Null, postgres.url().into()].map(|store| {
        let reactor = json!([{"swarm.events": "salt://job.sls"}]);
        let fleet = Fleet::plan()
            .master(json!({"log_level": "warning", "reactor": reactor, "store": store}))
            .file("srv/job.sls", "answer:\n  local.swarm.answer:\n    - tgt: {{ data.id }}\n")
            .start();
        let swarm = release(&fleet, 0..agents);
        wait_all_up(&fleet, agents);
        (swarm, fleet)
    });
    let measures: [(_, Measure, _); 3] = [
        ("jobs of one target each, from a rule", jobs_of_one_target, Goal::AtLeast(0.5)),
        ("targets of jobs on all", jobs_on_all, Goal::AtLeast(0.5)),
        ("targets of -b 1, where each waits for its commits", one_at_a_time, Goal::None),
    ];
    for (what, measure, goal) in measures {
        // In turns, so that a slow minute of the machine slows both.
        let rounds = [(); ROUNDS].map(|()| [0, 1].map(|at| measure(&fleets[at].1, agents)));
        let [sqlite, postgres] = [0, 1].map(|at| {
            let mut rates = rounds.iter().map(|round| round[at]);
            median(ROUNDS, || rates.next().unwrap())
        });
        row(&format!("{what}: SQLite"), sqlite, "/s", Goal::None);
        row("    PostgreSQL", postgres, "/s", Goal::None);
        row("    its share of SQLite's", postgres / sqlite, "", goal);
    }
}
