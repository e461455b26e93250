//! The progress bar. It is drawn from the watching loop, so it needs no thread, and a job that
//! ends within a tick never draws it.

use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use pinch_client::limits::TICK;

use super::tally::Tally;

const TEMPLATE: &str = "{spinner} [{bar:24}] {pos}/{len} done{msg} ({elapsed})";

pub(super) struct Progress {
    enabled: bool,
    started: Instant,
    drawn: Instant,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub(super) fn new(enabled: bool) -> Self {
        let now = Instant::now();
        Self { enabled, started: now, drawn: now, bar: None }
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub(super) fn draw(&mut self, tally: &Tally, rollout: bool) {
        if !self.enabled || self.drawn.elapsed() < TICK / 2 || tally.is_complete() {
            return;
        }
        self.drawn = Instant::now();
        let bar = self.bar.get_or_insert_with(|| {
            let style =
                ProgressStyle::with_template(TEMPLATE).expect("the template is well formed");
            ProgressBar::new((tally.done() + tally.left()) as u64)
                .with_style(style.progress_chars("=> "))
                .with_elapsed(self.started.elapsed())
        });
        let counts = [
            (tally.unsuccessful(), "unsuccessful"),
            (if rollout { tally.running() } else { 0 }, "running"),
        ];
        let shown = counts.into_iter().filter(|(count, _)| *count > 0);
        bar.set_position(tally.done() as u64);
        bar.set_message(shown.map(|(count, what)| format!(", {count} {what}")).collect::<String>());
    }

    /// Clears the bar's line, so that something else can be printed.
    pub(super) fn hide(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}
