//! A job's devices as a map, in the order of their ids, which is the order in which they start.

use std::fmt::Write;

use maud::{Markup, html};
use pinch_proto::Outcome;

use crate::console::fields::{link, return_link};
use crate::console::text::{self, number};
use crate::console::ui::{self, Tone};
use crate::operations::views::{Progress, ShownJob};

/// Up to so many devices are named on the map, and up to so many are a link each.
const NAMED: usize = 36;
const LINKED: usize = 300;

fn links(shown: &ShownJob, canaries: &[usize]) -> Markup {
    let is_named = shown.targets().len() <= NAMED;
    html! {
        div.cells.named[is_named] {
            @for (place, target) in shown.targets().iter().enumerate() {
                @let (tone, id, is_canary) = (Tone::of_state(target.state), target.agent.as_str(), canaries.binary_search(&place).is_ok());
                @let words = format!("{id}: {}{}", ui::state_name(target.state).replace('_', " "), if is_canary { ", a canary" } else { "" });
                a.(tone.class()).canary[is_canary] href=(return_link(shown.job.jid, id)) title=(words) aria-label=(words) {
                    (ui::icon(tone.shape())) @if is_named { span { (id) } }
                }
            }
        }
    }
}

/// One path for each tone, with a stroke for each run of neighbours that have it. A pattern makes
/// cells of the strokes, so the page grows with the runs and not with the devices.
fn picture(shown: &ShownJob, canaries: &[usize]) -> Markup {
    let tones: Vec<_> = shown.targets().iter().map(|target| Tone::of_state(target.state)).collect();
    let columns = (tones.len() * 3).isqrt().max(50);
    let strokes = |is_in: &dyn Fn(usize) -> bool| {
        let mut path = String::new();
        for (row, first) in (0..tones.len()).step_by(columns).enumerate() {
            let (cells, mut x) =
                (Vec::from_iter((first..tones.len().min(first + columns)).map(is_in)), 0);
            for run in cells.chunk_by(|one, other| one == other) {
                if run[0] {
                    let _ = write!(path, "M{x} {row}.5h{}", run.len());
                }
                x += run.len();
            }
        }
        path
    };
    html! {
        svg.map viewBox={ "0 0 " (columns) " " (tones.len().div_ceil(columns)) } role="img" data-map={ "jobs/" (shown.job.jid) }
            aria-label="A cell for each device. The links above list them by outcome." {
            @for tone in [Tone::Idle, Tone::Good, Tone::Warn, Tone::Busy, Tone::Bad] {
                pattern.(tone.class()) id={ "cell-" (tone.class()) } width="1" height="1" patternUnits="userSpaceOnUse" viewBox="0 0 16 16" {
                    rect x="1" y="1" width="14" height="14" rx="3" {}
                    @if tone != Tone::Idle { path d=(tone.shape()) {} }
                }
                path stroke={ "url(#cell-" (tone.class()) ")" } d=(strokes(&|place| tones[place] == tone)) {}
            }
            pattern.canary #cell-canary width="1" height="1" patternUnits="userSpaceOnUse" viewBox="0 0 16 16" {
                rect x="1" y="1" width="14" height="14" rx="3" {}
            }
            path stroke="url(#cell-canary)" d=(strokes(&|place| canaries.binary_search(&place).is_ok())) {}
        }
    }
}

/// `canaries` are places among the targets, in order.
pub(super) fn card(shown: &ShownJob, progress: &Progress, canaries: &[usize]) -> Markup {
    let ended = Outcome::ALL.map(|it| (Tone::of_outcome(it), it.name(), progress.with(it)));
    let open =
        [(Tone::Busy, "running", progress.running), (Tone::Idle, "waiting", progress.waiting)];
    let jid = shown.job.jid.to_string();
    let body = html! {
        div.body {
            (super::jobs::bar(progress))
            p.legend {
                @for (tone, name, count) in ended.into_iter().chain(open).filter(|(.., count)| *count > 0) {
                    a href=(link("devices", [("job", &jid), ("outcome", name)])) { (tone) strong { (number(count)) } (name.replace('_', " ")) }
                }
                @if !canaries.is_empty() { span.about { span.ring {} "canary" } }
            }
            @if progress.total() <= LINKED { (links(shown, canaries)) } @else { (picture(shown, canaries)) }
        }
    };
    let done = html! { span.about { (number(progress.done())) " of " (number(progress.total())) " done" } };
    ui::card("map", &text::devices(progress.total()), done, body)
}
