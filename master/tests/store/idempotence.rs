//! A commit that is said to have failed may have happened, and is then made again.

use fastrand::Rng;
use pinch_master::store::KeyState::{Accepted, Pending};
use pinch_master::store::{Backend, Change, Phase, Tags, Write};
use pinch_proto::{Epoch, Jid, Ticket};

use crate::contract::{events, put_key, reaction, redeem, rule, token};
use crate::{EPOCH, at, commit, created, finished, id, report, returned};

fn in_any_order<T: std::fmt::Debug>(mut all: Vec<T>) -> Vec<T> {
    all.sort_by_cached_key(|it| format!("{it:?}"));
    all
}

/// All that can be read.
pub fn contents(backend: &dyn Backend) -> String {
    let reads = backend.reads();
    let jobs = reads.jobs_before(Jid(u64::MAX), false).unwrap();
    let jobs: Vec<_> = jobs
        .iter()
        .map(|job| (reads.job_with_targets(job.jid), reads.body(job.jid, id("pi"))))
        .collect();
    let mine = reads.mine(vec![id("pi")], "f".into(), usize::MAX);
    let reactor =
        (reads.rule_counts(rule()), reads.open_reactions(rule()), reads.failed_reactions());
    let log = reads.events_after(0, usize::MAX, Tags::glob("*"));
    format!(
        "{:#?}",
        (
            reads.releases(),
            reads.agents().map(in_any_order),
            reads.tokens().map(in_any_order),
            mine,
            jobs,
            reads.sizes(),
            reads.last_jid(),
            reactor,
            log,
            crate::access::rows(backend)
        )
    )
}

/// Writes as a master makes them, with `step` for whatever must be new.
pub fn any_write(random: &mut Rng, step: u64) -> Write {
    let (earlier, second) = (random.u64(step.saturating_sub(8)..=step), step as i64);
    match random.u8(..13) {
        12 => crate::access::audit(earlier, None, ["started", "failed"][random.usize(..2)]),
        0 | 1 => at(second, [created(step, &["pi"])]),
        2 => at(second, [returned(earlier, "pi", report(&[random.u8(..)])), finished(earlier)]),
        3 => at(second, [Change::Phase { jid: Jid(earlier.min(step - 1)), phase: Phase::Paused }]),
        4 => {
            let ticket = Ticket::Issued(if random.bool() { EPOCH } else { Epoch(2) }, Jid(earlier));
            let (spare, report) = (Jid(step), report(&[random.u8(..)]));
            at(
                second,
                [Change::Unawaited { agent: id("pi"), ticket, spare, about: Vec::new(), report }],
            )
        }
        5 => events(random.bool().then_some("pi"), step / 20, step..step + 1),
        6 => Write::AdvanceRule {
            rule: rule(),
            cursor: step,
            dropped: 1,
            reactions: vec![reaction(step, random.bool())],
        },
        7 => Write::PutMine {
            agent: id("pi"),
            values: vec![("f".into(), vec![random.u8(..)])],
            clear: random.bool(),
        },
        8 => put_key(&format!("pi{earlier}"), Pending, 1),
        9 => Write::PutToken { token: token(&step.to_string(), 999, 1), now: 0 },
        10 => crate::fleet::label("pi", pinch_value::map! { earlier.to_string() => step }, &["3"]),
        11 if random.bool() => Write::Releases(crate::releases::in_use(&earlier.to_string(), "pi")),
        _ => Write::RemoveReaction(Jid(earlier)),
    }
}

/// Writes that a master commits alone.
fn lone_write(random: &mut Rng, step: u64) -> Write {
    match random.u8(..4) {
        0 => redeem("many", &format!("pi-{step}"), step as u8, 0),
        1 => Write::Replay {
            rule: rule(),
            failed: Jid(random.u64(..step)),
            reactions: vec![reaction(step, false)],
        },
        2 => {
            Write::PruneJobs { cutoff: step as i64 - 30, most_bytes: u64::MAX, in_use: Vec::new() }
        }
        _ => Write::HoldOpenJobs,
    }
}

pub fn check(backend: &dyn Backend, seed: u64) {
    let (mut random, mut step) = (Rng::with_seed(seed), 0);
    let many = Write::PutToken { token: token("many", 999, 999), now: 0 };
    commit(backend, [put_key("pi", Accepted, 0), Write::SetRules(vec![rule()]), many]).unwrap();
    while step < 100 {
        let (make, count): (fn(&mut Rng, u64) -> Write, _) =
            if random.u8(..5) == 0 { (lone_write, 1) } else { (any_write, random.u64(1..6)) };
        let writes: Vec<_> = (1..=count).map(|at| make(&mut random, step + at)).collect();
        step += count;
        backend.commit(&Vec::from_iter(&writes)).unwrap();
        let once = contents(backend);
        backend.commit(&Vec::from_iter(&writes)).unwrap();
        assert!(contents(backend) == once, "seed {seed}: {writes:#?}");
    }
}
