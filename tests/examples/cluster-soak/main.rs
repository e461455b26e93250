//! Three real masters on a real PostgreSQL, with real agents, under steady jobs, rollouts and events,
//! while masters and the database are killed, frozen and cut off, one fault at a time.
//!
//! It ends by holding the store's records against what the jobs wrote down as they ran.

mod cluster;
#[path = "../soak/events.rs"]
mod events;
mod faults;
mod jobs;
mod network;

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use pinch_link::unix_time;

use self::cluster::{Cluster, Setup};
use self::faults::{Fault, Struck};

const USAGE: &str = "usage: cluster-soak [SECONDS] [--seed N] [--pgbouncer | --replica]

It needs root, and runs for 600 seconds by default. The seed picks the faults and the jobs.";

/// Between jobs, each of which comes with an event.
const BEAT: Duration = Duration::from_secs(2);
/// A rollout lasts about as long, so one is nearly always under way.
const BEATS_PER_ROLLOUT: u64 = 2;
const FAULT_SECONDS: Range<u64> = 12..24;
/// Of a fault that ends before a lease can lapse. That is one in four, of those that would not test
/// the time of a takeover.
const SHORT_FAULT_SECONDS: Range<u64> = 1..8;
const REST_SECONDS: Range<u64> = 12..18;
/// The longest that rollouts may pause when the coordinator is lost.
const TAKEOVER: Duration = Duration::from_secs(15);

/// A fault, and the time since 1970 from its start to the next one's.
struct Episode {
    struck: Struck,
    lasted: Duration,
    span: Range<Duration>,
}

struct Soak {
    jobs: jobs::Jobs,
    cluster: Cluster,
    events: events::Events,
    rng: fastrand::Rng,
    /// The jobs have chance of their own, since their number depends on the machine's speed.
    job_rng: fastrand::Rng,
    beats: u64,
    next_beat: Instant,
    episodes: Vec<Episode>,
    wrong: Vec<String>,
}

impl Soak {
    /// Keeps jobs and events coming. An operator would not use the master that is hit.
    fn work(&mut self, time: Duration, struck: Option<&Struck>) {
        let until = Instant::now() + time;
        while self.next_beat < until {
            std::thread::sleep(self.next_beat.saturating_duration_since(Instant::now()));
            self.next_beat = Instant::now().max(self.next_beat + BEAT);
            self.beats += 1;
            let (Cluster { masters, agents, fleet, .. }, rng) = (&self.cluster, &mut self.job_rng);
            let victim = struck.and_then(|it| it.victim);
            let sound = Vec::from_iter((0..masters.len()).filter(|at| Some(*at) != victim));
            let node = masters[sound[rng.usize(..sound.len())]].node;
            self.jobs.add_job(fleet, node, agents, rng);
            if self.beats.is_multiple_of(BEATS_PER_ROLLOUT) {
                self.jobs.add_rollout(fleet, node, agents);
            }
            self.events.send(fleet, &agents[rng.usize(..agents.len())]);
            struck.inspect(|struck| self.cluster.keep_up(struck));
            let ended = self.cluster.restart_ended();
            self.wrong.extend(ended.iter().map(|node| format!("{node} has ended by itself")));
        }
        std::thread::sleep(until.saturating_duration_since(Instant::now()));
    }

    fn suffer(&mut self, fault: Fault) {
        let is_short = self.rng.u8(..4) == 0 && !fault.loses_coordinator();
        let seconds = self.rng.u64(if is_short { SHORT_FAULT_SECONDS } else { FAULT_SECONDS });
        let (lasted, rest) =
            (Duration::from_secs(seconds), Duration::from_secs(self.rng.u64(REST_SECONDS)));
        let (before, began) = (network::connections(), unix_time());
        let struck = self.cluster.strike(fault, &mut self.rng);
        let victim = struck.victim.map(|at| &self.cluster.masters[at]);
        let (node, address) = (victim.map(|it| it.node), victim.map(|it| it.host.address));
        println!("{:.1} {fault:?} for {seconds} s {}", began.as_secs_f64(), node.unwrap_or(""));
        self.work(lasted, Some(&struck));
        let after = network::connections();
        let dropped = before.difference(&after).filter(|(_, far)| Some(*far.ip()) != address);
        match dropped.count() {
            0 => {}
            count if fault.loses_coordinator() || matches!(fault, Fault::Follower(_)) => {
                self.wrong.push(format!("{count} agents of other masters left in {fault:?}"))
            }
            count => println!("{count} agents of sound masters have had to connect again"),
        }
        self.cluster.mend(&struck);
        self.work(rest, None);
        self.episodes.push(Episode { struck, lasted, span: began..unix_time() });
    }

