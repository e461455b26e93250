//! The job machine alone, under any order of events and at its limits.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use pinch_master::jobs::machine::{Effect, Jobs, Site, Spec, Update};
use pinch_master::limits::{
    JOBS_PER_AGENT, LONGEST_PAUSE, OPEN_ARGUMENT_BYTES, OPEN_JOBS, OPEN_TARGETS,
};
use pinch_master::messages::JobResult;
use pinch_master::store::{Body, Change, Phase, Report, State};
use pinch_proto::fleet::ToAgent;
use pinch_proto::{AgentId, Epoch, InstanceId, Jid, Outcome, Payload, Status, Ticket, Window};

const EPOCH: Epoch = Epoch(1);
const INSTANCE: InstanceId = InstanceId(1);
const SECOND: Duration = Duration::from_secs(1);

const NIGHT: Window = Window { from: 0, to: 3600 };

type Target = (Jid, AgentId);

/// The machine, with a store that commits at once.
struct Bench {
    jobs: Jobs,
    now: Duration,
    stored_as_sent: BTreeSet<Target>,
    starts: Vec<Target>,
    outcomes: BTreeMap<Target, Outcome>,
}

fn agents(count: usize) -> Vec<AgentId> {
    (0..count).map(|number| format!("agent-{number:04}").parse().unwrap()).collect()
}

fn site(members: &[u32], limit: u32) -> Site {
    Site { name: "shop".into(), members: members.into(), limit }
}

fn durable() -> Spec {
    Spec { patience: 10 * SECOND, ..Spec::default() }
}

impl Bench {
    fn with_online(agents: &[AgentId]) -> Self {
        let (now, stored_as_sent, starts, outcomes) = Default::default();
        let mut jobs = Jobs::new(EPOCH, Jid(0));
        agents.iter().for_each(|agent| jobs.agent_up(agent, INSTANCE, now));
        Self { jobs, now, stored_as_sent, starts, outcomes }
    }

    fn try_submit(&mut self, spec: Spec, agents: &[AgentId]) -> Result<Jid, String> {
        self.jobs.submit(spec, Payload::default(), agents.into(), self.now)
    }

    fn submit(&mut self, spec: Spec, agents: &[AgentId]) -> Jid {
        let jid = self.try_submit(spec, agents).unwrap();
        self.settle();
        jid
    }

    fn report(&mut self, (jid, agent): &Target, retcode: i32) {
        let report = Report { status: Status::returned(retcode), body: Body::Inline([].into()) };
        let ticket = Ticket::Issued(EPOCH, *jid);
        let result = JobResult { ticket, durable: true, about: Vec::new(), report };
        self.jobs.reported(agent, INSTANCE, result, self.now);
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        self.jobs.tick(self.now);
        self.settle();
    }

    fn settle(&mut self) {
        self.take_effects();
        if let Some(batch) = self.jobs.take_batch() {
            for change in batch.changes {
                match change {
                    Change::Sent { jid, agent, .. } => {
                        assert!(self.stored_as_sent.insert((jid, agent)), "a target is sent once")
                    }
                    Change::Unsent { jid, agent } => {
                        self.starts.retain(|start| (start.0, &start.1) != (jid, &agent));
                        assert!(self.stored_as_sent.remove(&(jid, agent)))
                    }
                    _ => {}
                }
            }
            batch.mark.inspect(|mark| self.jobs.committed(*mark, self.now));
            self.take_effects();
        }
    }

    fn take_effects(&mut self) {
        while let Some(effect) = self.jobs.next_effect() {
            match effect {
                Effect::Send { agent, message: ToAgent::Start(start), .. } => {
                    let target = (start.jid, agent);
                    let is_safe = start.function == "look" || self.stored_as_sent.contains(&target);
                    assert!(is_safe, "{target:?} leaves before it is stored");
                    assert!(!self.outcomes.contains_key(&target), "{target:?} has ended");
                    self.starts.push(target);
                }
                Effect::Tell(jid, Update::Ended { agent, outcome, .. }) => {
                    assert_eq!(self.outcomes.insert((jid, agent), outcome), None);
                }
                _ => {}
            }
        }
    }

    fn outcomes(&self) -> Vec<Outcome> {
        self.outcomes.values().copied().collect()
    }
}

