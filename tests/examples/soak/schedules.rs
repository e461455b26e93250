//! A scheduled job on every agent, whose results must each reach the master once.

use std::collections::BTreeMap;
use std::time::Duration;

use pinch_tests::{Fleet, Json, json};

/// Writes down a name for its run, takes a while, and returns that name and a stream of numbers.
pub const SCRIPT: &str = "run=\"$AGENT $(cat /proc/sys/kernel/random/uuid)\"\n\
                          echo \"$run\" >> @ROOT@/ticks\nsleep 1\necho \"$run\"\nseq 10000\n";

/// No other job of the soak calls it.
const FUNCTION: &str = "cmd.run_stdout";
const INTERVAL: Duration = Duration::from_secs(20);

pub fn agent_config() -> Json {
    let args = ["sh @ROOT@/tick.sh"];
    json!({"schedule": {"tick": {"function": FUNCTION, "args": args, "seconds": INTERVAL.as_secs()}}})
}

pub fn stop(fleet: &Fleet) {
    fleet.job(&["--queue=1h", "*", "schedule.disable"]).expect(0, &[]);
}

/// Prints the counts, and gives what is wrong. Call it once the outboxes are empty.
pub fn audit(
    fleet: &Fleet,
    agents: &[String],
    kills: &BTreeMap<String, u32>,
    length: Duration,
) -> Vec<String> {
    let mut returned: BTreeMap<String, u32> =
        fleet.lines("ticks").into_iter().map(|run| (run, 0)).collect();
    let numbers = (1..=10_000).map(|line| line.to_string()).collect::<Vec<_>>().join("\n");
    let jobs = fleet.runner(&["jobs.list_jobs", &format!("search_function={FUNCTION}")]);
    for jid in jobs.as_object().into_iter().flat_map(|jobs| jobs.keys()) {
        let returns = fleet.run("pinch-run", &["--out=json", "jobs.lookup_jid", jid]).json();
        let texts = returns.as_object().into_iter().flatten().filter_map(|(_, it)| it.as_str());
        for (run, _) in texts.filter_map(|it| it.split_once('\n')).filter(|it| it.1 == numbers) {
            *returned.entry(run.into()).or_default() += 1;
        }
    }
    let mut wrong = Vec::new();
    for id in agents {
        let runs = || returned.iter().filter(|(run, _)| run.split(' ').next() == Some(id));
        let missing = runs().filter(|(_, times)| **times == 0).count() as u32;
        for (is_wrong, what) in [
            (missing > kills.get(id).copied().unwrap_or_default(), "lost a result"),
            (runs().any(|(_, times)| *times > 1), "doubled a result"),
            (INTERVAL * 2 * (runs().count() as u32) < length, "stalled"),
        ] {
            wrong.extend(is_wrong.then(|| format!("the schedule of {id} has {what}")));
        }
    }
    println!("{} scheduled runs, {} whole returns", returned.len(), returned.values().sum::<u32>());
    wrong
}
