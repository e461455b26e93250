//! Puts chunks in the order Salt runs them in.
//!
//! Of the chunks whose requisites have run, the one with the lowest `order` is next. A chunk that
//! others depend on counts as having the lowest `order` among them, if that is below its own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use pinch_value::{Sort, Value};

use super::link::Link;
use super::plan::Step;
use crate::compile::{Chunk, Kind};
use crate::limits::CYCLE_SHOWN;

/// How far past every numbered state `last` is. Negative numbers count back from there.
const LAST: f64 = 1_000_000.0;

/// Each of `names` comes this much after the one before.
const NAMES_PER_ORDER: f64 = 10_000.0;

/// The steps and what each waits for. Node `n` applies chunk `n`; the nodes after the last chunk
/// probe the chunks that are the target of a `prereq`.
pub(super) struct Graph<'a> {
    pub links: &'a [Vec<Link>],
}

impl Graph<'_> {
    pub fn len(&self) -> usize {
        2 * self.links.len()
    }

    fn chunk(&self, node: usize) -> usize {
        node % self.links.len()
    }

    pub fn node(&self, step: Step) -> Option<usize> {
        match step {
            Step::Apply(chunk) => Some(chunk),
            Step::Probe(chunk) => Some(self.links.len() + chunk),
            Step::Listen { .. } => None,
        }
    }

    fn step(&self, node: usize) -> Step {
        if node < self.links.len() { Step::Apply(node) } else { Step::Probe(self.chunk(node)) }
    }

    fn nodes(&self) -> impl Iterator<Item = usize> {
        self.links.iter().enumerate().flat_map(|(chunk, links)| {
            let is_probed = links.last().is_some_and(|link| link.kind == Kind::Prerequired);
            is_probed.then_some(self.links.len() + chunk).into_iter().chain([chunk])
        })
    }

    /// The nodes that come before this one, and why.
    pub fn waits(&self, node: usize) -> impl Iterator<Item = (Kind, usize)> {
        let count = self.links.len();
        self.links[self.chunk(node)].iter().filter_map(move |link| match link.kind {
            Kind::Prereq => Some((link.kind, count + link.target())),
            Kind::Prerequired if node >= count => None,
            kind => Some((kind, link.target())),
        })
    }
}

/// A dependent draws a chunk forward only if no dependent declared before it has a higher rank.
fn rank(kind: Kind) -> u8 {
    match kind {
        Kind::Onfail | Kind::Listen => 0,
        Kind::OnfailAny => 1,
        Kind::OnfailAll => 2,
        Kind::Require | Kind::Prerequired => 3,
        Kind::RequireAny => 4,
        Kind::Onchanges => 5,
        Kind::OnchangesAny => 6,
        Kind::Watch => 7,
        Kind::WatchAny => 8,
        Kind::Prereq => 9,
    }
}

/// Turns each chunk's `order` into a number, and returns it without and with its place in `names`.
fn number(chunks: &mut [Chunk]) -> Vec<(f64, f64)> {
    let given = chunks.iter().filter_map(|chunk| chunk.low.get("order")?.as_int());
    let unnumbered =
        given.fold(1.0, |top, it| if it as f64 >= top { it as f64 + 100.0 } else { top });
    let number = |chunk: &mut Chunk| {
        let slot = chunk.low.slot("order");
        let order = match (slot.as_float(), slot.as_str()) {
            (Some(order), _) if order < 0.0 => unnumbered + LAST + order,
            (Some(order), _) => order,
            (_, Some("first")) => 0.0,
            (_, Some("last")) => unnumbered + LAST,
            _ => unnumbered,
        };
        let own = order + f64::from(chunk.position) / NAMES_PER_ORDER;
        *slot = if own.fract() == 0.0 { Value::Int(own as i64) } else { Value::Float(own) };
        (order, own)
    };
    chunks.iter_mut().map(number).collect()
}

