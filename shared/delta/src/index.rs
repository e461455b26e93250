//! Finds the places in a base at which some bytes may be.

use std::io;

use crate::limits::{CANDIDATES, INDEXED_PLACES, WINDOW_BYTES};
use crate::pages::Pages;

/// A hash table with chains. Places are numbered from 1, so that 0 ends a chain.
pub(crate) struct Index {
    /// The distance from each indexed place to the next.
    pub stride: usize,
    /// How many bytes of a place are hashed.
    key_bytes: usize,
    heads: Vec<u32>,
    /// For each place, the one before it in its chain and more bits of its hash. Those spare a
    /// read of the base for nearly every place that does not match.
    links: Vec<(u32, u32)>,
}

fn hash(key: &[u8]) -> u64 {
    let mix = |hash: u64, word: &[u8; 8]| {
        let product = u128::from(hash ^ u64::from_le_bytes(*word)) * 0x9e37_79b9_7f4a_7c15;
        (product >> 64) as u64 ^ product as u64
    };
    mix(key.as_chunks().0.iter().fold(1, mix), &[0; 8])
}

impl Index {
    pub fn of(base: &mut Pages<'_>) -> io::Result<Self> {
        let stride = base.length.div_ceil(INDEXED_PLACES).max(1) as usize;
        let places = base.length.div_ceil(stride as u64) as usize;
        // A short key finds the short stretches of a program. In a large file it is too common.
        let key_bytes = if stride <= 8 { 8 } else { 32 };
        let heads = vec![0; places.next_power_of_two()];
        let mut index = Self { stride, key_bytes, heads, links: Vec::with_capacity(places) };
        let (step, mut window, mut last) = (WINDOW_BYTES.next_multiple_of(stride), Vec::new(), 0);
        for start in (0..base.length).step_by(step) {
            base.read(start, step + key_bytes - 1, &mut window)?;
            for key in window.windows(key_bytes).step_by(stride) {
                let hash = hash(key);
                let bucket = index.bucket(hash);
                index.links.push((index.heads[bucket], (hash >> 32) as u32));
                // Of a run of one byte only the start is kept, which has the longest match.
                if std::mem::replace(&mut last, hash) != hash {
                    index.heads[bucket] = index.links.len() as u32;
                }
            }
        }
        Ok(index)
    }

    fn bucket(&self, hash: u64) -> usize {
        hash as usize & (self.heads.len() - 1)
    }

    /// Offsets in the base that probably begin as `new` does.
    pub fn candidates(&self, new: &[u8]) -> impl Iterator<Item = u64> {
        let hash = new.get(..self.key_bytes).map(hash);
        let first = hash.map_or(0, |hash| self.heads[self.bucket(hash)]);
        let before = |number: &u32| self.links[*number as usize].0.checked_sub(1);
        let check = (hash.unwrap_or_default() >> 32) as u32;
        std::iter::successors(first.checked_sub(1), before)
            .take(CANDIDATES)
            .filter(move |number| self.links[*number as usize].1 == check)
            .map(|number| u64::from(number) * self.stride as u64)
    }
}
