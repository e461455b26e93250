//! Chunks, linked and in order.

use pinch_value::{Sort, Value};

use super::link::{self, Link};
use super::order::{self, Graph};
use crate::compile::{Chunk, Faults, High, Kind};

/// One thing to decide about, with chunks by their number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Apply(usize),
    /// Finds out whether the target of a `prereq` would change.
    Probe(usize),
    /// Calls the listener's watch handler if `trigger` changed. These come after all the others.
    Listen {
        listener: usize,
        trigger: usize,
    },
}

/// What a state run will go through.
#[derive(Default)]
pub struct Plan {
    pub(super) chunks: Vec<Chunk>,
    /// Each chunk's requisites, sorted by kind.
    pub(super) links: Vec<Vec<Link>>,
    pub(super) steps: Vec<Step>,
}

impl Plan {
    /// Plans [settled](High::settle) high data; with faults the plan is not to be run. `can_watch`
    /// says whether a state module has a watch handler: without one, `watch` means `require`.
    pub fn new(high: High, can_watch: &dyn Fn(&str) -> bool, faults: &mut Faults) -> Self {
        let (chunks, files) = high.chunks(faults);
        Self::of_chunks(chunks, &files, can_watch, faults)
    }

    /// Plans one chunk.
    pub fn single(chunk: Chunk, faults: &mut Faults) -> Self {
        Self::of_chunks(vec![chunk], &[], &|_| true, faults)
    }

    fn of_chunks(
        mut chunks: Vec<Chunk>,
        files: &[String],
        can_watch: &dyn Fn(&str) -> bool,
        faults: &mut Faults,
    ) -> Self {
        let mut links = link::resolve(&chunks, files, faults);
        for (chunk, links) in chunks.iter_mut().zip(&mut links.requisites) {
            let watches = links.iter().any(|it| matches!(it.kind, Kind::Watch | Kind::WatchAny));
            if watches && !can_watch(&chunk.module) {
                watch_to_require(chunk, links);
            }
        }
        let mut steps = order::sort(&mut chunks, &links.requisites).unwrap_or_else(|cycle| {
            faults.add(cycle);
            Vec::new()
        });
        let listening: Vec<Step> = (steps.iter().filter_map(Step::applied))
            .flat_map(|chunk| &links.listening[chunk])
            .map(|&(listener, trigger)| Step::Listen { listener, trigger })
            .collect();
        steps.extend(listening);
        Self { chunks, links: links.requisites, steps }
    }

    /// Every chunk, in the order of declaration.
    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    /// The chunks that will be applied, in that order.
    pub fn ordered(&self) -> impl Iterator<Item = &Chunk> {
        self.steps.iter().filter_map(Step::applied).map(|chunk| &self.chunks[chunk])
    }

    /// Calls `visit` with each chunk that has a requisite, its kind and its target, by their places
    /// in [`chunks`](Self::chunks).
    pub fn each_requisite(&self, visit: &mut dyn FnMut(usize, Kind, usize)) {
        for step in &self.steps {
            match *step {
                Step::Apply(chunk) => {
                    self.links[chunk].iter().for_each(|it| visit(chunk, it.kind, it.target()));
                }
                Step::Listen { listener, trigger } => visit(listener, Kind::Listen, trigger),
                Step::Probe(_) => {}
            }
        }
    }

    /// Keeps the chosen chunks and whatever they need.
    pub fn narrow(&mut self, is_chosen: &dyn Fn(&Chunk) -> bool) {
        let graph = Graph { links: &self.links };
        let mut needed = vec![false; graph.len()];
        // Backwards, each step comes before all that it waits for.
        for step in self.steps.iter().rev() {
            let Some(node) = graph.node(*step) else { continue };
            needed[node] |= step.applied().is_some_and(|chunk| is_chosen(&self.chunks[chunk]));
            if needed[node] {
                graph.waits(node).for_each(|(_, before)| needed[before] = true);
            }
        }
        self.steps.retain(|step| match *step {
            Step::Listen { listener, .. } => needed[listener],
            step => graph.node(step).is_some_and(|node| needed[node]),
        });
    }
}

impl Step {
    pub fn chunk(self) -> usize {
        let (Self::Apply(chunk) | Self::Probe(chunk) | Self::Listen { listener: chunk, .. }) = self;
        chunk
    }

    fn applied(&self) -> Option<usize> {
        if let Self::Apply(chunk) = self { Some(*chunk) } else { None }
    }
}

fn watch_to_require(chunk: &mut Chunk, links: &mut [Link]) {
    for (watch, require) in [(Kind::Watch, Kind::Require), (Kind::WatchAny, Kind::RequireAny)] {
        let targets = [chunk.items(require.name()), chunk.items(watch.name())].concat();
        if chunk.low.remove(watch.name()).is_some() {
            chunk.low.insert(require.name(), Value::List(targets));
        }
        links.iter_mut().filter(|link| link.kind == watch).for_each(|link| link.kind = require);
    }
    links.order();
}
