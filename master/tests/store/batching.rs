//! A commit gathers its writes by kind, and must still do what they would do one by one.

use fastrand::Rng;
use pinch_master::store::KeyState::{Accepted, Pending};
use pinch_master::store::sqlite::Database;
use pinch_master::store::{
    AgentRecord, Backend, Budget, Change, Hold, Noted, Phase, Report, Standing, Tags, Write,
};
use pinch_proto::keys::PublicKey;
use pinch_proto::{Ending, Epoch, InstanceId, Jid, Outcome, Status, Ticket};
use pinch_value::map;

use crate::access::{audit, rows};
use crate::contract::{events, put_key, reaction, rule};
use crate::{EPOCH, at, commit, created, finished, id, report, returned};

const AGENTS: [&str; 3] = ["a", "B", "é"];

/// All that can be read, in an order that does not depend on the database.
fn contents(backend: &dyn Backend) -> Vec<String> {
    let (reads, mut all) = (backend.reads(), Vec::new());
    macro_rules! each {
        ($($list:expr),*) => {$( all.extend($list.iter().map(|it| format!("{it:?}"))); )*};
    }
    each!(reads.agents().unwrap(), reads.holds().unwrap(), reads.standings().unwrap());
    for agent in AGENTS {
        each!(reads.history(id(agent)).unwrap());
    }
    each!(reads.budgets().unwrap());
    all.sort();
    for job in reads.jobs_before(Jid(u64::MAX), false).unwrap() {
        each!([reads.job_with_targets(job.jid).unwrap()]);
    }
    let mut after = 0;
    while after < reads.newest_event().unwrap() {
        let page = reads.events_after(after, 100, Tags::glob("*")).unwrap();
        after = page.end;
        each!([page.missed], page.events);
    }
    each!(reads.ended().unwrap().0.iter().map(|(_, target)| target).collect::<Vec<_>>());
    each!(reads.unremembered(id("a")).unwrap(), rows(backend), reads.releases().unwrap());
    each!(reads.open_reactions(rule()).unwrap(), reads.failed_reactions().unwrap());
    each!([reads.mine(AGENTS.map(id).into(), "f".into(), usize::MAX).unwrap()]);
    each!([(
        reads.sizes().unwrap(),
        reads.last_jid().unwrap(),
        reads.rule_counts(rule()).unwrap()
    )]);
    all
}

/// Writes about a few agents and the last few jobs, so that they often meet.
fn any_write(random: &mut Rng, step: u64) -> Write {
    let (name, key) = (AGENTS[random.usize(..3)], random.u8(..2));
    let (agent, number, second) = (id(name), step / 12 + random.u64(1..3), step as i64);
    let (jid, mut report) = (Jid(number), report(&[step as u8]));
    if random.u8(..3) == 0 {
        report = Report { status: Status::cut(Ending::Interrupted, "why"), ..report };
    }
    let some = Vec::from_iter((0..3).map(|_| id(AGENTS[random.usize(..3)])));
    let change = match random.u8(..35) {
        0..4 => created(number, &AGENTS),
        4 | 5 => Change::Sent { jid, agent, instance: InstanceId(step) },
        6 => Change::Unsent { jid, agent },
        7 => Change::Accepted { jid, agent },
        8..13 => returned(number, name, report),
        13 => Change::Ended { jid, agent, outcome: Outcome::Lost, report: None },
        14..17 => {
            let ticket = Ticket::Issued(if random.bool() { EPOCH } else { Epoch(2) }, jid);
            Change::Unawaited { agent, ticket, spare: Jid(1000 + step), about: Vec::new(), report }
        }
        17 => Change::Phase { jid, phase: [Phase::Paused, Phase::Running][random.usize(..2)] },
        18 => finished(number),
        19 => return put_key(name, if random.bool() { Accepted } else { Pending }, key),
        20 | 21 => {
            let record = AgentRecord::new(Accepted, PublicKey([key; 32]));
            let record = AgentRecord { last_seen: Some(second), ..record };
            return Write::Sighting { id: agent, record };
        }
        22..25 => return events(random.bool().then_some(name), step / 50, step / 8..step / 8 + 2),
        25..28 => {
            let outcome = ["started", "failed"][random.usize(..2)];
            return audit(1 + step / 6, random.bool().then_some(number), outcome);
        }
        _ => {
            let hold = Some(Hold { reason: "why".into(), user: "ann".into(), until: second });
            let budget = Budget { cap: Some(step), ..Budget::default() };
            let reactions = vec![reaction(step, true), reaction(step + 1, false)];
            return match random.u8(..13) {
                0 => crate::fleet::label(name, map! { "at" => step }, &[]),
                1 => Write::Hold { ids: some, hold },
                2 => Write::PutMine { agent, values: vec![("f".into(), vec![key])], clear: false },
                3 => Write::Releases(crate::releases::in_use("v1", name)),
                4 => Write::AdvanceRule { rule: rule(), cursor: step, dropped: 0, reactions },
                5 => Write::PruneJobs { cutoff: second - 60, most_bytes: 9000, in_use: vec![jid] },
                6 => Write::PurgeJob { jid, standings: Vec::new() },
                7 => Write::PruneEvents { most_bytes: 8000 },
                8 => Write::Budgets(some.into_iter().map(|id| (id, budget)).collect()),
                10 => Write::RemoveReaction(Jid(step - random.u64(..=step.min(9)))),
                11 => Write::PutReaction(reaction(step, false)),
                9 => Write::PruneReactions,
                _ => Write::Absence { jid, agent, time: std::time::Duration::from_secs(step) },
            };
        }
    };
    at(second, [change])
}

/// For the first few that are in line.
fn notes(backend: &dyn Backend) -> Vec<Noted> {
    let first = backend.reads().ended().unwrap().0.into_iter().take(5);
    let noted = first.map(|(position, target)| Noted {
        position,
        agent: target.agent,
        jid: target.job.jid,
        is_own: target.job.adopted,
        entry: map! { "outcome" => format!("{:?}", target.outcome) },
        standing: Some(Standing { jid: target.job.jid.0, ..Standing::default() }.into()),
    });
    noted.collect()
}

pub fn check(backend: &dyn Backend, seed: u64) {
    let (mut random, singly, mut step) =
        (Rng::with_seed(seed), Database::in_memory(EPOCH).unwrap(), 0);
    for store in [backend, &singly] {
        commit(store, AGENTS.map(|name| put_key(name, Accepted, 0))).unwrap();
        commit(store, [Write::SetRules(vec![rule()])]).unwrap();
    }
    while step < 400 {
        let count = random.u64(1..80);
        let writes = Vec::from_iter((step..step + count).map(|at| any_write(&mut random, at)));
        step += count;
        backend.commit(&Vec::from_iter(&writes)).unwrap();
        writes.iter().for_each(|write| drop(singly.commit(&[write]).unwrap()));
        commit(backend, [Write::Note(notes(backend))]).unwrap();
        notes(&singly)
            .into_iter()
            .for_each(|it| drop(commit(&singly, [Write::Note(vec![it])]).unwrap()));
        let (together, apart) = (contents(backend), contents(&singly));
        let differing = together.iter().zip(&apart).find(|(one, other)| one != other);
        assert!(together == apart, "seed {seed}, by step {step}: {differing:#?}");
    }
}

#[test]
fn a_commit_does_what_its_writes_do_one_by_one() {
    (0..8).for_each(|seed| check(&Database::in_memory(EPOCH).unwrap(), seed));
}
