//! Decides which stretches of a file are copied from the base.
//!
//! The file is compared with the base at one *shift*. Where they disagree, the index is asked for a
//! better one. When there is one, what lies between the two is shared out: each shift gets as much
//! as it mostly agrees with, and the rest is new bytes.

use std::io::{self, Read, Write};

use crate::Contents;
use crate::index::Index;
use crate::limits::WINDOW_BYTES;
use crate::pages::Pages;
use crate::write::{Effort, Writer};

/// Where this many bytes agree, no better shift is looked for.
const GOOD_RUN: usize = 12;

/// A new shift costs a step, so it must be right for this many more bytes than the old one.
const GAIN: usize = 10;

/// Candidates that match this far are equally good.
const LONG_MATCH: usize = 1024;

/// Writes the delta that makes all of `new` from a base of `base_length` bytes.
pub fn encode(
    base: &dyn Contents,
    base_length: u64,
    new: &mut dyn Read,
    effort: Effort,
    into: &mut dyn Write,
) -> io::Result<()> {
    let mut base = Pages::new(base, base_length);
    let (index, writer) = (Index::of(&mut base)?, Writer::new(into, effort));
    let (old, other, mut window) = Default::default();
    let mut matcher = Matcher { base, index, writer, opposite: 0, unmatched: 0, old, other };
    while Read::take(&mut *new, WINDOW_BYTES as u64).read_to_end(&mut window)? > 0 {
        match base_length {
            0 => matcher.writer.add(&window)?,
            _ => matcher.cover(&window)?,
        }
        window.clear();
    }
    matcher.writer.finish()
}

struct Matcher<'a> {
    base: Pages<'a>,
    index: Index,
    writer: Writer<'a>,
    /// The offset in the base that is compared with the first byte not yet written.
    opposite: u64,
    /// How many bytes have gone by since the last that were found.
    unmatched: usize,
    old: Vec<u8>,
    other: Vec<u8>,
}

impl Matcher<'_> {
    fn cover(&mut self, mut new: &[u8]) -> io::Result<()> {
        let (mut at, mut misses) = (0, 0);
        while at < new.len() {
            let (here, rest) = (self.opposite + at as u64, &new[at..]);
            let run = self.base.common(here, rest)?;
            if run >= GOOD_RUN {
                (at, self.unmatched) = (at + run, 0);
                continue;
            }
            let (place, length) = self.best_match(here, rest)?;
            if length >= GAIN && length >= self.agreement(here, &rest[..length])? + GAIN {
                self.write(&new[..at], Some(place))?;
                (new, at, self.unmatched) = (rest, length, 0);
                continue;
            }
            // Far from any match only some places are tried, a whole stride at a time so that one
            // of them lines up with the index. What that skips of a match is found backwards.
            misses = (misses + 1) % (4 * self.index.stride);
            let step = 1 + if misses == 0 { (self.unmatched / 512).min(128) } else { 0 }
                * self.index.stride;
            (at, self.unmatched) = (at + step, self.unmatched.saturating_add(step));
        }
        self.write(new, None)
    }

    /// The offset and length of the longest match, and of those the nearest to `here`.
    fn best_match(&mut self, here: u64, new: &[u8]) -> io::Result<(u64, usize)> {
        let (new, mut best) = (&new[..new.len().min(LONG_MATCH)], (here, 0));
        for place in self.index.candidates(new) {
            let length = self.base.common(place, new)?;
            if length > best.1 || length == best.1 && place.abs_diff(here) < best.0.abs_diff(here) {
                best = (place, length);
            }
        }
        Ok(best)
    }

    /// How many of these bytes the base has at `at`.
    fn agreement(&mut self, at: u64, new: &[u8]) -> io::Result<usize> {
        self.base.read(at, new.len(), &mut self.old)?;
        Ok(self.old.iter().zip(new).filter(|(old, new)| old == new).count())
    }

    /// Writes `new`, after which the file goes on as the base does at `next`, if that is known.
    fn write(&mut self, new: &[u8], next: Option<u64>) -> io::Result<()> {
        let Self { base, writer, opposite, old, other, .. } = self;
        base.read(*opposite, new.len(), old)?;
        let end = next.unwrap_or_default();
        let reach = end.min(new.len() as u64);
        base.read(end - reach, reach as usize, other)?;
        let mut head = if old == new { new.len() } else { extent(old.iter().zip(new)) };
        let mut tail = new.len() - extent(other.iter().rev().zip(new.iter().rev()));
        // `other` ends where `new` does.
        let lacking = new.len() - other.len();
        if head > tail {
            let lead =
                |at| i64::from(old[at] == new[at]) - i64::from(other[at - lacking] == new[at]);
            tail += peak((tail..head).map(lead));
            head = tail;
        }
        writer.copy(*opposite, &old[..head], &new[..head])?;
        writer.add(&new[head..tail])?;
        writer.copy(end - (new.len() - tail) as u64, &other[tail - lacking..], &new[tail..])?;
        *opposite = next.unwrap_or(*opposite + new.len() as u64);
        Ok(())
    }
}

/// How many of these pairs are worth a copy. A correction takes more room than a new byte.
fn extent<'a>(pairs: impl Iterator<Item = (&'a u8, &'a u8)>) -> usize {
    peak(pairs.map(|(old, new)| if old == new { 2 } else { -3 }))
}

/// After how many of these their sum is greatest.
fn peak(scores: impl Iterator<Item = i64>) -> usize {
    let (mut sum, mut best) = (0, (0, 0));
    for (before, score) in scores.enumerate() {
        sum += score;
        if sum > best.0 {
            best = (sum, before + 1);
        }
    }
    best.1
}
