//! Reads a base of any size through a cache of a fixed one.

use std::io;

use crate::Contents;
use crate::limits::CACHED_BASE_BYTES;

const PAGE_BYTES: u64 = 16 * 1024;

pub(crate) struct Pages<'a> {
    base: &'a dyn Contents,
    pub length: u64,
    /// Each page has one slot, which holds its number and its bytes.
    slots: Vec<(u64, Vec<u8>)>,
}

impl<'a> Pages<'a> {
    pub fn new(base: &'a dyn Contents, length: u64) -> Self {
        let count = length.min(CACHED_BASE_BYTES as u64).div_ceil(PAGE_BYTES).next_power_of_two();
        Self { base, length, slots: vec![(u64::MAX, Vec::new()); count as usize] }
    }

    /// From `at` to the end of its page. It is empty only past the end of the base.
    fn from(&mut self, at: u64) -> io::Result<&[u8]> {
        if at >= self.length {
            return Ok(&[]);
        }
        let (page, last_slot) = (at / PAGE_BYTES, self.slots.len() - 1);
        let (held, bytes) = &mut self.slots[page as usize & last_slot];
        if *held != page {
            bytes.resize((self.length - page * PAGE_BYTES).min(PAGE_BYTES) as usize, 0);
            self.base.fill(bytes, page * PAGE_BYTES)?;
            *held = page;
        }
        Ok(&bytes[(at % PAGE_BYTES) as usize..])
    }

    /// Puts in `into` up to `most` bytes from `at` on.
    pub fn read(&mut self, at: u64, most: usize, into: &mut Vec<u8>) -> io::Result<()> {
        into.clear();
        while into.len() < most
            && let page @ [_, ..] = self.from(at + into.len() as u64)?
        {
            into.extend_from_slice(&page[..page.len().min(most - into.len())]);
        }
        Ok(())
    }

    /// How much of `new` the base has at `at`, up to the first byte that differs.
    pub fn common(&mut self, at: u64, new: &[u8]) -> io::Result<usize> {
        let mut length = 0;
        loop {
            let page = self.from(at + length as u64)?;
            let same = common_start(page, &new[length..]);
            length += same;
            if same < page.len() || page.is_empty() {
                return Ok(length);
            }
        }
    }
}

fn common_start(one: &[u8], other: &[u8]) -> usize {
    let words = one.as_chunks::<8>().0.iter().zip(other.as_chunks::<8>().0);
    let whole = 8 * words.take_while(|(one, other)| one == other).count();
    whole + one[whole..].iter().zip(&other[whole..]).take_while(|(one, other)| one == other).count()
}
