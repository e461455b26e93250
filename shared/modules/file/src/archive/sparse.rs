//! Sparse files in pax archives, which the `tar` crate reads only in GNU's own format.
//!
//! Only the stretches that hold data are stored. Versions 0.0 and 0.1 list them in the extended
//! header, and 1.0 in lines before the data.

use std::io::{self, Read};

use super::member::{damaged, fill};
use super::tar::BLOCK;
use crate::limits::TAR_HEADER_BYTES;

#[derive(Default)]
pub struct Layout {
    /// With its holes; `None` for a member that is not sparse.
    pub size: Option<u64>,
    /// The member's real name has been given, beside one for readers that know no sparse files.
    pub is_named: bool,
    is_listed_in_data: bool,
    /// The offset and the length of each stretch, in turn.
    numbers: Vec<u64>,
}

fn wrong() -> io::Error {
    damaged("the map of a sparse file is wrong")
}

fn number(digits: &[u8]) -> io::Result<u64> {
    str::from_utf8(digits).ok().and_then(|it| it.parse().ok()).ok_or_else(wrong)
}

impl Layout {
    /// Takes a record of the extended header.
    pub fn note(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        match key.strip_prefix(b"GNU.sparse.").unwrap_or_default() {
            b"size" | b"realsize" => self.size = Some(number(value)?),
            b"major" => self.is_listed_in_data = number(value)? > 0,
            b"offset" | b"numbytes" | b"map" => {
                for digits in value.split(|byte| *byte == b',') {
                    self.numbers.push(number(digits)?);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// A count of stretches and then their numbers, one to a line, padded to a whole block.
fn read_list(input: &mut dyn Read) -> io::Result<Vec<u64>> {
    let (mut numbers, mut digits) = (Vec::new(), Vec::new());
    for _ in 0..TAR_HEADER_BYTES / BLOCK {
        let mut block = [0; BLOCK as usize];
        fill(input, &mut block)?;
        for byte in block {
            if byte != b'\n' {
                digits.push(byte);
                continue;
            }
            numbers.push(number(&std::mem::take(&mut digits))?);
            if (numbers.len() - 1) as u64 == numbers[0].saturating_mul(2) {
                return Ok(numbers.split_off(1));
            }
        }
    }
    Err(wrong())
}

/// The whole file, with zeros for its holes.
pub struct Expanded<'a> {
    stored: &'a mut dyn Read,
    /// Where each hole and each stretch of data ends, in turn; the next is the last.
    ends: Vec<u64>,
    at: u64,
}

impl<'a> Expanded<'a> {
    pub fn new(layout: Layout, stored: &'a mut dyn Read) -> io::Result<Self> {
        let mut ends = if layout.is_listed_in_data { read_list(stored)? } else { layout.numbers };
        for stretch in ends.chunks_exact_mut(2) {
            stretch[1] = stretch[1].saturating_add(stretch[0]);
        }
        ends.extend(layout.size);
        if ends.len() % 2 == 0 || !ends.is_sorted() {
            return Err(wrong());
        }
        ends.reverse();
        Ok(Self { stored, ends, at: 0 })
    }
}

impl Read for Expanded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ends.pop_if(|end| *end == self.at).is_some() {}
        let left = self.ends.last().map_or(0, |end| end - self.at);
        let count = buffer.len().min(left.try_into().unwrap_or(usize::MAX));
        if self.ends.len() % 2 == 1 {
            buffer[..count].fill(0);
        } else {
            fill(self.stored, &mut buffer[..count])?;
        }
        self.at += count as u64;
        Ok(count)
    }
}