fn random_spec(rng: &mut Rng) -> Spec {
    let volatile = rng.u8(..4) == 0;
    let some = |rng: &mut Rng| (0..6).filter(|_| rng.bool()).collect::<Vec<u32>>();
    let (canaries, members) = (if rng.bool() { some(rng) } else { Vec::new() }, some(rng));
    let sites = Vec::from_iter(rng.bool().then(|| site(&members, rng.u32(1..3))));
    let (canary_pause, hours) = (rng.u8(..4) == 0, rng.bool().then_some(NIGHT));
    let mut maybe = |most| Some(rng.u32(1..=most)).filter(|_| rng.u8(..3) == 0);
    Spec {
        function: if volatile { "look" } else { "change" }.into(),
        volatile,
        deadline: maybe(30).map(|seconds| seconds * SECOND),
        queue: maybe(60).map(|seconds| seconds * SECOND),
        window: maybe(3),
        batch_wait: maybe(5).unwrap_or_default() * SECOND,
        canary: maybe(3).unwrap_or_default(),
        max_failures: maybe(3),
        canaries,
        canary_pause,
        hours,
        sites,
        ..durable()
    }
}

fn check_rollouts(jobs: &Jobs) {
    for (jid, job) in jobs.open_jobs() {
        let count = |counts: fn(State) -> bool| {
            job.targets.iter().filter(|target| counts(target.state)).count() as u32
        };
        let out = count(|state| matches!(state, State::Sent(_)));
        let waiting = count(|state| matches!(state, State::Ready | State::Parked));
        let succeeded = count(|state| state == State::Ended(Outcome::Succeeded));
        let failed = count(|state| matches!(state, State::Ended(outcome) if outcome.is_failure()));
        let Spec { window, canary, max_failures, .. } = job.spec;
        assert!(window.is_none_or(|window| out <= window), "{jid} passes its window");
        assert!(succeeded >= canary || out + succeeded + failed <= canary, "{jid} passes canaries");
        let is_out = |place: &u32| matches!(job.targets[*place as usize].state, State::Sent(_));
        let mut others = (0..job.targets.len() as u32).filter(|place| !job.may_be_canary(*place));
        assert!(succeeded >= canary || !others.any(|it| is_out(&it)), "{jid} picks other canaries");
        for Site { members, limit, .. } in &job.spec.sites {
            assert!(
                members.iter().filter(|it| is_out(it)).count() <= *limit as usize,
                "{jid} downs a site"
            );
        }
        assert!(max_failures.is_none_or(|most| failed < most || waiting == 0), "{jid} goes on");
    }
}

#[test]
fn in_any_order_of_events_every_target_ends_once_and_rollouts_keep_their_rules() {
    for seed in 0..500 {
        println!("seed {seed}");
        let (rng, fleet) = (&mut Rng::with_seed(seed), agents(6));
        let (mut bench, mut submitted) = (Bench::with_online(&fleet[..4]), Vec::new());
        for _ in 0..100 {
            let (agent, now) = (rng.choice(&fleet).unwrap(), bench.now);
            let is_online = bench.jobs.is_online(agent);
            match (rng.u8(..24), rng.choice(&bench.starts).cloned(), rng.choice(&submitted)) {
                (0..3, ..) => submitted.push(bench.try_submit(random_spec(rng), &fleet).unwrap()),
                (3..6, ..) if is_online => bench.jobs.agent_down(agent, now),
                (3..9, ..) if !is_online => {
                    bench.jobs.agent_up(agent, InstanceId(rng.u64(1..3)), now)
                }
                (9..16, Some(target), _) => bench.report(&target, i32::from(rng.u8(..5) == 0)),
                (16, Some((jid, agent)), _) => bench.jobs.accepted(&agent, jid, rng.bool()),
                (17, _, Some(jid)) => {
                    let phase = rng.choice([Phase::Paused, Phase::Running, Phase::Cancelled]);
                    let _ = bench.jobs.steer(*jid, phase.unwrap(), now);
                }
                (18, ..) if rng.u8(..4) == 0 => bench.jobs.forget_agent(agent, now),
                (19 | 20, Some((jid, agent)), _) if is_online => {
                    bench.settle();
                    bench.jobs.put_off(&agent, jid, rng.u32(..9) * SECOND, now);
                    bench.settle();
                }
                _ => bench.wait(rng.u32(..6) * SECOND),
            }
            check_rollouts(&bench.jobs);
        }
        let online: Vec<_> = fleet.iter().filter(|agent| bench.jobs.is_online(agent)).collect();
        online.into_iter().for_each(|agent| bench.jobs.agent_down(agent, bench.now));
        // A target may wait for its turn, for a rest and then for its agent.
        (0..=3 * fleet.len()).for_each(|_| bench.wait(LONGEST_PAUSE));

        assert_eq!(bench.outcomes.len(), submitted.len() * fleet.len());
        assert_eq!(bench.jobs.open_jobs().count() + bench.jobs.busy_agents().count(), 0);
        assert_eq!(bench.jobs.tick(bench.now), None, "no alarm is left behind");
    }
}

