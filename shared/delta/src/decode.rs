//! Applies a delta as it arrives, in about 200 KiB of memory.

use std::io::{self, ErrorKind, Write};

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZError, MZFlush, MZStatus};

use crate::limits::BATCH_BYTES;
use crate::{Contents, FRAME_HEADER_BYTES, SECTIONS, read_header};

const PIECE_BYTES: usize = 32 * 1024;

/// Is written a delta, from the start of any frame and cut anywhere, and writes the file.
pub struct Decoder<'a> {
    output: Output<'a>,
    header: Vec<u8>,
    /// How much of the frame's body is still to come.
    body_left: usize,
    inflater: Box<InflateState>,
    /// The start of a batch whose end has not arrived.
    inflated: Vec<u8>,
    is_damaged: bool,
}

struct Output<'a> {
    base: &'a dyn Contents,
    into: &'a mut dyn Write,
    /// How much of the file `into` has.
    written: u64,
    /// How far the delta has got, which is less while it repeats what `into` had before.
    position: u64,
    /// Gathers short stretches, so that the disk is not asked for each.
    piece: Vec<u8>,
    is_refused: bool,
}

fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the delta is damaged")
}

impl<'a> Decoder<'a> {
    /// `into` has the first `had` bytes of the file already.
    pub fn new(base: &'a dyn Contents, into: &'a mut dyn Write, had: u64) -> Self {
        let piece = Vec::with_capacity(PIECE_BYTES);
        Self {
            output: Output { base, into, written: had, position: 0, piece, is_refused: false },
            header: Vec::new(),
            body_left: 0,
            inflater: InflateState::new_boxed(DataFormat::Raw),
            inflated: Vec::new(),
            is_damaged: false,
        }
    }

    /// How much of the file has been written, with what was there before.
    pub fn written(&self) -> u64 {
        self.output.written
    }

    /// Whether a write has failed because of the delta or the base.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    /// Whether a write has failed because the file could not be written.
    pub fn is_refused(&self) -> bool {
        self.output.is_refused
    }

    fn take(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some((first, rest)) = bytes.split_first() {
            if self.body_left > 0 {
                let body;
                (body, bytes) = bytes.split_at(self.body_left.min(bytes.len()));
                self.body_left -= body.len();
                self.inflate(body)?;
                continue;
            }
            self.header.push(*first);
            bytes = rest;
            if let Ok(header) = <[u8; FRAME_HEADER_BYTES]>::try_from(&self.header[..]) {
                let (body, start) = read_header(header);
                if start > self.output.written || !self.inflated.is_empty() {
                    return Err(damaged());
                }
                (self.body_left, self.output.position) = (body as usize, start);
                self.header.clear();
                self.inflater.reset(DataFormat::Raw);
            }
        }
        Ok(())
    }

    fn inflate(&mut self, mut body: &[u8]) -> io::Result<()> {
        loop {
            let had = self.inflated.len();
            self.inflated.resize(had + PIECE_BYTES, 0);
            let step = inflate(&mut self.inflater, body, &mut self.inflated[had..], MZFlush::None);
            self.inflated.truncate(had + step.bytes_written);
            body = &body[step.bytes_consumed..];
            let mut rest = &self.inflated[..];
            while let Some(sections) = split_batch(&mut rest)? {
                self.output.apply(sections)?;
            }
            self.inflated.drain(..self.inflated.len() - rest.len());
            match step.status {
                Ok(MZStatus::Ok) | Err(MZError::Buf) if step.bytes_written > 0 => {}
                Ok(MZStatus::Ok) if step.bytes_consumed > 0 => {}
                Ok(_) | Err(MZError::Buf) if body.is_empty() => return Ok(()),
                _ => return Err(damaged()),
            }
        }
    }
}

impl Write for Decoder<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = self.take(bytes);
        self.is_damaged |= taken.is_err() && !self.output.is_refused;
        taken.map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Takes a batch off the front, if all of it is there.
fn split_batch<'b>(bytes: &mut &'b [u8]) -> io::Result<Option<[&'b [u8]; SECTIONS]>> {
    let Some((header, mut rest)) = bytes.split_first_chunk::<{ 4 * SECTIONS }>() else {
        return Ok(None);
    };
    let (mut sections, mut room) = ([&[][..]; SECTIONS], BATCH_BYTES);
    for (section, length) in sections.iter_mut().zip(header.as_chunks().0) {
        let length = u32::from_le_bytes(*length) as usize;
        room = room.checked_sub(length).ok_or_else(damaged)?;
        let Some(found) = rest.split_off(..length) else { return Ok(None) };
        *section = found;
    }
    *bytes = rest;
    Ok(Some(sections))
}

fn varint(bytes: &mut &[u8]) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first().ok_or_else(damaged)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(number);
        }
    }
    Err(damaged())
}

impl Output<'_> {
    fn apply(&mut self, sections: [&[u8]; SECTIONS]) -> io::Result<()> {
        let [mut steps, mut gaps, mut corrections, mut news] = sections;
        let mut from = 0_u64;
        while !steps.is_empty() {
            let (length, seek) = (varint(&mut steps)?, varint(&mut steps)?);
            let (corrected, added) = (varint(&mut steps)?, varint(&mut steps)?);
            let size = |count| usize::try_from(count).map_err(|_| damaged());
            let own = corrections.split_off(..size(corrected)?).ok_or_else(damaged)?;
            from = from.wrapping_add((seek >> 1) ^ (seek & 1).wrapping_neg());
            let end = from.checked_add(length).ok_or_else(damaged)?;
            self.copy(from, end, &mut gaps, own)?;
            from = end;
            let mut new = news.split_off(..size(added)?).ok_or_else(damaged)?;
            while !new.is_empty() {
                let part;
                (part, new) = new.split_at(self.room()?.min(new.len()));
                self.piece.extend_from_slice(part);
            }
        }
        self.hand_over()
    }

    fn copy(&mut self, mut at: u64, end: u64, gaps: &mut &[u8], mut own: &[u8]) -> io::Result<()> {
        let mut next = |after: u64| -> io::Result<_> {
            let Some(change) = own.split_off_first() else { return Ok(None) };
            let place = after.checked_add(varint(gaps)?).filter(|place| *place < end);
            Ok(Some((place.ok_or_else(damaged)?, *change)))
        };
        let mut due = next(at)?;
        while at < end {
            let length = (end - at).min(self.room()? as u64);
            let had = self.piece.len();
            self.piece.resize(had + length as usize, 0);
            let part = &mut self.piece[had..];
            self.base.fill(part, at)?;
            while let Some((place, change)) = due.filter(|(place, _)| *place < at + length) {
                let byte = &mut part[(place - at) as usize];
                *byte = byte.wrapping_add(change);
                due = next(place + 1)?;
            }
            at += length;
        }
        Ok(())
    }

    /// What the piece can still take, which is never nothing.
    fn room(&mut self) -> io::Result<usize> {
        if self.piece.len() == PIECE_BYTES {
            self.hand_over()?;
        }
        Ok(PIECE_BYTES - self.piece.len())
    }

    fn hand_over(&mut self) -> io::Result<()> {
        let repeated = (self.written - self.position).min(self.piece.len() as u64) as usize;
        self.into.write_all(&self.piece[repeated..]).inspect_err(|_| self.is_refused = true)?;
        self.position += self.piece.len() as u64;
        self.written = self.written.max(self.position);
        self.piece.clear();
        Ok(())
    }
}
