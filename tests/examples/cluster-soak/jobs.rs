//! Queued jobs with large returns, and rollouts, and the audit of what became of them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pinch_tests::{Fleet, Json, Process, json};

/// Writes down when it starts and ends, takes `$2` seconds, and returns the numbers up to `$3`.
pub const SCRIPT: &str = "echo \"$1 $AGENT start $(date +%s.%N)\" >> @ROOT@/runs\nsleep $2\nseq $3\n\
                          echo \"$1 $AGENT end $(date +%s.%N)\" >> @ROOT@/runs\n";

const BATCH: usize = 3;
const JOB_TARGETS: usize = 2;
/// From one line to 1.3 MB.
const RETURN_LINES: [u32; 8] = [1, 1, 1, 1, 5_000, 5_000, 50_000, 200_000];

struct Job {
    /// It waits while there is no coordinator, so the soak does not wait for it.
    command: Process,
    targets: Vec<String>,
    lines: u32,
    is_rollout: bool,
}

#[derive(Default)]
pub struct Jobs(Vec<Job>);

/// A line that [`SCRIPT`] has written.
struct Mark {
    job: usize,
    agent: String,
    is_start: bool,
    /// Since 1970.
    time: Duration,
}

fn marks(fleet: &Fleet) -> Vec<Mark> {
    let mark = |line: &String| {
        let [job, agent, what, time] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let (job, time) = (job.parse().ok()?, Duration::from_secs_f64(time.parse().ok()?));
        Some(Mark { job, agent: agent.into(), is_start: what == "start", time })
    };
    fleet.lines("runs").iter().map(|line| mark(line).expect("a job's line is whole")).collect()
}

impl Jobs {
    fn submit(&mut self, fleet: &Fleet, node: &str, targets: Vec<String>, lines: Option<u32>) {
        let (is_rollout, lines) = (lines.is_none(), lines.unwrap_or(1));
        let script = format!("sh @ROOT@/job.sh {} {} {lines}", self.0.len(), u8::from(is_rollout));
        let (list, batch) = (targets.join(","), format!("--batch-size={BATCH}"));
        let mut args = vec!["--async", "--queue=1h", "--timeout=120"];
        args.extend(is_rollout.then_some(&*batch));
        args.extend(["-L", &list, "cmd.run", &script]);
        self.0.push(Job { command: fleet.spawn("pinch", node, &args), targets, lines, is_rollout });
    }

    pub fn add_job(&mut self, fleet: &Fleet, node: &str, all: &[String], rng: &mut fastrand::Rng) {
        let targets = rng.choose_multiple(all.iter().cloned(), JOB_TARGETS);
        self.submit(fleet, node, targets, rng.choice(RETURN_LINES));
    }

    pub fn add_rollout(&mut self, fleet: &Fleet, node: &str, all: &[String]) {
        self.submit(fleet, node, all.into(), None);
    }

    /// When each target of a rollout started, in order.
    pub fn rollout_starts(&self, fleet: &Fleet) -> Vec<Duration> {
        let starts = marks(fleet).into_iter().filter(|it| it.is_start && self.0[it.job].is_rollout);
        let mut times = Vec::from_iter(starts.map(|mark| mark.time));
        times.sort_unstable();
        times
    }

    /// Prints the counts, and gives what is wrong. No agent is killed, so every target must succeed.
    pub fn audit(&mut self, fleet: &Fleet) -> Vec<String> {
        let (mut jids, mut refusals) = (BTreeMap::new(), BTreeMap::<String, usize>::new());
        for (number, job) in self.0.iter_mut().enumerate() {
            let ran = job.command.wait();
            match ran.out.split_whitespace().last().filter(|_| ran.code == 0) {
                Some(jid) => drop(jids.insert(number, jid.to_owned())),
                None => *refusals.entry(ran.err.trim().into()).or_default() += 1,
            }
        }
        let outcomes: Vec<Json> = jids.values().map(|jid| fleet.wait_outcomes(jid)).collect();
        let (runs, mut wrong) = self.audit_runs(&marks(fleet));
        for ((number, jid), outcomes) in jids.iter().zip(outcomes) {
            let (job, returns) = (&self.0[*number], fleet.runner(&["jobs.lookup_jid", jid]));
            let whole = Vec::from_iter((1..=job.lines).map(|line| line.to_string())).join("\n");
            let succeeded = outcomes["succeeded"].as_array();
            for id in &job.targets {
                if !succeeded.is_some_and(|ids| ids.contains(&json!(id))) {
                    wrong.push(format!("lost: {jid} on {id}, of {outcomes}"));
                } else if returns[id] != whole || !runs.contains(&(*number, id.clone())) {
                    wrong.push(format!("untrue: the return of {jid} on {id}"));
                }
            }
        }
        let rollouts = jids.keys().filter(|number| self.0[**number].is_rollout).count();
        println!("{} jobs, {rollouts} of them rollouts, and {} runs", jids.len(), runs.len());
        refusals.iter().for_each(|(why, count)| println!("{count} commands failed: {why}"));
        wrong.extend((jids.len() * 10 < self.0.len() * 9).then(|| "many commands failed".into()));
        wrong
    }

    /// Also those of a command that failed: its job may have been stored all the same.
    fn audit_runs(&self, marks: &[Mark]) -> (BTreeSet<(usize, String)>, Vec<String>) {
        let (mut runs, mut running, mut wrong) = (BTreeSet::new(), vec![0; self.0.len()], vec![]);
        for Mark { job, agent, is_start, .. } in marks {
            if !is_start {
                running[*job] -= 1;
                continue;
            }
            running[*job] += 1;
            if !runs.insert((*job, agent.clone())) {
                wrong.push(format!("doubled: job {job} on {agent}"));
            } else if running[*job] > BATCH {
                wrong.push(format!("job {job} ran on {} agents at once", running[*job]));
            }
        }
        (runs, wrong)
    }
}