#[test]
fn a_job_is_sent_again_only_to_its_instance_and_only_until_it_is_accepted_or_expires() {
    let fleet = agents(1);
    let queued = Spec { queue: Some(5 * SECOND), ..durable() };
    for (instance, accepted, away, starts) in [
        (INSTANCE, false, 4, 2),
        (InstanceId(2), false, 4, 1),
        (INSTANCE, true, 4, 1),
        (INSTANCE, false, 5, 1),
    ] {
        let mut bench = Bench::with_online(&fleet);
        let jid = bench.submit(queued.clone(), &fleet);
        if accepted {
            bench.jobs.accepted(&fleet[0], jid, true);
        }
        bench.jobs.agent_down(&fleet[0], bench.now);
        bench.wait(away * SECOND);
        bench.jobs.agent_up(&fleet[0], instance, bench.now);
        bench.settle();
        assert_eq!(bench.starts.len(), starts, "{instance:?}, accepted {accepted}, away {away} s");
    }
}

#[test]
fn whoever_takes_a_deleted_id_does_not_get_its_turn_in_a_rollout() {
    let fleet = agents(2);
    let mut bench = Bench::with_online(&fleet);
    let jid = bench.submit(Spec { window: Some(1), ..durable() }, &fleet);
    bench.jobs.forget_agent(&fleet[1], bench.now);
    bench.jobs.agent_up(&fleet[1], InstanceId(2), bench.now);
    bench.report(&(jid, fleet[0].clone()), 0);
    bench.settle();
    assert_eq!(bench.outcomes(), [Outcome::Succeeded, Outcome::Cancelled]);
    assert_eq!(bench.starts.len(), 1);
}

#[test]
fn past_an_agents_share_jobs_wait_in_order() {
    let fleet = agents(1);
    let volatile = Spec { function: "look".into(), volatile: true, ..durable() };
    for (spec, share) in [(durable(), JOBS_PER_AGENT), (volatile, 8 * JOBS_PER_AGENT)] {
        let mut bench = Bench::with_online(&fleet);
        let jids: Vec<_> = (0..share + 2).map(|_| bench.submit(spec.clone(), &fleet)).collect();
        assert_eq!(bench.starts.len(), share);
        for jid in &jids {
            bench.report(&(*jid, fleet[0].clone()), 0);
            bench.settle();
        }
        assert!(bench.starts.iter().map(|(jid, _)| jid).eq(&jids));
    }
}

#[test]
fn a_rollout_that_stays_paused_expires() {
    let fleet = agents(2);
    let mut bench = Bench::with_online(&fleet);
    let jid = bench.submit(Spec { window: Some(1), ..durable() }, &fleet);
    bench.jobs.steer(jid, Phase::Paused, bench.now).unwrap();
    bench.report(&(jid, fleet[0].clone()), 0);
    bench.wait(LONGEST_PAUSE - SECOND);
    assert_eq!(bench.outcomes(), [Outcome::Succeeded]);
    bench.wait(SECOND);
    assert_eq!(bench.outcomes(), [Outcome::Succeeded, Outcome::Expired]);
}

/// `count` jobs of this kind fill the machine, and the end of one makes room for another.
fn fills_up(spec: Spec, targets: usize, count: usize) {
    let (fleet, spec) = (agents(targets), Spec { window: Some(1), ..spec });
    let mut bench = Bench::with_online(&fleet);
    let submit = |bench: &mut Bench| bench.try_submit(spec.clone(), &fleet);
    let jids: Vec<_> = (0..count).map(|_| submit(&mut bench).unwrap()).collect();
    assert!(submit(&mut bench).unwrap_err().contains("too many jobs are open"));
    bench.jobs.steer(jids[0], Phase::Cancelled, bench.now).unwrap();
    assert!(submit(&mut bench).is_ok() && submit(&mut bench).is_err());
}

#[test]
fn open_jobs_are_bounded() {
    fills_up(durable(), 1, OPEN_JOBS);
}

#[test]
fn open_targets_are_bounded() {
    fills_up(durable(), OPEN_TARGETS / 250, 250);
}

#[test]
fn open_arguments_are_bounded() {
    fills_up(Spec { payload: vec![0; OPEN_ARGUMENT_BYTES / 64].into(), ..durable() }, 1, 64);
}

impl Bench {
    /// The places of the targets that have been started since the last call.
    fn started(&mut self) -> Vec<u32> {
        self.settle();
        self.starts.drain(..).map(|(_, agent)| agent.as_str()[6..].parse().unwrap()).collect()
    }
}

