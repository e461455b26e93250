//! Real agents and a real master, under steady jobs, events and schedules, random kills and link cuts.
//!
//! It ends by holding the master's records against what the jobs wrote down as they ran, and by
//! comparing memory in the last quarter of the run with that in the second.

mod events;
mod schedules;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use pinch_tests::{Fleet, Json, json};
use rustix::process::Signal;

const USAGE: &str = "usage: soak [SECONDS [AGENTS]]   600 and 50 by default";

const JOB_INTERVAL: Duration = Duration::from_secs(2);
const FAULT_INTERVAL: Duration = Duration::from_secs(3);
/// Agents that one job goes to.
const JOB_TARGETS: usize = 10;
/// Agents that send an event each time a job is sent.
const EVENT_SENDERS: usize = 3;
/// The first agents are never killed, so that a leak in one would have the whole run to show.
const SPARED: usize = 5;
/// Growth that still counts as flat: caches that fill up to their bounds.
const FLAT_RATIO: f64 = 1.2;

/// Writes its run down, takes a while, and returns the numbers up to `$3`.
const JOB: &str = "echo \"$1 $AGENT\" >> @ROOT@/runs\nsleep $2\nseq $3\n";

struct Job {
    jid: String,
    targets: Vec<String>,
    lines: u32,
}

struct Soak {
    fleet: Fleet,
    agents: Vec<String>,
    /// A job whose command failed is `None`: it may still have been stored.
    jobs: Vec<Option<Job>>,
    events: events::Events,
    faults: BTreeMap<&'static str, u32>,
    /// How often each agent was killed. Its jobs run in turn, so a kill can interrupt only one.
    kills: BTreeMap<String, u32>,
    /// Resident bytes of the master, and of the largest spared agent.
    memory: Vec<[u64; 2]>,
}

impl Soak {
    fn start(count: usize) -> Self {
        let agents: Vec<String> = (0..count).map(|number| format!("agent-{number:02}")).collect();
        let plan = Fleet::plan().relayed().master(events::master_config());
        let fleet =
            (agents.iter().fold(plan, |plan, id| plan.agent(id, schedules::agent_config())))
                .file("job.sh", JOB)
                .file("tick.sh", schedules::SCRIPT)
                .file("srv/react.sls", events::REACTION)
                .start();
        let (jobs, events, faults, kills, memory) = Default::default();
        Self { fleet, agents, jobs, events, faults, kills, memory }
    }

    fn submit(&mut self) {
        let targets = fastrand::choose_multiple(self.agents.iter().cloned(), JOB_TARGETS);
        let lines = [1, 1, 1, 5_000, 50_000][fastrand::usize(..5)];
        let command = format!("sh @ROOT@/job.sh {} {} {lines}", self.jobs.len(), fastrand::u8(..4));
        let list = targets.join(",");
        let ran = self.fleet.pinch(&["--async", "--queue=1h", "-L", &list, "cmd.run", &command]);
        let jid = ran.out.split_whitespace().last().filter(|_| ran.code == 0);
        self.jobs.push(jid.map(|jid| Job { jid: jid.into(), targets, lines }));
    }

