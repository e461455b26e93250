//! Finds states by a name or a glob, without trying every glob against every name.

use std::collections::HashMap;

use pinch_pattern::{glob, has_wildcards};
use pinch_value::Sort;

/// Globs that are tried against every name, before it pays to build an index.
const SCANS: usize = 32;

/// How much of a suffix is compared, so that long names which differ late still sort quickly.
const KEY_BYTES: usize = 48;

#[derive(Default)]
pub(super) struct Names<'a> {
    pub exact: HashMap<&'a str, Vec<usize>>,
    scans: usize,
    suffixes: Option<Suffixes<'a>>,
}

/// Every suffix of every name, sorted. The names that hold some text are then one range.
struct Suffixes<'a> {
    names: Vec<&'a str>,
    /// A name's number, and an offset in it.
    sorted: Vec<(u32, u32)>,
}

impl<'a> Names<'a> {
    pub fn add(&mut self, name: &'a str, state: usize) {
        let states = self.exact.entry(name).or_default();
        if states.last() != Some(&state) {
            states.push(state);
        }
    }

    /// In rising order. No name may be added afterwards.
    pub fn find(&mut self, name: &str) -> Vec<usize> {
        // A command such as `test -e [x]` is a name, though as a glob it does not match itself.
        let mut states = self.exact.get(name).cloned().unwrap_or_default();
        if has_wildcards(name) {
            for known in self.candidates(name).into_iter().filter(|known| glob(name, known)) {
                states.extend(&self.exact[known]);
            }
            states.order();
            states.dedup();
        }
        states
    }

    /// Names among which are all that a glob matches.
    fn candidates(&mut self, pattern: &str) -> Vec<&'a str> {
        self.scans += 1;
        let all = || self.exact.keys().copied().collect();
        if self.scans <= SCANS {
            return all();
        }
        self.suffixes
            .get_or_insert_with(|| Suffixes::of(all()))
            .holding(pattern)
            .unwrap_or_else(all)
    }
}

fn key<'a>(names: &[&'a str], (name, offset): (u32, u32), length: usize) -> &'a [u8] {
    let suffix = &names[name as usize].as_bytes()[offset as usize..];
    &suffix[..suffix.len().min(length)]
}

impl<'a> Suffixes<'a> {
    fn of(names: Vec<&'a str>) -> Self {
        let offsets =
            |(number, name): (u32, &&str)| (0..name.len() as u32).map(move |at| (number, at));
        let mut sorted: Vec<_> = (0..).zip(&names).flat_map(offsets).collect();
        sorted.order_by(|a, b| key(&names, *a, KEY_BYTES).cmp(key(&names, *b, KEY_BYTES)));
        Self { names, sorted }
    }

    /// The names that hold the rarest piece of a glob's plain text; `None` if it has no such text.
    fn holding(&self, pattern: &str) -> Option<Vec<&'a str>> {
        let (before_sets, rest) = pattern.split_once('[').unwrap_or((pattern, ""));
        let after_sets = rest.rsplit(']').next().unwrap_or_default();
        let plain = before_sets.split(['*', '?']).chain(after_sets.split(['*', '?']));
        let ranges = plain.flat_map(|it| it.as_bytes().chunks(KEY_BYTES)).map(|piece| {
            let key = |suffix: &(u32, u32)| key(&self.names, *suffix, piece.len());
            let from = &self.sorted[self.sorted.partition_point(|it| key(it) < piece)..];
            &from[..from.partition_point(|it| key(it) == piece)]
        });
        let rarest = ranges.min_by_key(|range| range.len())?;
        let mut numbers: Vec<usize> = rarest.iter().map(|(name, _)| *name as usize).collect();
        numbers.order();
        numbers.dedup();
        Some(numbers.into_iter().map(|number| self.names[number]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn indexed(known: &[String]) -> Names<'_> {
        let mut names = Names { scans: SCANS, ..Names::default() };
        known.iter().enumerate().for_each(|(state, name)| names.add(name, state));
        names
    }

    #[test]
    fn the_index_finds_what_trying_every_name_finds() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut text = |letters: &str| -> String {
            let letters: Vec<char> = letters.chars().collect();
            (0..random.usize(..7)).map(|_| letters[random.usize(..letters.len())]).collect()
        };
        let known: Vec<String> = (0..300).map(|_| text("abé[]")).collect();
        let mut names = indexed(&known);
        for _ in 0..2000 {
            let pattern = text("abé**?[]!");
            let matches = |at: &usize| known[*at] == pattern || glob(&pattern, &known[*at]);
            assert_eq!(names.find(&pattern), Vec::from_iter((0..300).filter(matches)), "{pattern}");
        }
    }

    #[test]
    fn a_glob_is_tried_against_few_names_however_many_there_are() {
        let deep = "/srv/deep".repeat(7);
        let known: Vec<String> = (0..2000).map(|n| format!("{deep}/app-{n}-x/conf")).collect();
        let mut names = indexed(&known);
        for pattern in [format!("{deep}/app-17-*"), "*-17-x/conf".into(), "*[p]-17-?/*".into()] {
            assert_eq!(names.candidates(&pattern).len(), 1, "{pattern}");
        }
    }
}
