//! Finds which of many texts a file has, in one pass over it.

use std::collections::VecDeque;

use pinch_runtime::Result;
use pinch_value::Sort;

use crate::text::TextFile;

/// Any odd number with its bits well mixed.
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// When a text counts as being in the file.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    /// Whatever the spacing and the blank lines.
    Loosely,
    Exactly,
    /// All the texts together are the file's first lines.
    AsHeader,
}

impl Presence {
    /// The texts that the file lacks, in their order.
    pub fn missing<'t>(self, file: &TextFile, texts: &'t [String]) -> Result<Vec<&'t String>> {
        let found = match self {
            Self::AsHeader => vec![starts_with(file, texts)?; texts.len()],
            _ => self.search(file, texts)?,
        };
        Ok(texts.iter().zip(found).filter(|(_, found)| !found).map(|(text, _)| text).collect())
    }

    fn counts(self, line: &str) -> bool {
        self != Self::Loosely || !line.trim().is_empty()
    }

    /// A rolling hash of lines: that of the lines before, with one more.
    fn roll(self, before: u64, line: &str) -> u64 {
        let chars = line.chars().filter(|c| self != Self::Loosely || !c.is_whitespace());
        let own =
            chars.fold(1_u64, |hash, c| (hash ^ u64::from(c)).wrapping_mul(BASE).rotate_left(29));
        before.wrapping_mul(BASE).wrapping_add(own)
    }

    /// At each line, the last lines of each height that a text has are looked up by their hash.
    fn search(self, file: &TextFile, texts: &[String]) -> Result<Vec<bool>> {
        let lines_of = |at: usize| texts[at].lines().filter(move |line| self.counts(line));
        let hash_of = |at| lines_of(at).fold(0, |hash, line| self.roll(hash, line));
        let mut by_hash: Vec<(u64, usize)> = (0..texts.len()).map(|at| (hash_of(at), at)).collect();
        by_hash.order();
        let mut heights: Vec<usize> = (0..texts.len()).map(|at| lines_of(at).count()).collect();
        let mut found: Vec<bool> = heights.iter().map(|height| *height == 0).collect();
        heights.order();
        heights.dedup();
        heights.retain(|height| *height > 0);
        let factors: Vec<u64> = heights.iter().map(|it| BASE.wrapping_pow(*it as u32)).collect();
        // The latest lines, each with the hash of all the lines before it.
        let (mut window, mut hash) = (VecDeque::new(), 0);
        for line in file.lines() {
            let line = line?.text;
            if !self.counts(&line) {
                continue;
            }
            let before = hash;
            hash = self.roll(before, &line);
            window.push_back((before, line));
            for (height, factor) in heights.iter().zip(&factors) {
                let Some(first) = window.len().checked_sub(*height) else { break };
                let sought = hash.wrapping_sub(window[first].0.wrapping_mul(*factor));
                let from = by_hash.partition_point(|(it, _)| *it < sought);
                for (_, at) in by_hash[from..].iter().take_while(|(it, _)| *it == sought) {
                    let mut lines = window.range(first..).map(|(_, line)| line);
                    let mut is_next =
                        |wanted| lines.next().is_some_and(|it| self.is_same(it, wanted));
                    found[*at] = found[*at] || lines_of(*at).all(&mut is_next);
                }
            }
            if heights.last().is_none_or(|most| window.len() >= *most) {
                window.pop_front();
            }
        }
        Ok(found)
    }

    /// Loosely, a line is the words that are wanted, with any spacing or none between them.
    fn is_same(self, line: &str, wanted: &str) -> bool {
        if self != Self::Loosely {
            return line == wanted;
        }
        let mut words = wanted.split_whitespace();
        let rest = words.try_fold(line, |rest, word| rest.trim_start().strip_prefix(word));
        rest.is_some_and(|rest| rest.trim().is_empty())
    }
}

fn starts_with(file: &TextFile, texts: &[String]) -> Result<bool> {
    let mut lines = file.lines();
    for wanted in texts.iter().flat_map(|text| text.lines()) {
        if lines.next().transpose()?.is_none_or(|line| line.text != wanted) {
            return Ok(false);
        }
    }
    Ok(true)
}
