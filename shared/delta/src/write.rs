//! Turns copies and new bytes into batches and frames.

use std::io::{self, Write};

use miniz_oxide::deflate::core::{
    CompressorOxide, TDEFLFlush, compress_to_output, create_comp_flags_from_zip_params,
};

use crate::SECTIONS;
use crate::limits::{BATCH_BYTES, FRAME_BYTES};

/// What is added to a batch between two looks at its size.
const PIECE_BYTES: usize = 4096;

/// A piece adds two bytes for each of its own at most, and a few numbers.
const FULL_BATCH_BYTES: usize = BATCH_BYTES - 3 * PIECE_BYTES;

/// A section this long repays Huffman codes of its own.
const OWN_CODES_BYTES: usize = 512;

const STEPS: usize = 0;
const GAPS: usize = 1;
const CORRECTIONS: usize = 2;
const NEWS: usize = 3;

/// How hard to compress, as a level of deflate.
#[derive(Clone, Copy, Debug)]
pub enum Effort {
    Quick = 2,
    Thorough = 7,
}

/// What some bytes come to when they are quickly compressed.
pub fn deflated_length(bytes: &[u8]) -> usize {
    miniz_oxide::deflate::compress_to_vec(bytes, Effort::Quick as u8).len()
}

#[derive(Default)]
struct Step {
    from: u64,
    length: u64,
    corrected: u64,
    added: u64,
    /// Bytes copied since the last correction.
    gap: u64,
}

pub(crate) struct Writer<'a> {
    into: &'a mut dyn Write,
    compressor: Box<CompressorOxide>,
    frame: Vec<u8>,
    frame_start: u64,
    /// How much of the file is accounted for.
    position: u64,
    sections: [Vec<u8>; SECTIONS],
    /// The step that can still grow.
    step: Step,
    /// Where in the base the batch's last finished copy ended.
    copied_to: u64,
}

fn push_varint(section: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        section.push(number as u8 | 0x80);
        number >>= 7;
    }
    section.push(number as u8);
}

impl<'a> Writer<'a> {
    pub fn new(into: &'a mut dyn Write, effort: Effort) -> Self {
        let flags = create_comp_flags_from_zip_params(effort as i32, -15, 0);
        Self {
            into,
            compressor: Box::new(CompressorOxide::new(flags)),
            frame: Vec::new(),
            frame_start: 0,
            position: 0,
            sections: Default::default(),
            step: Step::default(),
            copied_to: 0,
        }
    }

    /// The file goes on with `new`, which is much like the `old` that the base has at `from`.
    pub fn copy(&mut self, mut from: u64, old: &[u8], new: &[u8]) -> io::Result<()> {
        for (old, new) in old.chunks(PIECE_BYTES).zip(new.chunks(PIECE_BYTES)) {
            if self.step.added > 0 || self.step.from + self.step.length != from {
                self.end_step();
                self.step.from = from;
            }
            let (step, length) = (&mut self.step, new.len() as u64);
            if old == new {
                step.gap += length;
            } else {
                for change in old.iter().zip(new).map(|(old, new)| new.wrapping_sub(*old)) {
                    if change == 0 {
                        step.gap += 1;
                        continue;
                    }
                    push_varint(&mut self.sections[GAPS], std::mem::take(&mut step.gap));
                    self.sections[CORRECTIONS].push(change);
                    step.corrected += 1;
                }
            }
            step.length += length;
            from += length;
            self.advance(length)?;
        }
        Ok(())
    }

    pub fn add(&mut self, new: &[u8]) -> io::Result<()> {
        for piece in new.chunks(PIECE_BYTES) {
            self.sections[NEWS].extend_from_slice(piece);
            self.step.added += piece.len() as u64;
            self.advance(piece.len() as u64)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.position > self.frame_start {
            self.end_batch();
            self.end_frame()?;
        }
        Ok(())
    }

    fn advance(&mut self, length: u64) -> io::Result<()> {
        self.position += length;
        if self.sections.iter().map(Vec::len).sum::<usize>() >= FULL_BATCH_BYTES {
            self.end_batch();
            if self.frame.len() >= FRAME_BYTES * 3 / 4 {
                self.end_frame()?;
            }
        }
        Ok(())
    }

    fn end_step(&mut self) {
        let Step { from, length, corrected, added, .. } = std::mem::take(&mut self.step);
        if length == 0 && added == 0 {
            return;
        }
        let from = if length == 0 { self.copied_to } else { from };
        let seek = from.wrapping_sub(self.copied_to) as i64;
        for number in [length, (seek << 1 ^ seek >> 63) as u64, corrected, added] {
            push_varint(&mut self.sections[STEPS], number);
        }
        self.copied_to = from + length;
    }

    fn end_batch(&mut self) {
        self.end_step();
        self.copied_to = 0;
        let sections = std::mem::take(&mut self.sections);
        let lengths = sections.each_ref().map(|section| (section.len() as u32).to_le_bytes());
        self.deflate(lengths.as_flattened(), TDEFLFlush::None);
        for section in sections {
            let is_long = section.len() >= OWN_CODES_BYTES;
            self.deflate(&section, if is_long { TDEFLFlush::Sync } else { TDEFLFlush::None });
        }
    }

    fn end_frame(&mut self) -> io::Result<()> {
        self.deflate(&[], TDEFLFlush::Finish);
        self.compressor.reset();
        self.into.write_all(&(self.frame.len() as u32).to_le_bytes())?;
        self.into.write_all(&self.frame_start.to_le_bytes())?;
        self.into.write_all(&self.frame)?;
        self.frame.clear();
        self.frame_start = self.position;
        Ok(())
    }

    fn deflate(&mut self, bytes: &[u8], flush: TDEFLFlush) {
        // It can fail only if its output is refused.
        compress_to_output(&mut self.compressor, bytes, flush, |out| {
            self.frame.extend_from_slice(out);
            true
        });
    }
}
