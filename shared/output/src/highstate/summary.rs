//! The counts at the end of a state run.

use std::io::{self, Write};

use super::step::Step;
use crate::{Color, Options};

#[derive(Default)]
pub(super) struct Tally {
    succeeded: u64,
    failed: u64,
    /// Would change something, in a test run.
    pending: u64,
    changed: u64,
    warned: u64,
    serial_milliseconds: f64,
    longest_parallel_milliseconds: f64,
}

impl Tally {
    pub(super) fn count(&mut self, step: &Step<'_>) {
        *match step.result {
            Some(true) => &mut self.succeeded,
            Some(false) => &mut self.failed,
            None => &mut self.pending,
        } += 1;
        self.changed += u64::from(step.changed);
        self.warned += u64::from(!step.warnings().is_empty());
        if step.is_parallel() {
            let longest = &mut self.longest_parallel_milliseconds;
            *longest = longest.max(step.milliseconds());
        } else {
            self.serial_milliseconds += step.milliseconds();
        }
    }

    pub(super) fn print(
        &self,
        out: &mut dyn Write,
        options: &Options,
        name: &str,
    ) -> io::Result<()> {
        let palette = options.palette;
        let counts = [self.succeeded, self.failed, self.pending, self.warned];
        let largest = counts.into_iter().max().filter(|count| *count > 0);
        let width = "Succeeded: ".len() + largest.map_or(0, |count| count.to_string().len());
        let rule = "-".repeat(width);
        let row = |color, label: &str, count: u64| {
            palette.paint(color, &format!("{label}: {count:>0$}", width - label.len() - 2))
        };

        writeln!(out, "{}", palette.paint(Color::Cyan, &format!("\nSummary for {name}\n{rule}")))?;
        let succeeded = row(Color::Green, "Succeeded", self.succeeded + self.pending);
        writeln!(out, "{succeeded}{}", self.changes(options))?;
        let color = if self.failed > 0 { Color::Red } else { Color::Cyan };
        writeln!(out, "{}", row(color, "Failed", self.failed))?;
        if self.warned > 0 {
            writeln!(out, "{}", row(Color::LightRed, "Warnings", self.warned))?;
        }
        let total = self.succeeded + self.pending + self.failed;
        let total = format!("{rule}\nTotal states run: {total:>0$}", width - 7);
        writeln!(out, "{}", palette.paint(Color::Cyan, &total))?;
        if options.states.profile {
            let time = self.serial_milliseconds + self.longest_parallel_milliseconds;
            let (time, unit) = if time > 999.0 { (time / 1000.0, "s") } else { (time, "ms") };
            let line = format!("Total run time: {time:>0$.3} {unit}", width - 5);
            writeln!(out, "{}", palette.paint(Color::Cyan, &line))?;
        }
        Ok(())
    }

    fn changes(&self, options: &Options) -> String {
        let kinds = [
            (Color::LightYellow, "unchanged", self.pending),
            (Color::Green, "changed", self.changed),
        ];
        let shown: Vec<_> = (kinds.into_iter().filter(|(.., count)| *count > 0))
            .map(|(color, label, count)| options.palette.paint(color, &format!("{label}={count}")))
            .collect();
        if shown.is_empty() { String::new() } else { format!(" ({})", shown.join(", ")) }
    }
}