    fn kill_agent(&mut self, with_jobs: bool) -> &'static str {
        let id = &self.agents[fastrand::usize(SPARED..self.agents.len())];
        if with_jobs {
            self.fleet.agent(id).kill_tree();
        } else {
            self.fleet.agent(id).end_with(Signal::KILL);
        }
        self.fleet.start_agent(id);
        *self.kills.entry(id.clone()).or_default() += 1;
        if with_jobs { "kills of a daemon with its jobs" } else { "kills of a daemon alone" }
    }

    fn strike(&mut self) {
        let fault = match fastrand::u8(..20) {
            0 => {
                self.fleet.master().end_with(Signal::KILL);
                self.fleet.start_master();
                "master kills"
            }
            1..5 => {
                self.fleet.relay().cut();
                "cuts of every link"
            }
            5..13 => self.kill_agent(false),
            _ => self.kill_agent(true),
        };
        *self.faults.entry(fault).or_default() += 1;
    }

    fn measure(&mut self) {
        let master = self.fleet.master().memory("VmRSS");
        let spared = self.agents[..SPARED].iter().map(|id| self.fleet.agent(id).memory("VmRSS"));
        let largest = spared.max().unwrap_or_default();
        self.memory.push([master, largest]);
    }

    fn run(&mut self, length: Duration) {
        let began = Instant::now();
        let (mut next_job, mut next_fault) = (began, began);
        while began.elapsed() < length {
            std::thread::sleep(next_job.min(next_fault).saturating_duration_since(Instant::now()));
            if next_job <= next_fault {
                self.submit();
                for id in fastrand::choose_multiple(&self.agents, EVENT_SENDERS) {
                    self.events.send(&self.fleet, id);
                }
                self.measure();
                next_job = Instant::now().max(next_job + JOB_INTERVAL);
            } else {
                self.strike();
                next_fault = Instant::now() + FAULT_INTERVAL.mul_f64(2.0 * fastrand::f64());
            }
        }
    }

    /// Prints the outcomes, and gives what is wrong with them.
    fn audit_jobs(&self) -> Vec<String> {
        let (mut counts, mut wrong) = (BTreeMap::<String, u32>::new(), Vec::new());
        let jobs = || self.jobs.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref()?)));
        let outcomes: Vec<Json> = jobs().map(|(_, it)| self.fleet.wait_outcomes(&it.jid)).collect();
        let (mut runs, mut excuses) = (BTreeSet::new(), self.kills.clone());
        for run in self.fleet.lines("runs") {
            wrong.extend(runs.replace(run).map(|run| format!("doubled: job {run}")));
        }
        for ((number, job), outcomes) in jobs().zip(outcomes) {
            let returns = self.fleet.runner(&["jobs.lookup_jid", &job.jid]);
            let whole = (1..=job.lines).map(|line| line.to_string()).collect::<Vec<_>>().join("\n");
            for id in &job.targets {
                let by_outcome = outcomes.as_object().into_iter().flatten();
                let has_id = |ids: &Json| ids.as_array().is_some_and(|it| it.contains(&json!(id)));
                let ends: Vec<&str> =
                    by_outcome.filter(|(_, ids)| has_id(ids)).map(|(name, _)| &**name).collect();
                let is_right = match ends[..] {
                    ["succeeded"] => {
                        returns[id] == whole && runs.contains(&format!("{number} {id}"))
                    }
                    ["interrupted"] => {
                        let left = excuses.get_mut(id).filter(|left| **left > 0);
                        left.map(|left| *left -= 1).is_some()
                    }
                    _ => false,
                };
                wrong.extend((!is_right).then(|| format!("lost: {} on {id} is {ends:?}", job.jid)));
                *counts.entry(ends.join("+")).or_default() += 1;
            }
        }
        println!("{} jobs, {} runs, outcomes {counts:?}", jobs().count(), runs.len());
        let refused = self.jobs.len() - jobs().count();
        wrong.extend((refused > 0).then(|| format!("{refused} jobs were refused")));
        wrong
    }

    fn audit_memory(&self) -> Vec<String> {
        let quarter = self.memory.len().div_ceil(4);
        let mut wrong = Vec::new();
        for (column, name) in ["master", "agent"].into_iter().enumerate() {
            let median = |from: usize| {
                let samples = self.memory.iter().skip(from).take(quarter);
                let mut bytes: Vec<u64> = samples.map(|sample| sample[column]).collect();
                bytes.sort_unstable();
                bytes.get(bytes.len() / 2).copied().unwrap_or_default() as f64 / f64::from(1 << 20)
            };
            let (early, late) = (median(quarter), median(self.memory.len() - quarter));
            println!("{name} memory: {early:.1} MiB in the second quarter, {late:.1} in the last");
            wrong.extend((late > early * FLAT_RATIO).then(|| format!("the {name}'s memory grows")));
        }
        wrong
    }
}

fn main() -> ExitCode {
    let numbers: Option<Vec<usize>> = std::env::args().skip(1).map(|it| it.parse().ok()).collect();
    let (seconds, agents) = match numbers.as_deref() {
        Some([]) => (600, 50),
        Some(&[seconds]) => (seconds, 50),
        Some(&[seconds, agents]) if agents > SPARED => (seconds, agents),
        _ => {
            eprintln!("{USAGE}; there must be more than {SPARED} agents");
            return ExitCode::from(2);
        }
    };
    pinch_tests::kill_children_on_panic();
    let mut soak = Soak::start(agents);
    let length = Duration::from_secs(seconds as u64);
    soak.run(length);
    schedules::stop(&soak.fleet);
    println!("{agents} agents, {seconds} s, faults {:?}", soak.faults);
    let mut wrong = [soak.audit_jobs(), soak.audit_memory()].concat();
    soak.agents.iter().for_each(|id| soak.fleet.wait_drained(id));
    wrong.extend(schedules::audit(&soak.fleet, &soak.agents, &soak.kills, length));
    wrong.extend(soak.events.audit(&soak.fleet, &soak.agents, length));
    assert!(wrong.is_empty(), "the soak failed:\n{}", wrong.join("\n"));
    println!("nothing was lost or doubled, every outbox drained, and memory is flat");
    ExitCode::SUCCESS
}