    fn run(&mut self, length: Duration) {
        let (began, mut faults) = (Instant::now(), Vec::new());
        self.work(4 * BEAT, None);
        while began.elapsed() < length {
            if faults.is_empty() {
                faults = faults::shuffled(&mut self.rng);
            }
            let is_due = self.cluster.replica.is_some() && began.elapsed() > length / 3;
            let fault = if is_due { Some(Fault::Promotion) } else { faults.pop() };
            self.suffer(fault.expect("there are faults"));
        }
    }

    /// Prints, for each kind of fault, the longest time in which no rollout started a target.
    fn audit_pauses(&self) -> Vec<String> {
        let starts = self.jobs.rollout_starts(&self.cluster.fleet);
        let (mut pauses, mut wrong) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for Episode { struck, lasted, span } in &self.episodes {
            let within = starts.iter().filter(|time| span.contains(time));
            let times = Vec::from_iter([&span.start].into_iter().chain(within).chain([&span.end]));
            let pause = times.windows(2).map(|pair| *pair[1] - *pair[0]).max().unwrap_or_default();
            if struck.fault.loses_coordinator() && pause > TAKEOVER {
                wrong.push(format!("rollouts paused for {pause:.1?} in {:?}", struck.fault));
            }
            let shown = format!("{:.1} s in {} s", pause.as_secs_f64(), lasted.as_secs());
            pauses.entry(struck.fault).or_default().push(shown);
        }
        for (fault, pauses) in pauses {
            println!("{fault:?}: rollouts paused for {}", pauses.join(", "));
        }
        wrong
    }

    fn audit(&mut self, length: Duration) -> Vec<String> {
        (0..self.cluster.masters.len()).for_each(|at| self.cluster.wait_answering(at));
        let Cluster { fleet, agents, .. } = &self.cluster;
        let mut wrong = std::mem::take(&mut self.wrong);
        wrong.extend(self.jobs.audit(fleet));
        wrong.extend(self.audit_pauses());
        wrong.extend(std::mem::take(&mut self.events).audit(fleet, agents, length));
        agents.iter().for_each(|id| fleet.wait_drained(id));
        wrong
    }
}

fn options() -> Option<(Duration, u64, Setup)> {
    let (mut seconds, mut seed, mut setup) = (600, fastrand::u32(..).into(), Setup::Direct);
    let mut args = std::env::args().skip(1);
    while let Some(arg) = args.next() {
        match &*arg {
            "--seed" => seed = args.next()?.parse().ok()?,
            "--pgbouncer" if setup == Setup::Direct => setup = Setup::Bouncer,
            "--replica" if setup == Setup::Direct => setup = Setup::Replica,
            number => seconds = number.parse().ok()?,
        }
    }
    Some((Duration::from_secs(seconds), seed, setup))
}

fn main() -> ExitCode {
    let Some((length, seed, setup)) = options() else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    pinch_tests::kill_children_on_panic();
    let (cluster, mut rng) = (Cluster::start(setup), fastrand::Rng::with_seed(seed));
    println!("seed {seed}; the daemons' logs are in {}", cluster.fleet.root().display());
    let (jobs, events, episodes, wrong) = Default::default();
    let (job_rng, next_beat) = (rng.fork(), Instant::now());
    let mut soak =
        Soak { jobs, cluster, events, rng, job_rng, beats: 0, next_beat, episodes, wrong };
    soak.run(length);
    let wrong = soak.audit(length);
    if !wrong.is_empty() {
        eprintln!("the soak failed:\n{}", wrong.join("\n"));
        soak.cluster.fleet.keep_folder();
        return ExitCode::FAILURE;
    }
    println!("nothing was lost or doubled, and every outbox drained");
    ExitCode::SUCCESS
}