#[test]
fn the_wait_after_the_canaries_holds_back_the_whole_batch() {
    let fleet = agents(4);
    let mut bench = Bench::with_online(&fleet[..3]);
    let spec = Spec { canary: 2, canaries: vec![2, 3], batch_wait: 9 * SECOND, ..durable() };
    let jid = bench.submit(Spec { spares_absent_canaries: true, ..spec.clone() }, &fleet);
    assert_eq!(bench.started(), [2]);
    bench.report(&(jid, fleet[2].clone()), 0);
    bench.wait(8 * SECOND);
    assert!(bench.started().is_empty());
    bench.wait(SECOND);
    assert_eq!(bench.started(), [0, 1]);

    // Two were asked for, and only one can succeed.
    let jid = bench.submit(spec, &fleet);
    bench.report(&(jid, fleet[2].clone()), 0);
    bench.wait(9 * SECOND);
    assert_eq!(bench.outcomes[&(jid, fleet[0].clone())], Outcome::Skipped);
}

#[test]
fn a_target_that_is_put_off_frees_its_place_and_is_sent_again_in_its_window() {
    let fleet = agents(2);
    let mut bench = Bench::with_online(&fleet);
    let spec = Spec { hours: Some(NIGHT), canary: 1, deadline: Some(SECOND), ..durable() };
    let jid = bench.submit(spec, &fleet);
    for (place, wait) in [(0, 600), (1, 60)] {
        assert_eq!(bench.started(), [place]);
        bench.jobs.put_off(&fleet[place as usize], jid, wait * SECOND, bench.now);
    }
    bench.wait(59 * SECOND);
    assert!(bench.started().is_empty() && bench.outcomes.is_empty());
    bench.wait(SECOND);
    assert_eq!(bench.started(), [1]);
    // One that has been taken cannot be handed back.
    bench.jobs.accepted(&fleet[1], jid, true);
    bench.jobs.put_off(&fleet[1], jid, SECOND, bench.now);
    assert!(matches!(bench.jobs.job(jid).unwrap().state_of(&fleet[1]), Some(State::Sent(_))));
}

#[test]
fn a_gateway_waits_while_its_twin_is_offline_or_rests() {
    let fleet = agents(3);
    let mut bench = Bench::with_online(&fleet);
    let spec = Spec { sites: vec![site(&[0, 1, 2], 1)], batch_wait: SECOND, ..durable() };
    let jid = bench.submit(spec.clone(), &fleet);
    assert_eq!(bench.started(), [0]);
    bench.report(&(jid, fleet[0].clone()), 0);
    assert!(bench.started().is_empty());
    bench.jobs.agent_down(&fleet[2], bench.now);
    bench.wait(SECOND);
    assert!(bench.started().is_empty());
    bench.jobs.agent_up(&fleet[2], INSTANCE, bench.now);
    assert_eq!(bench.started(), [2]);

    bench.jobs.agent_down(&fleet[1], bench.now);
    let jid = bench.submit(spec, &fleet);
    assert_eq!(bench.outcomes[&(jid, fleet[0].clone())], Outcome::Skipped);
}

#[test]
fn a_volatile_job_may_be_put_off_by_a_new_instance() {
    let fleet = agents(1);
    let mut bench = Bench::with_online(&fleet);
    let jid = bench.submit(Spec { hours: Some(NIGHT), volatile: true, ..durable() }, &fleet);
    bench.jobs.agent_down(&fleet[0], bench.now);
    bench.jobs.agent_up(&fleet[0], InstanceId(2), bench.now);
    assert_eq!(bench.started(), [0, 0]);
    bench.jobs.put_off(&fleet[0], jid, SECOND, bench.now);
    bench.settle();
    bench.wait(SECOND);
    assert_eq!(bench.started(), [0]);
}

/// It would not end, if each start looked at the whole site.
#[test]
fn a_site_as_large_as_a_region_is_rolled_out_in_order_and_within_its_limit() {
    let (count, limit) = (50_000, 100);
    let mut all = agents(count);
    all.sort();
    let mut bench = Bench::with_online(&all);
    let sites = vec![site(&Vec::from_iter(0..count as u32), limit as u32)];
    let jid = bench.submit(Spec { sites, ..durable() }, &all);
    for (done, agent) in all.iter().enumerate() {
        assert_eq!((bench.starts.len(), &bench.starts[done].1), (count.min(done + limit), agent));
        bench.report(&(jid, agent.clone()), 0);
        bench.settle();
    }
    assert!(bench.jobs.job(jid).is_none());
}