/// What orders chunks that have the same numbers.
fn label(chunk: &Chunk) -> impl Iterator<Item = u8> {
    [&chunk.module, &chunk.name, &chunk.function, &chunk.id].into_iter().flat_map(|it| it.bytes())
}

/// The nodes as they would run if none had to wait.
fn by_preference(graph: &Graph<'_>, chunks: &mut [Chunk]) -> Vec<usize> {
    let orders = number(chunks);
    let own = |node| orders[graph.chunk(node)].1;
    let mut drawn: Vec<(u8, f64)> = (0..graph.len()).map(|node| (0, own(node))).collect();
    for node in graph.nodes() {
        for (kind, before) in graph.waits(node) {
            let (highest, order) = drawn[before];
            if rank(kind) >= highest {
                drawn[before] = (rank(kind), order.min(orders[graph.chunk(node)].0));
            }
        }
    }
    let mut nodes: Vec<usize> = graph.nodes().collect();
    nodes.order_by(|&a, &b| {
        (drawn[a].1.total_cmp(&drawn[b].1))
            .then(own(a).total_cmp(&own(b)))
            .then_with(|| label(&chunks[graph.chunk(a)]).cmp(label(&chunks[graph.chunk(b)])))
    });
    nodes
}

/// The steps in order, or a message that names a cycle.
pub(super) fn sort(chunks: &mut [Chunk], links: &[Vec<Link>]) -> Result<Vec<Step>, String> {
    let graph = Graph { links };
    let preferred = by_preference(&graph, chunks);
    // From here on a node that is waited for knows its dependents by their preference.
    let mut dependents: Vec<Vec<u32>> = vec![Vec::new(); graph.len()];
    let mut waiting = vec![0_u32; graph.len()];
    let mut ready = BinaryHeap::new();
    for (preference, &node) in (0..).zip(&preferred) {
        for (_, before) in graph.waits(node) {
            dependents[before].push(preference);
            waiting[node] += 1;
        }
        if waiting[node] == 0 {
            ready.push(Reverse(preference));
        }
    }
    let mut steps = Vec::with_capacity(preferred.len());
    while let Some(Reverse(preference)) = ready.pop() {
        let node = preferred[preference as usize];
        steps.push(graph.step(node));
        for &dependent in &dependents[node] {
            let left = &mut waiting[preferred[dependent as usize]];
            *left -= 1;
            if *left == 0 {
                ready.push(Reverse(dependent));
            }
        }
    }
    match graph.nodes().find(|&node| waiting[node] > 0) {
        Some(stuck) => Err(describe_cycle(&graph, chunks, &waiting, stuck)),
        None => Ok(steps),
    }
}

/// A stuck node always waits for another stuck node, so a walk from one ends in a cycle.
fn describe_cycle(graph: &Graph<'_>, chunks: &[Chunk], waiting: &[u32], mut node: usize) -> String {
    let mut walk: Vec<(usize, Kind)> = Vec::new();
    let mut seen_at = vec![None; graph.len()];
    while seen_at[node].is_none() {
        let Some((kind, next)) = graph.waits(node).find(|(_, it)| waiting[*it] > 0) else { break };
        seen_at[node] = Some(walk.len());
        walk.push((node, kind));
        node = next;
    }
    let cycle = &walk[seen_at[node].unwrap_or_default()..];
    let first = &chunks[graph.chunk(node)];
    let place = first.place(cycle.first().map(|(_, kind)| kind.name()));
    let mut text = format!("{place}: Recursive requisites were found: ");
    for (node, kind) in cycle.iter().take(CYCLE_SHOWN) {
        text += &format!("{:?} ({}) -> ", chunks[graph.chunk(*node)].id, kind.name());
    }
    if cycle.len() > CYCLE_SHOWN {
        text += &format!("{} more -> ", cycle.len() - CYCLE_SHOWN);
    }
    text + &format!("{:?}", first.id)
}
