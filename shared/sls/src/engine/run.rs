//! Walks a plan, and decides from the outcomes so far what becomes of each chunk.

use super::link::Link;
use super::plan::{Plan, Step};
use crate::compile::{Chunk, Kind};

/// How a chunk went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// `None` if it would change something in a test run.
    pub result: Option<bool>,
    pub changed: bool,
}

/// What to do with a chunk.
pub enum Task<'a> {
    /// Call it. If it then reports no changes, but `watched` lists states that changed, call its
    /// watch handler.
    Apply { watched: Vec<&'a Chunk> },
    /// Call it as a test, and report nothing: a `prereq` wants to know whether it would change.
    Probe,
    /// Call its watch handler, since something it listens to has changed.
    React,
    /// Report that it is not run.
    Skip(Skip<'a>),
}

/// Why a chunk is not run.
pub enum Skip<'a> {
    /// These requisites failed, so it fails too.
    Failed(Vec<&'a Chunk>),
    /// No target of its `prereq` is going to change.
    NothingPending,
    /// Its `onfail` is not met.
    NoFailure,
    /// Its `onchanges` is not met.
    NoChanges,
}

impl Skip<'_> {
    pub fn outcome(&self) -> Outcome {
        Outcome { result: Some(!matches!(self, Self::Failed(_))), changed: false }
    }
}

/// What is known of one chunk.
#[derive(Clone, Copy, Default)]
pub(super) struct Record {
    pub applied: Option<Outcome>,
    pub probed: Option<Outcome>,
    pub reacted: Option<Outcome>,
    pub skipped: bool,
}

/// One pass through a plan. Call [`poll`](Self::poll), do the task, give its outcome to
/// [`handle`](Self::handle), and repeat.
#[derive(Clone)]
pub struct Run<'a> {
    pub(super) plan: &'a Plan,
    pub(super) records: Vec<Record>,
    pub(super) next: usize,
    /// Whether a failure ends the run, for chunks that do not say; `None` if none does.
    pub(super) failhard: Option<bool>,
}

impl<'a> Run<'a> {
    /// `failhard` applies to chunks that do not set their own. A `test` run never stops early.
    pub fn new(plan: &'a Plan, failhard: bool, test: bool) -> Self {
        let records = vec![Record::default(); plan.chunks.len()];
        Self { plan, records, next: 0, failhard: (!test).then_some(failhard) }
    }

    /// The next task, which stays the same until its outcome is handled; `None` at the end.
    pub fn poll(&mut self) -> Option<(&'a Chunk, Task<'a>)> {
        loop {
            let (chunk, task) = match *self.plan.steps.get(self.next)? {
                Step::Apply(chunk) if self.records[chunk].applied.is_some() => (chunk, None),
                Step::Apply(chunk) => (chunk, Some(self.decide(chunk, false))),
                Step::Probe(chunk) => (chunk, Some(self.decide(chunk, true))),
                Step::Listen { listener, trigger } => {
                    let changed = self.records[trigger].applied.is_some_and(|it| it.changed);
                    let is_due = changed && self.records[listener].reacted.is_none();
                    (listener, is_due.then_some(Task::React))
                }
            };
            match task {
                Some(task) => {
                    self.records[chunk].skipped |= matches!(task, Task::Skip(_));
                    return Some((&self.plan.chunks[chunk], task));
                }
                None => self.next += 1,
            }
        }
    }

