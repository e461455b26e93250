//! The requisite engine keeps its promises on random graphs with random outcomes.

use pinch_sls::compile::{Faults, High};
use pinch_sls::engine::{Outcome, Plan, Run, Skip, Task};
use pinch_value::{Map, Value, map};

const KINDS: [&str; 9] = [
    "require",
    "require_any",
    "watch",
    "watch_any",
    "onchanges",
    "onfail",
    "onfail_all",
    "prereq",
    "listen",
];

struct State {
    requisites: Vec<(&'static str, usize)>,
    outcome: Outcome,
}

impl State {
    fn targets(&self, kind: &str) -> Vec<usize> {
        self.requisites.iter().filter(|it| it.0 == kind).map(|it| it.1).collect()
    }
}

/// Requisites point to lower numbers, and `prereq` to higher ones, so most graphs have no cycle.
fn graph(seed: u64) -> (Vec<State>, Option<Plan>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let count = random.usize(1..12);
    let (mut states, mut data) = (Vec::new(), Map::new());
    for at in 0..count {
        let mut requisites = Vec::new();
        for _ in 0..random.usize(..3) {
            let kind = random.choice(KINDS).unwrap();
            let targets = if kind == "prereq" { at + 1..count } else { 0..at };
            requisites.extend(random.choice(targets).map(|target| (kind, target)));
        }
        let outcome = Outcome { result: Some(random.u8(..4) > 0), changed: random.bool() };
        let state = State { requisites, outcome };
        let named = |kind| Value::from_iter(state.targets(kind).iter().map(usize::to_string));
        let mut items: Vec<Map> = KINDS.iter().map(|kind| map! { *kind => named(kind) }).collect();
        items.push(map! { "order" => random.i32(-2..5) });
        data.insert(at.to_string(), map! { "test.nop" => items });
        states.push(state);
    }
    let mut faults = Faults::default();
    let plan = Plan::new(High::from_map(data, "data", &mut faults), &|_| true, &mut faults);
    let is_sound = faults.is_empty();
    assert!(faults.into_messages().iter().all(|it| it.contains("(prereq")), "seed {seed}");
    (states, is_sound.then_some(plan))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Did {
    Apply { watched: bool },
    Probe,
    React,
    Block,
    Skip,
}

fn step(run: &mut Run<'_>, states: &[State]) -> Option<(usize, Did, Outcome)> {
    let (chunk, task) = run.poll()?;
    let at: usize = chunk.id.parse().unwrap();
    let own = states[at].outcome;
    let (did, outcome) = match task {
        Task::Apply { watched } => (Did::Apply { watched: !watched.is_empty() }, own),
        Task::Probe => (Did::Probe, Outcome { result: (!own.changed).then_some(true), ..own }),
        Task::React => (Did::React, Outcome { result: Some(true), changed: true }),
        Task::Skip(why @ Skip::Failed(_)) => (Did::Block, why.outcome()),
        Task::Skip(why) => (Did::Skip, why.outcome()),
    };
    run.handle(outcome);
    Some((at, did, outcome))
}

fn history(run: &mut Run<'_>, states: &[State]) -> Vec<(usize, Did, Outcome)> {
    std::iter::from_fn(|| step(run, states)).collect()
}

fn sound_graphs() -> impl Iterator<Item = (u64, Vec<State>, Plan)> {
    (0..2000).filter_map(|seed| {
        let (states, plan) = graph(seed);
        Some((seed, states, plan?))
    })
}

#[test]
fn each_state_is_settled_once_after_its_requisites_and_as_they_say() {
    let mut tried = 0;
    for (seed, states, plan) in sound_graphs() {
        tried += 1;
        let mut run = Run::new(&plan, false, false);
        let history = history(&mut run, &states);
        let settled = |at: usize| {
            let is_it = |n: &usize| {
                history[*n].0 == at && !matches!(history[*n].1, Did::Probe | Did::React)
            };
            let turns: Vec<usize> = (0..history.len()).filter(is_it).collect();
            assert_eq!(turns.len(), 1, "seed {seed}");
            turns[0]
        };
        let failed = |at: &usize| history[settled(*at)].2.result == Some(false);
        let changed = |at: &usize| history[settled(*at)].2.changed;
        let helped = |at: &usize| changed(at) && !failed(at);
        for (at, state) in states.iter().enumerate() {
            let did = history[settled(at)].1;
            for &(kind, target) in &state.requisites {
                let is_in_turn = match kind {
                    "listen" => true,
                    "prereq" => {
                        !matches!(history[settled(target)].1, Did::Apply { .. })
                            || settled(at) < settled(target) && !failed(&at)
                    }
                    _ => settled(target) < settled(at),
                };
                assert!(is_in_turn, "seed {seed}");
            }
            let of = |kind| state.targets(kind);
            if [of("require"), of("watch")].concat().iter().any(failed) {
                assert_eq!(did, Did::Block, "seed {seed}");
            }
            let some = |kind, holds: &dyn Fn(&usize) -> bool| {
                of(kind).is_empty() || of(kind).iter().any(holds)
            };
            let is_wanted = some("onchanges", &helped)
                && some("onfail", &failed)
                && of("onfail_all").iter().all(failed);
            match did {
                Did::Apply { watched } => {
                    assert!(is_wanted && some("require_any", &|it| !failed(it)), "seed {seed}");
                    assert!(some("prereq", &|it| states[*it].outcome.changed), "seed {seed}");
                    assert_eq!(
                        watched,
                        [of("watch"), of("watch_any")].concat().iter().any(helped),
                        "seed {seed}"
                    );
                }
                Did::Skip => assert!(!is_wanted || !of("prereq").is_empty(), "seed {seed}"),
                _ => assert!(
                    history[..settled(at)].iter().any(|it| it.2.result == Some(false)),
                    "seed {seed}"
                ),
            }
            let reactions = history.iter().filter(|it| (it.0, it.1) == (at, Did::React)).count();
            assert_eq!(reactions, usize::from(of("listen").iter().any(changed)), "seed {seed}");
        }
        assert!(history.is_sorted_by_key(|it| it.1 == Did::React), "seed {seed}");
        assert_eq!(run.has_succeeded(), !(0..states.len()).any(|at| failed(&at)), "seed {seed}");
    }
    assert!(tried > 1000, "only {tried} graphs had no cycle");
}

#[test]
fn after_a_hard_failure_only_listeners_run() {
    for (seed, states, plan) in sound_graphs() {
        let history = history(&mut Run::new(&plan, true, false), &states);
        let mut after = history.iter().skip_while(|it| it.2.result != Some(false)).skip(1);
        assert!(after.all(|it| it.1 == Did::React), "seed {seed}");
    }
}

#[test]
fn a_run_saved_at_any_step_goes_on_as_it_would_have() {
    for (seed, states, plan) in sound_graphs().take(300) {
        let mut run = Run::new(&plan, seed % 2 == 0, false);
        (0..seed % 7).for_each(|_| _ = step(&mut run, &states));
        let restored = Plan::restore(&plan.save()).unwrap();
        let mut resumed = Run::restore(&restored, &run.save()).unwrap();
        assert_eq!(history(&mut resumed, &states), history(&mut run, &states), "seed {seed}");
        assert_eq!(resumed.has_succeeded(), run.has_succeeded(), "seed {seed}");
    }
}

#[test]
fn a_saved_plan_that_points_outside_itself_or_is_of_another_version_is_refused() {
    let (_, _, plan) = sound_graphs().next().unwrap();
    let outside = vec![vec![Value::from("apply"), plan.chunks().len().into()]];
    for (key, damage) in
        [("steps", Value::from(outside)), ("links", Value::List(vec![])), ("version", 2.into())]
    {
        let mut saved = plan.save();
        saved.as_map_mut().unwrap().insert(key, damage);
        assert!(Plan::restore(&saved).is_none(), "{key}");
    }
}

#[test]
fn a_narrowed_plan_treats_its_states_as_the_whole_one_does() {
    for (seed, states, mut plan) in sound_graphs() {
        let whole = history(&mut Run::new(&plan, false, false), &states);
        let chosen = states.len() - 1;
        plan.narrow(&|chunk| chunk.id == chosen.to_string());
        let part = history(&mut Run::new(&plan, false, false), &states);
        assert!(part.iter().all(|it| whole.contains(it)), "seed {seed}");
        assert!(part.iter().any(|it| it.0 == chosen), "seed {seed}");
    }
}