    /// The chunks that the polled one requires, with `watch` where it means the same.
    pub fn required(&self) -> impl Iterator<Item = &'a Chunk> {
        let plan = self.plan;
        let links = plan.steps.get(self.next).map_or(&[][..], |step| &plan.links[step.chunk()]);
        links
            .iter()
            .filter(|link| link.kind == Kind::Require)
            .map(|link| &plan.chunks[link.target()])
    }

    /// Whether a chunk that the polled one comes after has only said what it would change.
    pub fn awaits_changes(&self) -> bool {
        let plan = self.plan;
        let links = plan.steps.get(self.next).map_or(&[][..], |step| &plan.links[step.chunk()]);
        let mut outcomes = links.iter().filter_map(|link| self.records[link.target()].applied);
        outcomes.any(|outcome| outcome.result.is_none())
    }

    /// Whether the polled chunk listens to another, by its own `listen` or the other's `listen_in`.
    pub fn is_listener(&self) -> bool {
        let polled = self.plan.steps.get(self.next).map(|step| step.chunk());
        let mut listening = self.plan.steps.iter().filter(|it| matches!(it, Step::Listen { .. }));
        listening.any(|step| Some(step.chunk()) == polled)
    }

    /// Takes the outcome of the task that was polled.
    pub fn handle(&mut self, outcome: Outcome) {
        let Some(&step) = self.plan.steps.get(self.next) else { return };
        self.next += 1;
        let chunk = step.chunk();
        let record = &mut self.records[chunk];
        match step {
            Step::Listen { .. } => record.reacted = Some(outcome),
            Step::Probe(_) if !record.skipped => return record.probed = Some(outcome),
            // What its own requisites keep from being probed, they keep from being applied.
            Step::Probe(_) => (record.probed, record.applied) = (Some(outcome), Some(outcome)),
            Step::Apply(_) => record.applied = Some(outcome),
        }
        if outcome.result == Some(false) && self.fails_hard(chunk) {
            // Changes already made still reach their listeners, unless it is a listener that failed.
            let is_listen = |step: &Step| matches!(step, Step::Listen { .. });
            let listeners = self.plan.steps.partition_point(|step| !is_listen(step));
            self.next = if is_listen(&step) { self.plan.steps.len() } else { listeners };
        }
    }

    fn fails_hard(&self, chunk: usize) -> bool {
        let own = self.plan.chunks[chunk].low.get("failhard");
        self.failhard.is_some_and(|default| own.map_or(default, |it| it.truthy()))
    }

    /// Whether nothing has failed, beyond what a state with `onfail_stop: False` has made good.
    pub fn has_succeeded(&self) -> bool {
        let mut mended = vec![false; self.records.len()];
        for (at, chunk) in self.plan.chunks.iter().enumerate() {
            let record = self.records[at];
            let mends = chunk.low.get("onfail_stop").is_some_and(|stop| !stop.truthy());
            if mends && !record.skipped && record.applied.is_some() && !failed(record.applied) {
                let onfail = self.plan.links[at].iter().filter(|link| is_onfail(link.kind));
                onfail.for_each(|link| mended[link.target()] = true);
            }
        }
        let is_sound = |(record, mended): (&Record, bool)| {
            (mended || !failed(record.applied)) && !failed(record.reacted)
        };
        self.records.iter().zip(mended).all(is_sound)
    }

    fn outcome(&self, link: &Link) -> Option<Outcome> {
        let record = self.records[link.target()];
        if link.kind == Kind::Prereq { record.probed } else { record.applied }
    }

    fn decide(&self, chunk: usize, probing: bool) -> Task<'a> {
        let plan = self.plan;
        let target = |link: &Link| &plan.chunks[link.target()];
        let fails = |link: &Link| failed(self.outcome(link));
        let changes = |link: &Link| !fails(link) && self.outcome(link).is_some_and(|it| it.changed);
        let passes = |link: &Link| !fails(link) && !self.records[link.target()].skipped;
        // In a test run a pending change may yet fail, so what would follow is shown.
        let may_fail = |link: &Link| self.outcome(link).is_some_and(|it| it.result != Some(true));
        let is_pending = |link: &Link| self.outcome(link).is_some_and(|it| it.result.is_none());

        let (mut blocking, mut watched) = (Vec::new(), Vec::new());
        let (mut pending, mut no_failure, mut any_changes) = (true, false, None);
        for links in plan.links[chunk].chunk_by(|a, b| a.kind == b.kind) {
            let kind = links[0].kind;
            let blocks = match kind {
                Kind::Require | Kind::Watch | Kind::Prereq => true,
                Kind::Prerequired => !probing,
                Kind::RequireAny | Kind::WatchAny => !links.iter().any(passes),
                _ => false,
            };
            if blocks {
                blocking.extend(links.iter().filter(|link| fails(link)).map(target));
            }
            match kind {
                Kind::Watch | Kind::WatchAny => {
                    watched.extend(links.iter().filter(|link| changes(link)).map(target));
                }
                Kind::Prereq => pending = links.iter().any(is_pending),
                Kind::Onfail | Kind::OnfailAny => no_failure |= !links.iter().any(may_fail),
                Kind::OnfailAll => no_failure |= !links.iter().all(may_fail),
                Kind::Onchanges | Kind::OnchangesAny => {
                    *any_changes.get_or_insert(false) |= links.iter().any(changes);
                }
                _ => {}
            }
        }
        if !blocking.is_empty() {
            Task::Skip(Skip::Failed(blocking))
        } else if !pending {
            Task::Skip(Skip::NothingPending)
        } else if no_failure {
            Task::Skip(Skip::NoFailure)
        } else if any_changes == Some(false) {
            Task::Skip(Skip::NoChanges)
        } else if probing {
            Task::Probe
        } else {
            Task::Apply { watched }
        }
    }
}

fn failed(outcome: Option<Outcome>) -> bool {
    outcome.is_some_and(|it| it.result == Some(false))
}

fn is_onfail(kind: Kind) -> bool {
    matches!(kind, Kind::Onfail | Kind::OnfailAny | Kind::OnfailAll)
}
